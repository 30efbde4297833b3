package dashboard

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// chip is an object that bears on pods: a way in, a Service, a budget or a NetworkPolicy.
type chip struct {
	state
	targets []target
}

// target is some pods of a namespace.
type target struct {
	namespace string
	selector  labels.Selector
}

func (c *chip) bearsOn(other *card) bool {
	return slices.ContainsFunc(c.targets, func(t target) bool {
		selects := func(set map[string]string) bool { return t.selector.Matches(labels.Set(set)) }
		return t.namespace == other.Namespace && slices.ContainsFunc(other.podLabels, selects)
	})
}

// attachChips gives each card the chips that bear on its pods.
// It returns a card for each chip that bears on none, or has more to say than a chip has room for.
func (m *moment) attachChips(cards []*card) (own []*card) {
	for _, one := range slices.Concat(m.entranceChips(), m.serviceChips(), m.budgetChips(), m.policyChips()) {
		attached := false
		for _, c := range cards {
			if !one.bearsOn(c) {
				continue
			}
			c.Chips, attached = append(c.Chips, one), true
			// Its pods may be well, but it is not healthy while its clients cannot reach them.
			if one.Health == bad && c.Wanted > 0 && c.Health == good {
				c.say(busy, "In front of it, %s is failing: %s.", one.Object(), one.Status)
			}
		}
		selectsNothing := !attached && slices.Contains([]string{"service", "pdb"}, one.Kind)
		if selectsNothing {
			one.say(max(one.Health, busy), "It selects no pod.")
		}
		if len(one.Facts) > 0 || !attached {
			own = append(own, &card{state: one.state})
		}
	}
	return own
}

func (m *moment) serviceChips() (chips []*chip) {
	slicesOf := map[ref][]*discoveryv1.EndpointSlice{}
	for _, slice := range all[*discoveryv1.EndpointSlice](m) {
		key := ref{slice.Namespace, "service", slice.Labels[discoveryv1.LabelServiceName]}
		slicesOf[key] = append(slicesOf[key], slice)
	}
	for _, service := range all[*corev1.Service](m) {
		if !graph.HasSelector(&service.Spec) {
			continue
		}
		c := &chip{targets: []target{{service.Namespace, graph.Selector(service)}}}
		c.ref = ref{service.Namespace, "service", service.Name}
		ready, total := graph.CountEndpoints(service, slicesOf[c.ref])
		c.Status = fmt.Sprintf("%d of %s ready", ready, text.Count(total, "endpoint"))
		if m.mayNotList("endpointslices") {
			c.Status = "endpoints unknown"
		} else if ready == 0 {
			c.worsen(bad)
		}
		chips = append(chips, c)
	}
	return chips
}

func (m *moment) budgetChips() (chips []*chip) {
	for _, budget := range all[*policyv1.PodDisruptionBudget](m) {
		c := &chip{targets: []target{{budget.Namespace, graph.Selector(budget)}}}
		c.ref = ref{budget.Namespace, "pdb", budget.Name}
		c.Status = "allows " + text.Count(budget.Status.DisruptionsAllowed, "eviction")
		if budget.Status.DisruptionsAllowed <= 0 {
			c.worsen(busy)
		}
		chips = append(chips, c)
	}
	return chips
}
