// Package defaults fills in the fields that the Kubernetes API server would.
package defaults

import (
	"maps"
	"math"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Apply fills in obj, in place, as the API server of Kubernetes 1.34 does,
// and drops the fields whose feature gates are off there. A second call
// changes nothing.
func Apply(obj kube.Object) {
	if pod, ok := obj.(*corev1.Pod); ok {
		defaultPod(pod)
	} else if template, _ := kube.PodTemplate(obj); template != nil {
		defaultPodSpec(&template.Spec)
	}
	switch o := obj.(type) {
	case *corev1.Service:
		defaultService(o)
	case *corev1.Endpoints:
		for _, subset := range o.Subsets {
			for i := range subset.Ports {
				orDefault(&subset.Ports[i].Protocol, corev1.ProtocolTCP)
			}
		}
	case *discoveryv1.EndpointSlice:
		for i := range o.Ports {
			orPointTo(&o.Ports[i].Name, "")
			orPointTo(&o.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	case *corev1.Namespace:
		orDefault(&o.Status.Phase, corev1.NamespaceActive)
		if o.Name != "" {
			metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
		}
	case *corev1.Node:
		if o.Status.Allocatable == nil {
			o.Status.Allocatable = o.Status.Capacity.DeepCopy()
		}
	case *corev1.Secret:
		defaultSecret(o)
	case *corev1.PersistentVolume:
		defaultPersistentVolume(o)
	case *corev1.PersistentVolumeClaim:
		defaultClaim(o)
	case *corev1.LimitRange:
		for i := range o.Spec.Limits {
			defaultLimitRangeItem(&o.Spec.Limits[i])
		}
	case *corev1.ResourceQuota:
		roundToMilli(o.Spec.Hard)
	case *corev1.ReplicationController:
		defaultReplicationController(o)
	case *appsv1.Deployment:
		defaultDeployment(&o.Spec)
	case *appsv1.ReplicaSet:
		orPointTo(&o.Spec.Replicas, 1)
	case *appsv1.StatefulSet:
		defaultStatefulSet(&o.Spec)
	case *appsv1.DaemonSet:
		defaultDaemonSet(&o.Spec)
	case *batchv1.Job:
		defaultJob(o)
	case *batchv1.CronJob:
		orDefault(&o.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		orPointTo(&o.Spec.Suspend, false)
		orPointTo(&o.Spec.SuccessfulJobsHistoryLimit, 3)
		orPointTo(&o.Spec.FailedJobsHistoryLimit, 1)
		defaultFailurePolicy(o.Spec.JobTemplate.Spec.PodFailurePolicy)
	case *autoscalingv2.HorizontalPodAutoscaler:
		defaultAutoscaler(&o.Spec)
	case *gatewayv1.Gateway:
		defaultGateway(&o.Spec)
	case *gatewayv1.HTTPRoute:
		defaultHTTPRoute(&o.Spec)
	case *gatewayv1.GRPCRoute:
		defaultGRPCRoute(&o.Spec)
	case *networkingv1.NetworkPolicy:
		defaultNetworkPolicy(&o.Spec)
	case *networkingv1.IngressClass:
		if o.Spec.Parameters != nil {
			orPointTo(&o.Spec.Parameters.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
		}
	case *rbacv1.Role:
		emptyAsNull(&o.Rules)
	case *rbacv1.ClusterRole:
		emptyAsNull(&o.Rules)
	case *rbacv1.RoleBinding:
		defaultBinding(&o.RoleRef, o.Subjects)
	case *rbacv1.ClusterRoleBinding:
		defaultBinding(&o.RoleRef, o.Subjects)
	case *storagev1.StorageClass:
		orPointTo(&o.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		orPointTo(&o.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	case *schedulingv1.PriorityClass:
		orPointTo(&o.PreemptionPolicy, corev1.PreemptLowerPriority)
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range o.Webhooks {
			h := &o.Webhooks[i]
			defaultWebhookCall(&h.FailurePolicy, &h.TimeoutSeconds, h.ClientConfig.Service)
			defaultWebhookMatch(&h.MatchPolicy, &h.NamespaceSelector, &h.ObjectSelector, h.Rules)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range o.Webhooks {
			h := &o.Webhooks[i]
			defaultWebhookCall(&h.FailurePolicy, &h.TimeoutSeconds, h.ClientConfig.Service)
			defaultWebhookMatch(&h.MatchPolicy, &h.NamespaceSelector, &h.ObjectSelector, h.Rules)
			orPointTo(&h.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
		}
	case *apiextensionsv1.CustomResourceDefinition:
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(o)
	case *apiregistrationv1.APIService:
		apiregistrationv1.SetObjectDefaults_APIService(o)
	}
}

func orDefault[T comparable](field *T, value T) {
	var unset T
	if *field == unset {
		*field = value
	}
}

func orPointTo[T any](field **T, value T) {
	if *field == nil {
		*field = new(value)
	}
}

// emptyAsNull matches Kubernetes' storage, which keeps no empty lists.
func emptyAsNull[T any](list *[]T) {
	if len(*list) == 0 {
		*list = nil
	}
}

func defaultService(service *corev1.Service) {
	spec := &service.Spec
	orDefault(&spec.Type, corev1.ServiceTypeClusterIP)
	orDefault(&spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		orPointTo(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		orPointTo(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		orPointTo(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		orDefault(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if kube.ReachableFromOutside(spec) {
		orDefault(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if spec.Type != corev1.ServiceTypeExternalName {
		orPointTo(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		orPointTo(&spec.AllocateLoadBalancerNodePorts, true)
		for i := range service.Status.LoadBalancer.Ingress {
			if ingress := &service.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
				orPointTo(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
			}
		}
	}
}

func defaultSecret(secret *corev1.Secret) {
	orDefault(&secret.Type, corev1.SecretTypeOpaque)
	if secret.Data == nil && len(secret.StringData) > 0 {
		secret.Data = make(map[string][]byte, len(secret.StringData))
	}
	for key, text := range secret.StringData {
		secret.Data[key] = []byte(text)
	}
	secret.StringData = nil
}

func defaultLimitRangeItem(item *corev1.LimitRangeItem) {
	if item.Type == corev1.LimitTypeContainer {
		fillResources(&item.Default, item.Max)
		fillResources(&item.DefaultRequest, item.Default)
		fillResources(&item.DefaultRequest, item.Min)
	}
	roundToMilli(item.Max, item.Min, item.Default, item.DefaultRequest, item.MaxLimitRequestRatio)
}

func defaultReplicationController(controller *corev1.ReplicationController) {
	orPointTo(&controller.Spec.Replicas, 1)
	if template := controller.Spec.Template; template != nil {
		if len(controller.Spec.Selector) == 0 {
			controller.Spec.Selector = maps.Clone(template.Labels)
		}
		if len(controller.Labels) == 0 {
			controller.Labels = maps.Clone(template.Labels)
		}
	}
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	orPointTo(&spec.Replicas, 1)
	orPointTo(&spec.RevisionHistoryLimit, 10)
	orPointTo(&spec.ProgressDeadlineSeconds, 600)
	orDefault(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		orPointTo(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		orPointTo(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		orPointTo(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	orPointTo(&spec.Replicas, 1)
	orPointTo(&spec.RevisionHistoryLimit, 10)
	orDefault(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		orPointTo(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.RollingUpdate != nil {
		strategy.RollingUpdate.MaxUnavailable = nil // gate MaxUnavailableStatefulSet
		if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
			orPointTo(&strategy.RollingUpdate.Partition, 0)
		}
	}
	orPointTo(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	orDefault(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted,
		appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	orDefault(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled,
		appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		defaultClaimSpec(&claim.Spec)
		orDefault(&claim.Status.Phase, corev1.ClaimPending)
	}
	ClaimTemplateKinds(spec)
}

// ClaimTemplateKinds gives each of a StatefulSet's volumeClaimTemplates its apiVersion and kind.
func ClaimTemplateKinds(spec *appsv1.StatefulSetSpec) {
	for i := range spec.VolumeClaimTemplates {
		spec.VolumeClaimTemplates[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
	}
}

func defaultDaemonSet(spec *appsv1.DaemonSetSpec) {
	orPointTo(&spec.RevisionHistoryLimit, 10)
	strategy := &spec.UpdateStrategy
	orDefault(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		orPointTo(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		orPointTo(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		orPointTo(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

func defaultJob(job *batchv1.Job) {
	spec := &job.Spec
	if spec.Parallelism == nil {
		orPointTo(&spec.Completions, 1)
	}
	orPointTo(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		orPointTo(&spec.BackoffLimit, math.MaxInt32)
	}
	orPointTo(&spec.BackoffLimit, 6)
	orPointTo(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	orPointTo(&spec.Suspend, false)
	orPointTo(&spec.ManualSelector, false)
	if spec.PodFailurePolicy != nil {
		orPointTo(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	orPointTo(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	defaultFailurePolicy(spec.PodFailurePolicy)
	// The registry does this for a Job that has no selector yet, once it has labelled the template.
	if len(job.Labels) == 0 && spec.Selector != nil {
		job.Labels = maps.Clone(spec.Template.Labels)
	}
}

func defaultFailurePolicy(policy *batchv1.PodFailurePolicy) {
	if policy == nil {
		return
	}
	emptyAsNull(&policy.Rules)
	for _, rule := range policy.Rules {
		for i := range rule.OnPodConditions {
			orDefault(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}

func defaultNetworkPolicy(spec *networkingv1.NetworkPolicySpec) {
	defaultPorts := func(ports []networkingv1.NetworkPolicyPort) {
		for i := range ports {
			orPointTo(&ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
	for _, rule := range spec.Ingress {
		defaultPorts(rule.Ports)
	}
	for _, rule := range spec.Egress {
		defaultPorts(rule.Ports)
	}
	if len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
}

func defaultBinding(role *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	orDefault(&role.APIGroup, rbacv1.GroupName)
	for i := range subjects {
		if kind := subjects[i].Kind; kind == rbacv1.UserKind || kind == rbacv1.GroupKind {
			orDefault(&subjects[i].APIGroup, rbacv1.GroupName)
		}
	}
}

func defaultWebhookCall(
	onFailure **admissionv1.FailurePolicyType, timeout **int32, service *admissionv1.ServiceReference,
) {
	orPointTo(onFailure, admissionv1.Fail)
	orPointTo(timeout, 10)
	if service != nil {
		orPointTo(&service.Port, 443)
	}
}

func defaultWebhookMatch(
	policy **admissionv1.MatchPolicyType,
	namespaces, objects **metav1.LabelSelector,
	rules []admissionv1.RuleWithOperations,
) {
	orPointTo(policy, admissionv1.Equivalent)
	orPointTo(namespaces, metav1.LabelSelector{})
	orPointTo(objects, metav1.LabelSelector{})
	for i := range rules {
		orPointTo(&rules[i].Scope, admissionv1.AllScopes)
	}
}
