package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

func traced(o *Observation) { o.Traced = true }

func upgrade(changes ...Change) func(*Observation) {
	return func(o *Observation) { o.Upgrade, o.Release.Changes = true, changes }
}

func speaking(protocol load.Protocol) func(*Observation) {
	return func(o *Observation) { o.Protocol = protocol }
}

func ending(s float64, announced bool) func(*Observation) {
	return func(o *Observation) {
		o.Tally.Endings = append(o.Tally.Endings, load.Ending{
			Socket: load.Socket{Opened: at(-1)}, Found: at(s), Announced: announced, Idle: true, Pod: "old",
		})
	}
}

func saturated(o *Observation) { o.CPUSaturated = []timeline.Interval{{From: zero, To: o.Until}} }

func by(pod string, losses []load.Loss) []load.Loss {
	for i := range losses {
		losses[i].Pod = pod
	}
	return losses
}

func undelivered(why timeline.DeliveryFailure, losses []load.Loss) []load.Loss {
	for i := range losses {
		losses[i].Delivery = why
	}
	return losses
}

func errorsOf(pod string, status, n int, from float64) []load.Loss {
	return by(pod, answers(status, lost(n, from, 0.001, load.BadStatus, fresh)))
}

func refusalsOf(pod string, n int, from float64) []load.Loss {
	return by(pod, undelivered(timeline.Refused, lost(n, from, 0.001, load.Closed, fresh)))
}

// answering gives the pod ten good answers a second.
func (p Pod) answering(from, to float64) Pod {
	for s := from; s < to; s += 0.1 {
		p.Answered = append(slices.Clip(p.Answered), at(s))
	}
	return p
}

func (p Pod) holding(ended float64, drained bool) Pod {
	p.Held = append(slices.Clip(p.Held), load.Held{Began: at(ended - 0.3), Ended: at(ended), Drained: drained})
	return p
}

func (p Pod) having(container corev1.Container) Pod {
	container.Name = "app"
	p.Spec.Containers = []corev1.Container{container}
	return p
}

func ofContainer(name string, parts ...records) records {
	all := slices.Clone(slices.Concat(parts...))
	for i := range all {
		all[i].Container = name
	}
	return all
}

var (
	newcomer = pod("new", started(0.5), ready(1)).seen(true, 0.6).with(func(p *Pod) { p.Revision = "2" })
	// atOnce outlasts the endpoint lag in its preStop hook, and then exits on the signal.
	atOnce     = pod("old", running, deleted(1, 30), term(6), exited(6.01, 0)).seen(true, 5.95).seen(false, 6.05)
	withHelper = pod("old", graceful.Records,
		ofContainer("proxy", ofApp(1, timeline.ContainerStopping, timeline.StopDeleted), term(1), exited(1.01, 0)))
	// survivor is left alone from 1 s to 15 s.
	survivor = []Pod{pod("left", running).answering(-1, 40), graceful, pod("new", started(1), ready(15))}
	crossed  = by("old", lost(1, 6, 0.002, load.Closed, reused))
)

func TestCausesWhenThePodIsKnown(t *testing.T) {
	migration := Change{Time: at(0), Name: "the hook Job/migrate", Outlasts: true}
	for name, tt := range map[string]struct {
		seen       Observation
		want, says string
	}{
		"two faults at one moment each get their own losses": {
			observe(Rollout, slices.Concat(refusalsOf("old", 20, 1.1), errorsOf("new", 503, 7, 1.1)),
				abrupt, newcomer.answering(1.5, 40)),
			"error stopped-while-routed 20, error not-ready-when-routed 7", "pod old",
		},
		"a request in a sibling's first moments": {
			observe(Rollout, errorsOf("new", 500, 1, 1.1),
				pod("new", newcomer.Records, ofContainer("proxy", started(0.9))).seen(true, 0.6).answering(1.2, 40)),
			"warning not-ready-when-routed 1", "just as its container proxy started",
		},
		"a sibling that is slow to start": {
			observe(Rollout, errorsOf("new", 500, 60, 1.1),
				pod("new", newcomer.Records, ofContainer("proxy", started(0.9))).seen(true, 0.6).answering(8, 40)),
			"error not-ready-when-routed 60", "",
		},
		"an old pod's whole 500 is not a new pod's start": {
			observe(Rollout, errorsOf("bystander", 500, 9, 1.1), newcomer.answering(1, 40)),
			"error unexplained 9", "pod bystander",
		},
		"a new pod's 503 is not an old pod's exit": {
			observe(Rollout, errorsOf("new", 503, 9, 1),
				abrupt.seen(true, 0.9), newcomer.answering(1.5, 40)).with(slow),
			"error not-ready-when-routed 9", "until it had warmed up",
		},
		"a refusal that was slow to reach its pod": {
			observe(Rollout, by("old", undelivered(timeline.Refused, lost(1, 0.2, 0.9, load.Closed, fresh))),
				pod("old", running, deleted(1, 30), term(1), exited(1.7, 0))),
			"error stopped-while-routed 1", "",
		},
		"the Ingress's 502 for a pod that hung up": {
			observe(Rollout, by("old", undelivered(timeline.NoAnswer, lost(3, 5.7, 0.35, load.BadStatus, reused))),
				atOnce).with(slow, proxied),
			"error cut-in-flight 3", "",
		},
		"a server that lives on and hangs up slowly has cut nothing in flight": {
			observe(Rollout, by("old", lost(9, 6.2, 0.06, load.Closed, reused)),
				pod("old", running, deleted(1, 30), term(6), exited(8, 0)).seen(true, 5.95).seen(false, 6.05)).with(slow),
			"error keepalive-closed 9", "",
		},
		"a slow request that was sent just before an exit is in flight": {
			observe(Rollout, by("old", lost(1, 5.995, 0.01, load.Closed, reused)), atOnce).with(slow),
			"error cut-in-flight 1", "",
		},
		"a version that broke just before a pod's signal is not that pod's shutdown": {
			observe(Rollout, slices.Concat(errorsOf("left", 500, 20, 0.9), errorsOf("old", 500, 9, 1.1)),
				pod("left", running).answering(-1, 0.9),
				pod("old", running, deleted(1, 30), term(1), exited(4, 0))).with(upgrade(migration)),
			"error old-version-broken 29", "the hook Job/migrate",
		},
		"the Ingress's 503 for no pod": {
			observe(Evict, undelivered(timeline.NoPod, lost(5, 7, 0, load.BadStatus, reused)),
				graceful, pod("new", started(1), ready(9))).with(alone, proxied),
			"error no-ready-pods 5", "",
		},
		"a release that still failed at its undo is one fault, whatever the undo lost": {
			observe(Rollout, slices.Concat(errorsOf("new", 500, 170, 1.1), refusalsOf("new", 9, 10.1)),
				pod("new", started(0.5), ready(1), deleted(10, 30), term(10), exited(10.01, 0)).
					with(func(p *Pod) { p.Revision = "2" })).
				with(upgrade(), func(o *Observation) { o.Release.Undone, o.Unsettled = at(9.7), "requests still fail" }),
			"error new-version-broken 170, error stopped-while-routed 9, warning never-ready 0", "",
		},
		"a broken version that hangs up slowly cuts nothing in flight": {
			observe(Rollout, by("old", lost(40, 0.1, 0.03, load.Closed, fresh)),
				pod("old", running, deleted(1, 30), term(1), exited(4, 0))).with(upgrade(migration), slow),
			"error old-version-broken 40", "",
		},
		"a version that broke at full strength is not overloaded later": {
			observe(Rollout, slices.Concat(errorsOf("bystander", 503, 9, 0.1), errorsOf("left", 503, 5, 1.1)),
				survivor...).with(upgrade(migration)),
			"error old-version-broken 14", "",
		},
		"the last pod cuts what it had accepted": {
			observe(Evict, by("old", lost(3, 5.85, 0.15, load.Closed, fresh)),
				pod("old", running, deleted(1, 30)[:2], term(6), exited(6.01, 0), route(9, timeline.RouteRemoved)),
				pod("new", started(1), ready(7))).with(alone, slow),
			"error cut-in-flight 3", "",
		},
		"a route that was kept because no pod was ready": {
			observe(Evict, refusalsOf("old", 5, 7.1),
				pod("old", running, deleted(1, 30)[:2], term(6), exited(6.1, 0), route(9, timeline.RouteRemoved)),
				pod("new", started(1), ready(7))).with(alone),
			"error no-ready-pods 5", "",
		},
		"a sibling exits first": {
			observe(Rollout, errorsOf("old", 500, 60, 1.1), withHelper, newcomer.answering(1, 40)),
			"error sibling-exited-first 60", "container proxy exit 5.1 s before app",
		},
		"a sibling is not blamed for what began before it went": {
			observe(Rollout, errorsOf("old", 500, 60, 0.2), withHelper).with(upgrade(migration)),
			"error old-version-broken 60", "",
		},
		"the pod that is left is overloaded": {
			observe(Rollout, errorsOf("left", 503, 100, 4), survivor...).with(alone),
			"error capacity-lost 100", "fallen to 1 of 2",
		},
		"an overload that does not end": {
			observe(Rollout, errorsOf("left", 503, 720, 4), survivor[0], survivor[2],
				pod("old", graceful.Records, ofPod(6.2, timeline.PodFinished))).
				with(alone, func(o *Observation) { o.Unsettled = "requests still fail" }),
			"error capacity-lost 720, warning never-ready 0", "",
		},
		"a pod that has gone is silent, on any machine": {
			observe(Rollout, by("old", lost(9, 1.5, 5, load.TimedOut, fresh)),
				pod("old", abrupt.Records, ofPod(1.1, timeline.PodFinished))).with(saturated),
			"error stopped-while-routed 9", "",
		},
		"a delayed connection meets a port that has closed": {
			observe(Rollout, by("old", lost(2, 0.6, 0.45, load.Closed, fresh)), abrupt).
				with(ending(1.002, true), saturated),
			"error stopped-while-routed 2", "",
		},
		"the pod that is left slows down": {
			observe(Rollout, nil, survivor...).with(alone, func(o *Observation) {
				o.MaxLatency = seconds(1)
				for i := 60; i < 120; i++ {
					o.Tally.Slices[i].Slowest = seconds(2)
				}
			}),
			"error capacity-lost 0, error latency-too-high 0", "over --max-latency for 6.0 s",
		},
		"503 at full strength is not lost capacity": {
			observe(Rollout, errorsOf("left", 503, 100, 25), survivor...).with(alone), "error unexplained 100", "",
		},
		"a migration breaks the old version while pods are short": {
			observe(Rollout, errorsOf("left", 500, 100, 1.2), survivor...).with(alone, upgrade(migration)),
			"error old-version-broken 100", "after the release had applied the hook Job/migrate",
		},
		"the new version never answers well": {
			observe(Rollout, errorsOf("new", 503, 700, 1), newcomer).with(upgrade()),
			"error new-version-broken 700", "of the new version",
		},
		"the new version only needs to warm up": {
			observe(Rollout, errorsOf("new", 503, 20, 1), newcomer.answering(2.1, 40)).with(upgrade()),
			"error not-ready-when-routed 20", "",
		},
		"liveness kills a pod that had started": {
			observe(Rollout, by("new", lost(9, 7, 5, load.TimedOut, fresh)), pod("new",
				started(1), ofApp(2, timeline.ProbePassed, "startup"), ready(2), probeKills(9, "liveness"))),
			"error liveness-too-tight 9", "requests were queueing",
		},
		"a stream is cut after GOAWAY": {
			observe(Rollout, by("old", lost(4, 3, 3.05, load.CutBody, reused)), graceful).
				with(slow, speaking(load.GRPC), ending(6.05, true)),
			"error cut-in-flight 4", "",
		},
		"no GOAWAY, and no request in the way": {
			observe(Rollout, nil, atOnce).with(speaking(load.GRPC), ending(6.05, false)),
			"error keepalive-closed 0", "with no GOAWAY",
		},
		"open WebSockets keep a pod from stopping": {
			observe(Rollout, by("old", lost(4, 11.05, 0, load.Closed, reused)),
				pod("old", running, deleted(1, 10), term(5), killed(11)).seen(true, 4.9).seen(false, 5.1)).
				with(speaking(load.WebSocket)),
			"error keepalive-closed 4", "left its WebSockets open until it was killed",
		},
		"no draining, and no request in the way": {
			observe(Rollout, nil, atOnce.holding(6.005, false)).with(ending(6.1, false)),
			"error cut-in-flight 0, error keepalive-closed 0", "kept unfinished",
		},
		"no draining, and a request in the way": {
			observe(Rollout, crossed, atOnce.holding(6.005, false)).with(ending(6.1, false)),
			"error cut-in-flight 0, error keepalive-closed 1", "kept unfinished",
		},
		"no draining, within what the user allows": {
			observe(Rollout, nil, atOnce.holding(6.005, false)).
				with(ending(6.1, false), func(o *Observation) { o.MaxLost.Count = 3 }),
			"warning cut-in-flight 0, warning keepalive-closed 0", "",
		},
		"no draining, when no connection is left": {observe(Rollout, nil, atOnce.holding(6.005, false)), "", ""},
		"draining, and no request in the way": {
			observe(Rollout, nil, atOnce.holding(6.005, false).holding(6.005, true)).with(ending(6.1, false)), "", "",
		},
		"draining, and a request in the way": {
			observe(Rollout, crossed, atOnce.holding(6.005, true)).with(ending(6.1, false)),
			"warning keepalive-closed 1", "crossed the close",
		},
		"a held request is taken for idle, and the server lives on": {
			observe(Rollout, nil, pod("old", running, deleted(1, 30), term(6), exited(6.3, 0)).holding(6.05, false)).
				with(ending(6.1, false)), "", "",
		},
		"hanging up on every kept connection is no race": {
			observe(Rollout, by("old", lost(3, 6, 0.002, load.Closed, reused)), graceful.holding(6.05, true)),
			"error keepalive-closed 3", "still reusing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := Judge(tt.seen.with(traced))
			if summary(got) != tt.want || len(got.Doubts) > 0 {
				t.Fatalf("got %q with doubts %q, want %q", summary(got), got.Doubts, tt.want)
			}
			if tt.want != "" && !strings.Contains(got.Findings[0].Message, tt.says) {
				t.Errorf("got %q, want the words %q", got.Findings[0].Message, tt.says)
			}
			for _, f := range got.Findings {
				if listed := pick.If(got.Losses, func(l Loss) bool { return l.Cause == f.ID }); len(listed) != f.Lost {
					t.Errorf("%s counts %d losses, and %d name it", f.ID, f.Lost, len(listed))
				}
				if f.Inferred {
					t.Errorf("%s is marked as inferred", f.ID)
				}
			}
		})
	}
}

func TestWithoutATraceCausesAreInferredOrLeftOpen(t *testing.T) {
	refusals := lost(9, 1.1, 0, load.NoConnection, fresh)
	one := Judge(observe(Rollout, refusals, abrupt).with(inferred))
	if f := one.Findings[0]; !f.Inferred || !strings.HasSuffix(f.Message, "(inferred)") || one.Losses[0].Pod != "" {
		t.Errorf("got %+v", f)
	}
	late := pod("new", started(0.5), ready(0.5)).seen(false, 0.6, 2.4).seen(true, 2.5)
	if two := Judge(observe(Rollout, refusals, abrupt, late).with(inferred)); summary(two) != "error unexplained 9" {
		t.Errorf("two causes fit, and the losses went to %s", summary(two))
	}
}

func TestNoRemedyAsksForWhatTheManifestHas(t *testing.T) {
	probe := &corev1.Probe{}
	hook := corev1.Container{Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{}}}
	overloaded := func(has Safeguards) Observation {
		return observe(Rollout, errorsOf("left", 503, 100, 4), survivor...).
			with(alone, func(o *Observation) { o.Safeguards = has })
	}
	cold, slowStarter := newcomer.answering(2, 40), pod("new", started(1), probeKills(4, "startup"))
	for asks, tt := range map[string]struct{ lacking, having Observation }{
		"add a preStop": {
			observe(Rollout, refusalsOf("old", 5, 1.1), abrupt),
			observe(Rollout, refusalsOf("old", 5, 1.1), abrupt.having(hook)),
		},
		"a readiness probe": {
			observe(Rollout, errorsOf("new", 503, 5, 1), cold),
			observe(Rollout, errorsOf("new", 503, 5, 1), cold.having(corev1.Container{ReadinessProbe: probe})),
		},
		"Add a startup probe": {
			observe(Startup, nil, slowStarter),
			observe(Startup, nil, slowStarter.having(corev1.Container{StartupProbe: probe})),
		},
		"maxUnavailable 0":    {overloaded(Safeguards{}), overloaded(Safeguards{NoneUnavailable: true})},
		"PodDisruptionBudget": {overloaded(Safeguards{}), overloaded(Safeguards{Budget: true})},
		"two replicas":        {overloaded(Safeguards{}), overloaded(Safeguards{Replicas: 2})},
	} {
		lacking, having := Judge(tt.lacking.with(traced)).Findings[0], Judge(tt.having.with(traced)).Findings[0]
		if !strings.Contains(lacking.Remedy, asks) || strings.Contains(having.Remedy, asks) {
			t.Errorf("%q: without it, got %q; with it, %q", asks, lacking.Remedy, having.Remedy)
		}
	}
}

func TestABusyMachineFailsNothingAndHidesNothingCertain(t *testing.T) {
	behind := func(o *Observation) { o.Tally.Unsent = 9 }
	lateRoute := pod("old", running, deleted(1, 30)[:2], term(6), exited(6.1, 0), route(7, timeline.RouteRemoved))
	lingering := pod("old", running, deleted(1, 30), term(6), exited(6.3, 0)).seen(true, 5.9).holding(6.05, false)
	for name, tt := range map[string]struct {
		seen  Observation
		fails bool // or else it is inconclusive
	}{
		"overload": {seen: observe(Rollout, errorsOf("left", 503, 100, 4), survivor...).with(alone, saturated)},
		"a slow crossing": {
			seen: observe(Rollout, by("old", lost(3, 5.8, 0.3, load.Closed, reused)), graceful).
				with(ending(6.05, true), saturated),
		},
		"a slow crossing, with no notice": {
			seen: observe(Rollout, by("old", lost(1, 5.8, 0.3, load.Closed, reused)), graceful).
				with(ending(6.1, false), saturated),
		},
		"a route that ran late":   {seen: observe(Rollout, refusalsOf("old", 5, 6.2), lateRoute).with(saturated)},
		"a blurred draining test": {seen: observe(Rollout, nil, lingering).with(ending(6.1, false), saturated)},
		"a slow shutdown": {
			seen: observe(Rollout, nil,
				pod("old", running, deleted(1, 7), term(6), killed(8)).seen(true, 5.9).seen(false, 6.1)).with(behind),
		},
		"refusals":  {observe(Rollout, refusalsOf("old", 20, 1.1), abrupt).with(saturated, behind), true},
		"a sibling": {observe(Rollout, errorsOf("old", 500, 60, 1.1), withHelper).with(saturated, behind), true},
		"an ignored signal": {
			observe(Rollout, nil, pod("old", running, deleted(1, 10), term(1), killed(11))).with(behind), true,
		},
	} {
		got := Judge(tt.seen.with(traced))
		if got.Failed() != tt.fails || (len(got.Doubts) > 0) == tt.fails {
			t.Errorf("%s: got %q with doubts %q", name, summary(got), got.Doubts)
		}
	}
}

func TestEachPathOfAMixMustKeepToTheTolerance(t *testing.T) {
	seen := observe(Rollout, refusalsOf("old", 30, 1.1), abrupt).with(traced)
	seen.MaxLost.Percent = 1
	if Judge(seen).Failed() {
		t.Error("30 of 4,100 are more than 1%")
	}
	seen.Tally.Paths = []load.PathTally{{Sent: 2050}, {Sent: 2050}}
	if !Judge(seen).Failed() {
		t.Error("30 of one path's 2,050 are within 1%")
	}
}

// The time for each loss must not grow with their number.
func BenchmarkJudgeOnASaturatedMachine(b *testing.B) {
	for _, n := range []int{5_000, 50_000} {
		losses := slices.Repeat(by("bystander", lost(500, 10, 5, load.TimedOut, fresh)), n/500)
		seen := observe(Rollout, losses, graceful, newcomer).with(traced, saturated)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				Judge(seen)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/loss")
		})
	}
}
