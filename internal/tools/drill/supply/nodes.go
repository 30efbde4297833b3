package supply

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const (
	// maxNodes is the most that a local cluster has.
	maxNodes = 100
	// usualZones is how many a region has.
	usualZones = 3
)

// pool is a group of nodes with the same labels, and the pods that are meant for it.
type pool struct {
	choices choices
	members []demand
	size    int
}

func nodeName(index int) string { return "node-" + strconv.Itoa(index+1) }

// labelsAt gives the labels of the pool's nth node, which is the cluster's node at index.
func (p pool) labelsAt(n, index int) labels.Set {
	set := labels.Set{}
	name := func(topologyKey string, number int) {
		if topologyKey != corev1.LabelHostname {
			set[topologyKey] = "domain-" + strconv.Itoa(number+1)
		}
	}
	// Pods that must be together get one domain, unless others must be apart.
	for _, member := range p.members {
		for _, term := range member.affinity() {
			name(term.TopologyKey, 0)
		}
	}
	for _, member := range p.members {
		for _, spread := range member.spreads() {
			name(spread.TopologyKey, n%max(usualZones, int(ptr.Deref(spread.MinDomains, 0))))
		}
	}
	for _, member := range p.members {
		for _, term := range member.antiAffinity() {
			name(term.TopologyKey, index)
		}
	}
	own := ownLabels(index)
	for label, values := range p.choices {
		_, varies := set[label]
		present := varies || own.Has(label)
		anyWillDo := present && slices.Equal(values, []string{anyValue})
		switch {
		case anyWillDo, slices.Contains(values, own[label]) && own.Has(label):
		case varies, label == corev1.LabelHostname:
			set[label] = values[n%len(values)]
		default:
			set[label] = values[0]
		}
	}
	return set
}

// ownLabels are those that a node has by itself.
func ownLabels(index int) labels.Set {
	return labels.Set{
		corev1.LabelHostname: nodeName(index), corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
	}
}

func (p pool) suitsAll() bool {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: nodeName(0), Labels: labels.Merge(ownLabels(0), p.labelsAt(0, 0)),
	}}
	onLinux := node.Labels[corev1.LabelOSStable] == "linux"
	return onLinux && !slices.ContainsFunc(p.members, func(member demand) bool { return !member.accepts(node) })
}

// with returns the pool with one more member, if some labels suit them all.
func (p pool) with(d demand) (pool, bool) {
	for _, way := range d.labelChoices() {
		grown := pool{choices: p.choices.and(way), members: append(slices.Clone(p.members), d)}
		if grown.suitsAll() {
			return grown, true
		}
	}
	return p, false
}

// needs returns how many nodes the pool must have, and the member that needs the most.
func (p pool) needs(withSurge bool) (size int, neediest demand) {
	for _, d := range p.members {
		needed := 1
		if d.shuns(d) && !d.onEveryNode() {
			needed = d.count(withSurge)
		}
		// At worst, each pod that it must avoid has taken a node of its own.
		for _, other := range p.members {
			apart := d.shuns(other) || other.shuns(d)
			if apart && withSurge && other.key() != d.key() && !other.onEveryNode() {
				needed += other.count(true)
			}
		}
		for _, spread := range d.spreads() {
			needed = max(needed, min(d.count(withSurge), int(ptr.Deref(spread.MinDomains, 1))))
			if withSurge && spread.TopologyKey != corev1.LabelHostname {
				needed = max(needed, min(d.replicas, usualZones))
			}
		}
		if needed > size {
			size, neediest = needed, d
		}
	}
	return size, neediest
}

// planNodes gives each pod nodes that it accepts, and enough of them.
func (p *planner) planNodes() {
	pools := p.formPools()
	p.sizePools(pools)
	for _, pool := range pools {
		first := len(p.nodeLabels)
		for n := range pool.size {
			p.nodeLabels = append(p.nodeLabels, pool.labelsAt(n, first+n))
		}
		p.listLabels(first)
	}
	p.Nodes = max(len(p.nodeLabels), p.request.Nodes, 1)
	for _, pod := range p.pods {
		number, err := strconv.Atoi(strings.TrimPrefix(pod.spec.NodeName, "node-"))
		exists := err == nil && number <= p.Nodes && nodeName(number-1) == pod.spec.NodeName
		if pod.spec.NodeName != "" && !exists {
			p.refuseFor(pod, pod.path.Child("nodeName"), "there is no node %q: nodes are named node-1, node-2 and so "+
				"on, up to --nodes; use a nodeSelector on %s instead", pod.spec.NodeName, corev1.LabelHostname)
		}
	}
}

func (p *planner) formPools() (pools []pool) {
	p.room, p.largest = corev1.ResourceList{}, corev1.ResourceList{}
	for _, pod := range p.pods {
		d := p.demandOf(pod)
		if d.replicas == 0 || !p.schedulable(pod) {
			continue
		}
		p.addRequests(d)
		at := slices.IndexFunc(pools, func(other pool) bool {
			_, fits := other.with(d)
			return fits
		})
		if at >= 0 {
			pools[at], _ = pools[at].with(d)
		} else if own, possible := (pool{choices: choices{}}).with(d); possible {
			pools = append(pools, own)
		} else {
			p.refuseFor(pod, pod.path, "no Linux node can match its nodeSelector and node affinity together; "+
				"correct them, or leave the workload out of the files")
		}
	}
	return pools
}

func (p *planner) schedulable(pod podSource) bool {
	switch {
	case cmp.Or(pod.spec.SchedulerName, corev1.DefaultSchedulerName) != corev1.DefaultSchedulerName:
		p.refuseFor(pod, pod.path.Child("schedulerName"),
			"only the default scheduler runs here; for the drill, leave this field out")
	case len(pod.spec.SchedulingGates) > 0:
		p.refuseFor(pod, pod.path.Child("schedulingGates"),
			"nothing here opens these gates; for the drill, leave this field out")
	default:
		return true
	}
	return false
}

// addRequests counts each pod twice: an evicted one keeps its room until it has stopped.
func (p *planner) addRequests(d demand) {
	spec := d.spec.DeepCopy()
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			// A limit with no request is the request too.
			requests := corev1.ResourceList{}
			maps.Copy(requests, containers[i].Resources.Limits)
			maps.Copy(requests, containers[i].Resources.Requests)
			containers[i].Resources.Requests = requests
		}
	}
	requested := resourcehelper.PodRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	for name, amount := range requested {
		total := amount.DeepCopy()
		total.Mul(int64(2*d.replicas + 1))
		total.Add(p.room[name])
		p.room[name] = total
		if amount.Cmp(p.largest[name]) > 0 {
			p.largest[name] = amount
		}
	}
}

func (p *planner) sizePools(pools []pool) {
	limit := cmp.Or(p.request.Nodes, maxNodes)
	least, most, neediest := 0, 0, demand{}
	for i := range pools {
		size, member := pools[i].needs(false)
		pools[i].size, least = size, least+size
		if size >= most {
			most, neediest = size, member
		}
	}
	if least > limit && neediest.awaited() {
		way := fmt.Sprintf("--nodes is %d; raise it, or leave it out", limit)
		if least > maxNodes {
			way = fmt.Sprintf("a cluster has %d at most; lower the replicas for the drill", maxNodes)
		}
		p.refuse(neediest.source, neediest.path, "with their selectors, anti-affinity and host ports, the pods need "+
			"%d nodes, and %s", least, way)
	}
	spare := limit - least
	for i := range pools {
		size, member := pools[i].needs(true)
		added := min(size-pools[i].size, spare)
		pools[i].size, spare = pools[i].size+added, spare-added
		if pools[i].size > 1 && p.request.Nodes == 0 {
			p.list(Item{Kind: "Node", Name: "count", Detail: fmt.Sprintf(
				"%d, to keep the pods of %s apart with room for a rollout; "+
					"with fewer, as --nodes can show, one may stall",
				pools[i].size, member.Name())})
		}
	}
	if p.request.Nodes == 0 {
		return
	}
	// The user's nodes are what there is, so a rollout that finds no room among them is a finding.
	p.room = p.largest
	for i := 0; spare > 0 && len(pools) > 0; i, spare = i+1, spare-1 {
		pools[i%len(pools)].size++
	}
}

// listLabels lists the labels of the nodes from first on.
func (p *planner) listLabels(first int) {
	values := map[string][]string{}
	for _, set := range p.nodeLabels[first:] {
		for label, value := range set {
			if !slices.Contains(values[label], value) {
				values[label] = append(values[label], value)
			}
		}
	}
	for _, label := range slices.Sorted(maps.Keys(values)) {
		p.list(Item{
			Kind: "NodeLabel", Name: label,
			Detail: strings.Join(values[label], ", ") + ", on " + text.Count(len(p.nodeLabels)-first, "node"),
		})
	}
}
