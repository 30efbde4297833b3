// Package validate refuses the objects and updates that the Kubernetes API server would, in its words.
package validate

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

var (
	metadataPath = field.NewPath("metadata")
	specPath     = field.NewPath("spec")
	statusPath   = field.NewPath("status")
)

// Object checks a defaulted object as Kubernetes 1.34 does, and returns
// its faults, up to maxFaults (VALID-1). old is the stored object, or nil on create.
func Object(obj, old kube.Object) field.ErrorList {
	c := &checker{}
	if budget, ok := obj.(*policyv1.PodDisruptionBudget); ok {
		// Kubernetes looks at a PodDisruptionBudget's metadata only if its spec is valid.
		c.podDisruptionBudget(&budget.Spec)
		if len(c.errs) > 0 {
			return c.errs
		}
	}
	c.metadata(obj, old)
	switch o := obj.(type) {
	case *corev1.Pod:
		c.pod(o, as(o, old))
	case *corev1.PodTemplate:
		c.podTemplate(field.NewPath("template"), &o.Template)
	case *corev1.ReplicationController:
		c.replicationController(o)
	case *appsv1.Deployment:
		c.deployment(o, as(o, old))
	case *appsv1.ReplicaSet:
		c.replicaSet(o, as(o, old))
	case *appsv1.StatefulSet:
		c.statefulSet(o, as(o, old))
	case *appsv1.DaemonSet:
		c.daemonSet(o, as(o, old))
	case *appsv1.ControllerRevision:
		c.controllerRevision(o, as(o, old))
	case *batchv1.Job:
		c.job(o, as(o, old))
	case *batchv1.CronJob:
		c.cronJob(o)
	case *autoscalingv2.HorizontalPodAutoscaler:
		c.autoscaler(&o.Spec)
		if err := kube.CheckAutoscalerAnnotations(o.Annotations); err != nil {
			c.invalid(metadataPath.Child("annotations"), field.OmitValueType{}, err.Error())
		}
	case *corev1.Service:
		c.service(o, as(o, old))
	case *corev1.Endpoints:
		c.endpoints(o)
	case *discoveryv1.EndpointSlice:
		c.endpointSlice(o, as(o, old))
	case *networkingv1.Ingress:
		c.ingress(o, old == nil)
	case *networkingv1.IngressClass:
		c.ingressClass(o, as(o, old))
	case *gatewayv1.GatewayClass:
		c.gatewayClass(o, as(o, old))
	case *gatewayv1.Gateway:
		c.gateway(&o.Spec)
	case *gatewayv1.HTTPRoute:
		c.route(gatewayapi.RouteOf(o))
		c.httpMatches(o.Spec.Rules)
	case *gatewayv1.GRPCRoute:
		c.route(gatewayapi.RouteOf(o))
		c.grpcMatches(o.Spec.Rules)
	case *gatewayv1.ReferenceGrant:
		c.referenceGrant(&o.Spec)
	case *networkingv1.NetworkPolicy:
		c.networkPolicy(&o.Spec)
	case *corev1.ConfigMap:
		c.configMap(o, as(o, old))
	case *corev1.Secret:
		c.secret(o, as(o, old))
	case *corev1.PersistentVolumeClaim:
		c.claim(o, as(o, old))
	case *corev1.PersistentVolume:
		c.persistentVolume(o, as(o, old))
	case *storagev1.StorageClass:
		c.storageClass(o, as(o, old))
	case *rbacv1.Role:
		c.policyRules(o.Rules, true)
	case *rbacv1.ClusterRole:
		c.clusterRole(o)
	case *rbacv1.RoleBinding:
		c.roleBinding(o, as(o, old))
	case *rbacv1.ClusterRoleBinding:
		c.clusterRoleBinding(o, as(o, old))
	case *corev1.Namespace:
		c.namespace(o)
	case *corev1.Node:
		c.node(o, as(o, old))
	case *corev1.Event:
		c.event(o)
	case *corev1.LimitRange:
		c.limitRange(o)
	case *corev1.ResourceQuota:
		c.quota(o)
	case *coordinationv1.Lease:
		c.lease(&o.Spec)
	case *schedulingv1.PriorityClass:
		c.priorityClass(o, as(o, old))
	case *nodev1.RuntimeClass:
		c.runtimeClass(o, as(o, old))
	case *apiextensionsv1.CustomResourceDefinition:
		c.definition(o, as(o, old))
	case *apiregistrationv1.APIService:
		c.apiService(o)
	case *admissionv1.ValidatingWebhookConfiguration:
		c.validatingWebhooks(o)
	case *admissionv1.MutatingWebhookConfiguration:
		c.mutatingWebhooks(o)
	}
	return c.errs
}

// as gives old the type of the new object, and is nil on create.
func as[T kube.Object](_ T, old kube.Object) T {
	typed, _ := old.(T)
	return typed
}

func (c *checker) metadata(obj, old kube.Object) {
	namespaced := obj.GetNamespace() != ""
	if kind := kube.KindFor(obj.GetObjectKind().GroupVersionKind().GroupKind()); kind != nil {
		namespaced = kind.Namespaced
	}
	c.add(apivalidation.ValidateObjectMetaAccessor(obj, namespaced, nameRule(obj), metadataPath)...)
	if old != nil {
		for _, fault := range apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, metadataPath) {
			if !slices.ContainsFunc(c.errs, func(known *field.Error) bool { return known.Error() == fault.Error() }) {
				c.add(fault)
			}
		}
	}
	_, custom := obj.(*unstructured.Unstructured)
	if !custom && slices.Contains([]string{"", "apps", "batch"}, obj.GetObjectKind().GroupVersionKind().Group) {
		for i, finalizer := range obj.GetFinalizers() {
			c.qualifiedFinalizer(metadataPath.Child("finalizers").Index(i), finalizer)
		}
	}
}

func (c *checker) qualifiedFinalizer(at *field.Path, name string) {
	standard := []string{
		string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents,
	}
	if !strings.Contains(name, "/") && !slices.Contains(standard, name) {
		c.invalid(at, name, "name is neither a standard finalizer name nor is it fully qualified")
	}
}

func nameRule(obj kube.Object) apivalidation.ValidateNameFunc {
	switch obj.(type) {
	case *corev1.Service:
		return apivalidation.NameIsDNS1035Label
	case *corev1.Namespace, *appsv1.StatefulSet:
		return apivalidation.NameIsDNSLabel
	case *rbacv1.Role, *rbacv1.ClusterRole, *rbacv1.RoleBinding, *rbacv1.ClusterRoleBinding,
		*corev1.Event, *policyv1.PodDisruptionBudget, *apiregistrationv1.APIService:
		return func(name string, prefix bool) []string {
			if prefix {
				return content.IsPathSegmentPrefix(name)
			}
			return content.IsPathSegmentName(name)
		}
	}
	return apivalidation.NameIsDNSSubdomain
}
