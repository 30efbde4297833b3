package dashboard

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// chip is a Service or a budget.
type chip struct {
	ref
	Mood   mood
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
				one.Mood, one.Status = busy, "selects no pod"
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
		if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
			continue
		}
		c := chip{
			ref:      ref{service.Namespace, "service", service.Name},
			Mood:     good,
			selector: labels.SelectorFromValidatedSet(service.Spec.Selector),
		}
		var ready, total int32
		for _, slice := range slicesOf[c.ref] {
			if len(service.Spec.IPFamilies) > 0 && string(slice.AddressType) != string(service.Spec.IPFamilies[0]) {
				continue // a dual-stack Service lists each pod twice
			}
			for _, endpoint := range slice.Endpoints {
				if total++; ptr.Deref(endpoint.Conditions.Ready, true) {
					ready++
				}
			}
		}
		if c.Status = fmt.Sprintf("%d of %s ready", ready, text.Count(total, "endpoint")); ready == 0 {
			c.Mood = bad
		}
		chips = append(chips, c)
	}
	return chips
}

func (d *Dashboard) budgetChips() (chips []chip) {
	for _, budget := range d.budgets() {
		c := chip{
			ref:    ref{budget.Namespace, "pdb", budget.Name},
			Mood:   good,
			Status: "allows " + text.Count(budget.Status.DisruptionsAllowed, "eviction"),
		}
		var err error
		if c.selector, err = metav1.LabelSelectorAsSelector(budget.Spec.Selector); err != nil {
			c.selector = labels.Nothing()
		}
		if budget.Status.DisruptionsAllowed <= 0 {
			c.Mood = busy
		}
		chips = append(chips, c)
	}
	return chips
}
