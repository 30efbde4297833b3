package lifecycle

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// rig steps one pod by hand.
type rig struct {
	*State
	pod  *corev1.Pod
	now  time.Time
	wake time.Time
}

func newRig(spec corev1.PodSpec) *rig {
	pod := &corev1.Pod{Spec: spec}
	return &rig{State: New(pod, epoch), pod: pod, now: epoch}
}

func (r *rig) step(event Event) { r.wake = r.Step(r.pod, r.now, event).Wake }

// succeed is the event that ends a task well, if it ends by itself.
func (r *rig) succeed(t Task) Event {
	switch t.Kind {
	case SetUp:
		return SandboxReady{IP: "10.244.0.2"}
	case Pull:
		return Pulled{t.Container, t.Image}
	case Start:
		return Started{t.Container, Instance{ID: fmt.Sprint(t.Attempt), Image: t.Image, StartedAt: r.now}}
	case Drain:
		return Drained{t.Container, t.Attempt}
	case Signal:
		return SignalSent{t.Container, t.Attempt}
	case Kill:
		return r.exit(t.Container, 137)
	}
	return nil
}

func (r *rig) exit(i int, code int32) Event {
	return ProcessExited{i, r.Containers[i].Attempt(), Exit{Code: code, Reason: Error, FinishedAt: r.now}}
}

// settle finishes the tasks that take no time.
func (r *rig) settle() {
	for busy := true; busy; {
		busy = false
		for _, task := range r.Tasks(r.pod) {
			if event := r.succeed(task); event != nil {
				r.step(event)
				busy = true
			}
		}
	}
}

func (r *rig) delete(grace int64) {
	r.pod.DeletionTimestamp, r.pod.DeletionGracePeriodSeconds = &metav1.Time{Time: r.now}, &grace
	r.step(nil)
}

func TestBackOffDoublesToFiveMinutesAndIsForgotten(t *testing.T) { // RESTART-2, RESTART-3
	r := newRig(corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{{Name: "app"}},
	})
	r.settle()
	var delays []float64
	for _, lifetime := range []int64{1, 1, 1, 1, 1, 1, 1, 1, 600, 601, 1} {
		r.now = r.now.Add(seconds(lifetime))
		exited := r.now
		r.step(r.exit(0, 0))
		for r.settle(); !r.Containers[0].Alive(); r.settle() {
			r.now = r.wake
			r.step(nil)
		}
		delays = append(delays, r.now.Sub(exited).Seconds())
	}
	if want := []float64{0, 10, 20, 40, 80, 160, 300, 300, 300, 0, 10}; !slices.Equal(delays, want) {
		t.Errorf("delays %v, want %v", delays, want)
	}
}

func TestStopTimes(t *testing.T) { // TERM-1, TERM-2, TERM-3
	for _, tt := range []struct {
		grace            int64
		hook, term, kill float64
	}{
		{30, 10, 10, 30},
		{30, 10.7, 10.7, 30.7}, // only whole seconds are subtracted
		{30, 29.5, 29.5, 31.5},
		{30, 1000, 30, 32},
		{1, 0, 0, 2},
		{0, 1000, 1, 3},
	} {
		r := newRig(corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{}}},
		}}})
		r.settle()
		r.delete(tt.grace)
		if hookEnd := epoch.Add(time.Duration(tt.hook * float64(time.Second))); hookEnd.Before(r.wake) {
			r.now = hookEnd
			r.step(HookEnded{Kind: PreStopHook})
		} else {
			r.now = r.wake
			r.step(nil)
		}
		r.settle()
		stage, term, kill := r.Containers[0].Stop.Stage, r.now.Sub(epoch).Seconds(), r.wake.Sub(epoch).Seconds()
		if stage != Signalled || term != tt.term || kill != tt.kill {
			t.Errorf("%+v: %s at %v, to be killed at %v", tt, stage, term, kill)
		}
	}
}

func TestStatusOrder(t *testing.T) { // POD-8
	r := newRig(corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "z"}, {Name: "y"}},
		Containers:     []corev1.Container{{Name: "b"}, {Name: "a"}},
	})
	report := r.Report()
	var got []string
	for _, status := range slices.Concat(report.Init, report.App) {
		got = append(got, status.Name+" "+status.State.Waiting.Reason)
	}
	want := []string{"z PodInitializing", "y PodInitializing", "a PodInitializing", "b PodInitializing"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomSpec(random *rand.Rand) corev1.PodSpec {
	hook := func() *corev1.LifecycleHandler {
		return pick(random, nil, &corev1.LifecycleHandler{Exec: &corev1.ExecAction{}}, &corev1.LifecycleHandler{
			Sleep: &corev1.SleepAction{Seconds: 3},
		})
	}
	probe := func() *corev1.Probe { return pick(random, nil, &corev1.Probe{}) }
	server := func(name string) corev1.Container {
		return corev1.Container{
			Name: name, Lifecycle: &corev1.Lifecycle{PostStart: hook(), PreStop: hook()},
			StartupProbe: probe(), ReadinessProbe: probe(), LivenessProbe: probe(),
		}
	}
	spec := corev1.PodSpec{
		RestartPolicy: pick(random, corev1.RestartPolicyAlways,
			corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever),
	}
	for i := range random.IntN(3) {
		sidecar := server(fmt.Sprint("side", i))
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = append(spec.InitContainers,
			pick(random, sidecar, corev1.Container{Name: fmt.Sprint("init", i)}))
	}
	for i := range 1 + random.IntN(2) {
		spec.Containers = append(spec.Containers, server(fmt.Sprint("app", i)))
	}
	return spec
}

// randomEvent ends one of the tasks, well or badly, or is a verdict that may be stale.
func (r *rig) randomEvent(random *rand.Rand) Event {
	tasks := r.Tasks(r.pod)
	if len(tasks) == 0 || random.IntN(4) == 0 {
		i := random.IntN(len(r.Containers))
		return Verdict{
			i, r.Containers[i].Attempt() - pick[int32](random, 0, 0, 1),
			pick(random, ProbeKinds[:]...), random.IntN(3) > 0,
		}
	}
	t, bad := pick(random, tasks...), random.IntN(5) == 0
	switch {
	case t.Kind == Wait && bad:
		return r.exit(t.Container, pick[int32](random, 0, 0, 1))
	case t.Kind == RunHook:
		return HookEnded{t.Container, t.Attempt, t.Hook, pick(random, "", "", "failed")}
	case t.Kind == Pull && bad:
		return PullFailed{t.Container, t.Image, ErrImagePull, "failed"}
	case t.Kind == Start && bad:
		return StartFailed{Container: t.Container, Reason: pick(random, ConfigError, RunContainerError)}
	}
	return r.succeed(t)
}

func TestAnyOrderOfEventsKeepsTheRules(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(randomSpec(random))
		before := r.Report()
		for range random.IntN(120) {
			r.now = r.now.Add(pick(random, 0, 0, time.Second, 20*time.Second))
			if random.IntN(40) == 0 {
				r.pod.Spec.Containers[0].Image += "x"
			}
			if r.Revive(); random.IntN(60) == 0 {
				r.step(Shutdown{Now: random.IntN(2) == 0})
			}
			r.step(r.randomEvent(random))
			after := r.Report()
			if broken := brokenRule(r.State, before, after); broken != "" {
				t.Fatalf("seed %d: %s\n%+v", seed, broken, r.State)
			}
			before = after
		}
		checkRoundTrip(t, r)

		// TERM-1, TERM-3: with no help from hooks or programs, a deletion ends within the grace period and 2 s.
		r.delete(30)
		deadline := r.now.Add(32*time.Second + hookAnswerWait)
		for r.settle(); r.Final == ""; r.settle() {
			if r.wake.IsZero() || r.wake.After(deadline) {
				t.Fatalf("seed %d: a deleted pod is stuck until %v\n%+v", seed, r.wake, r.State)
			}
			r.now = r.wake
			r.step(nil)
		}
		if tasks := r.Tasks(r.pod); len(tasks) > 0 {
			t.Fatalf("seed %d: a finished pod has tasks %v", seed, tasks)
		}
	}
}

func TestUnderNeverNoContainerStartsInASecondSandbox(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 1))
		spec := randomSpec(random)
		spec.RestartPolicy = corev1.RestartPolicyNever
		r := newRig(spec)
		sandbox, beganIn := 0, -1
		for range 120 {
			r.now = r.now.Add(pick(random, 0, 0, time.Second, 20*time.Second))
			switch r.Revive(); random.IntN(30) {
			case 0:
				r.step(Shutdown{Now: random.IntN(2) == 0})
			case 1: // a power failure
				r.pod.Status = r.Report().Status(r.pod, "10.244.0.1", r.now)
				r.State = FromStatus(r.pod, r.now, nil)
				r.step(nil)
			}
			event := r.randomEvent(random)
			switch event.(type) {
			case SandboxReady:
				sandbox++
			case Started:
				if beganIn >= 0 && beganIn != sandbox {
					t.Fatalf("seed %d: the pod began again\n%+v", seed, r.State)
				}
				beganIn = sandbox
			}
			r.step(event)
		}
	}
}

func brokenRule(s *State, before, after Report) string {
	wasFinal := before.Phase == corev1.PodSucceeded || before.Phase == corev1.PodFailed
	if wasFinal && !cmp.Equal(before, after) {
		return "POD-2: a final status changed"
	}
	if before.Phase == corev1.PodRunning && after.Phase == corev1.PodPending {
		return "POD-1: back to Pending"
	}
	for i, c := range after.App {
		if c.RestartCount < before.App[i].RestartCount {
			return "RESTART-1: restartCount fell"
		}
		started := c.State.Running != nil && *c.Started
		if c.Ready && !started {
			return "PROBE-2: ready, but not started"
		}
	}
	for i, c := range s.Containers {
		if c.Role == Init && c.Alive() &&
			slices.ContainsFunc(s.Containers[i+1:], func(later Container) bool { return later.Alive() }) {
			return "INIT-1: a later container runs beside an init container"
		}
	}
	return ""
}

func checkRoundTrip(t *testing.T, r *rig) {
	data, err := json.Marshal(r.State)
	testkit.Must(t, err)
	var restored State
	testkit.Must(t, json.Unmarshal(data, &restored))
	if diff := cmp.Diff(*r.State, restored); diff != "" {
		t.Fatalf("the state does not survive JSON:\n%s", diff)
	}
}
