package lint

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

var specPath = field.NewPath("spec")

// workload is anything that makes pods, or a pod that nothing in the scene made.
type workload struct {
	*subject
	pod         *corev1.PodSpec
	labels      labels.Set
	annotations map[string]string
	containers  []*container

	services   []*service
	budgets    []*budget
	autoscaler *autoscaler
}

type container struct {
	*corev1.Container
	at *field.Path
	of *workload
	// oneShot is set for an init container that is not a sidecar.
	oneShot bool
}

// newWorkload returns nil for other kinds, and for what is better checked through its owner's template.
func newWorkload(s *subject) *workload {
	owners := []string{
		"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController",
	}
	owner := metav1.GetControllerOfNoCopy(s.object)
	if owner != nil && slices.Contains(owners, owner.Kind) || s.kind() == "PodTemplate" {
		return nil
	}
	pod, at := kube.PodSpec(s.object)
	if pod == nil {
		return nil
	}
	w := &workload{subject: s, pod: pod, labels: s.object.GetLabels(), annotations: s.object.GetAnnotations()}
	if template, _ := kube.PodTemplate(s.object); template != nil {
		w.labels, w.annotations = template.Labels, template.Annotations
	}
	if s.kind() == "Job" {
		w.labels = labels.Merge(labels.Set{"job-name": s.object.GetName(), batchv1.JobNameLabel: s.object.GetName()},
			w.labels)
	}
	for spec, at := range kube.ContainersAt(pod, at) {
		isInit := len(w.containers) < len(pod.InitContainers)
		w.containers = append(w.containers, &container{
			Container: spec, at: at, of: w, oneShot: isInit && !kube.IsSidecar(spec),
		})
	}
	return w
}

func (w *workload) matches(selector labels.Selector) bool { return selector.Matches(w.labels) }

func (w *workload) isJob() bool { return w.kind() == "Job" || w.kind() == "CronJob" }

// keepsRunning is false for pods that end by themselves.
func (w *workload) keepsRunning() bool { return w.pod.RestartPolicy == corev1.RestartPolicyAlways }

func (w *workload) grace() int {
	return int(ptr.Deref(w.pod.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
}

// replicas is the fewest pods that a workload is scaled to. It has none if it has no scale.
func (w *workload) replicas() (n int, hasScale bool) {
	written, hasScale := replicasField(w.object)
	if n = int(ptr.Deref(written, 1)); w.autoscaler != nil && n > 0 {
		n = int(ptr.Deref(w.autoscaler.spec.MinReplicas, 1))
	}
	return n, hasScale
}

func replicasField(object kube.Object) (replicas *int32, hasScale bool) {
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

// atMinimum qualifies a count that an autoscaler decides.
func (w *workload) atMinimum() string {
	if w.autoscaler == nil {
		return ""
	}
	return fmt.Sprintf(" (the minimum of %s)", w.autoscaler.name())
}

// service returns a Service that sends the container traffic, or nil. Where no
// container declares a Service's port, the first app container is taken to serve it.
func (c *container) service() *service {
	for _, s := range c.of.services {
		declares := func(c *container) bool {
			return !c.oneShot && slices.ContainsFunc(s.spec.Ports, func(from corev1.ServicePort) bool {
				return slices.ContainsFunc(c.Ports, func(to corev1.ContainerPort) bool { return routesTo(from, to) })
			})
		}
		first := len(c.of.pod.Containers) > 0 && c.Container == &c.of.pod.Containers[0]
		if !s.spec.PublishNotReadyAddresses && c.of.keepsRunning() &&
			(declares(c) || first && !slices.ContainsFunc(c.of.containers, declares)) {
			return s
		}
	}
	return nil
}

// probe is one of a container's probes.
type probe struct {
	*corev1.Probe
	kind string // startup, readiness or liveness
	at   *field.Path
}

func (c *container) probes() []probe {
	all := []probe{
		{Probe: c.StartupProbe, kind: "startup"},
		{Probe: c.ReadinessProbe, kind: "readiness"},
		{Probe: c.LivenessProbe, kind: "liveness"},
	}
	for i := range all {
		all[i].at = c.at.Child(all[i].kind + "Probe")
	}
	return slices.DeleteFunc(all, func(p probe) bool { return p.Probe == nil || p.PeriodSeconds <= 0 })
}

func (c *container) preStop() *corev1.LifecycleHandler {
	if c.Lifecycle == nil {
		return nil
	}
	return c.Lifecycle.PreStop
}
