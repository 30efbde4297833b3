package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/kubectl/pkg/util/qos"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

const (
	defaultServiceAccount    = "default"
	credentialsPath          = "/var/run/secrets/kubernetes.io/serviceaccount"
	defaultTolerationSeconds = 300
)

// admitPod does to a new pod what Kubernetes' default admission plugins do.
func (r *Registry) admitPod(pod *corev1.Pod) error {
	for _, step := range []func(*corev1.Pod) error{r.applyServiceAccount, r.applyPriority, r.applyRuntimeClass} {
		if err := step(pod); err != nil {
			return apierrors.NewForbidden(r.Pods.Kind().Resource(), pod.Name, err)
		}
	}
	tolerateNodeFailure(pod, corev1.TaintNodeNotReady)
	tolerateNodeFailure(pod, corev1.TaintNodeUnreachable)
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qos.ComputePodQOS(pod)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now(),
			Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
		}}
	}
	return nil
}

func (r *Registry) applyServiceAccount(pod *corev1.Pod) error {
	name := cmp.Or(pod.Spec.ServiceAccountName, defaultServiceAccount)
	pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = name, name
	account, ok := r.ServiceAccounts.Get(pod.Namespace, name)
	switch {
	case !ok && name != defaultServiceAccount:
		return fmt.Errorf("error looking up service account %s/%s: serviceaccount %q not found",
			pod.Namespace, name, name)
	case !ok:
		// Its controller is about to create it, so a pod applied together with its namespace is not refused.
		account = &corev1.ServiceAccount{}
	}
	if len(pod.Spec.ImagePullSecrets) == 0 {
		pod.Spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
	}
	if ptr.Deref(pod.Spec.AutomountServiceAccountToken, ptr.Deref(account.AutomountServiceAccountToken, true)) {
		mountCredentials(pod)
	}
	return nil
}

func mountCredentials(pod *corev1.Pod) {
	name, needed := "kube-api-access-"+rand.String(generatedSuffix), false
	isCredentials := func(m corev1.VolumeMount) bool { return m.MountPath == credentialsPath }
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			mounts := &containers[i].VolumeMounts
			if !slices.ContainsFunc(*mounts, isCredentials) {
				*mounts = append(*mounts, corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: credentialsPath})
				needed = true
			}
		}
	}
	if !needed {
		return
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes,
		corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
			Sources: []corev1.VolumeProjection{
				{
					ServiceAccountToken: &corev1.ServiceAccountTokenProjection{
						Path: "token", ExpirationSeconds: new(int64(3607)),
					},
				},
				{ConfigMap: &corev1.ConfigMapProjection{
					LocalObjectReference: corev1.LocalObjectReference{Name: kube.RootCAConfigMap},
					Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
				}},
				{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
					{
						Path:     "namespace",
						FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
					},
				}}},
			},
		}}})
}

func (r *Registry) applyPriority(pod *corev1.Pod) error {
	if pod.Spec.PriorityClassName == "" {
		for _, class := range r.PriorityClasses.List("") {
			if class.GlobalDefault {
				pod.Spec.PriorityClassName = class.Name
			}
		}
	}
	priority, policy := int32(0), corev1.PreemptLowerPriority
	if name := pod.Spec.PriorityClassName; name != "" {
		class, ok := r.PriorityClasses.Get("", name)
		if !ok {
			return fmt.Errorf("no PriorityClass with name %s was found", name)
		}
		priority, policy = class.Value, ptr.Deref(class.PreemptionPolicy, policy)
	}
	if given := ptr.Deref(pod.Spec.Priority, priority); given != priority {
		return fmt.Errorf("the integer value of priority (%d) must not be provided in pod spec; "+
			"priority admission controller computed %d from the given PriorityClass name", given, priority)
	}
	pod.Spec.Priority, pod.Spec.PreemptionPolicy = &priority, &policy
	return nil
}

func (r *Registry) applyRuntimeClass(pod *corev1.Pod) error {
	if name := ptr.Deref(pod.Spec.RuntimeClassName, ""); name != "" {
		if _, ok := r.RuntimeClasses.Get("", name); !ok {
			return fmt.Errorf("pod rejected: RuntimeClass %q not found", name)
		}
	}
	return nil
}

func tolerateNodeFailure(pod *corev1.Pod, taint string) {
	covers := func(t corev1.Toleration) bool {
		effect := cmp.Or(t.Effect, corev1.TaintEffectNoExecute)
		return cmp.Or(t.Key, taint) == taint && effect == corev1.TaintEffectNoExecute
	}
	if !slices.ContainsFunc(pod.Spec.Tolerations, covers) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
			TolerationSeconds: new(int64(defaultTolerationSeconds)),
		})
	}
}

// Bind assigns an unbound pod to a node and marks it scheduled.
func (r *Registry) Bind(namespace, name, node string) error {
	_, err := r.rewrite(r.Pods.Kind(), namespace, name, false, func(old Object) (Object, error) {
		pod := shallowCopy(old).(*corev1.Pod)
		var refusal error
		switch {
		case pod.DeletionTimestamp != nil:
			refusal = fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", name)
		case pod.Spec.NodeName != "":
			refusal = fmt.Errorf("pod %s is already assigned to node %q", name, pod.Spec.NodeName)
		case len(pod.Spec.SchedulingGates) > 0:
			refusal = fmt.Errorf("pod %s has non-empty .spec.schedulingGates", name)
		case node == "":
			refusal = errors.New("the binding names no node")
		}
		if refusal != nil {
			return nil, apierrors.NewConflict(corev1.Resource("pods/binding"), name, refusal)
		}
		pod.Spec.NodeName = node
		setPodCondition(pod, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
		return pod, nil
	})
	return err
}

// setPodCondition replaces the slice of conditions, so pod may be a shallow copy.
func setPodCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	condition.LastTransitionTime, condition.ObservedGeneration = metav1.Now(), pod.Generation
	others := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool {
		return c.Type == condition.Type
	})
	pod.Status.Conditions = append(others, condition)
}
