package scenario

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// nodeOrdered are the reasons of the events by which the Cluster Autoscaler and Karpenter promise a pod a node.
var nodeOrdered = []string{"TriggeredScaleUp", "Nominated"}

// doubtIfAwaitingNode keeps a cluster that is slow to add a node from being taken for a workload that never gets ready.
func (s *scenarioRun) doubtIfAwaitingNode(ctx context.Context) error {
	for _, pod := range s.live() {
		if pod.Object.Spec.NodeName != "" {
			continue
		}
		events, err := s.Client.CoreV1().Events(pod.Namespace).
			List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
		ordered := err == nil && slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
			return slices.Contains(nodeOrdered, event.Reason)
		})
		if ordered || pod.Object.Spec.SchedulerName == "fargate-scheduler" {
			return inconclusive(fmt.Sprintf("pod %s still waits for a node that the cluster is adding; raise --wait",
				pod.Name))
		}
	}
	return nil
}
