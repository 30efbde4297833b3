package validate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/utils/ptr"
)

const podUpdateRule = "pod updates may not change fields other than " +
	"`spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`," +
	"`spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to " +
	"be set to 1 if it was previously negative)"

// podUpdate follows VALID-7.
func (c *checker) podUpdate(spec, old *corev1.PodSpec) {
	if equality.Semantic.DeepEqual(spec, old) {
		return
	}
	for _, list := range []choice{
		{"containers", len(spec.Containers) != len(old.Containers)},
		{"initContainers", len(spec.InitContainers) != len(old.InitContainers)},
	} {
		if list.set {
			c.forbidden(specPath.Child(list.name), "pod updates may not add or remove containers")
			return
		}
	}
	switch now, was := spec.ActiveDeadlineSeconds, old.ActiveDeadlineSeconds; {
	case was != nil && now == nil:
		c.invalid(specPath.Child("activeDeadlineSeconds"), now, "must not update from a positive integer to nil value")
	case was != nil && *now > *was:
		c.invalid(specPath.Child("activeDeadlineSeconds"), *now, "must be less than or equal to previous value")
	}
	for _, kept := range old.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&kept) }) {
			c.forbidden(specPath.Child("tolerations"),
				"existing toleration can not be modified except its tolerationSeconds")
			break
		}
	}
	for i, gate := range spec.SchedulingGates {
		if !slices.Contains(old.SchedulingGates, gate) {
			c.forbidden(specPath.Child("schedulingGates").Index(i).Child("name"),
				fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name))
		}
	}

	rest := spec.DeepCopy()
	for i := range rest.Containers {
		rest.Containers[i].Image = old.Containers[i].Image
	}
	for i := range rest.InitContainers {
		rest.InitContainers[i].Image = old.InitContainers[i].Image
	}
	rest.ActiveDeadlineSeconds = old.ActiveDeadlineSeconds
	rest.Tolerations = old.Tolerations
	rest.SchedulingGates = old.SchedulingGates
	if len(old.SchedulingGates) > 0 {
		c.steering(spec, old)
		rest.NodeSelector = old.NodeSelector
		if equality.Semantic.DeepEqual(towardsPods(spec), towardsPods(old)) {
			rest.Affinity = old.Affinity
		}
	}
	if !equality.Semantic.DeepEqual(rest, old) {
		c.forbidden(specPath, podUpdateRule+"\n"+diff.Diff(old, rest))
	}
}

// steering lets the choice of nodes for a gated pod be narrowed, never widened.
func (c *checker) steering(spec, old *corev1.PodSpec) {
	for key, value := range old.NodeSelector {
		if spec.NodeSelector[key] != value {
			c.invalid(specPath.Child("nodeSelector"), spec.NodeSelector,
				"only additions to spec.nodeSelector are allowed (no mutations or deletions)")
			break
		}
	}
	now, was := requiredNodeTerms(spec), requiredNodeTerms(old)
	at := specPath.Child("affinity", "nodeAffinity",
		"requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
	if len(was) > 0 && len(now) != len(was) {
		c.invalid(at, now, "no additions/deletions to non-empty NodeSelectorTerms list are allowed")
		return
	}
	for i := range was {
		if !narrows(now[i], was[i]) {
			c.invalid(at.Index(i), now[i], "only additions are allowed (no mutations or deletions)")
		}
	}
}

func narrows(now, was corev1.NodeSelectorTerm) bool {
	if len(was.MatchExpressions)+len(was.MatchFields) == 0 { // it matches no node, so any requirement widens it
		return len(now.MatchExpressions)+len(now.MatchFields) == 0
	}
	beginsWith := func(list, start []corev1.NodeSelectorRequirement) bool {
		return len(list) >= len(start) && equality.Semantic.DeepEqual(list[:len(start)], start)
	}
	return beginsWith(now.MatchExpressions, was.MatchExpressions) && beginsWith(now.MatchFields, was.MatchFields)
}

func requiredNodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	nodes := ptr.Deref(ptr.Deref(spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	return ptr.Deref(nodes.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
}

// towardsPods is a pod's affinity, less that for nodes.
func towardsPods(spec *corev1.PodSpec) corev1.Affinity {
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = nil
	return affinity
}
