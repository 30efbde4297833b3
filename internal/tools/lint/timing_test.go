package lint

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/server/node/nodetest"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// These tests run the real node in virtual time, and hold --explain's figures to what it does.

// trial is one pod on a node.
type trial struct {
	t      *testing.T
	reg    *registry.Registry
	sim    *nodetest.Runtime
	pod    *corev1.Pod
	timing ContainerTiming
}

func onNode(t *testing.T, container string, body func(*trial)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		set, err := manifest.Read([]string{"-"},
			strings.NewReader("{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: default}, spec: "+
				"{nodeName: node-1, automountServiceAccountToken: false, terminationGracePeriodSeconds: 20, containers: "+
				"[{name: app, image: 'app:1', "+container+"}]}}"))
		if err != nil {
			t.Fatal(err)
		}
		r := &trial{
			t: t, reg: registry.InMemory(), timing: Files(set, Options{Explain: true}).Workloads[0].Containers[0],
		}
		config, sim := nodetest.Config(t, r.reg)
		nodetest.Start(t, config)
		synctest.Wait()
		r.sim = sim
		if r.pod, err = r.reg.Pods.Create(set.Documents[0].Object.(*corev1.Pod)); err != nil {
			t.Fatal(err)
		}
		body(r)
	})
}

// first is when the container first noticed something, or zero.
func (r *trial) first(what string) time.Time {
	for _, happening := range r.sim.History(r.pod.UID) {
		if strings.HasPrefix(happening.What, what) {
			return happening.At
		}
	}
	return time.Time{}
}

func (r *trial) freeze(frozen bool) {
	for _, running := range r.sim.Running(r.pod.UID) {
		if err := r.sim.Freeze(r.t.Context(), running.ID, frozen); err != nil {
			r.t.Fatal(err)
		}
	}
}

// until is the time, to a tenth of a second, until the pod meets a condition.
func (r *trial) until(met func() bool) time.Duration {
	began := time.Now()
	for synctest.Wait(); !met() && time.Since(began) < 5*time.Minute; synctest.Wait() {
		time.Sleep(100 * time.Millisecond)
	}
	return time.Since(began)
}

func (r *trial) expect(what string, got time.Duration, want int) {
	r.t.Helper()
	if (got - time.Duration(want)*time.Second).Abs() > 300*time.Millisecond {
		r.t.Errorf("%s after %v, and lint says %d s", what, got, want)
	}
}

var schedules = []struct{ period, timeout, threshold int }{{10, 1, 3}, {2, 5, 3}, {5, 3, 1}, {3, 3, 4}}

func TestHangFigures(t *testing.T) {
	for _, s := range schedules {
		probe := fmt.Sprintf("{exec: {command: [check]}, periodSeconds: %d, timeoutSeconds: %d, failureThreshold: %d}",
			s.period, s.timeout, s.threshold)
		for _, justBeforeTick := range []bool{true, false} {
			hang := func(r *trial, span *Span) (want int) {
				// Waits for a tick, since the readiness ticker restarts when the container does (PROBE-7).
				time.Sleep(time.Minute + time.Second/2)
				seen := len(r.sim.History(r.pod.UID))
				r.until(func() bool { return len(r.sim.History(r.pod.UID)) > seen })
				if want = span.Max; justBeforeTick {
					time.Sleep(time.Duration(s.period)*time.Second - 150*time.Millisecond)
					want = span.Min
				}
				r.freeze(true)
				return want
			}
			onNode(t, "command: [serve], livenessProbe: "+probe, func(r *trial) {
				want := hang(r, r.timing.RestartAfterHang)
				r.expect(probe+": restart", r.until(func() bool { return !r.first("signal").IsZero() }), want)
			})
			onNode(t, "command: [serve], readinessProbe: "+probe, func(r *trial) {
				want := hang(r, r.timing.UnreadyAfterHang)
				r.expect(probe+": unready", r.until(func() bool {
					pod, _ := r.reg.Pods.Get("default", "p")
					return !pod.Status.ContainerStatuses[0].Ready
				}), want)
			})
		}
	}
}

func TestStartupFigures(t *testing.T) {
	for _, s := range schedules {
		for _, delay := range []int{0, 1, 9, 10} {
			for _, kind := range []string{"startupProbe", "livenessProbe"} {
				probe := fmt.Sprintf("%s: {exec: {command: [exit=1]}, initialDelaySeconds: %d, periodSeconds: %d, "+
					"failureThreshold: %d}", kind, delay, s.period, s.threshold)
				onNode(t, "command: [serve], "+probe, func(r *trial) {
					time.Sleep(time.Minute)
					allowed := r.timing.StartupAllowed
					age := r.first("signal").Sub(r.first("start")).Seconds()
					if age < float64(allowed.Min) || age > float64(allowed.Max) {
						t.Errorf("%s: stopped at %.2f s, and lint says %v", probe, age, *allowed)
					}
				})
			}
		}
	}
}

func TestDrainFigures(t *testing.T) {
	for _, sleep := range []int{0, 5, 19, 20} {
		onNode(t, fmt.Sprintf("command: [ignore-term], lifecycle: {preStop: {sleep: {seconds: %d}}}", sleep),
			func(r *trial) {
				time.Sleep(time.Second)
				deleted := time.Now()
				if err := r.reg.Pods.Delete("default", "p", metav1.DeleteOptions{}); err != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Minute)
				r.expect("stop signal", r.first("signal 15").Sub(deleted), r.timing.PreStop)
				r.expect("SIGKILL", r.first("exit 137").Sub(r.first("signal 15")), r.timing.Drain)
			})
	}
}
