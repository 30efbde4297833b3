package loadpod

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	containerName = "load"
	// lifetime ends a pod whose drill was killed before it could clean up.
	lifetime = 2 * 60 * 60
	nobody   = 65534
)

// meshKeys are the labels and annotations by which a single pod joins a mesh or stays out of it.
var meshKeys = []string{
	"sidecar.istio.io/inject", "istio.io/rev", "istio.io/dataplane-mode",
	"linkerd.io/inject", "kuma.io/sidecar-injection", "kuma.io/mesh",
}

// manifest meets the restricted Pod Security Standard.
func manifest(namespace, image string) *corev1.Pod {
	// The name is chosen here so that the pod can be deleted even if the reply to its creation is lost.
	name := "evenkeel-load-" + rand.String(5)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: labelsOf(name),
			Annotations: map[string]string{
				"karpenter.sh/do-not-disrupt":                    "true",
				"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
			},
		},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(lifetime)),
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false),
			// Nothing opens this gate, so no disruption budget counts the pod as healthy.
			ReadinessGates: []corev1.PodReadinessGate{{ConditionType: "evenkeel/serves"}},
			NodeSelector:   map[string]string{corev1.LabelOSStable: "linux"},
			Volumes: []corev1.Volume{
				{Name: "program", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
			Containers: []corev1.Container{{
				Name: containerName, Image: image, Command: []string{"sleep", strconv.Itoa(lifetime)},
				VolumeMounts: []corev1.VolumeMount{{Name: "program", MountPath: directory}},
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}

// follow gives the pod the target's nodes, pull secrets and mesh. It does not take the target's service account,
// which may carry rights. architecture is empty if the pod can run on either.
func follow(pod *corev1.Pod, target *corev1.PodTemplateSpec, architecture string) {
	spec := &pod.Spec
	spec.ImagePullSecrets = slices.Clone(target.Spec.ImagePullSecrets)
	spec.Tolerations = slices.Clone(target.Spec.Tolerations)
	for _, key := range meshKeys {
		if value, found := target.Labels[key]; found {
			pod.Labels[key] = value
		}
		if value, found := target.Annotations[key]; found {
			pod.Annotations[key] = value
		}
	}

	// Away from the target's pods, it takes none of their CPU and is not in the way of their drain.
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 100,
			PodAffinityTerm: corev1.PodAffinityTerm{
				TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: target.Labels},
			},
		}},
	}}
	if canShareNodes(target.Spec.NodeSelector, architecture) {
		maps.Copy(spec.NodeSelector, target.Spec.NodeSelector)
		if target.Spec.Affinity != nil {
			spec.Affinity.NodeAffinity = target.Spec.Affinity.NodeAffinity.DeepCopy()
		}
	}
	if architecture != "" {
		spec.NodeSelector[corev1.LabelArchStable] = architecture
	}
	if architecture == arm64 { // GKE taints such nodes
		spec.Tolerations = append(spec.Tolerations,
			corev1.Toleration{Key: corev1.LabelArchStable, Value: arm64, Effect: corev1.TaintEffectNoSchedule})
	}
}

func canShareNodes(selector map[string]string, architecture string) bool {
	if system := selector[corev1.LabelOSStable]; system != "" && system != "linux" {
		return false
	}
	wanted := selector[corev1.LabelArchStable]
	return wanted == "" || architecture == "" || wanted == architecture
}
