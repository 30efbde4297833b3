package diagnose

import (
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

const (
	// A request that takes less than this is over before a signal can find it.
	slowRequest = 20 * time.Millisecond
	// A signal is recorded just after it is sent, so the process can answer it first.
	signalStamp = 20 * time.Millisecond
	// unseenLag is how long a proxy is believed able to follow a stale route.
	unseenLag = 10 * time.Second
)

// examineDeletion looks at how one container of a deleted pod stopped.
func (e *examination) examineDeletion(r *run) {
	var killed *instance
	switch {
	case happened(r.Kill):
		killed = e.add(overrun(r).regardless())
	case happened(r.Exit) && r.Exit.ExitCode != 0 && e.Service == "":
		e.add(r.instance(UncleanExit, "exited with code %d, %s after it was told to stop",
			r.Exit.ExitCode, timeline.Brief(r.Exit.Time.Sub(r.told()))).regardless())
	case r.hookOverran():
		narrowly := r.instance(GraceTooShort,
			"spent its whole grace period of %s in its preStop hook, and escaped SIGKILL only by stopping at once",
			timeline.Brief(r.Stopping.Duration))
		narrowly.harmless = true
		e.add(narrowly.regardless())
	}
	// A hook that is still running fails when its container is killed (HOOK-3), which is no fault of its own.
	if happened(r.HookFailed) && r.HookFailed.Time.Before(r.Stopping.Time.Add(r.Stopping.Duration-slack)) {
		e.add(r.instance(PreStopFailed, "had its preStop hook fail after %s%s",
			timeline.Brief(r.HookFailed.Time.Sub(r.Stopping.Time)),
			quote(hookError(r.HookFailed.Message))).regardless())
	}
	if r.serves() && e.Service != "" {
		e.staleRoute(r)
		e.openConnections(r, killed)
	}
}

// hookError drops the kubelet's long preamble, which would crowd out the reason.
func hookError(message string) string {
	if _, reason, found := strings.Cut(message, " failed - error: "); found {
		return reason
	}
	return message
}

func quote(message string) string {
	const limit = 160
	runes := []rune(message)
	if len(runes) == 0 {
		return ""
	}
	return " (" + string(runes[:min(len(runes), limit)]) + ")"
}

// overrun tells a process that was too slow to stop from one that never began to.
func overrun(r *run) *instance {
	grace, left := r.Stopping.Duration, r.Kill.Time.Sub(r.told())
	signal := signalName(r)
	_, deaf := r.pod.closed()
	const noticeably = 500 * time.Millisecond
	switch {
	case r.hookOverran(), !happened(r.Signal) && happened(r.HookFailed):
		return r.instance(GraceTooShort, "spent its whole grace period of %s in its preStop hook, and was killed",
			timeline.Brief(grace))
	case r.serves() && !deaf.IsZero() &&
		deaf.Before(earliest(r.Kill.Time, r.Stopping.Time.Add(grace)).Add(-noticeably)),
		slices.ContainsFunc(r.pod.NewLogLinesAt,
			timeline.Interval{From: r.told().Add(-signalStamp), To: r.told().Add(time.Second)}.Contains):
		return r.instance(GraceTooShort,
			"began to shut down on %s, but was killed %s later, at the end of its grace period of %s",
			signal, timeline.Brief(left), timeline.Brief(grace))
	default:
		return r.instance(SignalIgnored, "showed no sign of stopping in the %s after %s, and was killed",
			timeline.Brief(left), signal)
	}
}

func signalName(r *run) string {
	if happened(r.Signal) {
		return r.Signal.Reason
	}
	return "its deletion"
}

// staleRoute covers new connections that reach a pod which has begun to stop.
func (e *examination) staleRoute(r *run) {
	deaf, told := r.deaf(), r.told()
	if deaf.IsZero() {
		return
	}
	if margin := deaf.Sub(r.Stopping.Time); e.SurvivesLag == nil || margin < *e.SurvivesLag {
		e.SurvivesLag = &margin
	}
	did, after := "stopped listening", deaf.Sub(told)
	if !e.Inferred && happened(r.Exit) && r.Exit.Time.Sub(deaf) < slack {
		did, after = "exited", r.Exit.Time.Sub(told)
	}
	event := signalName(r)
	if deaf.Before(told) {
		event, after = "its deletion", deaf.Sub(r.Stopping.Time)
	}
	if until := e.unrouted(r.pod, deaf); !until.IsZero() {
		cause := r.instance(StoppedWhileRouted, "%s %s after %s and was routed to for %s more",
			did, timeline.Brief(after), event, timeline.Brief(until.Sub(deaf)))
		if e.Inferred {
			cause = r.instance(StoppedWhileRouted, "%s %s after %s, before the proxies had dropped its endpoint",
				did, timeline.Brief(after), event)
		} else if until.Sub(deaf) > slack {
			e.exposed = append(e.exposed, cause)
		}
		cause.victims = "connection"
		e.hazard(hazard{cause: e.add(cause), weight: certain, from: deaf, to: until, fits: routed})
	} else if e.Inferred {
		cause := r.instance(StoppedWhileRouted, "%s %s after %s, and connections failed as if it were still routed to",
			did, timeline.Brief(after), event)
		e.hazard(hazard{
			cause:  e.add(cause),
			weight: remote,
			from:   deaf,
			to:     deaf.Add(unseenLag),
			fits:   func(l load.Loss) bool { return !l.Reused },
		})
	}
	// It may have turned requests away before it was seen to stop listening.
	if until := e.unrouted(r.pod, told); !until.IsZero() && told.Before(deaf) {
		watched := len(r.pod.Checks) > 0
		cause := r.instance(StoppedWhileRouted, "was routed to for %s after %s, while it was shutting down",
			timeline.Brief(until.Sub(told)), signalName(r))
		e.hazard(hazard{cause: e.add(cause), weight: possible, from: told, to: earliest(until, deaf),
			fits: func(l load.Loss) bool {
				return routed(l) && (!watched || l.Failure != load.NoConnection)
			}})
	}
}

// openConnections covers the connections that a pod already had when it stopped.
func (e *examination) openConnections(r *run, killed *instance) {
	told, exit, deaf := r.told(), e.end(r.Exit.Time), e.end(r.deaf())
	cut := r.instance(CutInFlight, "exited %s after %s with requests unanswered",
		timeline.Brief(exit.Sub(told)), signalName(r))
	closed := r.instance(KeepAliveClosed,
		"stopped while clients were still reusing connections to it, %s after its deletion",
		timeline.Brief(told.Sub(r.Stopping.Time)))
	e.add(cut)
	e.add(closed)

	inFlight := func(l load.Loss) bool {
		slow := e.quick >= slowRequest && l.Ended.Sub(l.Sent) >= slowRequest
		begun := l.Failure == load.CutBody ||
			slow && (l.Failure == load.Closed || l.Failure == load.TimedOut || l.Sent.Before(told))
		// Unless it was frozen, a pod's connections end when it does.
		return begun && (l.Reused || l.Sent.Before(deaf)) &&
			(l.Failure == load.TimedOut || l.Ended.Before(exit.Add(queueing)))
	}
	if killed != nil {
		e.hazard(hazard{
			cause:  killed,
			weight: direct,
			from:   r.Kill.Time.Add(-e.blur()),
			to:     exit,
			fits:   func(l load.Loss) bool { return l.Reused || inFlight(l) },
		})
	} else {
		e.hazard(hazard{cause: cut, weight: direct, from: told, to: exit, fits: inFlight})
	}
	// A connection that was cut while idle fails when its turn comes.
	const turn = 2 * time.Second
	e.hazard(hazard{
		cause:  closed,
		weight: certain,
		from:   told,
		to:     exit.Add(turn),
		fits:   func(l load.Loss) bool { return !routed(l) },
	})
	e.hazard(hazard{
		cause: closed, weight: remote, from: told, to: exit, fits: func(l load.Loss) bool { return l.Reused },
	})
	// A quick request can still be caught, by a signal that arrives as it does.
	e.hazard(hazard{cause: cut, weight: remote, from: told, to: exit, fits: func(l load.Loss) bool {
		return !l.Reused && l.Failure != load.NoConnection && l.Sent.Before(deaf)
	}})

	// Requests cut after the route was gone can only have come on kept connections.
	if e.unrouted(r.pod, told).IsZero() {
		e.implied[closed] = cut
	}
}

// blur is how far an inferred time may be from the truth.
func (e *examination) blur() time.Duration {
	if e.Inferred {
		return 2 * time.Second
	}
	return 0
}
