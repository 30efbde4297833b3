// Package workload holds what the controllers that own pods have in common:
// reading a pod's state, making pods from templates, and ownership.
package workload

import (
	"encoding/json"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
)

// Condition returns the pod's condition of a type, or nil.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// SetCondition adds or replaces a condition, keeping its transition time
// unless its status changes.
func SetCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	condition.LastTransitionTime = metav1.Now()
	existing := Condition(pod, condition.Type)
	if existing == nil {
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
		return
	}
	if existing.Status == condition.Status {
		condition.LastTransitionTime = existing.LastTransitionTime
	}
	*existing = condition
}

// Terminating reports whether the pod has been deleted and is still stopping.
func Terminating(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && !kube.IsFinished(pod)
}

// Active reports whether the pod counts as a replica (RS-1).
func Active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !kube.IsFinished(pod)
}

// Availability judges pods by DEPLOY-7 at one moment, and remembers when the
// next of those it has judged becomes available.
type Availability struct {
	MinReadySeconds int32
	Now             time.Time
	Next            time.Time
}

// Of reports whether the pod has been ready for long enough.
func (a *Availability) Of(pod *corev1.Pod) bool {
	if !kube.IsReady(pod) {
		return false
	}
	from := Condition(pod, corev1.PodReady).LastTransitionTime.Add(Seconds(a.MinReadySeconds))
	if a.MinReadySeconds == 0 || !from.After(a.Now) {
		return true
	}
	a.Next = loop.Sooner(a.Next, from)
	return false
}

// Seconds converts a field that counts seconds, saturating where a Duration would overflow.
func Seconds[N int32 | int64](n N) time.Duration {
	const longest = int64(1<<63-1) / int64(time.Second)
	return time.Duration(max(min(int64(n), longest), -longest)) * time.Second
}

// Filter returns the items that keep accepts, in a new slice.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Count returns how many items match.
func Count[T any](items []T, match func(T) bool) int32 {
	var n int32
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

// LongRunning lists the pod's app containers and sidecars.
func LongRunning(pod *corev1.Pod) []*corev1.Container {
	var containers []*corev1.Container
	for i := range pod.Spec.Containers {
		containers = append(containers, &pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; kube.IsSidecar(c) {
			containers = append(containers, c)
		}
	}
	return containers
}

// NewPod returns a pod made from the template and controlled by owner.
func NewPod(owner kube.Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       owner.GetNamespace(),
			GenerateName:    owner.GetName() + "-",
			Labels:          maps.Clone(template.Labels),
			Annotations:     maps.Clone(template.Annotations),
			Finalizers:      slices.Clone(template.Finalizers),
			OwnerReferences: ControlledBy(owner),
		},
		Spec: *template.Spec.DeepCopy(),
	}
}

// TemplateHash names a template. Raising collisions gives it another name.
func TemplateHash(template *corev1.PodTemplateSpec, collisions *int32) string {
	hash := fnv.New32a()
	// Neither can fail: API types always encode, and a hash accepts every write.
	_ = json.NewEncoder(hash).Encode(template)
	if collisions != nil && *collisions > 0 {
		_, _ = hash.Write([]byte(strconv.Itoa(int(*collisions))))
	}
	return rand.SafeEncodeString(strconv.FormatUint(uint64(hash.Sum32()), 10))
}

// HashedName joins an owner's name and a hash, within the length of a name.
func HashedName(owner, hash string) string {
	const longestName = 253
	return owner[:min(len(owner), longestName-len(hash)-1)] + "-" + hash
}
