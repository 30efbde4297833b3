package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

const (
	// recheck is how often a start that waits for an image, a ConfigMap or a Secret is tried again.
	recheck = 10 * time.Second
	// linger is how long a failure stays in the status before its back-off takes over (RESTART-4, IMAGE-2).
	linger = time.Second
	// The delays between attempts to set up volumes and the network.
	firstSetUpDelay   = 500 * time.Millisecond
	longestSetUpDelay = 32 * time.Second
)

// SandboxReady ends a SetUp task.
type SandboxReady struct{ IP string }

func (e SandboxReady) apply(m *step) {
	if m.Termination == nil {
		m.Sandbox = Sandbox{Ready: true, IP: e.IP}
	}
}

// SandboxFailed ends a SetUp task. Reason and Message make a warning, unless it is Quiet.
type SandboxFailed struct {
	Reason, Message string
	Quiet           bool
}

func (e SandboxFailed) apply(m *step) {
	if m.Termination != nil {
		return
	}
	if !e.Quiet {
		m.warn(WholePod, e.Reason, "%s", e.Message)
	}
	b := &m.Sandbox.Backoff
	b.Delay = min(max(2*b.Delay, firstSetUpDelay), longestSetUpDelay)
	m.Sandbox.RetryAt = m.now.Add(b.Delay)
}

// SourcesChanged says that a ConfigMap, Secret or claim that the pod refers to has changed.
type SourcesChanged struct{}

func (SourcesChanged) apply(m *step) {
	m.Sandbox.RetryAt = time.Time{}
	for i := range m.Containers {
		if c := &m.Containers[i]; c.Stage == Waiting && c.Reason == ConfigError {
			c.RetryAt = time.Time{}
		}
	}
}

// Pulled ends a Pull task: the image is in the store.
type Pulled struct {
	Container int
	Image     string
}

func (e Pulled) apply(m *step) {
	if c := &m.Containers[e.Container]; c.Stage == Pulling && c.Image == e.Image {
		c.Stage, c.Pulled = Starting, e.Image
	}
}

// PullFailed ends a Pull task. Reason is ImagePullBackOff if the task was LocalOnly.
type PullFailed struct {
	Container       int
	Image           string
	Reason, Message string
}

func (e PullFailed) apply(m *step) {
	i := e.Container
	c := &m.Containers[i]
	if c.Stage != Pulling || c.Image != e.Image {
		return
	}
	retry, message := m.now.Add(recheck), e.Message
	switch e.Reason {
	case ErrImagePull:
		m.warn(i, "Failed", "Failed to pull image %q: %s", c.Image, e.Message)
		// IMAGE-2: containers of one image share its back-off.
		c.PullBackoff.raise(m.now, m.now)
		for j := range m.Containers {
			if m.Containers[j].Image == c.Image {
				m.Containers[j].PullBackoff = c.PullBackoff
			}
		}
		retry = m.now.Add(linger)
	case ImagePullBackOff:
		m.inform(i, "BackOff", "Back-off pulling image %q", c.Image)
		message = fmt.Sprintf("Back-off pulling image %q", c.Image)
		switch c.Reason {
		case ErrImagePull:
			message += ": ErrImagePull: " + c.Message
		case ImagePullBackOff:
			message = c.Message
		}
		retry = earlier(retry, c.PullBackoff.until(c.PullBackoff.Raised))
	case ErrImageNeverPull:
		m.warn(i, ErrImageNeverPull, "%s", e.Message)
	default:
		m.warn(i, "InspectFailed", "%s", e.Message)
	}
	m.warn(i, "Failed", "Error: %s", e.Reason)
	m.wait(i, e.Reason, message, retry)
}

// Started ends a Start task: the process runs.
type Started struct {
	Container int
	Instance  Instance
}

func (e Started) apply(m *step) {
	i := e.Container
	c := &m.Containers[i]
	if c.Stage != Starting {
		return
	}
	m.newInstance(i, e.Instance)
	m.inform(i, "Started", "Started container %s", c.Name)
	m.record(i, timeline.Record{Kind: timeline.ContainerStarted, Time: e.Instance.StartedAt})
	if handler(m.spec(i), PostStartHook) != nil && m.Termination == nil {
		c.Stage = PostStart
		m.beginHook(i, PostStartHook)
		return
	}
	m.announce(i)
}

// StartFailed ends a Start task. With RunContainerError an instance was made
// and could not run; with any other reason there is none.
type StartFailed struct {
	Container       int
	Instance        Instance
	Reason, Message string
}

func (e StartFailed) apply(m *step) {
	i := e.Container
	c := &m.Containers[i]
	if c.Stage != Starting {
		return
	}
	if e.Reason != RunContainerError {
		m.warn(i, "Failed", "Error: %s", e.Message)
		m.wait(i, e.Reason, e.Message, m.now.Add(recheck))
		return
	}
	m.newInstance(i, e.Instance)
	m.warn(i, "Failed", "Error: %s", e.Message)
	c.Reason, c.Message = e.Reason, e.Message
	m.exit(i, Exit{
		Code: 128, Reason: StartError, Message: e.Message, StartedAt: time.Unix(0, 0).UTC(), FinishedAt: m.now,
	})
}

func (m *step) newInstance(i int, instance Instance) {
	c := &m.Containers[i]
	c.Instances++
	c.Instance = instance
	c.Previous = cmp.Or(c.Exit, c.Previous)
	c.Exit, c.ExitHidden = nil, false
	// A crash loop is not over until postStart has passed.
	if c.Reason != PostStartHookError && c.Reason != CrashLoopBackOff {
		c.Reason, c.Message = "", ""
	}
	m.inform(i, "Created", "Created container: %s", c.Name)
}

// announce lets the status say that the container runs (HOOK-1, PROBE-2).
func (m *step) announce(i int) {
	c := &m.Containers[i]
	c.Stage, c.Instance.Announced = Running, true
	c.Reason, c.Message = "", ""
	if c.Role == App {
		c.Passed = true
	}
	if m.spec(i).StartupProbe == nil {
		m.markStarted(i)
	}
}

func (m *step) markStarted(i int) {
	c := &m.Containers[i]
	c.Started = true
	c.Ready = c.Role != Init && m.spec(i).ReadinessProbe == nil
	if c.Role == Sidecar {
		c.Passed = true // INIT-2
	}
}

// wait parks a container whose start failed before it had a process.
func (m *step) wait(i int, reason, message string, until time.Time) {
	c := &m.Containers[i]
	if c.Reason != reason || c.Message != message {
		m.record(i, timeline.Record{Kind: timeline.ContainerWaiting, Reason: reason, Message: message})
	}
	c.Stage, c.Reason, c.Message, c.RetryAt, c.ExitHidden = Waiting, reason, message, until, false
	if c.Role == App {
		c.Passed = true // INIT-4
	}
}

// advanceStarts starts each container whose turn and time have come (INIT-1 to 4).
func (m *step) advanceStarts() {
	if !m.Sandbox.Ready {
		if m.due(m.Sandbox.RetryAt) {
			m.Sandbox.RetryAt = time.Time{}
		}
		return
	}
	for i := range m.Containers {
		c := &m.Containers[i]
		if c.Stage == Waiting {
			m.announceBackoff(i)
			if m.due(c.RetryAt) {
				m.beginStart(i)
			}
		}
		if !c.Passed {
			return
		}
	}
}

func (m *step) beginStart(i int) {
	c := &m.Containers[i]
	if c.Reason == CrashLoopBackOff {
		c.RestartBackoff.raise(c.Exit.FinishedAt, m.now)
	}
	c.Stage, c.RetryAt = Pulling, time.Time{}
	c.LocalOnly = m.now.Before(c.PullBackoff.until(c.PullBackoff.Raised))
}

// noticeChange follows a change of a container's image or resources (RESTART-3, RESTART-6).
func (m *step) noticeChange(i int) {
	c, spec := &m.Containers[i], m.spec(i)
	if m.Termination != nil {
		return
	}
	if resources := describeResources(spec); c.Image != spec.Image || c.Resources != resources {
		c.Image, c.Resources = spec.Image, resources
		c.RestartBackoff, c.PullBackoff, c.LocalOnly = Backoff{}, Backoff{}, false
		c.RetryAt, c.AnnounceAt = time.Time{}, time.Time{}
	}
	if c.Stage == Running && c.Role != Init && c.Instance.Image != c.Image {
		m.beginStop(i, timeline.StopChanged, podGrace(m.pod),
			fmt.Sprintf("%s definition changed, will be restarted", c.label()))
	}
}

func (c *Container) label() string {
	if c.Role == App {
		return "Container " + c.Name
	}
	return "Init container " + c.Name
}
