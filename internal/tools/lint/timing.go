package lint

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// Timing is what a workload's numbers come to. Times are whole seconds.
type Timing struct {
	Object     string            `json:"object"`
	Namespace  string            `json:"namespace,omitempty"`
	File       string            `json:"file,omitempty"`
	Line       int               `json:"line,omitempty"`
	Containers []ContainerTiming `json:"containers"`
	Rollout    *Rollout          `json:"rollout,omitempty"`
}

// Span is a time that depends on where a probe's ticks happen to fall.
type Span struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// ContainerTiming is one container's part. A nil figure means that no probe sets a bound.
type ContainerTiming struct {
	Name string `json:"name"`
	// StartupAllowed is the age at which a container that refuses every probe is stopped.
	StartupAllowed *Span `json:"startupAllowedSeconds,omitempty"`
	// StallSurvived bounds the stalls that never cause a restart.
	StallSurvived *int `json:"stallSurvivedSeconds,omitempty"`
	// UnreadyAfterHang and RestartAfterHang count from the moment that the container stops answering.
	UnreadyAfterHang *Span `json:"unreadyAfterHangSeconds,omitempty"`
	RestartAfterHang *Span `json:"restartAfterHangSeconds,omitempty"`
	// PreStop is the hook's length: at least that, unless PreStopExact.
	PreStop      int  `json:"preStopSeconds"`
	PreStopExact bool `json:"preStopExact"`
	// Drain runs from the stop signal to SIGKILL.
	Drain int `json:"drainSeconds"`
}

// Rollout bounds the pods during an update. Terminating pods come on top of MostPods (DEPLOY-3).
type Rollout struct {
	Replicas        int `json:"replicas"`
	FewestAvailable int `json:"fewestAvailable"`
	MostPods        int `json:"mostPods"`
}

func timingOf(w *graph.Workload) Timing {
	t := Timing{Object: w.Name(), Namespace: w.Object.GetNamespace(), Rollout: rolloutOf(w)}
	if w.Doc != nil {
		t.File, t.Line = w.Doc.File, w.Doc.Line
	}
	for _, c := range containersOf(w) {
		if c.oneShot {
			continue
		}
		hook := c.preStopDelay()
		ct := ContainerTiming{
			Name: c.Name, StartupAllowed: c.startupAllowed(),
			UnreadyAfterHang: hangNoticed(c.ReadinessProbe), RestartAfterHang: hangNoticed(c.LivenessProbe),
			PreStop: min(hook.likely, w.GraceSeconds()), PreStopExact: hook.exact, Drain: drainTime(w.GraceSeconds(), hook.likely),
		}
		if ct.RestartAfterHang != nil {
			ct.StallSurvived = &ct.RestartAfterHang.Min
		}
		t.Containers = append(t.Containers, ct)
	}
	return t
}

// startupAllowed follows PROBE-4 to 6: the first attempt is the first tick after the delay.
func (c *container) startupAllowed() *Span {
	p := c.StartupProbe
	if p == nil {
		p = c.LivenessProbe
	}
	if p == nil {
		return nil
	}
	least := int(p.InitialDelaySeconds) + int(p.FailureThreshold-1)*int(p.PeriodSeconds)
	return &Span{least, least + int(p.PeriodSeconds)}
}

// hangNoticed follows PROBE-3 and 5. Each attempt takes its whole timeout, and
// attempts never overlap. It is nil for a TCP probe, which the kernel goes on answering.
func hangNoticed(p *corev1.Probe) *Span {
	if p == nil || p.TCPSocket != nil {
		return nil
	}
	best := int(p.FailureThreshold-1)*int(max(p.PeriodSeconds, p.TimeoutSeconds)) + int(p.TimeoutSeconds)
	return &Span{best, best + int(p.PeriodSeconds)}
}

// drainTime follows TERM-2.
func drainTime(grace, preStop int) int { return max(2, grace-preStop) }

func (c *container) preStopDelay() delay {
	switch hook := c.preStop(); {
	case hook == nil:
		return delay{exact: true}
	case hook.Sleep != nil:
		return delay{certain: int(hook.Sleep.Seconds), likely: int(hook.Sleep.Seconds), exact: true}
	case hook.Exec != nil:
		return delayOf(hook.Exec.Command)
	}
	return delay{}
}

// rolloutOf follows DEPLOY-1 and STS-2. It is nil where updates are not rolled out, or the count is not known.
func rolloutOf(w *graph.Workload) *Rollout {
	replicas, _ := w.MinReplicas()
	switch o := w.Object.(type) {
	case *appsv1.StatefulSet:
		if o.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
			return &Rollout{replicas, max(0, replicas-1), replicas}
		}
	case *appsv1.Deployment:
		surge, unavailable := kube.RolloutLimits(o.Spec.Strategy, replicas)
		return &Rollout{replicas, replicas - unavailable, replicas + min(surge, replicas)}
	}
	return nil
}
