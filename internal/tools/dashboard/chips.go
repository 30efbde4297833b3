package dashboard

import (
	"cmp"
	"fmt"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// chip is a Service or a budget.
type chip struct {
	ref
	Health health
	Status string

	selector labels.Selector
}

// attachChips gives each card the Services and budgets that select its pods, and returns the rest.
func (d *Dashboard) attachChips(cards []*card) (loose []chip) {
	chips := append(d.serviceChips(), d.budgetChips()...)
	slices.SortFunc(chips, func(a, b chip) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.String(), b.String()))
	})
	for _, one := range chips {
		attached := false
		for _, c := range cards {
			if c.Namespace == one.Namespace &&
				slices.ContainsFunc(c.podLabels, func(set map[string]string) bool {
					return one.selector.Matches(labels.Set(set))
				}) {
				c.Chips, attached = append(c.Chips, one), true
			}
		}
		if !attached {
			if one.Kind == "pdb" {
				one.Health, one.Status = busy, "selects no pod"
			}
			loose = append(loose, one)
		}
	}
	return loose
}

func (d *Dashboard) serviceChips() (chips []chip) {
	slicesOf := map[ref][]*discoveryv1.EndpointSlice{}
	for _, slice := range d.slices() {
		key := ref{slice.Namespace, "service", slice.Labels[discoveryv1.LabelServiceName]}
		slicesOf[key] = append(slicesOf[key], slice)
	}
	for _, service := range d.services() {
		if !graph.HasSelector(&service.Spec) {
			continue
		}
		c := chip{ref: ref{service.Namespace, "service", service.Name}, Health: good, selector: graph.Selector(service)}
		ready, total := graph.CountEndpoints(service, slicesOf[c.ref])
		c.Status = fmt.Sprintf("%d of %s ready", ready, text.Count(total, "endpoint"))
		if ready == 0 {
			c.Health = bad
		}
		chips = append(chips, c)
	}
	return chips
}

func (d *Dashboard) budgetChips() (chips []chip) {
	for _, budget := range d.budgets() {
		c := chip{
			ref:      ref{budget.Namespace, "pdb", budget.Name},
			Health:   good,
			Status:   "allows " + text.Count(budget.Status.DisruptionsAllowed, "eviction"),
			selector: graph.Selector(budget),
		}
		if budget.Status.DisruptionsAllowed <= 0 {
			c.Health = busy
		}
		chips = append(chips, c)
	}
	return chips
}
