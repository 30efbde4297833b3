package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// markCascades renames the failures that struck several replicas at once.
func (s *snapshot) markCascades(found []Finding) {
	before := slices.Clone(found)
	for i := range found {
		f, replicas := &found[i], 0
		for _, other := range before {
			if other.Container == f.Container && isLiveness(other) == isLiveness(*f) && coincide(*f, other) {
				replicas++
			}
		}
		if replicas < 2 {
			continue
		}
		if isLiveness(*f) {
			f.ID = cause.LivenessCascade.Why
			f.Cause = fmt.Sprintf("%d replicas failed their liveness probe together, "+
				"which points to something that they share: another service, or their load.", replicas)
			f.Remedy = cause.LivenessCascade.Remedy
		} else {
			f.ID = cause.ReadinessCascade.Why
			f.Cause = fmt.Sprintf("%d replicas failed their readiness probe together, "+
				"which points to something that they share: another service, or their load.", replicas)
			f.Remedy = cause.ReadinessCascade.Remedy
		}
		for _, service := range all[*corev1.Service](s) {
			ready, _ := graph.CountEndpoints(service, all[*discoveryv1.EndpointSlice](s))
			isEmpty := len(service.Spec.Selector) > 0 && !s.forbidden["EndpointSlice"] && ready == 0
			// Nothing links a Service that the pod does not name to its failure.
			if isEmpty && !graph.Selects(service, f.pod.Labels) && mentions(&f.pod.Spec, service.Name) {
				f.note("Service %s has no ready endpoints.", service.Name)
			}
		}
	}
}

// mentions reports whether a name is a word of a container's command, arguments or environment.
func mentions(spec *corev1.PodSpec, name string) bool {
	word := regexp.MustCompile(`(^|[^-\w])` + regexp.QuoteMeta(name) + `($|[^-\w])`)
	for container := range kube.Containers(spec) {
		texts := slices.Concat(container.Command, container.Args)
		for _, variable := range container.Env {
			texts = append(texts, variable.Value)
		}
		if slices.ContainsFunc(texts, word.MatchString) {
			return true
		}
	}
	return false
}

func coincide(a, b Finding) bool {
	return slices.ContainsFunc(a.failureTimes, func(t time.Time) bool {
		return slices.ContainsFunc(b.failureTimes, func(u time.Time) bool { return t.Sub(u).Abs() <= a.cascadeWindow })
	})
}

// merge makes one finding of those that differ only in their pod, and puts the present before the past.
func merge(found []Finding) []Finding {
	merged := []Finding{}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(rank(a), rank(b)) })
	for _, f := range found {
		i := slices.IndexFunc(merged, func(first Finding) bool {
			return f.pod != nil && first.ID == f.ID && first.Container == f.Container &&
				first.pod != nil && first.pod != f.pod
		})
		if i < 0 {
			merged = append(merged, f)
		} else if !slices.Contains(merged[i].Pods, f.pod.Name) {
			merged[i].Pods = append(merged[i].Pods, f.pod.Name)
		}
	}
	return merged
}

// rank puts lasting faults first, then states that pass by themselves, then the past.
func rank(f Finding) int {
	if f.Past {
		return 2
	}
	switch f.ID {
	case cause.Creating.Why, cause.AwaitingProbe.Why, cause.PreStopRunning.Why, cause.SignalHeld.Why:
		return 1
	}
	return 0
}
