package policy

import (
	"maps"
	"math"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
)

// nameServer is the pod that policies expect to find behind the cluster's DNS address.
var nameServer = &corev1.Pod{
	ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Labels: map[string]string{"k8s-app": "kube-dns"}},
	Spec: corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{
		{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP},
		{Name: "dns-tcp", ContainerPort: 53, Protocol: corev1.ProtocolTCP},
	}}}},
}

var everywhere = []podnet.Range{
	podnet.RangeOf(netip.MustParsePrefix("0.0.0.0/0")), podnet.RangeOf(netip.MustParsePrefix("::/0")),
}

// Cluster is what Rules are made from.
type Cluster struct {
	Policies   []*networkingv1.NetworkPolicy
	Pods       map[netip.Addr]*corev1.Pod
	Namespaces map[string]labels.Set
}

type compiler struct {
	Cluster
	members []*member // by address
	exempt  []netip.Addr
}

// Compile resolves the policies' selectors and named ports. No policy stops a connection with an exempt pod.
func Compile(cluster Cluster, exempt ...netip.Addr) *Rules {
	r := &Rules{pods: map[netip.Addr]*member{addressing.DNS: {Pod: nameServer, addr: addressing.DNS}}}
	for addr, pod := range cluster.Pods {
		r.pods[addr] = &member{Pod: pod, addr: addr}
	}
	c := compiler{Cluster: cluster, members: r.members()}
	c.exempt = slices.SortedFunc(slices.Values(exempt), netip.Addr.Compare)
	for _, policy := range cluster.Policies {
		c.addPolicy(r, policy)
	}
	if len(exempt) > 0 {
		withExempt := &grant{subjects: c.members, peers: peers{pods: c.exempt}}
		r.ingress, r.egress = append(r.ingress, withExempt), append(r.egress, withExempt)
	}
	for _, g := range r.ingress {
		for _, m := range g.subjects {
			m.ingress.grants = append(m.ingress.grants, g)
		}
	}
	for _, g := range r.egress {
		for _, m := range g.subjects {
			m.egress.grants = append(m.egress.grants, g)
		}
	}
	return r
}

func (c *compiler) addPolicy(r *Rules, policy *networkingv1.NetworkPolicy) {
	namespace := policy.Namespace
	subjects := c.selectPods(namespace, networkingv1.NetworkPolicyPeer{PodSelector: &policy.Spec.PodSelector})
	subjects = slices.DeleteFunc(subjects, func(m *member) bool { return slices.Contains(c.exempt, m.addr) })
	if len(subjects) == 0 {
		return
	}
	if isolates(policy, networkingv1.PolicyTypeIngress) {
		for _, m := range subjects {
			m.ingress.isolated = true
		}
		for _, rule := range policy.Spec.Ingress {
			r.ingress = append(r.ingress, ingressGrants(subjects, c.peersOf(namespace, rule.From), rule.Ports)...)
		}
	}
	if isolates(policy, networkingv1.PolicyTypeEgress) {
		for _, m := range subjects {
			m.egress.isolated = true
		}
		for _, rule := range policy.Spec.Egress {
			r.egress = append(r.egress, c.egressGrants(subjects, c.peersOf(namespace, rule.To), rule.Ports)...)
		}
	}
}

func (r *Rules) members() []*member {
	return slices.SortedFunc(maps.Values(r.pods), func(a, b *member) int { return a.addr.Compare(b.addr) })
}

func isolates(policy *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) bool {
	return slices.Contains(policy.Spec.PolicyTypes, direction)
}

// selectorOf takes a missing selector to match everything.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing() // validation has refused it
	}
	return parsed
}

func (c *compiler) selectPods(namespace string, peer networkingv1.NetworkPolicyPeer) (selected []*member) {
	pods, namespaces := selectorOf(peer.PodSelector), selectorOf(peer.NamespaceSelector)
	for _, m := range c.members {
		inNamespace := m.Namespace == namespace
		if peer.NamespaceSelector != nil {
			inNamespace = namespaces.Matches(c.Namespaces[m.Namespace])
		}
		if inNamespace && pods.Matches(labels.Set(m.Labels)) {
			selected = append(selected, m)
		}
	}
	return selected
}

func (c *compiler) peersOf(namespace string, listed []networkingv1.NetworkPolicyPeer) peers {
	if len(listed) == 0 {
		return peers{blocks: everywhere}
	}
	var all peers
	for _, peer := range listed {
		if peer.IPBlock != nil {
			all.blocks = append(all.blocks, rangesOf(peer.IPBlock)...)
			continue
		}
		all.pods = append(all.pods, addressesOf(c.selectPods(namespace, peer))...)
	}
	slices.SortFunc(all.pods, netip.Addr.Compare)
	return peers{pods: slices.Compact(all.pods), blocks: podnet.Merge(all.blocks)}
}

// rangesOf returns a block without its exceptions. One that cannot be read matches nothing.
func rangesOf(block *networkingv1.IPBlock) (ranges []podnet.Range) {
	rest, ok := parseRange(block.CIDR)
	if !ok {
		return nil
	}
	var holes []podnet.Range
	for _, text := range block.Except {
		hole, ok := parseRange(text)
		if !ok {
			return nil
		}
		holes = append(holes, hole)
	}
	for _, hole := range podnet.Merge(holes) {
		if hole.Last.Less(rest.First) || rest.Last.Less(hole.First) {
			continue
		}
		if rest.First.Less(hole.First) {
			ranges = append(ranges, podnet.Range{First: rest.First, Last: hole.First.Prev()})
		}
		if !hole.Last.Less(rest.Last) {
			return ranges
		}
		rest.First = hole.Last.Next()
	}
	return append(ranges, rest)
}

// parseRange accepts what the API does, such as leading zeros.
func parseRange(cidr string) (podnet.Range, bool) {
	_, network, err := netutils.ParseCIDRSloppy(cidr)
	if err != nil {
		return podnet.Range{}, false
	}
	prefix, err := netip.ParsePrefix(network.String())
	if err != nil {
		return podnet.Range{}, false
	}
	return podnet.RangeOf(prefix), true
}

// ingressGrants looks a named port up in each subject.
func ingressGrants(subjects []*member, from peers, ports []networkingv1.NetworkPolicyPort) []*grant {
	grants, named := numberedGrants(subjects, from, ports)
	for _, port := range named {
		for _, g := range grantsByName(subjects, port) {
			g.peers = from
			grants = append(grants, g)
		}
	}
	return grants
}

// egressGrants looks a named port up in each pod among the peers.
func (c *compiler) egressGrants(subjects []*member, to peers, ports []networkingv1.NetworkPolicyPort) []*grant {
	grants, named := numberedGrants(subjects, to, ports)
	for _, port := range named {
		servers := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool {
			return !to.contains(Client{Addr: m.addr})
		})
		for _, g := range grantsByName(servers, port) {
			g.subjects, g.peers = subjects, peers{pods: addressesOf(g.subjects)}
			grants = append(grants, g)
		}
	}
	return grants
}

// numberedGrants returns a grant for each port that has no name, and the ports that have one.
func numberedGrants(
	subjects []*member, others peers, ports []networkingv1.NetworkPolicyPort,
) (grants []*grant, named []networkingv1.NetworkPolicyPort) {
	if len(ports) == 0 {
		return []*grant{{subjects: subjects, peers: others}}, nil
	}
	for _, port := range ports {
		g := &grant{subjects: subjects, peers: others, protocol: protocolOf(port), last: math.MaxUint16}
		switch {
		case port.Port == nil:
		case port.Port.Type == intstr.String:
			named = append(named, port)
			continue
		default:
			g.first, g.last = uint16(port.Port.IntVal), uint16(ptr.Deref(port.EndPort, port.Port.IntVal))
		}
		grants = append(grants, g)
	}
	return grants, named
}

// grantsByName returns a grant for each number that the servers give the port, with those servers as its subjects.
func grantsByName(servers []*member, port networkingv1.NetworkPolicyPort) (grants []*grant) {
	byNumber := map[uint16][]*member{}
	for _, m := range servers {
		if number, ok := portNumber(&m.Spec, *port.Port, protocolOf(port)); ok {
			byNumber[number] = append(byNumber[number], m)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		grants = append(grants,
			&grant{subjects: byNumber[number], protocol: protocolOf(port), first: number, last: number})
	}
	return grants
}

func portNumber(spec *corev1.PodSpec, port intstr.IntOrString, protocol corev1.Protocol) (uint16, bool) {
	if port.Type == intstr.Int {
		return uint16(port.IntVal), true
	}
	for container := range kube.Containers(spec) {
		for _, declared := range container.Ports {
			if declared.Name == port.StrVal && declared.Protocol == protocol {
				return uint16(declared.ContainerPort), true
			}
		}
	}
	return 0, false
}

func protocolOf(port networkingv1.NetworkPolicyPort) corev1.Protocol {
	return ptr.Deref(port.Protocol, corev1.ProtocolTCP)
}

func addressesOf(members []*member) (addrs []netip.Addr) {
	for _, m := range members {
		addrs = append(addrs, m.addr)
	}
	return addrs
}
