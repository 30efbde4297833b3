package lifecycle

import corev1 "k8s.io/api/core/v1"

// TaskKind names a piece of work that the node does for a pod.
type TaskKind string

// The tasks, with the events that end each.
const (
	SetUp   TaskKind = "set-up" // SandboxReady or SandboxFailed
	Pull    TaskKind = "pull"   // Pulled or PullFailed
	Start   TaskKind = "start"  // Started or StartFailed
	Wait    TaskKind = "wait"   // ProcessExited
	RunHook TaskKind = "hook"   // HookEnded
	Drain   TaskKind = "drain"  // Drained
	Signal  TaskKind = "signal" // SignalSent
	Kill    TaskKind = "kill"   // none: the exit ends it
)

// Task is a piece of work. The node runs it for as long as Tasks lists it, and
// cancels it otherwise. Doing one again after a crash is harmless.
type Task struct {
	Kind      TaskKind
	Container int
	Attempt   int32
	Image     string   // Pull, Start
	LocalOnly bool     // Pull: the image is in back-off, so only the local store is asked
	Hook      HookKind // RunHook
	Signal    string   // Signal, Kill
}

// Handler returns the handler that a RunHook task is to run.
func (t Task) Handler(pod *corev1.Pod) *corev1.LifecycleHandler {
	return handler(Spec(pod, t.Container), t.Hook)
}

// Tasks lists the work that should be under way.
func (s *State) Tasks(pod *corev1.Pod) []Task {
	if !s.Sandbox.Ready {
		if s.Termination == nil && s.Sandbox.RetryAt.IsZero() {
			return []Task{{Kind: SetUp, Container: WholePod}}
		}
		return nil
	}
	var tasks []Task
	for i := range s.Containers {
		c := &s.Containers[i]
		add := func(t Task) {
			t.Container, t.Attempt = i, c.Attempt()
			tasks = append(tasks, t)
		}
		switch {
		case c.Stage == Pulling:
			tasks = append(tasks, Task{
				Kind: Pull, Container: i, Attempt: c.Instances, Image: c.Image, LocalOnly: c.LocalOnly,
			})
		case c.Stage == Starting:
			tasks = append(tasks, Task{Kind: Start, Container: i, Attempt: c.Instances, Image: c.Pulled})
		case c.Alive():
			add(Task{Kind: Wait})
		}
		if c.Hook != nil && handler(Spec(pod, i), c.Hook.Kind).Sleep == nil {
			add(Task{Kind: RunHook, Hook: c.Hook.Kind})
		}
		if c.Stage != Stopping {
			continue
		}
		switch c.Stop.Stage {
		case Draining:
			add(Task{Kind: Drain})
		case Signalling:
			add(Task{Kind: Signal, Signal: c.stopSignal()})
		case Killing:
			add(Task{Kind: Kill, Signal: killSignal})
		}
	}
	return tasks
}
