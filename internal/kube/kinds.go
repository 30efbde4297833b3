// Package kube is what the server and the tools both know about Kubernetes: the built-in kinds and
// the plain facts of a pod. It and the packages below it do no I/O and import no other part of evenkeel.
package kube

import (
	"reflect"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Object is a Kubernetes object. Custom resources are *unstructured.Unstructured.
type Object interface {
	metav1.Object
	runtime.Object
}

// Kind describes one kind of stored object.
type Kind struct {
	schema.GroupVersionKind
	Plural     string
	Singular   string
	ShortNames []string
	Categories []string
	Namespaced bool
	HasStatus  bool
	HasScale   bool
	// New returns an empty object with its apiVersion and kind set.
	New func() Object
}

// Resource names the kind as errors and RBAC rules do.
func (k *Kind) Resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}
}

type traits int

const (
	namespaced traits = 1 << iota
	withStatus
	withScale
	inAll // listed by `kubectl get all`

	clusterWide traits = 0
	workload           = namespaced | withStatus | inAll
)

var kinds = []*Kind{
	builtIn[corev1.ConfigMap](corev1.SchemeGroupVersion, "configmaps", namespaced, "cm"),
	builtIn[corev1.Endpoints](corev1.SchemeGroupVersion, "endpoints", namespaced, "ep"),
	builtIn[corev1.Event](corev1.SchemeGroupVersion, "events", namespaced, "ev"),
	builtIn[corev1.LimitRange](corev1.SchemeGroupVersion, "limitranges", namespaced, "limits"),
	builtIn[corev1.Namespace](corev1.SchemeGroupVersion, "namespaces", withStatus, "ns"),
	builtIn[corev1.Node](corev1.SchemeGroupVersion, "nodes", withStatus, "no"),
	builtIn[corev1.PersistentVolumeClaim](corev1.SchemeGroupVersion,
		"persistentvolumeclaims", namespaced|withStatus, "pvc"),
	builtIn[corev1.PersistentVolume](corev1.SchemeGroupVersion, "persistentvolumes", withStatus, "pv"),
	builtIn[corev1.Pod](corev1.SchemeGroupVersion, "pods", workload, "po"),
	builtIn[corev1.PodTemplate](corev1.SchemeGroupVersion, "podtemplates", namespaced),
	builtIn[corev1.ReplicationController](corev1.SchemeGroupVersion, "replicationcontrollers", workload, "rc"),
	builtIn[corev1.ResourceQuota](corev1.SchemeGroupVersion, "resourcequotas", namespaced|withStatus, "quota"),
	builtIn[corev1.Secret](corev1.SchemeGroupVersion, "secrets", namespaced),
	builtIn[corev1.ServiceAccount](corev1.SchemeGroupVersion, "serviceaccounts", namespaced, "sa"),
	builtIn[corev1.Service](corev1.SchemeGroupVersion, "services", workload, "svc"),
	builtIn[appsv1.ControllerRevision](appsv1.SchemeGroupVersion, "controllerrevisions", namespaced),
	builtIn[appsv1.DaemonSet](appsv1.SchemeGroupVersion, "daemonsets", workload, "ds"),
	builtIn[appsv1.Deployment](appsv1.SchemeGroupVersion, "deployments", workload|withScale, "deploy"),
	builtIn[appsv1.ReplicaSet](appsv1.SchemeGroupVersion, "replicasets", workload|withScale, "rs"),
	builtIn[appsv1.StatefulSet](appsv1.SchemeGroupVersion, "statefulsets", workload|withScale, "sts"),
	builtIn[autoscalingv2.HorizontalPodAutoscaler](autoscalingv2.SchemeGroupVersion,
		"horizontalpodautoscalers", workload, "hpa"),
	builtIn[batchv1.CronJob](batchv1.SchemeGroupVersion, "cronjobs", workload, "cj"),
	builtIn[batchv1.Job](batchv1.SchemeGroupVersion, "jobs", workload),
	builtIn[networkingv1.IngressClass](networkingv1.SchemeGroupVersion, "ingressclasses", clusterWide),
	builtIn[networkingv1.Ingress](networkingv1.SchemeGroupVersion, "ingresses", namespaced|withStatus, "ing"),
	builtIn[networkingv1.NetworkPolicy](networkingv1.SchemeGroupVersion, "networkpolicies", namespaced, "netpol"),
	builtIn[policyv1.PodDisruptionBudget](policyv1.SchemeGroupVersion,
		"poddisruptionbudgets", namespaced|withStatus, "pdb"),
	builtIn[rbacv1.ClusterRoleBinding](rbacv1.SchemeGroupVersion, "clusterrolebindings", clusterWide),
	builtIn[rbacv1.ClusterRole](rbacv1.SchemeGroupVersion, "clusterroles", clusterWide),
	builtIn[rbacv1.RoleBinding](rbacv1.SchemeGroupVersion, "rolebindings", namespaced),
	builtIn[rbacv1.Role](rbacv1.SchemeGroupVersion, "roles", namespaced),
	builtIn[storagev1.StorageClass](storagev1.SchemeGroupVersion, "storageclasses", clusterWide, "sc"),
	builtIn[admissionv1.MutatingWebhookConfiguration](admissionv1.SchemeGroupVersion,
		"mutatingwebhookconfigurations", clusterWide),
	builtIn[admissionv1.ValidatingWebhookConfiguration](admissionv1.SchemeGroupVersion,
		"validatingwebhookconfigurations", clusterWide),
	builtIn[apiextensionsv1.CustomResourceDefinition](apiextensionsv1.SchemeGroupVersion,
		"customresourcedefinitions", withStatus, "crd", "crds"),
	builtIn[apiregistrationv1.APIService](apiregistrationv1.SchemeGroupVersion, "apiservices", withStatus),
	builtIn[schedulingv1.PriorityClass](schedulingv1.SchemeGroupVersion, "priorityclasses", clusterWide, "pc"),
	builtIn[coordinationv1.Lease](coordinationv1.SchemeGroupVersion, "leases", namespaced),
	builtIn[nodev1.RuntimeClass](nodev1.SchemeGroupVersion, "runtimeclasses", clusterWide),
	builtIn[discoveryv1.EndpointSlice](discoveryv1.SchemeGroupVersion, "endpointslices", namespaced),
	builtIn[admissionv1.ValidatingAdmissionPolicy](admissionv1.SchemeGroupVersion,
		"validatingadmissionpolicies", withStatus),
	builtIn[admissionv1.ValidatingAdmissionPolicyBinding](admissionv1.SchemeGroupVersion,
		"validatingadmissionpolicybindings", clusterWide),
	builtIn[gatewayv1.GatewayClass](gatewayVersion, "gatewayclasses", withStatus, "gc"),
	builtIn[gatewayv1.Gateway](gatewayVersion, "gateways", namespaced|withStatus, "gtw"),
	builtIn[gatewayv1.HTTPRoute](gatewayVersion, "httproutes", namespaced|withStatus),
	builtIn[gatewayv1.GRPCRoute](gatewayVersion, "grpcroutes", namespaced|withStatus),
	builtIn[gatewayv1.ReferenceGrant](gatewayVersion, "referencegrants", namespaced, "refgrant"),
}

func builtIn[T any, P interface {
	*T
	Object
}](version schema.GroupVersion, plural string, has traits, shortNames ...string) *Kind {
	gvk := version.WithKind(reflect.TypeFor[T]().Name())
	kind := &Kind{
		GroupVersionKind: gvk,
		Plural:           plural,
		Singular:         strings.ToLower(gvk.Kind),
		ShortNames:       shortNames,
		Namespaced:       has&namespaced != 0,
		HasStatus:        has&withStatus != 0,
		HasScale:         has&withScale != 0,
		New: func() Object {
			object := P(new(T))
			object.GetObjectKind().SetGroupVersionKind(gvk)
			return object
		},
	}
	if has&inAll != 0 {
		kind.Categories = []string{"all"}
	}
	if kind.IsGatewayAPI() {
		kind.Categories = []string{"gateway-api"}
	}
	return kind
}

// Kinds lists the built-in kinds, each in the version that is stored.
func Kinds() []*Kind { return kinds }

// KindFor finds a built-in kind by group and name, or returns nil.
func KindFor(name schema.GroupKind) *Kind {
	for _, kind := range kinds {
		if kind.GroupKind() == name {
			return kind
		}
	}
	return nil
}

// KindNamed finds a built-in kind by its name alone, or returns nil.
func KindNamed(name string) *Kind {
	if i := slices.IndexFunc(kinds, func(kind *Kind) bool { return kind.Kind == name }); i >= 0 {
		return kinds[i]
	}
	return nil
}
