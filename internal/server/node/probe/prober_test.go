package probe

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

// TestThresholds feeds a prober outcomes (p passes, f fails, e is an error), one each
// period, and notes the seconds at which they are decisive. At | the container restarts.
func TestThresholds(t *testing.T) {
	for name, tt := range map[string]struct {
		kind           lifecycle.ProbeKind
		successes      int32
		outcomes, want string
	}{
		"PROBE-5 the third failure in a row decides":       {lifecycle.Readiness, 1, "ffpfff", "30p 60f"},
		"PROBE-5 so does the second success":               {lifecycle.Readiness, 2, "pfpp", "40p"},
		"PROBE-11 an error leaves the count alone":         {lifecycle.Liveness, 1, "ffef", "40f"},
		"PROBE-5 a crash does not clear the count":         {lifecycle.Liveness, 1, "ff|f", "30f"},
		"PROBE-5 PROBE-8 a verdict does, and pauses":       {lifecycle.Liveness, 1, "ffff|fff", "30f 70f"},
		"PROBE-6 startup stops until there is an instance": {lifecycle.Startup, 1, "pp|p", "10p 30p"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, outcomes := time.Now(), strings.ReplaceAll(tt.outcomes, "|", "")
				letter := func() byte { return outcomes[time.Since(began)/(10*time.Second)-1] }
				var verdicts []string
				p := New(tt.kind, &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 3, SuccessThreshold: tt.successes},
					began, func(a Attempt) bool {
						if a.Decisive {
							verdicts = append(verdicts, fmt.Sprintf("%.0f%c", time.Since(began).Seconds(), letter()))
						}
						return true
					})
				go p.Run(t.Context())
				for attempt, part := range strings.Split(tt.outcomes, "|") {
					p.SetSubject(&Subject{Attempt: int32(attempt), StartedAt: time.Now(),
						Check: func(context.Context, *corev1.Probe) Result {
							return Result{Outcome: map[byte]Outcome{'p': Passed, 'f': Failed, 'e': NotRun}[letter()]}
						}})
					time.Sleep(time.Duration(len(part))*10*time.Second + time.Second)
				}
				if synctest.Wait(); strings.Join(verdicts, " ") != tt.want {
					t.Errorf("verdicts %v, want %s", verdicts, tt.want)
				}
			})
		})
	}
}

func TestAServerIsFoundReadySoonAfterItListens(t *testing.T) { // PROBE-7
	for listensAfter, want := range map[time.Duration]struct {
		within   time.Duration
		failures int
	}{
		5 * time.Millisecond:   {10 * time.Millisecond, 0},
		700 * time.Millisecond: {750 * time.Millisecond, 0},
		2 * time.Second:        {11 * time.Second, 1}, // as on Kubernetes: the period begins with the attempt at 1 s
	} {
		synctest.Test(t, func(t *testing.T) {
			began, failures, ready := time.Now(), 0, make(chan time.Duration, 1)
			p := New(lifecycle.Readiness, &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 3, SuccessThreshold: 1},
				began, func(a Attempt) bool {
					if a.Outcome == Passed {
						ready <- time.Since(began)
					} else {
						failures++
					}
					return true
				})
			p.SetSubject(&Subject{StartedAt: began, Check: func(context.Context, *corev1.Probe) Result {
				if time.Since(began) < listensAfter {
					return Result{Outcome: Failed, refused: true}
				}
				return Result{Outcome: Passed}
			}})
			p.Kick()
			go p.Run(t.Context())
			if after := <-ready; after > want.within || failures != want.failures {
				t.Errorf("listening at %v: ready at %v after %d failures, want %+v",
					listensAfter, after, failures, want)
			}
		})
	}
}

func TestAnAttemptAtAnInstanceThatIsGoneDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(lifecycle.Liveness, &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 1},
			time.Now(), func(a Attempt) bool {
				t.Errorf("reported %+v", a)
				return true
			})
		checking := make(chan struct{})
		p.SetSubject(&Subject{StartedAt: time.Now(), Check: func(ctx context.Context, _ *corev1.Probe) Result {
			close(checking)
			<-ctx.Done()
			return Result{Outcome: Failed}
		}})
		go p.Run(t.Context())
		<-checking
		p.SetSubject(nil)
		time.Sleep(time.Minute)
	})
}
