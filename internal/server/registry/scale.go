package registry

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

var scaleKind = autoscalingv1.SchemeGroupVersion.WithKind("Scale")

// scalable is the part of a workload that the scale subresource shows.
type scalable struct {
	wanted   *int32
	running  int32
	selector *metav1.LabelSelector
}

func asScalable(object Object) (scalable, bool) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return scalable{o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}, true
	case *appsv1.ReplicaSet:
		return scalable{o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}, true
	case *appsv1.StatefulSet:
		return scalable{o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}, true
	}
	return scalable{}, false
}

// Scale returns a workload's scale subresource.
func (r *Registry) Scale(kind *kube.Kind, namespace, name string) (*autoscalingv1.Scale, error) {
	object, err := r.Get(kind, namespace, name)
	if err != nil {
		return nil, err
	}
	return scaleOf(kind, object)
}

// UpdateScale sets a workload's replicas to those that change leaves in the Scale.
func (r *Registry) UpdateScale(
	kind *kube.Kind, namespace, name string, change func(*autoscalingv1.Scale) error, options WriteOptions,
) (*autoscalingv1.Scale, error) {
	updated, err := r.Update(kind, namespace, name, func(current Object) (Object, error) {
		scale, err := scaleOf(kind, current)
		if err != nil {
			return nil, err
		}
		if err := change(scale); err != nil {
			return nil, err
		}
		faults := apivalidation.ValidateNonnegativeField(int64(scale.Spec.Replicas), field.NewPath("spec", "replicas"))
		if len(faults) > 0 {
			return nil, apierrors.NewInvalid(scaleKind.GroupKind(), name, faults)
		}
		next := clone(current)
		next.SetResourceVersion(scale.ResourceVersion)
		next.SetUID(scale.UID)
		if scale.ManagedFields != nil {
			next.SetManagedFields(scale.ManagedFields)
		}
		workload, _ := asScalable(next)
		*workload.wanted = scale.Spec.Replicas
		return next, nil
	}, options)
	if err != nil {
		return nil, err
	}
	return scaleOf(kind, updated)
}

func scaleOf(kind *kube.Kind, object Object) (*autoscalingv1.Scale, error) {
	workload, ok := asScalable(object)
	if !ok {
		return nil, apierrors.NewMethodNotSupported(kind.Resource(), "scale")
	}
	selector, err := metav1.LabelSelectorAsSelector(workload.selector)
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
			ResourceVersion: object.GetResourceVersion(), CreationTimestamp: object.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: *workload.wanted},
		Status: autoscalingv1.ScaleStatus{Replicas: workload.running, Selector: selector.String()},
	}
	scale.SetGroupVersionKind(scaleKind)
	return scale, nil
}
