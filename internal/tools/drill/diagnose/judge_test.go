package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pgregory.net/rapid"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Times are seconds from the beginning of the disruption.
var zero = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Microsecond)
}
func at(s float64) time.Time { return zero.Add(seconds(s)) }

type records = []timeline.Record

func ofPod(s float64, kind timeline.Kind) records { return records{{Time: at(s), Kind: kind}} }

func ofApp(s float64, kind timeline.Kind, reason string) records {
	return records{{Time: at(s), Kind: kind, Container: "app", Reason: reason}}
}

func route(s float64, kind timeline.Kind) records {
	return records{{Time: at(s), Kind: kind, Reason: "web"}}
}

func started(s float64) records {
	return slices.Concat(ofPod(s, timeline.PodCreated), ofApp(s, timeline.ContainerStarted, ""))
}

func ready(s float64) records {
	return slices.Concat(ofPod(s, timeline.PodReady), route(s, timeline.RouteAdded))
}

func unready(s float64) records {
	return slices.Concat(ofPod(s, timeline.PodUnready), route(s+2, timeline.RouteRemoved))
}

var running = slices.Concat(started(-60), ready(-59), ofApp(-58, timeline.ProbePassed, "liveness"))

// deleted has an endpoint lag of 2 s.
func deleted(s, grace float64) records {
	stopping := ofApp(s, timeline.ContainerStopping, timeline.StopDeleted)
	stopping[0].Duration = seconds(grace)
	return slices.Concat(ofPod(s, timeline.PodDeleted), stopping, route(s+2, timeline.RouteRemoved))
}

func term(s float64) records { return ofApp(s, timeline.SignalSent, "SIGTERM") }

func exited(s float64, code int32) records {
	exit := ofApp(s, timeline.ContainerExited, "Error")
	exit[0].ExitCode = code
	return exit
}

func killed(s float64) records {
	return slices.Concat(ofApp(s, timeline.SignalSent, "SIGKILL"), exited(s+0.01, 137))
}

func probeKills(s float64, probe string) records {
	return slices.Concat(ofApp(s, timeline.ProbeFailed, probe),
		ofApp(s, timeline.ContainerStopping, probe), term(s), exited(s+0.1, 0), unready(s+0.1))
}

func pod(name string, parts ...records) Pod {
	all := slices.Concat(parts...)
	slices.SortStableFunc(all, func(a, b timeline.Record) int { return a.Time.Compare(b.Time) })
	return Pod{Pod: timeline.Pod{PodRef: timeline.PodRef{Name: name}, Records: all}, Container: "app", Served: 50}
}

const noGRPCConnection = `timeout: failed to connect service "10.0.0.2:8443" within 1s`

// killedBesideTLS is a new pod with a certificate, whose liveness probe never passed.
func killedBesideTLS(revision, answer string) Pod {
	kill := probeKills(4, "liveness")
	kill[0].Message = answer
	p := pod("new", started(1), kill)
	p.Revision, p.Spec.Containers = revision, []corev1.Container{{Name: "app", Args: []string{"--tls-cert=a.pem"}}}
	return p
}

func (p Pod) seen(open bool, times ...float64) Pod {
	for _, s := range times {
		p.Checks = append(slices.Clip(p.Checks), Check{Began: at(s), Ended: at(s), Open: open})
	}
	return p
}

func (p Pod) with(change func(*Pod)) Pod {
	change(&p)
	return p
}

// lost gives n losses that were sent 50 ms apart.
func lost(n int, from, took float64, failure load.Failure, reused bool) []load.Loss {
	var losses []load.Loss
	for i := range n {
		sent := from + 0.05*float64(i)
		losses = append(losses, load.Loss{
			ID: fmt.Sprint("r-", i), Sent: at(sent), Ended: at(sent + took), Failure: failure, Reused: reused,
		})
	}
	return losses
}

func answers(status int, losses []load.Loss) []load.Loss {
	for i := range losses {
		losses[i].Status = status
	}
	return losses
}

const fresh, reused = false, true

// observe adds a bystander that serves throughout.
func observe(scenario Scenario, losses []load.Loss, pods ...Pod) Observation {
	o := Observation{
		Scenario: scenario, Since: zero, Until: at(40), Service: "web", Rate: 100, Lag: 2 * time.Second,
		Pods:  append(pods, pod("bystander", running)),
		Tally: load.Tally{Start: at(-1), Losses: losses, Slices: slices.Repeat([]load.Slice{{Sent: 10}}, 410)},
	}
	o.Tally.Paths = []load.PathTally{{Sent: 4100}}
	o.Tally.Paths[0].Latency.Add(time.Millisecond)
	return o
}

func (o Observation) with(changes ...func(*Observation)) Observation {
	for _, change := range changes {
		change(&o)
	}
	return o
}

func slow(o *Observation) {
	o.Tally.Paths = []load.PathTally{{Sent: 4100}}
	o.Tally.Paths[0].Latency.Add(500 * time.Millisecond)
}
func alone(o *Observation)    { o.Pods = o.Pods[:len(o.Pods)-1] }
func unloaded(o *Observation) { o.Service, o.Tally = "", load.Tally{} }
func proxied(o *Observation)  { o.Proxied = true }
func inferred(o *Observation) { o.Inferred = true }
func away(o *Observation)     { o.Away = timeline.Interval{From: zero, To: at(10)} }

var (
	abrupt   = pod("old", running, deleted(1, 30), term(1), exited(1.003, 0))
	graceful = pod("old", running, deleted(1, 30), term(6), exited(6.1, 0))
	frozen   = ofPod(0, timeline.FaultSet)
)

func summary(d Diagnosis) string {
	var parts []string
	for _, f := range d.Findings {
		parts = append(parts, fmt.Sprintf("%s %s %d", f.Severity, f.ID, f.Lost))
	}
	return strings.Join(parts, ", ")
}

func TestCauses(t *testing.T) {
	for name, tt := range map[string]struct {
		seen       Observation
		want, says string
	}{
		"a graceful stop": {observe(Rollout, nil, graceful), "", ""},
		"the signal beats the endpoint": {observe(Rollout, lost(20, 1.1, 0, load.NoConnection, fresh), abrupt),
			"error stopped-while-routed 20",
			"pod old exited 3 ms after SIGTERM and was routed to for 2.0 s more: 20 connections failed"},
		"reset reads as refused does": {
			observe(Rollout, lost(20, 1.1, 0, load.Closed, fresh), abrupt), "error stopped-while-routed 20", "",
		},
		"an Ingress turns it into a status": {
			observe(Rollout, answers(502, lost(20, 1.1, 0, load.BadStatus, reused)), abrupt).with(proxied),
			"error stopped-while-routed 20", "",
		},
		"the listener closes long before the exit": {
			observe(Rollout, lost(9, 1.3, 0, load.NoConnection, fresh),
				pod("old", running, deleted(1, 30), term(1), exited(9, 0)).seen(true, 0.9).seen(false, 1.1)),
			"error stopped-while-routed 9", "stopped listening"},
		"a real cluster's proxy lags behind its EndpointSlice": {observe(Rollout,
			lost(5, 4, 0, load.NoConnection, fresh), abrupt).with(inferred),
			"error stopped-while-routed 5", "before the proxies had dropped"},
		"requests in flight are cut": {
			observe(Rollout, lost(3, 0.7, 0.35, load.Closed, fresh),
				pod("old", running, deleted(1, 30), term(1), exited(1.003, 0))).with(slow),
			"error cut-in-flight 3", "with requests unanswered"},
		"requests on kept connections are cut": {observe(Rollout,
			lost(3, 5.7, 0.4, load.Closed, reused), graceful).with(slow),
			"error cut-in-flight 3", ""},
		"kept connections are hung up on": {
			observe(Rollout, lost(2, 6.02, 0.001, load.Closed, reused), graceful),
			"error keepalive-closed 2", "still reusing",
		},
		"routed before it listens": {
			observe(Rollout, lost(10, 1, 0, load.NoConnection, fresh),
				pod("new", started(0.5), ready(0.5)).seen(false, 0.6, 2.4).seen(true, 2.5)),
			"error not-ready-when-routed 10", "routed to for 2.0 s before it listened"},
		"routed before it is warm": {observe(Rollout, lost(60, 1, 0, load.BadStatus, fresh),
			pod("new", started(0.5), ready(1)).seen(true, 0.6)),
			"error not-ready-when-routed 60", "until it had warmed up"},
		"one loss near a start is not a cold pod": {observe(Rollout,
			lost(1, 1.2, 0, load.BadStatus, fresh), pod("new", started(0.5), ready(1)).seen(true, 0.6)),
			"error unexplained 1", "request r-0"},
		"a loss far from any event": {
			observe(Rollout, lost(4, 20, 0, load.NoConnection, fresh), graceful), "error unexplained 4", "20",
		},
		"another pod's error is not this pod's": {
			observe(Rollout, []load.Loss{{Sent: at(1.5), Ended: at(1.5), Failure: load.BadStatus, Pod: "bystander"}},
				abrupt), "error unexplained 1", ""},
		"the signal is ignored": {observe(Rollout, nil,
			pod("old", running, deleted(1, 10), term(1), killed(11)).seen(true, 1, 10.9)),
			"error signal-ignored 0", "no sign of stopping in the 10"},
		"a drain allows a SIGKILL that costs nothing": {
			observe(Evict, nil, pod("old", running, deleted(1, 10), term(1), killed(11))),
			"warning signal-ignored 0", "",
		},
		"the shutdown outlasts the grace period": {observe(Rollout,
			nil, pod("old", running, deleted(1, 7), term(6), killed(8)).seen(true, 5.9).seen(false, 6.1)),
			"error grace-too-short 0", "began to shut down on SIGTERM"},
		"the hook outlasts the grace period": {
			observe(Rollout, nil,
				pod("old", running, deleted(1, 5), ofApp(6, timeline.HookFailed, "preStop"), term(6), killed(8))),
			"error grace-too-short 0", "in its preStop hook"},
		"the hook outlasts it, and the exit is quick": {
			observe(Rollout, nil, pod("old", running, deleted(1, 5), term(6), exited(6.1, 0))),
			"warning grace-too-short 0", "escaped SIGKILL",
		},
		"a narrow escape does not excuse a kill": {
			observe(Rollout, nil, pod("a", running, deleted(1, 5), term(6), exited(6.1, 0)),
				pod("b", running, deleted(1, 5), term(6), killed(8))), "error grace-too-short 0", "pod b"},
		"a failed hook comes before its losses": {
			observe(Rollout, lost(20, 1.1, 0, load.Closed, fresh),
				pod("old", abrupt.Records, ofApp(1, timeline.HookFailed, "preStop"))),
			"error prestop-failed 0, error stopped-while-routed 20", ""},
		"a failed hook that cost nothing": {
			observe(Rollout, nil, pod("old", graceful.Records, ofApp(6, timeline.HookFailed, "preStop"))),
			"warning prestop-failed 0", "",
		},
		"a worker that is deaf": {
			observe(Evict, nil, pod("old", running, deleted(1, 5), term(1), killed(6))).with(unloaded),
			"error signal-ignored 0", "",
		},
		"a worker that is slow": {
			observe(Rollout,
				nil, pod("old", running, deleted(1, 5), term(1), killed(6)).
					with(func(p *Pod) { p.NewLogLinesAt = []time.Time{at(1.01)} })).with(unloaded),
			"error grace-too-short 0", ""},
		"a worker that fails to exit cleanly": {
			observe(Rollout, nil, pod("old", running, deleted(1, 5), term(1), exited(2, 1))).with(unloaded),
			"error unclean-exit 0", "code 1",
		},
		"all evicted at once": {observe(Evict, lost(30, 4, 0, load.NoConnection, fresh),
			graceful, pod("new", started(1), ready(9))).with(alone),
			"error no-ready-pods 30", "no pod was ready for 6.0 s"},
		"a budget that never yields": {
			observe(Evict, nil).with(func(o *Observation) { o.Blocked = "needs 3 healthy pods" }),
			"error eviction-blocked 0", "needs 3 healthy pods",
		},
		"a bad release takes every pod": {
			observe(BadRelease, nil, graceful, pod("new", started(1))).with(alone, unloaded),
			"error no-ready-pods 0", "",
		},
		"liveness follows the dependency": {
			observe(Outage, nil, pod("a", running, probeKills(4, "liveness"))).with(away),
			"error liveness-cascade 0", "4.0 s after the dependency",
		},
		"readiness follows the dependency": {observe(Outage, lost(9, 6, 0, load.NoConnection, fresh),
			pod("a", running, unready(3), ready(11))).with(away, alone),
			"warning no-ready-pods 9", ""},
		"an outage may cost requests": {observe(Outage, lost(50, 1, 0, load.BadStatus, fresh)).with(away), "", ""},
		"a crash without the database": {
			observe(Outage, nil, pod("a", running, exited(2, 1))).with(away), "error crashed 0", "code 1",
		},
		"a pause may cost requests": {
			observe(Pause, lost(5, 1, 5, load.TimedOut, fresh),
				pod("a", running, frozen, ofPod(3, timeline.FaultCleared))), "", "",
		},
		"a pause ends in a restart": {
			observe(Pause, nil, pod("a", running, frozen, probeKills(1.3, "liveness"))),
			"error liveness-too-tight 0", "1.3 s into a pause",
		},
		"a hang is noticed": {
			observe(Hang, nil, pod("a", running, frozen, unready(3), probeKills(9, "liveness"))), "", "",
		},
		"probes stay green": {
			observe(Hang, nil, pod("a", running, frozen)), "error hang-unnoticed 0", "stayed green",
		},
		"only readiness notices a hang": {
			observe(Hang, nil, pod("a", running, frozen, unready(3))), "error hang-unnoticed 0", "no liveness probe",
		},
		"liveness kills a slow starter": {
			observe(Startup, nil, pod("new", started(1), probeKills(4, "liveness"))),
			"error killed-during-startup 0", "3.0 s after it started",
		},
		"a gRPC probe, at what may be TLS": {
			observe(Startup, nil, killedBesideTLS("2", noGRPCConnection)),
			"error grpc-never-connected 0", "cannot tell",
		},
		"a gRPC probe that the pod's replica passes": {
			observe(Rollout, nil, killedBesideTLS("", noGRPCConnection)), "warning killed-during-startup 0", "",
		},
		"an HTTPS probe at a plain port": {
			observe(Rollout, nil, killedBesideTLS("2", "http: server gave HTTP response to HTTPS client")),
			"warning probe-wrong-protocol 0", "another protocol",
		},
		"a rollout that is stuck on it": {
			observe(Rollout, nil, pod("new", started(1), probeKills(4, "startup"))).with(func(o *Observation) {
				o.Unsettled = "2 of 3"
			}),
			"error killed-during-startup 0, error never-ready 0", ""},
		"within a count": {
			observe(Rollout, lost(3, 1.1, 0, load.Closed, fresh), abrupt).
				with(func(o *Observation) { o.MaxLost.Count = 3 }), "warning stopped-while-routed 3", "",
		},
		"beyond a count": {
			observe(Rollout, lost(4, 1.1, 0, load.Closed, fresh), abrupt).
				with(func(o *Observation) { o.MaxLost.Count = 3 }), "error stopped-while-routed 4", "",
		},
		"within a share": {
			observe(Rollout, lost(4, 1.1, 0, load.Closed, fresh), abrupt).
				with(func(o *Observation) { o.MaxLost.Percent = 0.1 }), "warning stopped-while-routed 4", "",
		},
		"beyond a share": {
			observe(Rollout, lost(5, 1.1, 0, load.Closed, fresh), abrupt).
				with(func(o *Observation) { o.MaxLost.Percent = 0.1 }), "error stopped-while-routed 5", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := Judge(tt.seen)
			if summary(got) != tt.want || len(got.Doubts) > 0 {
				t.Fatalf("got %q with doubts %q, want %q", summary(got), got.Doubts, tt.want)
			}
			if tt.want != "" && (!strings.Contains(got.Findings[0].Message, tt.says) || got.Findings[0].Remedy == "") {
				t.Errorf("got %+v, want a remedy and the words %q", got.Findings[0], tt.says)
			}
		})
	}
}

func TestNoFalsePass(t *testing.T) {
	served := func(n int64) Pod { return graceful.with(func(p *Pod) { p.Served = n }) }
	for name, tt := range map[string]struct {
		seen  Observation
		doubt string
	}{
		"requests never left": {
			observe(Rollout, nil, graceful).with(func(o *Observation) { o.Tally.Unsent = 1 }), "fell behind",
		},
		"many requests left late": {
			observe(Rollout, nil, graceful).with(func(o *Observation) { o.Tally.Late = 2000 }), "fell behind",
		},
		"a few requests left late": {
			observe(Rollout, nil, graceful).with(func(o *Observation) { o.Tally.Late = 20 }), "",
		},
		"a pod saw no traffic":       {observe(Rollout, nil, served(0)), "pod old was disrupted but saw no traffic"},
		"unknown traffic, much load": {observe(Rollout, nil, served(-1)), ""},
		"unknown traffic, light load": {
			observe(Rollout, nil, served(-1)).with(func(o *Observation) { o.Tally.Slices = o.Tally.Slices[:1] }),
			"saw no traffic",
		},
		"a stale route was never hit": {observe(Rollout, nil, abrupt), "no connection arrived"},
	} {
		got := strings.Join(Judge(tt.seen).Doubts, "; ")
		if !strings.Contains(got, tt.doubt) || (got == "") != (tt.doubt == "") {
			t.Errorf("%s: got doubts %q, want %q", name, got, tt.doubt)
		}
	}
}

func TestABusyMachineIsNotTheWorkloadsFault(t *testing.T) {
	crowded := func(o *Observation) { o.CPUSaturated = []timeline.Interval{{From: at(20), To: at(21)}} }
	abrupt := pod("old", running, deleted(1, 30), term(1), exited(1.01, 0))
	during, after := lost(2, 18, 5, load.TimedOut, fresh), lost(2, 30, 5, load.TimedOut, fresh)
	for name, tt := range map[string]struct {
		seen           Observation
		doubted, noted bool
	}{
		"an idle machine":      {seen: observe(Rollout, during)},
		"busy at another time": {seen: observe(Rollout, after).with(crowded)},
		"busy at the time":     {seen: observe(Rollout, during).with(crowded), doubted: true},
		"busy for only some":   {seen: observe(Rollout, slices.Concat(during, after)).with(crowded), noted: true},
		"beside a cause as well": {
			seen: observe(Rollout,
				slices.Concat(lost(9, 1.1, 0, load.NoConnection, fresh), during), abrupt).with(crowded),
			noted: true,
		},
	} {
		got := Judge(tt.seen)
		blames := func(texts []string) bool { return strings.Contains(strings.Join(texts, ""), tooBusy) }
		if got.Failed() == tt.doubted || blames(got.Doubts) != tt.doubted || blames(got.Notes) != tt.noted {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestQuickRequestsDoNotTestDraining(t *testing.T) {
	says := func(o Observation) bool {
		return strings.Contains(strings.Join(Judge(o).Notes, ""), "too quick to test draining")
	}
	if quick := observe(Rollout, nil, graceful); !says(quick) || says(quick.with(slow)) {
		t.Errorf("noted for quick requests: %t; for slow ones: %t", says(quick), says(quick.with(slow)))
	}
}

func TestMeasurements(t *testing.T) {
	rollout := Judge(observe(Rollout,
		nil, graceful.seen(true, 5.9).seen(false, 6.05), pod("new", started(0), ready(3))))
	if *rollout.SurvivesLag != 5*time.Second || rollout.LowestReady != 1 || rollout.Restarts != 0 {
		t.Errorf("survives %s, lowest ready %d, restarts %d",
			rollout.SurvivesLag, rollout.LowestReady, rollout.Restarts)
	}
	hang := Judge(observe(Hang, lost(7, 1, 5, load.TimedOut, fresh),
		pod("a", running, frozen, unready(3), probeKills(9, "liveness"))))
	if *hang.UnreadyAfter != 3*time.Second || *hang.RestartedAfter != seconds(9.1) ||
		hang.Restarts != 1 || hang.Injected != 7 {
		t.Errorf("unready after %s, restarted after %s, restarts %d, injected %d",
			hang.UnreadyAfter, hang.RestartedAfter, hang.Restarts, hang.Injected)
	}
}

func TestEveryLossIsCountedOnceAndFailsARollout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := func(from, to float64) float64 { return rapid.Float64Range(from, to).Draw(t, "moment") }
		var pods []Pod
		for i := range rapid.IntRange(0, 3).Draw(t, "replicas") {
			gone := moment(0, 10)
			told := moment(gone, gone+5)
			pods = append(pods,
				pod(fmt.Sprint("old", i), running, deleted(gone, 30), term(told), exited(moment(told, told+3), 0)),
				pod(fmt.Sprint("new", i), started(gone), ready(moment(gone, gone+5))))
		}
		var losses []load.Loss
		for range rapid.IntRange(1, 30).Draw(t, "losses") {
			failure := rapid.SampledFrom([]load.Failure{
				load.NoConnection, load.Closed, load.TimedOut, load.CutBody, load.BadStatus,
			}).Draw(t, "failure")
			losses = append(losses, lost(1, moment(0, 20), moment(0, 2), failure, rapid.Bool().Draw(t, "reused"))...)
		}
		seen := observe(Rollout, losses, pods...)
		seen.Inferred = rapid.Bool().Draw(t, "inferred")
		got, counted := Judge(seen), 0
		for _, f := range got.Findings {
			counted += f.Lost
		}
		if counted != len(losses) || !got.Failed() {
			t.Fatalf("%d losses gave %s", len(losses), summary(got))
		}
	})
}
