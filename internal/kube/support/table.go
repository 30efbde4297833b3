package support

import (
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// This file is the one table of what evenkeel accepts and does not honour.
// It drives Warnings and docs/reference/supported.md.

// storedOnly gives, for each kind that evenkeel does not act on, what that means.
var storedOnly = map[string]string{
	"MutatingWebhookConfiguration":   "the webhooks are never called",
	"ValidatingWebhookConfiguration": "the webhooks are never called",
	"APIService":                     "no request is passed to the Service",
	"LimitRange":                     "pods get no default requests or limits, and none is refused",
	"ResourceQuota":                  "nothing is counted or refused",
	"ReplicationController":          "no pod is started; use a Deployment",

	"ValidatingAdmissionPolicy":        "no write is checked against it",
	"ValidatingAdmissionPolicyBinding": "no write is checked against its policy",
}

const (
	gateOff   = "is dropped, as in Kubernetes 1.34, where its feature gate is off"
	tooNew    = "has no effect: it is newer than Kubernetes 1.34"
	noSELinux = "is not enforced: evenkeel applies no SELinux label"
	noSCTP    = "carries no traffic: only TCP and UDP are proxied"
	noIPv6    = "has no effect: the cluster is IPv4 only"
	noDriver  = "is not mounted, so the pod does not start: evenkeel has no driver for it"
	noBlock   = "is not supported: volumes are directories, never block devices"
	noDRA     = "has no effect: devices are not allocated"
)

var foreignVolumes = []string{
	"awsElasticBlockStore", "azureDisk", "azureFile", "cephfs",
	"cinder", "csi", "fc", "flexVolume", "flocker", "gcePersistentDisk",
	"glusterfs", "iscsi", "nfs", "photonPersistentDisk", "portworxVolume",
	"quobyte", "rbd", "scaleIO", "storageos", "vsphereVolume",
}

var gaps = slices.Concat(
	always[corev1.PodSpec]("has no effect: the pod keeps a namespace of its own", "hostPID", "hostIPC"),
	always[corev1.PodSpec]("are never started", "ephemeralContainers"),
	always[corev1.PodSpec](noDRA, "resourceClaims"),
	always[corev1.PodSpec](gateOff, "hostnameOverride"),
	always[corev1.PodSpec](tooNew, "schedulingGroup", "evictionResponders"),
	always[corev1.PodSpec]("is not enforced for the pod as a whole; set limits on its containers", "resources"),
	when("hostUsers", "false", "is not enforced: the pod gets no user namespace of its own",
		func(s *corev1.PodSpec) bool { return !*s.HostUsers }),
	when("os", "windows", "has no effect: every pod runs on Linux", func(s *corev1.PodSpec) bool {
		return s.OS.Name == corev1.Windows
	}),
	when("preemptionPolicy", "PreemptLowerPriority",
		"has no effect: no pod is preempted", func(s *corev1.PodSpec) bool {
			return *s.PreemptionPolicy == corev1.PreemptLowerPriority && s.Priority == nil // admission sets both
		}),

	always[corev1.Container](gateOff, "restartPolicyRules"),
	always[corev1.Container](noBlock, "volumeDevices"),
	always[corev1.Container]("has no effect: a running pod cannot be resized", "resizePolicy"),
	always[corev1.Lifecycle](gateOff, "stopSignal"),
	always[corev1.EnvVarSource](gateOff, "fileKeyRef"),
	always[corev1.HTTPGetAction](tooNew, "protocol"),
	always[corev1.GRPCAction](tooNew, "mode"),
	always[corev1.ResourceRequirements](noDRA, "claims"),
	when("limits", "other than cpu and memory", "are not enforced", func(r *corev1.ResourceRequirements) bool {
		others := maps.Clone(r.Limits)
		delete(others, corev1.ResourceCPU)
		delete(others, corev1.ResourceMemory)
		return len(others) > 0
	}),
	when("protocol", "SCTP", noSCTP, func(p *corev1.ContainerPort) bool {
		return p.Protocol == corev1.ProtocolSCTP && p.HostPort != 0
	}),

	always[corev1.PodSecurityContext](noSELinux, "seLinuxOptions", "seLinuxChangePolicy"),
	always[corev1.SecurityContext](noSELinux, "seLinuxOptions"),
	when("procMount", "Unmasked", "has no effect: /proc stays masked", func(s *corev1.SecurityContext) bool {
		return *s.ProcMount != corev1.DefaultProcMount
	}),
	when("type", "RuntimeDefault or Localhost",
		"is not enforced: evenkeel applies no AppArmor profile", func(p *corev1.AppArmorProfile) bool {
			return p.Type != corev1.AppArmorProfileTypeUnconfined
		}),
	when("type", "Localhost",
		"cannot be enforced, so the container does not start; use RuntimeDefault", func(p *corev1.SeccompProfile) bool {
			return p.Type == corev1.SeccompProfileTypeLocalhost
		}),

	when("mountPropagation", "other than None", "has no effect: mounts are private", func(m *corev1.VolumeMount) bool {
		return *m.MountPropagation != corev1.MountPropagationNone
	}),
	when("recursiveReadOnly", "other than Disabled",
		"is not enforced on mounts below the volume", func(m *corev1.VolumeMount) bool {
			return *m.RecursiveReadOnly != corev1.RecursiveReadOnlyDisabled
		}),
	always[corev1.VolumeMount](tooNew, "bindMountOptions"),
	always[corev1.VolumeSource](noDriver, append([]string{"gitRepo"}, foreignVolumes...)...),
	always[corev1.PersistentVolumeSource](noDriver, foreignVolumes...),
	always[corev1.VolumeProjection](gateOff, "clusterTrustBundle", "podCertificate"),
	when("sizeLimit", "without medium Memory", "is not enforced", func(e *corev1.EmptyDirVolumeSource) bool {
		return e.Medium != corev1.StorageMediumMemory
	}),
	when("medium", "HugePages", "has no effect: the volume is on disk", func(e *corev1.EmptyDirVolumeSource) bool {
		return e.Medium != corev1.StorageMediumMemory
	}),
	always[corev1.EmptyDirVolumeSource](tooNew, "mode"),
	always[corev1.SecretVolumeSource](tooNew, "defaultUser"),
	always[corev1.ConfigMapVolumeSource](tooNew, "defaultUser"),
	always[corev1.DownwardAPIVolumeSource](tooNew, "defaultUser"),
	always[corev1.ProjectedVolumeSource](tooNew, "defaultUser"),
	always[corev1.KeyToPath](tooNew, "user"),
	always[corev1.DownwardAPIVolumeFile](tooNew, "user"),
	always[corev1.ServiceAccountTokenProjection](tooNew, "user"),
	always[corev1.PersistentVolumeClaimSpec]("has no effect: a new volume starts empty", "dataSource", "dataSourceRef"),
	always[corev1.PersistentVolumeClaimSpec]("has no effect: volumes are plain directories",
		"volumeAttributesClassName"),
	when("volumeMode", "Block", noBlock, func(s *corev1.PersistentVolumeClaimSpec) bool {
		return *s.VolumeMode == corev1.PersistentVolumeBlock
	}),
	always[corev1.PersistentVolumeSpec]("have no effect: volumes are plain directories", "mountOptions"),
	when("persistentVolumeReclaimPolicy", "Recycle",
		"has no effect: the data is kept", func(s *corev1.PersistentVolumeSpec) bool {
			return s.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle
		}),
	when("provisioner", "other than evenkeel/local or rancher.io/local-path",
		"makes no volumes, so claims of this class stay Pending", func(c *storagev1.StorageClass) bool {
			served := []string{"evenkeel/local", "rancher.io/local-path", "kubernetes.io/no-provisioner"}
			return !slices.Contains(served, c.Provisioner)
		}),

	always[corev1.ServiceSpec]("has no effect: the Service is reached at the host address that `evenkeel status` prints", "externalIPs", "loadBalancerIP"),
	always[corev1.ServiceSpec]("has no effect: every ready pod gets traffic", "trafficDistribution"),
	when("externalTrafficPolicy", "Local",
		"keeps only TCP clients' addresses: pods see every UDP client as 10.244.0.1, so their own address rules "+
			"cannot keep anyone out; use loadBalancerSourceRanges",
		func(s *corev1.ServiceSpec) bool {
			isUDP := func(port corev1.ServicePort) bool { return port.Protocol == corev1.ProtocolUDP }
			return s.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal &&
				slices.ContainsFunc(s.Ports, isUDP)
		}),
	when("internalTrafficPolicy", "Local",
		"has no effect: every ready pod gets traffic", func(s *corev1.ServiceSpec) bool {
			return *s.InternalTrafficPolicy == corev1.ServiceInternalTrafficPolicyLocal
		}),
	when("ipFamilies", "IPv6", noIPv6, func(s *corev1.ServiceSpec) bool {
		return slices.Contains(s.IPFamilies, corev1.IPv6Protocol)
	}),
	when("ipFamilyPolicy", "RequireDualStack", noIPv6, func(s *corev1.ServiceSpec) bool {
		return *s.IPFamilyPolicy == corev1.IPFamilyPolicyRequireDualStack && len(s.Selector) > 0
	}),
	when("protocol", "SCTP", noSCTP, func(p *corev1.ServicePort) bool { return p.Protocol == corev1.ProtocolSCTP }),
	always[networkingv1.IngressBackend]("is not served: only Services can be backends", "resource"),
	always[networkingv1.IngressClassSpec]("are not read", "parameters"),

	always[appsv1.RollingUpdateStatefulSetStrategy](gateOff, "maxUnavailable"),
	always[batchv1.JobSpec](tooNew, "scheduling"),
	always[autoscalingv2.MetricSpec]("is never measured: only CPU and memory are", "pods", "object", "external"),
	when("scaleTargetRef", "other than a Deployment, ReplicaSet or StatefulSet",
		"is never scaled", func(s *autoscalingv2.HorizontalPodAutoscalerSpec) bool {
			target := kube.KindNamed(s.ScaleTargetRef.Kind)
			return target == nil || !target.HasScale
		}),
	always[autoscalingv2.HPAScalingRules](gateOff, "tolerance"),
	always[nodev1.RuntimeClass]("has no effect on pods", "overhead", "scheduling"),
	always[rbacv1.ClusterRole]("has no effect: list the rules in the role itself", "aggregationRule"),
	when("strategy", "Webhook", "is never called: objects change only their apiVersion",
		func(c *apiextensionsv1.CustomResourceConversion) bool {
			return c.Strategy == apiextensionsv1.WebhookConverter
		}),
	gatewayGaps,
)

// gap is a field that is accepted and not honoured.
type gap struct {
	in        reflect.Type
	field     string
	condition string // in words; empty if any value is a gap
	effect    string
	applies   func(parent reflect.Value) bool
}

func always[T any](effect string, fields ...string) []gap {
	var list []gap
	for _, name := range fields {
		list = append(list, gap{in: reflect.TypeFor[T](), field: name, effect: effect})
	}
	return list
}

// when describes a gap for some values of a field. applies is called only if the field is set.
func when[T any](name, condition, effect string, applies func(*T) bool) []gap {
	return []gap{{
		in: reflect.TypeFor[T](), field: name, condition: condition, effect: effect,
		applies: func(parent reflect.Value) bool { return applies(parent.Addr().Interface().(*T)) },
	}}
}
