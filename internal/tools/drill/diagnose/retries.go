package diagnose

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// examineHiddenCuts covers requests that a stopping pod broke off, and that the path then sent to another.
func (e *examination) examineHiddenCuts(r *run) {
	began := e.shutdownBegan(r)
	cut := pick.If(r.pod.BrokenTries, func(try timeline.Interval) bool {
		return try.From.Before(began.Add(-slowRequest)) && try.To.After(began)
	})
	if e.Behind.Saved == 0 || len(cut) <= len(e.lossesOf(r.pod)) || happened(r.Kill) {
		return
	}
	e.add(r.instance(CutInFlight, "broke off %s after %s, which only the retries of %s hid",
		text.Count(len(cut), "request"), r.signalName(), e.Behind.Name).regardless()).harmless = true
}

// examineExhaustedRetries fails a path that had so many stopped pods at once that every try of a request could fail.
// Whether one did is chance, and must not decide the verdict.
func (e *examination) examineExhaustedRetries() {
	retry := e.Behind.Retry
	if !e.Behind.Modelled || retry.Times == 0 || retry.SamePod {
		return
	}
	exposed := pick.If(e.exposed, func(in *instance) bool { return !in.routeRanLate })
	// The share of stopped pods grows only when one stops, or when another's route ends.
	var moments []time.Time
	for _, in := range exposed {
		moments = append(moments, in.stale.From)
	}
	var routes []timeline.Interval
	for _, pod := range e.Pods {
		for _, route := range pod.Routes(e.Service) {
			routes, moments = append(routes, route), append(moments, e.end(route.To).Add(time.Nanosecond))
		}
	}
	for _, at := range moments {
		stopped := pick.If(exposed, func(in *instance) bool { return in.stale.Contains(at) })
		routed := pick.If(routes, func(route timeline.Interval) bool { return route.Contains(at) })
		if len(stopped) == 0 || len(stopped) < min(retry.Times+1, len(routed)) {
			continue
		}
		for _, in := range stopped {
			in.always, in.proven = true, true
			in.text += fmt.Sprintf(", and %s had %s at once, enough for all %d tries of a request to fail",
				e.Behind.Name, text.Count(len(stopped), "stopped pod"), retry.Times+1)
		}
		e.exposed = nil
		return
	}
}

// creditRetries reports a stopped pod that requests did reach, and whose failures the path's retries hid.
func (e *examination) creditRetries() {
	reached := pick.If(e.exposed, func(in *instance) bool { return in.pod.FailedTries > 0 })
	lostSome := slices.ContainsFunc(e.losses, func(l *loss) bool { return l.cause.id == StoppedWhileRouted })
	if e.Behind.Saved == 0 || len(reached) == 0 || lostSome {
		return
	}
	for _, in := range reached {
		in.text += ", which only the retries of " + e.Behind.Name + " hid"
		in.always = true
	}
	e.exposed = nil
}

// noteRetries says what a pass owes to retries, and what they cost.
func (e *examination) noteRetries() {
	b := e.Behind
	// A mix that has a POST in it shows those losses already.
	if b.SavedUnlikePost > 0 && b.Method != http.MethodPost {
		e.note("%s saved %s through retries that a POST would not get. Drill with --method POST to see those losses.",
			b.Name, text.Count(b.SavedUnlikePost, "request"))
	}
	if b.DeliveredTwice > 0 {
		e.note("%s sent %s again that a pod had already been given, and may have acted on.",
			b.Name, text.Count(b.DeliveredTwice, "request"))
	}
}
