package follow

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// usualGrace is how long a pod is taken to have outlived its last event, which is the start of its stop.
const usualGrace = corev1.DefaultTerminationGracePeriodSeconds * time.Second

// Recall adds the pods that have left events and have not been seen, as pods that are gone.
func (in *Inference) Recall(events []corev1.Event, now time.Time) {
	found := map[types.UID]*inferredPod{}
	for i := range events {
		about := events[i].InvolvedObject
		record, ok := FromEvent(&events[i])
		if !ok || about.Kind != "Pod" || about.UID == "" || in.pods[about.UID] != nil {
			continue
		}
		if found[about.UID] == nil {
			names := metav1.ObjectMeta{Namespace: about.Namespace, Name: about.Name, UID: about.UID}
			found[about.UID] = &inferredPod{object: &corev1.Pod{ObjectMeta: names}, recalled: true}
		}
		found[about.UID].add(record)
	}
	last := func(pod *inferredPod) timeline.Record { return pod.records[len(pod.records)-1] }
	for _, pod := range found {
		sortRecords(pod.records)
		pod.object.CreationTimestamp = metav1.NewTime(pod.records[0].Time)
	}
	byEnd := func(a, b *inferredPod) int { return last(a).Time.Compare(last(b).Time) }
	for _, pod := range slices.SortedFunc(maps.Values(found), byEnd) {
		goneAt := last(pod).Time.Add(usualGrace)
		if goneAt.After(now) {
			goneAt = now
		}
		in.pods[pod.object.UID] = pod
		in.markGone(pod, goneAt)
	}
}
