package why

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// These tests cover what only a cluster without timelines reaches. test/explain has the rest.

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func at(second int) metav1.Time { return metav1.NewTime(noon.Add(seconds(second))) }

func event(reason, message string, first, last int) *corev1.Event {
	return &corev1.Event{
		InvolvedObject: corev1.ObjectReference{FieldPath: "spec.containers{app}"},
		Reason:         reason,
		Message:        message,
		FirstTimestamp: at(first),
		LastTimestamp:  at(last),
		Count:          2,
	}
}

func killing(first, last int) *corev1.Event {
	return event("Killing", "Container app failed liveness probe, will be restarted", first, last)
}

func failing(answer string, first, last int) *corev1.Event {
	return event("Unhealthy", "Liveness probe failed: "+answer, first, last)
}

// restarted is a pod whose container ran from one second to another, and has run again since. It is now second 300.
func restarted(from, to int, code int32, reason string, events ...*corev1.Event) *pod {
	s := &snapshot{now: at(300).Time, events: map[types.UID][]*corev1.Event{"": events}}
	return s.newPod(&corev1.Pod{
		Spec: corev1.PodSpec{NodeName: "n", RestartPolicy: corev1.RestartPolicyAlways,
			Containers: []corev1.Container{{Name: "app", LivenessProbe: &corev1.Probe{
				ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80)}},
				PeriodSeconds:    5,
				TimeoutSeconds:   1,
				FailureThreshold: 3,
			}}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{
				Name:         "app",
				Ready:        true,
				RestartCount: 2,
				State:        corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(to)}},
				LastTerminationState: corev1.ContainerState{
					Terminated: &corev1.ContainerStateTerminated{
						StartedAt: at(from), FinishedAt: at(to), ExitCode: code, Reason: reason,
					},
				},
			}}},
	})
}

func with(p *pod, change func(*pod)) *pod {
	change(p)
	return p
}

func deletedAt(second int) func(*pod) {
	return func(p *pod) {
		p.Status.ContainerStatuses[0].LastTerminationState = corev1.ContainerState{}
		p.DeletionTimestamp, p.DeletionGracePeriodSeconds = new(at(second+30)), new(int64(30))
	}
}

func TestCausesFromStatusAndEvents(t *testing.T) {
	const http500 = "HTTP probe failed with statuscode: 500"
	for name, tt := range map[string]struct {
		pod  *pod
		want string
		says string
	}{
		"liveness": {
			restarted(100, 200, 137, "Error", failing(http500, 180, 190), killing(190, 190)),
			cause.LivenessKill.Why, "HTTP 500",
		},
		"refused from the start": {
			restarted(100, 112, 143, "Error", failing("connection refused", 101, 111), killing(111, 111)),
			cause.KilledDuringStartup.Why, "after 11 s",
		},
		"refused after a long run": {
			restarted(100, 200, 143, "Error", failing("connection refused", 189, 199), killing(199, 199)),
			cause.LivenessKill.Why, "refused",
		},
		"memory, after an older kill": {
			restarted(100, 200, 137, "OOMKilled", killing(50, 100)), cause.OOMKill.Why, "memory",
		},
		"crash, after an older kill": {restarted(100, 200, 1, "Error", killing(50, 100)), cause.Crash.Why, "code 1"},
		"the last event was dropped": {
			restarted(100, 200, 137, "Error", failing(http500, 40, 50), killing(50, 50)),
			cause.LivenessKill.Why, "is inferred",
		},
		"the events have expired": {restarted(100, 200, 137, "Error"), cause.Killed.Why, "events have expired"},
		"slow to stop": {
			with(restarted(0, 1, 0, ""), deletedAt(290)), cause.SignalIgnored.Why, "SIGKILL is due in 20 s",
		},
		"never confirmed": {with(restarted(0, 1, 0, ""), deletedAt(200)), cause.NodeLost.Why, "ended 70 s ago"},
		"evicted": {
			with(restarted(0, 1, 0, ""),
				func(p *pod) { p.Status.Phase, p.Status.Reason = corev1.PodFailed, "Evicted" }),
			cause.PodFailed.Why, "Evicted",
		},
		"node is down": {with(restarted(0, 1, 0, ""), func(p *pod) {
			p.node = &corev1.Node{
				Status: corev1.NodeStatus{
					Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}},
				},
			}
		}), cause.NodeLost.Why, "is not ready"},
		"image": {with(restarted(0, 1, 0, "", event("Failed", `Failed to pull image "": not found`, 1, 1)),
			func(p *pod) {
				p.Status.ContainerStatuses[0].State = corev1.ContainerState{
					Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"},
				}
			}), cause.ImageUnavailable.Why, "not found"},
	} {
		answer := &Answer{Findings: tt.pod.diagnose(true)}
		var text strings.Builder
		err := answer.WriteText(&text, 0)
		if err != nil || len(answer.Findings) != 1 || answer.Findings[0].ID != tt.want ||
			!strings.Contains(text.String(), tt.says) {
			t.Errorf("%s: want %s and %q, got\n%s", name, tt.want, tt.says, &text)
		}
	}
}

func TestAnOrderlyStopIsAFindingOnlyOfItsOwnPod(t *testing.T) {
	p := with(restarted(0, 1, 0, ""), deletedAt(299))
	p.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{
		PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 10}},
	}
	p = p.snapshot.newPod(p.Pod)
	asked := p.snapshot.answer(&subject{target: Target{Kind: "Pod"}, object: p.Pod, pods: []*pod{p}})
	if len(asked.Findings) != 1 || asked.Findings[0].ID != cause.PreStopRunning.Why {
		t.Errorf("the pod has the findings %+v", asked.Findings)
	}
	deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}
	ofWorkload := p.snapshot.answer(&subject{target: Target{Kind: "Deployment"}, object: deployment, pods: []*pod{p}})
	if slices.ContainsFunc(ofWorkload.Findings, func(f Finding) bool { return f.pod == p }) {
		t.Errorf("its workload has the findings %+v", ofWorkload.Findings)
	}
}

func TestOnlyReplicasThatWereWellAndFailTogetherAreACascade(t *testing.T) {
	killedAt := func(second int) *pod {
		return restarted(0, second, 137, "Error", event("Started", "", 0, second),
			failing("timed out", second, second), killing(second, second))
	}
	for _, tt := range []struct {
		first, second int
		want          string
	}{
		{200, 204, cause.LivenessCascade.Why},
		{100, 200, cause.LivenessTooTight.Why},
		{12, 12, cause.LivenessTooTight.Why},
	} {
		found := slices.Concat(killedAt(tt.first).diagnose(false), killedAt(tt.second).diagnose(false))
		new(snapshot).markCascades(found)
		found = merge(found)
		if len(found) != 1 || found[0].ID != tt.want {
			t.Errorf("kills at %d and %d s: want %s, got %+v", tt.first, tt.second, tt.want, found)
		}
	}
}
