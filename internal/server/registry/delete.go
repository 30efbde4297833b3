package registry

import (
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

var permanentNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}

// Delete removes an object, or marks it as being deleted while a grace period
// or a finalizer holds it. It returns the object's last state and whether it is gone.
func (r *Registry) Delete(
	kind *kube.Kind, namespace, name string, options metav1.DeleteOptions,
) (last Object, gone bool, err error) {
	if err := checkDeleteOptions(options); err != nil {
		return nil, false, err
	}
	if kind == r.Namespaces.Kind() && slices.Contains(permanentNamespaces, name) {
		return nil, false, apierrors.NewForbidden(kind.Resource(),
			name, errors.New("this namespace may not be deleted"))
	}
	last, err = r.rewrite(kind, namespace, name, len(options.DryRun) > 0, func(old Object) (Object, error) {
		if err := checkPreconditions(kind, old, options.Preconditions); err != nil {
			return nil, err
		}
		return markDeleted(old, options), nil
	})
	return last, err == nil && released(last), err
}

// FinalizeNamespace lets an emptied, terminating namespace go.
func (r *Registry) FinalizeNamespace(name string) error {
	_, err := r.Namespaces.update("", name, func(namespace *corev1.Namespace) error {
		namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(f corev1.FinalizerName) bool {
			return f == corev1.FinalizerKubernetes
		})
		return nil
	}, WriteOptions{Subresource: Finalize})
	return err
}

func checkDeleteOptions(options metav1.DeleteOptions) error {
	if faults := metavalidation.ValidateDeleteOptions(&options); len(faults) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", faults)
	}
	return nil
}

func checkPreconditions(kind *kube.Kind, object Object, want *metav1.Preconditions) error {
	var failure error
	switch {
	case want == nil:
		return nil
	case want.UID != nil && *want.UID != object.GetUID():
		failure = fmt.Errorf("Precondition failed: UID in precondition: %s, UID in object meta: %s",
			*want.UID, object.GetUID())
	case want.ResourceVersion != nil && *want.ResourceVersion != object.GetResourceVersion():
		failure = fmt.Errorf("Precondition failed: ResourceVersion in precondition: %s, ResourceVersion in object meta: %s", *want.ResourceVersion, object.GetResourceVersion())
	default:
		return nil
	}
	return apierrors.NewConflict(kind.Resource(), object.GetName(), failure)
}

// markDeleted returns a copy of old with its deletion begun, or its grace period shortened (API-13).
func markDeleted(old Object, options metav1.DeleteOptions) Object {
	next := shallowCopy(old)
	next.SetFinalizers(withPropagation(old, options))
	grace, requested := gracePeriod(old, options), time.Now()
	if deadline := old.GetDeletionTimestamp(); deadline != nil {
		before := ptr.Deref(old.GetDeletionGracePeriodSeconds(), 0)
		defaulted := options.GracePeriodSeconds == nil && grace > 0
		if grace >= before || defaulted {
			return next
		}
		requested = deadline.Add(-time.Duration(before) * time.Second)
	} else if generation := old.GetGeneration(); generation > 0 {
		next.SetGeneration(generation + 1)
	}
	next.SetDeletionTimestamp(new(metav1.NewTime(requested.Add(time.Duration(grace) * time.Second))))
	next.SetDeletionGracePeriodSeconds(&grace)
	if namespace, ok := next.(*corev1.Namespace); ok {
		namespace.Status.Phase = corev1.NamespaceTerminating
	}
	return next
}

// gracePeriod is 0 for everything but a pod that a node may be running.
func gracePeriod(object Object, options metav1.DeleteOptions) int64 {
	pod, ok := object.(*corev1.Pod)
	if !ok || pod.Spec.NodeName == "" || kube.IsFinished(pod) {
		return 0
	}
	grace := ptr.Deref(options.GracePeriodSeconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
	if grace < 0 {
		return 1
	}
	return grace
}

// withPropagation returns the object's finalizers, with the one that tells the garbage collector what to do (API-15).
func withPropagation(object Object, options metav1.DeleteOptions) []string {
	finalizers := object.GetFinalizers()
	isPolicy := func(f string) bool {
		return f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents
	}
	policy := ptr.Deref(options.PropagationPolicy, "")
	if orphan := options.OrphanDependents; orphan != nil { //nolint:staticcheck // old clients still send it
		policy = metav1.DeletePropagationBackground
		if *orphan {
			policy = metav1.DeletePropagationOrphan
		}
	}
	if policy == "" {
		_, isJob := object.(*batchv1.Job)
		if !isJob || object.GetDeletionTimestamp() != nil || slices.ContainsFunc(finalizers, isPolicy) {
			return finalizers
		}
		policy = metav1.DeletePropagationOrphan
	}
	finalizers = slices.DeleteFunc(slices.Clone(finalizers), isPolicy)
	switch policy {
	case metav1.DeletePropagationOrphan:
		return append(finalizers, metav1.FinalizerOrphanDependents)
	case metav1.DeletePropagationForeground:
		return append(finalizers, metav1.FinalizerDeleteDependents)
	}
	return finalizers
}

// released reports whether an object is being deleted and nothing holds it.
func released(object Object) bool {
	if namespace, ok := object.(*corev1.Namespace); ok && len(namespace.Spec.Finalizers) > 0 {
		return false
	}
	return object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 &&
		ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) == 0
}
