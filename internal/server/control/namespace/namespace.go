// Package namespace empties a deleted namespace and then lets it go.
package namespace

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Run empties deleted namespaces until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	queue := loop.New(log, func(name string) error { return empty(reg, name) })
	defer reg.Namespaces.OnChange(func(_, now *corev1.Namespace) {
		if now != nil && now.DeletionTimestamp != nil {
			queue.Add(now.Name)
		}
	})()
	defer reg.OnAnyChange(func(kind *kube.Kind, old, now kube.Object) {
		if now == nil && kind.Namespaced && workload.Closing(reg, old.GetNamespace()) {
			queue.Add(old.GetNamespace())
		}
	})()
	queue.Run(ctx)
}

func empty(reg *registry.Registry, name string) error {
	namespace, ok := reg.Namespaces.Get("", name)
	if !ok || namespace.DeletionTimestamp == nil {
		return nil
	}
	// Pods go first, so that they keep their Services, Secrets and roles while they stop.
	for _, kinds := range [][]*kube.Kind{{reg.Pods.Kind()}, reg.Kinds()} {
		if err := deleteAll(reg, kinds, name); err != nil {
			return err
		}
		if slices.ContainsFunc(reg.Pods.List(name), stopping) {
			break
		}
	}
	left, err := contents(reg, reg.Kinds(), name)
	if err != nil {
		return err
	}
	if len(left) == 0 {
		return workload.IgnoreGone(reg.FinalizeNamespace(name))
	}
	return workload.UpdateStatus(reg.Namespaces, namespace, func(namespace *corev1.Namespace) {
		explain(namespace, left)
	})
}

// stopping is false for a pod that has ended and remains only because of a finalizer.
func stopping(pod *corev1.Pod) bool {
	return pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds > 0
}

func contents(reg *registry.Registry, kinds []*kube.Kind, namespace string) ([]registry.Entry, error) {
	var entries []registry.Entry
	seen := map[string]bool{} // a custom kind is listed once for each version
	for _, kind := range kinds {
		if resource := kind.Resource().String(); kind.Namespaced && !seen[resource] {
			seen[resource] = true
			page, err := reg.List(kind, namespace, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			for _, object := range page.Items {
				entries = append(entries, registry.Entry{Kind: kind, Object: object})
			}
		}
	}
	return entries, nil
}

func deleteAll(reg *registry.Registry, kinds []*kube.Kind, namespace string) error {
	entries, err := contents(reg, kinds, namespace)
	entries = workload.Filter(entries, func(entry registry.Entry) bool {
		return entry.Object.GetDeletionTimestamp() == nil
	})
	return cmp.Or(err, loop.Each(entries, func(entry registry.Entry) error {
		_, _, err := reg.Delete(entry.Kind, namespace, entry.Object.GetName(),
			workload.DeleteOptions(entry.Object, metav1.DeletePropagationBackground))
		return workload.IgnoreGone(err)
	}))
}

// explain says in the namespace's conditions what it is waiting for.
func explain(namespace *corev1.Namespace, left []registry.Entry) {
	resources, finalizers := map[string]int{}, map[string]int{}
	for _, entry := range left {
		if entry.Object.GetDeletionTimestamp() == nil {
			continue
		}
		resources[entry.Kind.Plural+"."+entry.Kind.Group]++
		for _, finalizer := range entry.Object.GetFinalizers() {
			finalizers[finalizer]++
		}
	}
	former := namespace.Status.Conditions
	namespace.Status.Conditions = nil
	add := func(kind corev1.NamespaceConditionType, reason, opening, format string, counts map[string]int) {
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			parts = append(parts, fmt.Sprintf(format, name, counts[name]))
		}
		condition := corev1.NamespaceCondition{
			Type:               kind,
			Status:             corev1.ConditionTrue,
			Reason:             reason,
			Message:            opening + strings.Join(parts, ", "),
			LastTransitionTime: metav1.Now(),
		}
		if i := slices.IndexFunc(former, func(c corev1.NamespaceCondition) bool { return c.Type == kind }); i >= 0 {
			condition.LastTransitionTime = former[i].LastTransitionTime
		}
		if len(parts) > 0 {
			namespace.Status.Conditions = append(namespace.Status.Conditions, condition)
		}
	}
	add(corev1.NamespaceContentRemaining, "SomeResourcesRemain",
		"Some resources are remaining: ", "%s has %d resource instances", resources)
	add(corev1.NamespaceFinalizersRemaining, "SomeFinalizersRemain",
		"Some content in the namespace has finalizers remaining: ", "%s in %d resource instances", finalizers)
}
