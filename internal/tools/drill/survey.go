package drill

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/idle"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// survey works out, from what a drill measured of the pods, how they fare behind every path.
type survey struct {
	// disruptions has the pods as a rollout and as a drain takes them, of the two that were drilled.
	disruptions []trafficpath.Pods
	idle        idle.Result
	// pooled is set if the load's protocol can race with the server's idle timeout.
	pooled    bool
	scenarios []report.Scenario
	// proxied is set if the pods had no kept connections left when they stopped, so that draining was not tested.
	proxied bool
	// patience is how long the load waits for an answer.
	patience time.Duration
	// finishingTested is set if pods had requests in flight when they stopped.
	finishingTested bool
	// addLag is the time that new pods had to warm up in.
	addLag time.Duration
	// failsCheck reports whether the pods fail a health check that a path needs them to pass. It may be nil.
	failsCheck func(trafficpath.Path) bool
}

// pathFaults are the causes that depend on the path, and that an assessment works out for each.
var pathFaults = []diagnose.ID{diagnose.StoppedWhileRouted, diagnose.RoutedTooLate, diagnose.IdleTimeoutTooShort}

func (s survey) assess(path trafficpath.Path) report.Outlook {
	row := report.Outlook{Behind: path.Name, Safety: report.Safe}
	path.Gate.Guessed = false // a drill runs with the gate as it is taken to be, and so would fail
	note := func(text string) {
		if !slices.Contains(row.Notes, text) {
			row.Notes = append(row.Notes, text)
		}
	}
	for _, pods := range s.disruptions {
		assessment := path.Assess(pods)
		needs := path.Assess(s.mended(pods)).Needs
		row.PreStop = max(row.PreStop, *report.SecondsOf(&needs.PreStop))
		row.Grace = max(row.Grace, *report.SecondsOf(&needs.Grace))
		row.MinReady = max(row.MinReady, *report.SecondsOf(&needs.MinReady))
		row.KeepAlive = max(row.KeepAlive, *report.SecondsOf(&needs.KeepAlive))
		row.Gate, row.Sidecar = cmp.Or(row.Gate, needs.Gate), cmp.Or(row.Sidecar, needs.Sidecar)
		if !assessment.Safe {
			row.Safety = report.Unsafe
		}
		// A retry saves nothing if the client has given up while the path waited for a silent pod.
		_, reachesDeadPod := assessment.Reason(cause.StoppedWhileRouted)
		retriesLate := path.ConnectTimeout == 0 || path.ConnectTimeout >= s.patience
		if reachesDeadPod && retriesLate {
			row.Safety = report.Unsafe
		}
		for _, reason := range assessment.Reasons {
			switch reason.Cause.Title {
			case "":
				note(reason.Text)
			case cause.RolloutTakesAll.Title:
				note("a fix for " + string(diagnose.NoReadyPods))
			case cause.CutInFlight.Title:
				note("a fix for " + string(diagnose.CutInFlight))
			}
		}
	}
	if safety, exposed := s.behindColdPods(path); exposed {
		note("a fix for " + string(diagnose.NotReadyWhenRouted))
		if row.Safety == report.Safe {
			row.Safety = safety
		}
	}
	for _, id := range s.otherFaults() {
		note("a fix for " + string(id))
	}
	return row
}

// behindColdPods says how a path fares with pods that were ready too soon, where the drilled path hid that.
func (s survey) behindColdPods(path trafficpath.Path) (_ report.Safety, exposed bool) {
	found, _ := s.finding(diagnose.NotReadyWhenRouted)
	if found.EarlyLoss == nil {
		return report.Safe, false
	}
	switch pods := s.disruptions[0]; {
	case path.RetriesColdPod(pods.Method, pods.HasBody, found.EarlyLoss.Status):
		return report.Safe, true
	case !path.RegistersPods():
		return report.Unsafe, true
	case path.AddLag < s.addLag:
		return report.Unknown, true
	default:
		return report.Safe, false
	}
}

// finding returns the first with an id, be it an error or a warning.
func (s survey) finding(id diagnose.ID) (diagnose.Finding, bool) {
	for _, drilled := range s.scenarios {
		for _, f := range drilled.Findings {
			if f.ID == id {
				return f, true
			}
		}
	}
	return diagnose.Finding{}, false
}

// restsOnFinishing reports whether a path would lose requests if the server broke them off when it stops.
func (s survey) restsOnFinishing(path trafficpath.Path) bool {
	return slices.ContainsFunc(s.disruptions, func(pods trafficpath.Pods) bool {
		pods.CutsRequests = true
		reason, cuts := path.Assess(pods).Reason(cause.CutInFlight)
		return cuts && !reason.Warning
	})
}

// mended is the pods once they get the stop signal and obey it. They then serve only for as long as their hook lasts.
func (s survey) mended(pods trafficpath.Pods) trafficpath.Pods {
	if slices.Contains(s.otherFaults(), diagnose.SignalIgnored) {
		pods.Accepts = pods.PreStop
	}
	return pods
}

// qualify says what a safe row rests on, and makes it unknown if that is an idle timeout which was not seen.
func (s survey) qualify(row *report.Outlook, path trafficpath.Path) {
	if row.Safety != report.Safe {
		return
	}
	onlyByRetries := func(pods trafficpath.Pods) bool { return path.Assess(pods).OnlyByRetries() }
	if slices.ContainsFunc(s.disruptions, onlyByRetries) {
		row.Notes = append(row.Notes, "safe only through retries that a POST would not get")
	} else if row.Needs() != "" {
		row.Notes = append(row.Notes, "a loss is unlikely without that, but possible")
	}
	if s.pooled && s.idle.Unseen(path.PoolIdle) {
		row.Notes = append(row.Notes,
			fmt.Sprintf("an idle timeout over %g s, which was not seen", path.PoolIdle.Seconds()))
		pods := s.disruptions[0]
		if s.idle.Lasted == 0 || !path.Retry.RepeatsBrokenReused(pods.Method, pods.HasBody) {
			row.Safety = report.Unknown
		}
	}
}

// otherFaults lists the causes of failure that no path's assessment covers.
func (s survey) otherFaults() (ids []diagnose.ID) {
	for _, drilled := range s.scenarios {
		for _, f := range drilled.Findings {
			ofMesh := f.ID == diagnose.SiblingExitedFirst && f.Container == ""
			covered := ofMesh || slices.Contains(pathFaults, f.ID)
			if f.Severity == diagnose.Error && !covered && !slices.Contains(ids, f.ID) {
				ids = append(ids, f.ID)
			}
		}
	}
	return ids
}

func (s survey) some(verdict report.Verdict) bool {
	return slices.ContainsFunc(s.scenarios, func(drilled report.Scenario) bool { return drilled.Verdict == verdict })
}

// workedOutRow calls no workload safe that failed for a reason of its own, or that was not judged.
func (s survey) workedOutRow(path trafficpath.Path) report.Outlook {
	row := s.assess(path)
	unproven := len(s.otherFaults()) > 0 || s.some(report.Inconclusive)
	if row.Safety == report.Safe && unproven {
		row.Safety = report.Unknown
	}
	if row.Safety == report.Safe && s.proxied && !path.PerRequest {
		row.Safety = report.Unknown
		row.Notes = append(row.Notes, "a server that drains its kept connections, which was not tested")
	}
	if row.Safety == report.Safe && !s.finishingTested && s.restsOnFinishing(path) {
		row.Safety = report.Unknown
		row.Notes = append(row.Notes, "a server that finishes its requests when it stops, which was not tested")
	}
	if row.Safety != report.Unsafe && s.failsCheck != nil && s.failsCheck(path) {
		row.Safety = report.Unsafe
		row.Notes = append(row.Notes, "a fix for "+string(diagnose.PathCheckFails))
	}
	s.qualify(&row, path)
	return row
}

// drilledRow takes its verdict from the scenarios, and only its needs from the arithmetic.
func (s survey) drilledRow(path trafficpath.Path) report.Outlook {
	row := s.assess(path)
	row.Run = true
	switch {
	case s.some(report.Failed):
		row.Safety = report.Unsafe
	case s.some(report.Inconclusive):
		row.Safety = report.Unknown
	default:
		row.Safety = report.Safe
	}
	s.qualify(&row, path)
	return row
}
