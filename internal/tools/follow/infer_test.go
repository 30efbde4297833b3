package follow

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

func eventOf(reason, message string) *corev1.Event {
	return &corev1.Event{
		InvolvedObject: corev1.ObjectReference{FieldPath: "spec.containers{app}"}, Reason: reason, Message: message,
	}
}

var events = map[[2]string]string{
	{
		"Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 500",
	}: "app: liveness probe failed: HTTP probe failed with statuscode: 500",
	{
		"Unhealthy", "(combined from similar events): Readiness probe failed: a\nb",
	}: "app: readiness probe failed: a\nb",
	{
		"Unhealthy", "Startup probe failed:",
	}: "app: startup probe failed",
	{
		"Unhealthy", "Liveness probe errored and resulted in unknown state: strconv.Atoi: bad",
	}: "app: liveness probe errored: strconv.Atoi: bad",
	{
		"ProbeWarning", "Readiness probe warning: Probe terminated redirects",
	}: "app: readiness probe passed: Probe terminated redirects",
	{"Killing", "Container app failed startup probe, will be restarted"}: "app: stopping (startup)",
	{"Killing", "Stopping container app"}:                                "app: stopping (deleted)",
	{
		"FailedPreStopHook", "PreStopHook failed",
	}: "app: preStop hook failed: PreStopHook failed",
}

func TestFromEvent(t *testing.T) {
	for event, want := range events {
		if record, ok := FromEvent(eventOf(event[0], event[1])); !ok || record.Describe() != want {
			t.Errorf("got %q, want %q", record.Describe(), want)
		}
	}
}

func FuzzFromEvent(f *testing.F) {
	for event := range events {
		f.Add(event[0], event[1])
	}
	f.Fuzz(func(t *testing.T, reason, message string) {
		record, ok := FromEvent(eventOf(reason, message))
		unknownProbe := ok && strings.HasPrefix(string(record.Kind), "probe") &&
			!slices.Contains([]string{"startup", "readiness", "liveness"}, record.Reason)
		if unknownProbe || !strings.HasSuffix(message, record.Message) {
			t.Errorf("got %+v", record)
		}
	})
}

func TestInferenceTellsOfAPodThatIsKilled(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	in, pod := NewInference(), &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{
			Name:      "app",
			Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3}}},
		},
	}}}
	in.SawPod(pod, Observed{Time: at(0)})
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
	in.SawPod(pod, Observed{Time: at(2)})
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: at(20)}, new(int64(10))
	in.SawPod(pod, Observed{Time: at(10)})
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, FinishedAt: metav1.NewTime(at(20))},
	}
	in.SawPod(pod, Observed{Time: at(21), Gone: true})

	history := in.Histories(start)[0]
	if want := []timeline.Span{
		{Interval: timeline.Interval{From: at(0), To: at(2)}, State: timeline.Starting},
		{Interval: timeline.Interval{From: at(2), To: at(10)}, State: timeline.Ready},
		{Interval: timeline.Interval{From: at(10), To: at(21)}, State: timeline.Terminating},
	}; !slices.Equal(history.Spans(), want) {
		t.Errorf("got %v", history.Spans())
	}
	term, _ := history.First(timeline.SignalSent, start)
	kill, _ := history.First(timeline.SignalSent, at(14))
	if !term.Time.Equal(at(13)) || kill.Reason != "SIGKILL" || !history.Gone || len(in.Histories(at(22))) > 0 {
		t.Errorf("got %+v", history)
	}
}

func TestAPodThatEndedUnwatchedEndsWithItsLastContainer(t *testing.T) {
	created := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ended := created.Add(time.Minute)
	exit := &corev1.ContainerStateTerminated{StartedAt: metav1.NewTime(created), FinishedAt: metav1.NewTime(ended)}
	in := NewInference()
	in.SawPod(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)},
		Status: corev1.PodStatus{
			Phase:             corev1.PodSucceeded,
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Terminated: exit}}},
		},
	}, Observed{Time: created.Add(time.Hour), Old: true})
	if got := in.Histories(created)[0].Spans(); !slices.Equal(got, []timeline.Span{
		{Interval: timeline.Interval{From: created, To: ended}, State: timeline.Starting},
	}) {
		t.Errorf("got %v", got)
	}
}
