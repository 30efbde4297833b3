package policy

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy/policytest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestRulesAgreeWithTheOracle(t *testing.T) {
	var addrs []netip.Addr
	for i := range 6 {
		addrs = append(addrs, netip.AddrFrom4([4]byte{10, 244, 0, byte(2 + i)}))
	}
	outside := []netip.Addr{netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("255.255.255.255"),
		netip.MustParseAddr("0.0.0.0"), netip.MustParseAddr("2001:db8::1")}
	verdicts := map[bool]int{}
	for seed := range uint64(500) {
		world := policytest.NewWorld(rand.New(rand.NewPCG(seed, 0)), addrs)
		rules := Compile(Cluster(world))
		check := func(client Client, server netip.Addr) {
			for _, protocol := range policytest.Protocols {
				for _, port := range policytest.Ports {
					to := netip.AddrPortFrom(server, port)
					want := world.Allows(client.Addr, client.Outside, protocol, to)
					verdicts[want]++
					if got := rules.Allows(client, protocol, to); got != want {
						t.Fatalf("seed %d: %+v to %s %s is %t, want %t, under\n%s",
							seed, client, protocol, to, got, want, world)
					}
				}
			}
		}
		for _, pod := range addrs {
			for _, other := range slices.Concat(addrs, outside) {
				check(Client{Addr: pod}, other)
				check(Client{Addr: other, Outside: true}, pod)
			}
		}
	}
	if min(verdicts[true], verdicts[false])*5 < max(verdicts[true], verdicts[false]) {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

func parsePolicy(t *testing.T, name, spec string) *networkingv1.NetworkPolicy {
	t.Helper()
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	testkit.Must(t, yaml.UnmarshalStrict([]byte(spec), &policy.Spec))
	return policy
}

func TestEgressToWhatIsNotAPod(t *testing.T) {
	const kubeDNS = `to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}},
		podSelector: {matchLabels: {k8s-app: kube-dns}}}]`
	servers := []struct {
		name     string
		protocol corev1.Protocol
		address  string
	}{
		{"dns", "UDP", "10.96.0.10:53"}, {"dns-tcp", "TCP", "10.96.0.10:53"}, {"api", "TCP", "10.96.0.1:443"},
		{"outside", "TCP", "192.0.2.1:443"}, {"node", "TCP", "10.244.0.1:9100"},
		{"cluster-ip", "TCP", "10.96.3.3:443"}, {"unknown-pod", "TCP", "10.244.9.9:443"},
	}
	client := netip.MustParseAddr("10.244.0.2")
	for egress, want := range map[string]string{
		"":                                      "node",
		"{}":                                    "dns dns-tcp api outside node",
		"{" + kubeDNS + "}":                     "dns dns-tcp node",
		"{ports: [{port: 443}]}":                "api outside node",
		"{to: [{namespaceSelector: {}}]}":       "dns dns-tcp node",
		"{to: [{podSelector: {}}]}":             "node",
		"{ports: [{port: dns, protocol: UDP}]}": "dns node",
		"{to: [{ipBlock: {cidr: 10.96.0.1/32}}]}":                         "api node",
		"{to: [{ipBlock: {cidr: 192.000.2.9/24}}]}":                       "outside node",
		"{to: [{ipBlock: {cidr: 10.244.0.1/32}}], ports: [{port: 6443}]}": "api node",
		"{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}":      "outside node",
	} {
		spec := strings.ReplaceAll("{policyTypes: [Egress], egress: ["+egress+"]}", "\t", " ")
		rules := Compile(Cluster{
			Policies:   []*networkingv1.NetworkPolicy{parsePolicy(t, "out", spec)},
			Pods:       map[netip.Addr]*corev1.Pod{client: {ObjectMeta: metav1.ObjectMeta{Namespace: "default"}}},
			Namespaces: map[string]labels.Set{"kube-system": {corev1.LabelMetadataName: "kube-system"}},
		})
		var reached []string
		for _, server := range servers {
			if rules.Allows(Client{Addr: client}, server.protocol, netip.MustParseAddrPort(server.address)) {
				reached = append(reached, server.name)
			}
		}
		if got := strings.Join(reached, " "); got != want {
			t.Errorf("%s reaches %q, want %q", egress, got, want)
		}
		if rules.Allows(Client{Addr: client.Next()}, "UDP", netip.AddrPortFrom(addressing.DNS, 53)) {
			t.Errorf("%s: an unknown pod gets out", egress)
		}
	}
}

func TestWarnings(t *testing.T) {
	web := Workload{Name: "Deployment web"}
	testkit.Must(t, yaml.UnmarshalStrict([]byte(`{metadata: {labels: {app: web}}, spec: {containers: [{name: web,
      ports: [{name: http, containerPort: 8080, protocol: TCP}], readinessProbe: {tcpSocket: {port: 9090}}}]}}`),
		&web.Template))
	agent := Workload{Name: "DaemonSet agent"}
	agent.Template.Labels, agent.Template.Spec.HostNetwork = map[string]string{"app": "agent"}, true
	around := Neighbourhood{
		Workloads: []Workload{web, agent},
		Routed:    []Backend{{"Ingress shop", "web", networkingv1.ServiceBackendPort{Number: 80}}},
		Services: []*corev1.Service{{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{
			Selector: web.Template.Labels,
			Ports:    []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromString("http")}},
		}}},
	}
	for _, c := range []struct {
		app, ingress string
		want         []string
	}{
		{"web", "", []string{"the probes of Deployment web", "Ingress shop still lets clients in to Deployment web"}},
		{"web", "{}", nil},
		{"web", "{ports: [{port: 9090}]}", []string{"Ingress shop"}},
		{"web", "{ports: [{port: http}], from: [{namespaceSelector: {}}]}", []string{"the probes"}},
		{"web", "{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}", nil},
		{"agent", "", []string{"DaemonSet agent uses hostNetwork"}},
		{"other", "", nil},
	} {
		spec := fmt.Sprintf("{podSelector: {matchLabels: {app: %s}}, policyTypes: [Ingress], ingress: [%s]}",
			c.app, c.ingress)
		if got := around.PolicyWarnings(parsePolicy(t, "in", spec)); !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%s gives %q, want %q", spec, got, c.want)
		}
	}
}
