package lifecycle

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestSkippedSleepUsesGraceAndLeavesOtherHooksTheirTime(t *testing.T) {
	withHook := func(name string, hook corev1.LifecycleHandler) corev1.Container {
		return corev1.Container{Name: name, Lifecycle: &corev1.Lifecycle{PreStop: &hook}}
	}
	r := newRig(corev1.PodSpec{Containers: []corev1.Container{
		withHook("sleeps", corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 120}}),
		withHook("works", corev1.LifecycleHandler{Exec: &corev1.ExecAction{}}),
	}})
	r.settle()
	r.delete(150)
	for _, total := range []time.Duration{60 * time.Second, 115 * time.Second, 115 * time.Second, time.Second} {
		r.step(SleepSkipped{Total: total})
	}
	if left := r.wake.Sub(epoch); left != 5*time.Second {
		t.Fatalf("%s of the sleep is left, want 5s", left)
	}
	r.now = r.wake
	r.step(nil)
	r.settle()
	if left := r.Containers[0].Stop.KillAt.Sub(r.now); left != 30*time.Second {
		t.Errorf("the application has %s after its signal, want the 30s that it has at full length", left)
	}
	if stop := r.Containers[1].Stop; stop.Stage != Preparing || !stop.Began.Equal(epoch) {
		t.Errorf("the exec hook lost time: %+v", stop)
	}
}
