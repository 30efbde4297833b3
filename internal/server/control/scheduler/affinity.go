package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
)

// domain is the nodes that share a value of one topology label.
type domain struct{ key, value string }

// tally holds a number for each domain.
type tally map[domain]int

func (t tally) add(h *host, key string, n int) {
	if value, ok := h.Labels[key]; ok {
		t[domain{key, value}] += n
	}
}

// around adds up the domains that a host is in.
func (t tally) around(h *host) int {
	var sum int
	for d, n := range t {
		if value, ok := h.Labels[d.key]; ok && value == d.value {
			sum += n
		}
	}
	return sum
}

func affinityOf(pod *corev1.Pod) (attraction corev1.PodAffinity, antiAffinity corev1.PodAntiAffinity) {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	return ptr.Deref(affinity.PodAffinity, attraction), ptr.Deref(affinity.PodAntiAffinity, antiAffinity)
}

// selectorFor narrows a selector by the values that its owner has for some label keys.
func selectorFor(owner *corev1.Pod, base *metav1.LabelSelector, same, different []string) labels.Selector {
	selector := loop.Selector(base)
	for operator, keys := range map[selection.Operator][]string{selection.In: same, selection.NotIn: different} {
		for _, key := range keys {
			value, labelled := owner.Labels[key]
			if requirement, err := labels.NewRequirement(key, operator, []string{value}); labelled && err == nil {
				selector = selector.Add(*requirement)
			}
		}
	}
	return selector
}

// matcher returns a test of whether one of owner's affinity terms selects a pod.
func (c *cluster) matcher(owner *corev1.Pod, term corev1.PodAffinityTerm) func(*corev1.Pod) bool {
	selector := selectorFor(owner, term.LabelSelector, term.MatchLabelKeys, term.MismatchLabelKeys)
	namespaces, namespaceSelector := term.Namespaces, loop.Selector(term.NamespaceSelector)
	if len(namespaces) == 0 && term.NamespaceSelector == nil {
		namespaces = []string{owner.Namespace}
	}
	return func(pod *corev1.Pod) bool {
		if !selector.Matches(labels.Set(pod.Labels)) {
			return false
		}
		return slices.Contains(namespaces, pod.Namespace) || namespaceSelector.Matches(c.namespaceLabels(pod.Namespace))
	}
}

// countMatches adds weight to a domain for each pod in it that the term selects.
func (c *cluster) countMatches(into tally, owner *corev1.Pod, term corev1.PodAffinityTerm, weight int) {
	matches := c.matcher(owner, term)
	c.eachPod(func(h *host, other *corev1.Pod) {
		if matches(other) {
			into.add(h, term.TopologyKey, weight)
		}
	})
}

func (c *cluster) eachPod(visit func(*host, *corev1.Pod)) {
	for _, h := range c.hosts {
		for _, pod := range h.pods {
			visit(h, pod)
		}
	}
}

func (c *cluster) podAffinityFilter(pod *corev1.Pod) filter {
	attraction, antiAffinity := affinityOf(pod)
	attracted := c.attraction(pod, attraction.RequiredDuringSchedulingIgnoredDuringExecution)
	avoided, unwelcome := tally{}, tally{}
	for _, term := range antiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		c.countMatches(avoided, pod, term, 1)
	}
	c.eachPod(func(h *host, other *corev1.Pod) {
		_, antiAffinity := affinityOf(other)
		for _, term := range antiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if c.matcher(other, term)(pod) {
				unwelcome.add(h, term.TopologyKey, 1)
			}
		}
	})
	return func(h *host) []string {
		switch {
		case !attracted(h):
			return []string{"node(s) didn't match pod affinity rules"}
		case avoided.around(h) > 0:
			return []string{"node(s) didn't match pod anti-affinity rules"}
		case unwelcome.around(h) > 0:
			return []string{"node(s) didn't satisfy existing pods anti-affinity rules"}
		}
		return nil
	}
}

// attraction tests whether a host is near a pod that meets all the terms. The
// first pod of a group with affinity to itself may go anywhere.
func (c *cluster) attraction(pod *corev1.Pod, terms []corev1.PodAffinityTerm) func(*host) bool {
	if len(terms) == 0 {
		return func(*host) bool { return true }
	}
	var matchers []func(*corev1.Pod) bool
	for _, term := range terms {
		matchers = append(matchers, c.matcher(pod, term))
	}
	meetsAll := func(other *corev1.Pod) bool {
		return !slices.ContainsFunc(matchers, func(matches func(*corev1.Pod) bool) bool { return !matches(other) })
	}
	found := tally{}
	c.eachPod(func(h *host, other *corev1.Pod) {
		if meetsAll(other) {
			for _, term := range terms {
				found.add(h, term.TopologyKey, 1)
			}
		}
	})
	first := len(found) == 0 && meetsAll(pod)
	return func(h *host) bool {
		return !slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
			value, labelled := h.Labels[term.TopologyKey]
			noMatch := !first && found[domain{term.TopologyKey, value}] == 0
			return !labelled || noMatch
		})
	}
}

// softTerms lists a pod's preferred terms, with negative weights for those that repel.
func softTerms(pod *corev1.Pod) []corev1.WeightedPodAffinityTerm {
	attraction, antiAffinity := affinityOf(pod)
	terms := slices.Clone(attraction.PreferredDuringSchedulingIgnoredDuringExecution)
	for _, term := range antiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		term.Weight = -term.Weight
		terms = append(terms, term)
	}
	return terms
}

// preferredPodAffinity scores a host by the pod's preferred affinity terms and by those of the pods near it.
func (c *cluster) preferredPodAffinity(pod *corev1.Pod) func(*host) float64 {
	weights := tally{}
	for _, term := range softTerms(pod) {
		c.countMatches(weights, pod, term.PodAffinityTerm, int(term.Weight))
	}
	c.eachPod(func(h *host, other *corev1.Pod) {
		for _, term := range softTerms(other) {
			if c.matcher(other, term.PodAffinityTerm)(pod) {
				weights.add(h, term.PodAffinityTerm.TopologyKey, int(term.Weight))
			}
		}
	})
	return func(h *host) float64 { return float64(weights.around(h)) }
}
