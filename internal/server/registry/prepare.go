package registry

import (
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// Finalizers that keep storage while it is in use.
const (
	ClaimProtection  = "kubernetes.io/pvc-protection"
	VolumeProtection = "kubernetes.io/pv-protection"
)

const defaultStorageClass = "storageclass.kubernetes.io/is-default-class"

// prepare completes an object with what only the server knows. old is nil for a new one.
func (r *Registry) prepare(object, old Object) error {
	switch o := object.(type) {
	case *corev1.Service:
		prepareService(o, as[*corev1.Service](old))
	case *corev1.Namespace:
		prepareNamespace(o, as[*corev1.Namespace](old))
	case *appsv1.DaemonSet:
		countTemplates(o, as[*appsv1.DaemonSet](old))
	case *definition:
		return r.establish(o)
	}
	if old != nil {
		return nil
	}
	switch o := object.(type) {
	case *corev1.Pod:
		return r.admitPod(o)
	case *batchv1.Job:
		generateSelector(o)
	case *corev1.PersistentVolumeClaim:
		o.Status.Phase = corev1.ClaimPending
		addFinalizer(o, ClaimProtection)
		if o.Spec.StorageClassName == nil && o.Annotations[corev1.BetaStorageClassAnnotation] == "" {
			o.Spec.StorageClassName = newestDefault(r.StorageClasses.List(""), defaultStorageClass)
		}
	case *corev1.PersistentVolume:
		o.Status.Phase, o.Status.LastPhaseTransitionTime = corev1.VolumePending, new(metav1.Now())
		addFinalizer(o, VolumeProtection)
	case *gatewayv1.GatewayClass:
		o.Status.Conditions = gatewayapi.Pending("Accepted")
	case *gatewayv1.Gateway:
		o.Status.Conditions = gatewayapi.Pending("Accepted", "Programmed")
	case *networkingv1.Ingress:
		if o.Spec.IngressClassName == nil && o.Annotations[kube.IngressClassAnnotation] == "" {
			o.Spec.IngressClassName = newestDefault(r.IngressClasses.List(""),
				networkingv1.AnnotationIsDefaultIngressClass)
		}
	}
	return nil
}

func prepareNamespace(namespace, old *corev1.Namespace) {
	if old != nil {
		namespace.Spec.Finalizers = old.Spec.Finalizers
		return
	}
	namespace.Status.Phase = corev1.NamespaceActive
	if !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		namespace.Spec.Finalizers = append(namespace.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
}

func countTemplates(set, old *appsv1.DaemonSet) {
	count := 1
	if old != nil {
		count, _ = strconv.Atoi(old.Annotations[appsv1.DeprecatedTemplateGeneration])
		if !equality.Semantic.DeepEqual(set.Spec.Template, old.Spec.Template) {
			count++
		}
	}
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.Itoa(count))
}

// generateSelector ties a Job to its pods by its UID.
func generateSelector(job *batchv1.Job) {
	if ptr.Deref(job.Spec.ManualSelector, false) {
		return
	}
	template, uid := &job.Spec.Template.ObjectMeta, string(job.UID)
	// A Job with no labels takes its template's, unless that would only report an invalid name twice.
	copyable := len(template.Labels) > 0 || len(validation.IsValidLabelValue(job.Name)) == 0
	for key, value := range map[string]string{
		"controller-uid": uid, batchv1.ControllerUidLabel: uid, "job-name": job.Name, batchv1.JobNameLabel: job.Name,
	} {
		if !metav1.HasLabel(*template, key) {
			metav1.SetMetaDataLabel(template, key, value)
		}
	}
	if len(job.Labels) == 0 && copyable {
		job.Labels = maps.Clone(template.Labels)
	}
	if job.Spec.Selector == nil {
		job.Spec.Selector = &metav1.LabelSelector{}
	}
	if _, set := job.Spec.Selector.MatchLabels[batchv1.ControllerUidLabel]; !set {
		metav1.AddLabelToSelector(job.Spec.Selector, batchv1.ControllerUidLabel, uid)
	}
}

func addFinalizer(object Object, finalizer string) {
	if !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
}

// newestDefault names the newest class that the annotation marks as the default, if there is one.
func newestDefault[T Object](classes []T, annotation string) *string {
	classes = slices.DeleteFunc(classes, func(class T) bool { return class.GetAnnotations()[annotation] != "true" })
	if len(classes) == 0 {
		return nil
	}
	newest := slices.MaxFunc(classes, func(a, b T) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	})
	return new(newest.GetName())
}
