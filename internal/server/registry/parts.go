package registry

import (
	"maps"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// copyStatus sets the status of to. The two objects then share it.
func copyStatus(to, from Object) {
	if custom, ok := to.(*unstructured.Unstructured); ok {
		delete(custom.Object, "status")
		if status, ok := from.(*unstructured.Unstructured).Object["status"]; ok {
			custom.Object["status"] = status
		}
		return
	}
	reflect.ValueOf(to).Elem().FieldByName("Status").Set(reflect.ValueOf(from).Elem().FieldByName("Status"))
}

// onlySubresource returns old with the part of next that the subresource covers.
func onlySubresource(next, old Object, subresource Subresource) Object {
	result := shallowCopy(old)
	result.SetManagedFields(next.GetManagedFields())
	if namespace, ok := result.(*corev1.Namespace); ok && subresource == Finalize {
		namespace.Spec.Finalizers = next.(*corev1.Namespace).Spec.Finalizers
		return result
	}
	copyStatus(result, next)
	if builtInKindOf(old) != nil {
		result.SetAnnotations(next.GetAnnotations())
	}
	return result
}

// shallowCopy returns an object whose top-level and metadata fields can be
// replaced. What they point to is shared, which spares a pod's spec a copy at each status.
func shallowCopy(object Object) Object {
	if _, custom := object.(*unstructured.Unstructured); custom {
		return clone(object)
	}
	original := reflect.ValueOf(object).Elem()
	duplicate := reflect.New(original.Type())
	duplicate.Elem().Set(original)
	return duplicate.Interface().(Object)
}

// unchanged ignores the times of field ownership, which move whenever a
// client's spelling of a value differs from the stored one.
func unchanged(next, old Object) bool {
	sameOwner := func(a, b metav1.ManagedFieldsEntry) bool {
		a.Time = b.Time
		return equality.Semantic.DeepEqual(a, b)
	}
	if !slices.EqualFunc(next.GetManagedFields(), old.GetManagedFields(), sameOwner) {
		return false
	}
	next = shallowCopy(next)
	next.SetManagedFields(old.GetManagedFields())
	return equality.Semantic.DeepEqual(next, old)
}

// firstGeneration is 1 for the kinds that count changes to their spec, and 0 for the rest.
func firstGeneration(object Object) int64 {
	switch object.(type) {
	case *corev1.Pod, *corev1.PodTemplate, *corev1.ReplicationController,
		*appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet,
		*batchv1.Job, *batchv1.CronJob, *policyv1.PodDisruptionBudget, *discoveryv1.EndpointSlice,
		*networkingv1.Ingress, *networkingv1.IngressClass, *networkingv1.NetworkPolicy, *schedulingv1.PriorityClass,
		*admissionv1.MutatingWebhookConfiguration, *admissionv1.ValidatingWebhookConfiguration,
		*admissionv1.ValidatingAdmissionPolicy, *admissionv1.ValidatingAdmissionPolicyBinding,
		*gatewayv1.GatewayClass, *gatewayv1.Gateway, *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute,
		*gatewayv1.ReferenceGrant, *definition, *unstructured.Unstructured:
		return 1
	}
	return 0
}

// raisesGeneration reports whether an update changes more than metadata (API-12).
// The two objects have the same status by now, if status is a subresource.
func raisesGeneration(kind *kube.Kind, next, old Object) bool {
	if firstGeneration(old) == 0 {
		return false
	}
	if _, ok := old.(*appsv1.Deployment); ok && !maps.Equal(next.GetAnnotations(), old.GetAnnotations()) {
		return true
	}
	next = shallowCopy(next)
	if custom, ok := next.(*unstructured.Unstructured); ok {
		custom.Object["metadata"] = old.(*unstructured.Unstructured).Object["metadata"]
	} else {
		reflect.ValueOf(next).Elem().FieldByName("ObjectMeta").
			Set(reflect.ValueOf(old).Elem().FieldByName("ObjectMeta"))
		if kind.HasStatus {
			copyStatus(next, old)
		}
	}
	return !equality.Semantic.DeepEqual(next, old)
}
