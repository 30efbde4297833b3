package registry

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	psapi "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// podSecurityStandards holds the checks of the release of Kubernetes whose behaviour evenkeel follows.
var podSecurityStandards = sync.OnceValue(func() policy.Evaluator {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), new(psapi.MajorMinorVersion(1, 34)))
	if err != nil {
		panic(err) // the library refuses only malformed checks, and these are its own
	}
	return evaluator
})

// podSecurityPolicy reads a namespace's labels. An enforce label that cannot be read counts as restricted.
func podSecurityPolicy(labels map[string]string) (psapi.Policy, field.ErrorList) {
	open := psapi.LevelVersion{Level: psapi.LevelPrivileged, Version: psapi.LatestVersion()}
	return psapi.PolicyToEvaluate(labels, psapi.Policy{Enforce: open, Audit: open, Warn: open})
}

func (r *Registry) podSecurityOf(namespace string) psapi.Policy {
	var labels map[string]string
	if found, ok := r.Namespaces.Get("", namespace); ok {
		labels = found.Labels
	}
	levels, _ := podSecurityPolicy(labels)
	return levels
}

// violations says what a pod has that the level forbids, or returns "".
func violations(level psapi.LevelVersion, metadata *metav1.ObjectMeta, spec *corev1.PodSpec) string {
	if level.Level == psapi.LevelPrivileged {
		return ""
	}
	result := policy.AggregateCheckResults(podSecurityStandards().EvaluatePod(level, metadata, spec))
	return result.ForbiddenDetail()
}

// checkPodSecurity is Pod Security admission. old is nil for a new object.
func (r *Registry) checkPodSecurity(object, old Object) error {
	switch o := object.(type) {
	case *corev1.Pod:
		// A pod that was there before the label can still be labelled, finalized and deleted.
		if old != nil && slices.Equal(imagesOf(o), imagesOf(old.(*corev1.Pod))) {
			return nil
		}
		level := r.podSecurityOf(o.Namespace).Enforce
		if found := violations(level, &o.ObjectMeta, &o.Spec); found != "" {
			return apierrors.NewForbidden(r.Pods.Kind().Resource(), o.Name,
				fmt.Errorf("violates PodSecurity %q: %s", level, found))
		}
	case *corev1.Namespace:
		_, faults := podSecurityPolicy(o.Labels)
		if old != nil {
			_, known := podSecurityPolicy(old.GetLabels())
			faults = slices.DeleteFunc(faults, func(fault *field.Error) bool {
				return slices.ContainsFunc(known, func(was *field.Error) bool { return was.Error() == fault.Error() })
			})
		}
		return invalid(r.Namespaces.Kind(), o, faults)
	}
	return nil
}

func imagesOf(pod *corev1.Pod) (images []string) {
	for container := range kube.Containers(&pod.Spec) {
		images = append(images, container.Image)
	}
	return images
}

// PodSecurityWarnings says where a pod or a workload falls short of its namespace's warn level,
// and which of a namespace's pods fall short of its enforce level.
func (r *Registry) PodSecurityWarnings(object Object) []string {
	if namespace, ok := object.(*corev1.Namespace); ok {
		return r.namespaceWarnings(namespace)
	}
	template, _ := kube.PodTemplate(object)
	if pod, ok := object.(*corev1.Pod); ok {
		template = &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	}
	if template == nil {
		return nil
	}
	level := r.podSecurityOf(object.GetNamespace()).Warn
	if found := violations(level, &template.ObjectMeta, &template.Spec); found != "" {
		return []string{fmt.Sprintf("would violate PodSecurity %q: %s", level, found)}
	}
	return nil
}

func (r *Registry) namespaceWarnings(namespace *corev1.Namespace) (warnings []string) {
	levels, _ := podSecurityPolicy(namespace.Labels)
	if levels.Audit.Level != psapi.LevelPrivileged {
		warnings = append(warnings,
			fmt.Sprintf("metadata.labels[%s]: has no effect: evenkeel keeps no audit log", psapi.AuditLevelLabel))
	}
	var names []string
	for _, pod := range r.Pods.List(namespace.Name) {
		if violations(levels.Enforce, &pod.ObjectMeta, &pod.Spec) != "" {
			names = append(names, pod.Name)
		}
	}
	if len(names) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"existing pods in namespace %q violate PodSecurity %q; they keep running, and cannot be replaced: %s",
			namespace.Name, levels.Enforce, strings.Join(names, ", ")))
	}
	return warnings
}
