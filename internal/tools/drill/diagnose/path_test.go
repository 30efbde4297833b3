package diagnose

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// behind keeps the lag of 2 s that the other helpers' records have.
func behind(name string, changes ...func(*Behind)) func(*Observation) {
	return func(o *Observation) {
		path, _ := trafficpath.Named(name)
		path.DropLag = o.Lag
		o.Traced, o.Proxied = true, path.PerRequest
		o.Behind = Behind{Path: path, Modelled: true, Method: http.MethodGet, IdleAdvice: "turn the knob"}
		for _, change := range changes {
			change(&o.Behind)
		}
	}
}

func posting(b *Behind)        { b.Method, b.HasBody = http.MethodPost, true }
func classicSidecar(b *Behind) { b.Sidecar.Classic = true }

func idlesOut(after time.Duration) func(*Behind) { return func(b *Behind) { b.IdleTimeout = after } }

func TestCausesBehindAPath(t *testing.T) {
	addedLate := func(readyAt float64) Pod {
		return pod("new", started(0), ofPod(readyAt, timeline.PodReady), route(20, timeline.RouteAdded))
	}
	noPod := undelivered(timeline.NoPod, answers(503, lost(20, 10, 0.001, load.BadStatus, fresh)))
	pooled := by("bystander", undelivered(timeline.NoAnswer, answers(502, lost(3, 10, 0.001, load.BadStatus, fresh))))
	unpooled := slices.Clone(pooled)
	for i := range pooled {
		pooled[i].Pooled = true
	}
	tried := abrupt.with(func(p *Pod) { p.FailedTries = 30 })
	saved := func(b *Behind) { b.Saved, b.SavedUnlikePost, b.DeliveredTwice = 30, 2, 2 }
	failedEarly := func(losses []load.Loss) Pod {
		return addedLate(0.5).answering(20, 21).with(func(p *Pod) { p.EarlyLosses = losses })
	}
	cold := failedEarly(answers(503, lost(4, 0.5, 0.001, load.BadStatus, fresh)))
	closed := failedEarly(lost(4, 0.5, 0.001, load.NoConnection, fresh))
	stoppedAt := func(name string, s float64) Pod {
		return pod(name, running, deleted(s, 30), term(s), exited(s+0.003, 0)).with(func(p *Pod) { p.FailedTries = 9 })
	}
	cutting := graceful.with(func(p *Pod) { p.BrokenTries = []timeline.Interval{{From: at(5), To: at(6.1)}} })
	rejected := func(status int, until time.Time) Pod {
		return pod("new", running).with(func(p *Pod) {
			p.Rejections = []Rejection{{timeline.Interval{From: at(9), To: until}, status}}
		})
	}
	gated := func(b *Behind) { b.Gate.On = true }

	for name, tt := range map[string]struct {
		seen       Observation
		want, says string
	}{
		"ready pods were added too late": {
			observe(Rollout, noPod, graceful, addedLate(0.5)).with(alone, behind("alb")),
			"error routed-too-late 20", "alb dropped the old pods 17 s before it had added a new one",
		},
		"an empty path fails even if no request met it": {
			observe(Rollout, nil, graceful, addedLate(0.5)).with(alone, behind("alb")),
			"error routed-too-late 0", "pod-readiness-gate-inject",
		},
		"no pod was ready, which no gate mends": {
			observe(Evict, noPod, graceful, addedLate(2)).with(alone, behind("alb")),
			"error no-ready-pods 20", "no pod was ready for 1.0 s",
		},
		"a retry hid the refusals": {
			observe(Rollout, nil, tried).with(behind("ingress-nginx", saved)),
			"warning stopped-while-routed 0", "retries that a POST would not get",
		},
		"two stopped pods leave the third try a live one": {
			observe(Rollout, nil, stoppedAt("a", 1), stoppedAt("b", 2), stoppedAt("c", 3.5)).
				with(behind("ingress-nginx", saved)),
			"warning stopped-while-routed 0", "only the retries",
		},
		"three can fail every try, though none did": {
			observe(Rollout, nil, stoppedAt("a", 1), stoppedAt("b", 2), stoppedAt("c", 2.9)).
				with(behind("ingress-nginx", saved)),
			"error stopped-while-routed 0", "3 stopped pods at once",
		},
		"so can one, if there is no other": {
			observe(Rollout, nil, tried, pod("new", started(0), ofPod(0.5, timeline.PodReady),
				route(2, timeline.RouteAdded))).with(alone, behind("ingress-nginx", saved)),
			"error stopped-while-routed 0", "1 stopped pod at once",
		},
		"a retry hid a cut request": {
			observe(Rollout, nil, cutting).with(behind("ingress-nginx", saved)),
			"warning cut-in-flight 0", "broke off 1 request",
		},
		"the path's check took the pods out": {
			observe(Rollout, noPod, rejected(404, time.Time{})).with(behind("agic")),
			"error path-check-fails 20", "health-probe-path",
		},
		"it keeps the gate shut": {
			observe(Rollout, nil, rejected(404, time.Time{})).with(behind("alb", gated)),
			"error path-check-fails 0", "a rollout stalls",
		},
		"with no gate, an ALB sends to failing pods": {
			observe(Rollout, nil, rejected(404, time.Time{})).with(behind("alb")), "warning path-check-fails 0", "",
		},
		"a pod that passes in the end was warming up": {
			observe(Rollout, nil, rejected(503, at(12))).with(behind("gke")), "", "",
		},
		"a classic sidecar stopped first": {
			observe(Rollout, refusalsOf("old", 20, 1.5), graceful).with(behind("linkerd", classicSidecar)),
			"error sibling-exited-first 20", "proxy-enable-native-sidecar",
		},
		"a sidecar is not to blame for a server that had stopped": {
			observe(Rollout, refusalsOf("old", 20, 1.5), abrupt).with(behind("linkerd", classicSidecar)),
			"error stopped-while-routed 20", "",
		},
		"a short idle timeout that is retried": {
			observe(Rollout, nil, graceful).with(behind("ingress-nginx", idlesOut(5*time.Second))),
			"warning idle-timeout-too-short 0", "turn the knob",
		},
		"a short idle timeout that is not": {
			observe(Rollout, nil, graceful).with(behind("ingress-nginx", idlesOut(5*time.Second), posting)),
			"error idle-timeout-too-short 0", "",
		},
		"a long idle timeout": {
			observe(Rollout, nil, graceful).with(behind("alb", idlesOut(65*time.Second))), "", "",
		},
		"the race was lost": {
			observe(Rollout, pooled, graceful).with(behind("alb", idlesOut(5*time.Second))),
			"error idle-timeout-too-short 3", "",
		},
		"a new connection cannot lose that race": {
			observe(Rollout, unpooled, graceful).with(behind("alb", idlesOut(5*time.Second))),
			"error idle-timeout-too-short 0, error unexplained 3", "",
		},
		"a proxy can add a cold pod at once": {
			observe(Rollout, nil, cold).with(behind("ingress-nginx")), "error not-ready-when-routed 0", "",
		},
		"it retries a closed port": {
			observe(Rollout, nil, closed).with(behind("ingress-nginx")), "warning not-ready-when-routed 0", "",
		},
		"a cloud's balancer must register a cold pod first": {
			observe(Rollout, nil, cold).with(behind("alb")), "warning not-ready-when-routed 0", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := Judge(tt.seen)
			words := slices.Clone(d.Notes)
			for _, f := range d.Findings {
				words = append(words, f.Message, f.Remedy)
			}
			said := strings.Join(words, "\n")
			if summary(d) != tt.want || !strings.Contains(said, tt.says) || len(d.Doubts) > 0 {
				t.Errorf("got %q with doubts %q, want %q and %q in:\n%s", summary(d), d.Doubts, tt.want, tt.says, said)
			}
		})
	}
}

func TestAModelsTimeoutsOnAStarvedMachineProveNothing(t *testing.T) {
	overdue := func(failure timeline.DeliveryFailure, from float64) []load.Loss {
		losses := by("old", undelivered(failure, answers(504, lost(5, from, 5, load.BadStatus, fresh))))
		for i := range losses {
			losses[i].Overdue = true
		}
		return losses
	}
	checkTimedOut := graceful.with(func(p *Pod) { p.Rejections = []Rejection{{timeline.Interval{From: at(0.1)}, 0}} })
	noPod := undelivered(timeline.NoPod, answers(503, lost(5, 0.2, 0.001, load.BadStatus, fresh)))
	starved := func(o *Observation) { o.CPUSaturated = []timeline.Interval{{From: at(0), To: at(40)}} }
	young := pod("old", started(0.5), ready(1))
	for name, seen := range map[string]Observation{
		"a connect to a stopping pod": observe(Rollout, overdue(timeline.Refused, 2), graceful),
		"a connect to a new pod":      observe(Rollout, overdue(timeline.Refused, 1.05), young),
		"an answer":                   observe(Rollout, overdue(timeline.NoAnswer, 1.05), graceful),
		"a health check":              observe(Rollout, noPod, checkTimedOut),
	} {
		if d := Judge(seen.with(behind("haproxy"), starved)); d.Failed() || len(d.Doubts) == 0 {
			t.Errorf("%s: got %q with doubts %q, want only doubts", name, summary(d), d.Doubts)
		}
		if d := Judge(seen.with(behind("haproxy"))); !d.Failed() {
			t.Errorf("%s: got %q on an idle machine, want an error", name, summary(d))
		}
	}
}

func TestADrainIsNotTheHooksTime(t *testing.T) {
	drain := records{{Time: at(31), Kind: timeline.Drained, Container: "app", Duration: 20 * time.Second}}
	stop := slices.Concat(running, deleted(1, 30), term(31), exited(31.03, 0))
	for want, p := range map[string]Pod{"": pod("old", stop, drain), "warning grace-too-short 0": pod("old", stop)} {
		if got := summary(Judge(observe(Rollout, nil, p))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
