package graph

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Workload is anything that makes pods, or a pod that no built-in controller made.
type Workload struct {
	*Node
	// These three are those of its pods.
	Pod         *corev1.PodSpec
	Labels      labels.Set
	Annotations map[string]string

	Services   []*Service
	Budgets    []*Budget
	Autoscaler *Autoscaler
}

// newWorkload returns nil for other kinds, and for what is better checked through its owner's template.
func newWorkload(n *Node) *Workload {
	owners := []string{
		"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController",
	}
	owner := metav1.GetControllerOfNoCopy(n.Object)
	owned := owner != nil && slices.Contains(owners, owner.Kind)
	lent := n.Doc != nil && n.Doc.LendsTemplate
	if owned || lent || n.Kind() == "PodTemplate" {
		return nil
	}
	pod, _ := kube.PodSpec(n.Object)
	if pod == nil {
		return nil
	}
	w := &Workload{Node: n, Pod: pod, Labels: n.Object.GetLabels(), Annotations: n.Object.GetAnnotations()}
	if template, _ := kube.PodTemplate(n.Object); template != nil {
		w.Labels, w.Annotations = template.Labels, template.Annotations
	}
	if n.Kind() == "Job" {
		w.Labels = labels.Merge(labels.Set{"job-name": n.Object.GetName(), batchv1.JobNameLabel: n.Object.GetName()},
			w.Labels)
	}
	return w
}

// IsJob reports whether it is a Job or a CronJob.
func (w *Workload) IsJob() bool { return w.Kind() == "Job" || w.Kind() == "CronJob" }

// KeepsRunning is false for pods that end by themselves.
func (w *Workload) KeepsRunning() bool { return w.Pod.RestartPolicy == corev1.RestartPolicyAlways }

// GraceSeconds is its pods' grace period.
func (w *Workload) GraceSeconds() int {
	return int(ptr.Deref(w.Pod.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
}

// MinReadySeconds is how long a rollout waits after each pod is ready.
func (w *Workload) MinReadySeconds() int {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return int(o.Spec.MinReadySeconds)
	case *appsv1.StatefulSet:
		return int(o.Spec.MinReadySeconds)
	case *appsv1.DaemonSet:
		return int(o.Spec.MinReadySeconds)
	}
	return 0
}

// MinReplicas is the fewest pods that the workload is scaled to, if it is of a kind that has a scale.
func (w *Workload) MinReplicas() (n int, hasScale bool) {
	written, hasScale := Replicas(w.Object)
	n = int(ptr.Deref(written, 1))
	if w.Autoscaler != nil && n > 0 {
		n = int(ptr.Deref(w.Autoscaler.Spec.MinReplicas, 1))
	}
	return n, hasScale
}

// Replicas returns spec.replicas, for the kinds that have it.
func Replicas(object kube.Object) (replicas *int32, hasScale bool) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return o.Spec.Replicas, true
	case *appsv1.ReplicaSet:
		return o.Spec.Replicas, true
	case *appsv1.StatefulSet:
		return o.Spec.Replicas, true
	case *corev1.ReplicationController:
		return o.Spec.Replicas, true
	}
	return nil, false
}
