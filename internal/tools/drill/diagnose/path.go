package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Behind is the traffic path that the load stands for, and what was seen of it.
type Behind struct {
	trafficpath.Path
	// Modelled is set if the load went through a model of the path, whose routes the timelines then hold.
	Modelled bool
	// Method and HasBody describe the load's request, on which retries depend.
	Method  string
	HasBody bool

	// IdleTimeout is the server's, or 0 if none is known. IdleAdvice names the setting that raises it.
	IdleTimeout time.Duration
	IdleAdvice  string

	// Saved counts the requests that a retry saved, and SavedUnlikePost those of them that a POST would have lost.
	Saved, SavedUnlikePost, DeliveredTwice int
}

// IdleRace returns the reason if the server closes idle connections that the path would still reuse.
func (b Behind) IdleRace() (trafficpath.Reason, bool) {
	pods := trafficpath.Pods{IdleTimeout: b.IdleTimeout, Method: b.Method, HasBody: b.HasBody}
	return b.Assess(pods).Reason(cause.IdleTimeoutTooShort)
}

// examinePath covers what the path adds to the pods' own faults. It needs the pods to have been examined.
func (e *examination) examinePath(runs []*run) {
	if e.Service == "" {
		return
	}
	e.examineIdleTimeout()
	if !e.Behind.Modelled {
		return
	}
	e.examineEmptyPath()
	for _, r := range runs {
		if r.serves() && r.deleted() && !r.Stopping.Time.Before(e.Since) {
			e.examineSidecar(r)
			e.examineHiddenCuts(r)
		}
		if r.serves() && !r.Started.Time.Before(e.Since) {
			e.examineHiddenStart(r)
		}
	}
	// The path's own check takes a stopped pod out sooner than its routes do, which can leave it with none.
	for _, stale := range e.exposed {
		e.rules[byGuess] = append(e.rules[byGuess], rule{cause: stale, fits: func(l *loss) bool {
			return l.failure == noEndpoint && !e.routedUntil(stale.pod, l.Sent).IsZero()
		}})
	}
	e.examinePathCheck()
}

func (e *examination) examineIdleTimeout() {
	reason, found := e.Behind.IdleRace()
	if !found {
		return
	}
	race := e.add(&instance{
		id: IdleTimeoutTooShort, always: true, proven: !reason.Warning, text: reason.Text,
		remedy: "Make the server keep idle connections for longer than " + e.Behind.Name + " does: " +
			e.Behind.IdleAdvice + ".",
	})
	e.rules[byGuess] = append(e.rules[byGuess], rule{cause: race, fits: func(l *loss) bool {
		return l.Pooled && l.is(broken) && l.took() < slack
	}})
}

// unrouted returns the times in which the path had no pod to send to.
func (e *examination) unrouted() (gaps []timeline.Interval) {
	var routes []timeline.Interval
	for _, pod := range e.Pods {
		routes = append(routes, pod.Routes(e.Service)...)
	}
	slices.SortFunc(routes, func(a, b timeline.Interval) int { return a.From.Compare(b.From) })
	covered := e.Since
	for _, route := range append(routes, timeline.Interval{From: e.Until}) {
		if route.From.After(covered) {
			gaps = append(gaps, timeline.Interval{From: covered, To: route.From})
		}
		covered = latest(covered, e.end(route.To))
	}
	return gaps
}

// examineEmptyPath covers the times when the path had no pod, though the cluster may have had ready ones.
func (e *examination) examineEmptyPath() {
	for _, gap := range e.unrouted() {
		empty := e.whyEmpty(gap)
		e.rules[byNoPod] = append(e.rules[byNoPod], rule{cause: empty, fits: func(l *loss) bool {
			return l.failure == noEndpoint && l.during(gap.From.Add(-slack), gap.To.Add(slack))
		}})
		if gap.To.Sub(gap.From) > slack {
			empty.always, empty.proven = true, true
		}
	}
}

// whyEmpty tells a time with no ready pod, which reaches the path late, from a path that was slow to add ready ones.
func (e *examination) whyEmpty(gap timeline.Interval) *instance {
	for _, period := range e.periods(func(c census) bool { return c.ready == 0 }) {
		if period.From.After(gap.To) || period.To.Add(e.Lag+slack).Before(gap.From) {
			continue
		}
		outage := e.noReadyPods(period)
		outage.leads = true
		outage.text += fmt.Sprintf(", which left %s with none for %s",
			e.Behind.Name, timeline.Brief(gap.To.Sub(gap.From)))
		return outage
	}
	late := &instance{id: RoutedTooLate, began: gap.From, remedy: e.lateRouteRemedy()}
	late.text = fmt.Sprintf("%s dropped the old pods %s before it had added a new one, which takes it %s",
		e.Behind.Name, timeline.Brief(gap.To.Sub(gap.From)), timeline.Brief(e.Behind.AddLag))
	for i := range e.Pods {
		if added, ok := e.Pods[i].First(timeline.RouteAdded, gap.From); ok && added.Time.Equal(gap.To) {
			late.pod, late.evidence.To = &e.Pods[i], gap.To
		}
	}
	return e.add(late)
}

func (e *examination) lateRouteRemedy() string {
	gate := e.Behind.Gate
	minReady := fmt.Sprintf("minReadySeconds: %g", e.Behind.MinReady().Seconds())
	if gate.Condition == "" {
		return "Set " + minReady + ". That holds back a rollout, but not a drain, which must be paced by hand."
	}
	remedy := "Turn on the readiness gate of " + e.Behind.Name + ": " + gate.Enable + ". Failing that, " + minReady +
		" holds back a rollout, but not a drain."
	if gate.Guessed {
		remedy += " If the gate is on already, say so with --assume gate=on."
	}
	return remedy
}

// examineSidecar covers what a mesh's classic sidecar turned away or cut while the application still served.
func (e *examination) examineSidecar(r *run) {
	sidecar := e.Behind.Sidecar
	if !sidecar.Classic {
		return
	}
	refuses, ends := r.Stopping.Time.Add(sidecar.Serves), r.Stopping.Time.Add(sidecar.Lives)
	closed, exit := e.end(r.stoppedListeningAt()), e.end(r.Exit.Time)
	early := r.instance(SiblingExitedFirst,
		"had its %s sidecar stop taking requests %s after its deletion, while %s was still serving",
		sidecar.Mesh, timeline.Brief(sidecar.Serves), r.Container)
	// The sidecar is in no manifest, so no container is named.
	early.container, early.serving = "", r.Container
	early.remedy = "Make the sidecar outlast the application: " + sidecar.Remedy + "."
	e.explain(byNoPod, e.add(early), func(l *loss) bool {
		turnedAway := l.is(refused) && between(l.Ended, refuses.Add(-slack), closed)
		cut := l.is(broken|cutShort) && l.Ended.Sub(ends).Abs() < slack && ends.Before(exit)
		return turnedAway || cut
	})
}

// examineHiddenStart covers a pod that was counted ready too soon, and was spared only by the path's lag.
// A proxy's lag is the most that it takes, so it can send to such a pod at once. A cloud's balancer cannot.
func (e *examination) examineHiddenStart(r *run) {
	early := r.pod.EarlyLosses
	failedLater := slices.ContainsFunc(e.lossesOf(r.pod), func(l *loss) bool { return l.is(errorAnswer) })
	if len(early) == 0 || len(r.pod.Answered) == 0 || failedLater {
		return
	}
	spared := e.add(r.instance(NotReadyWhenRouted,
		"was counted ready while it still failed requests%s, which only the %s that %s may take to add a pod hid",
		quote(early[0].Detail), timeline.Brief(e.Behind.AddLag), e.Behind.Name).regardless())
	spared.evidence.To, spared.remedy = r.pod.Answered[0], readinessRemedy(r)
	spared.earlyLoss = &early[0]
	repeated := e.Behind.RetriesColdPod(e.Behind.Method, e.Behind.HasBody, early[0].Status)
	spared.harmless = repeated || e.Behind.RegistersPods()
	spared.proven = !spared.harmless
}
