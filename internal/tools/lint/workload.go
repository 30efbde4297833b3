package lint

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

var specPath = field.NewPath("spec")

type container struct {
	*corev1.Container
	at *field.Path
	of *graph.Workload
	// oneShot is set for an init container that is not a sidecar.
	oneShot bool
}

func containersOf(w *graph.Workload) (all []*container) {
	for spec, at := range kube.ContainersAt(kube.PodSpec(w.Object)) {
		isInit := len(all) < len(w.Pod.InitContainers)
		all = append(all, &container{Container: spec, at: at, of: w, oneShot: isInit && !kube.IsSidecar(spec)})
	}
	return all
}

// atMinimum qualifies a count that an autoscaler decides.
func atMinimum(w *graph.Workload) string {
	if w.Autoscaler == nil {
		return ""
	}
	return fmt.Sprintf(" (the minimum of %s)", w.Autoscaler.Name())
}

// service returns a Service that sends the container traffic, or nil.
func (c *container) service() *graph.Service {
	if i := slices.IndexFunc(c.of.Services, c.serves); i >= 0 {
		return c.of.Services[i]
	}
	return nil
}

// serves reports whether a Service sends the container traffic. Where no
// container declares a Service's port, the first app container is taken to serve it.
func (c *container) serves(s *graph.Service) bool {
	declares := func(c *container) bool {
		return !c.oneShot && slices.ContainsFunc(s.Spec.Ports, func(from corev1.ServicePort) bool {
			return slices.ContainsFunc(c.Ports, func(to corev1.ContainerPort) bool { return graph.LeadsTo(from, to) })
		})
	}
	first := len(c.of.Pod.Containers) > 0 && c.Container == &c.of.Pod.Containers[0]
	byDefault := first && !slices.ContainsFunc(containersOf(c.of), declares)
	serves := declares(c) || byDefault
	return serves && !s.Spec.PublishNotReadyAddresses && c.of.KeepsRunning()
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
