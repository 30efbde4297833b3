package lifecycle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// ProbeKind names a probe.
type ProbeKind string

// The probes. A failed startup or liveness probe is also the cause of the stop that follows.
const (
	Startup   ProbeKind = timeline.StopStartup
	Readiness ProbeKind = "readiness"
	Liveness  ProbeKind = timeline.StopLiveness
)

// ProbeKinds lists them all.
var ProbeKinds = [...]ProbeKind{Startup, Readiness, Liveness}

// Of returns the container's probe of this kind, or nil.
func (k ProbeKind) Of(spec *corev1.Container) *corev1.Probe {
	switch k {
	case Startup:
		return spec.StartupProbe
	case Readiness:
		return spec.ReadinessProbe
	default:
		return spec.LivenessProbe
	}
}

// Probing reports whether a probe of container i should be running (PROBE-6, 8, 12).
func (s *State) Probing(pod *corev1.Pod, i int, kind ProbeKind) bool {
	c, probe := &s.Containers[i], kind.Of(Spec(pod, i))
	switch {
	case probe == nil || !c.Instance.Announced:
		return false
	case kind == Readiness:
		// TERM-5: a container whose exit is not shown yet still loses its readiness.
		canBeAttempted := c.Alive() || probe.Exec == nil
		return c.Started && canBeAttempted
	case kind == Startup:
		return c.Stage == Running && !c.Started
	default:
		return c.Stage == Running && c.Started
	}
}

// Verdict says that a probe has reached one of its thresholds.
type Verdict struct {
	Container int
	Attempt   int32
	Probe     ProbeKind
	Passed    bool
}

func (e Verdict) apply(m *step) {
	i := e.Container
	c := m.current(i, e.Attempt)
	if c == nil || !m.Probing(m.pod, i, e.Probe) {
		return
	}
	switch {
	case e.Probe == Readiness:
		c.Ready = e.Passed
	case !e.Passed:
		m.stopForProbe(i, e.Probe)
	case e.Probe == Startup:
		m.markStarted(i)
	}
}

// stopForProbe stops a container gracefully because its liveness or startup probe failed (PROBE-8, PROBE-9).
func (m *step) stopForProbe(i int, kind ProbeKind) {
	if m.pod.DeletionTimestamp != nil {
		return
	}
	c := &m.Containers[i]
	grace := podGrace(m.pod)
	if own := kind.Of(m.spec(i)).TerminationGracePeriodSeconds; own != nil {
		grace = seconds(*own)
	}
	message := fmt.Sprintf("%s failed %s probe", c.label(), kind)
	if c.Role == App && m.policy(c) != corev1.RestartPolicyNever {
		message += ", will be restarted"
	} else if c.Role == App && m.isLastApp(i) {
		// With nothing left to run, Kubernetes stops the pod as a whole, and so overlooks the probe.
		grace, message = podGrace(m.pod), "Stopping container "+c.Name
	}
	m.beginStop(i, string(kind), grace, message)
}

func (m *step) isLastApp(i int) bool {
	for j := range m.Containers {
		if other := &m.Containers[j]; j != i && other.Role == App && other.Stage != Finished {
			return false
		}
	}
	return true
}
