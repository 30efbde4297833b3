package diagnose

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// examineSiblings covers the requests that a deleted pod's server fails once another of its containers has gone.
func (e *examination) examineSiblings(server *run) {
	exit, closed := e.end(server.Exit.Time), e.end(server.stoppedListeningAt())
	gone := pick.If(server.pod.runs(), func(r *run) bool {
		return !r.serves() && r.deleted() && happened(r.Exit) && r.Exit.Time.Before(exit)
	})
	slices.SortStableFunc(gone, func(a, b *run) int { return a.Exit.Time.Compare(b.Exit.Time) })
	// A sibling may stop its work on the signal, and exit later.
	gone = pick.If(gone, func(r *run) bool { return !e.failingAnyway(r.pod, r.signalledAt()) })
	if len(gone) > 0 && !e.siblingIsToBlame(server, gone) {
		return
	}
	failingAtClose := e.failingBefore(server.pod, closed)
	// The last to go before the failures began is the likeliest cause.
	for _, sibling := range slices.Backward(gone) {
		from := sibling.signalledAt().Add(-signalStamp)
		e.explain(byPodState, e.add(siblingCause(server, sibling, gone)), func(l *loss) bool {
			if l.is(refused) || !between(l.Ended, from, exit.Add(slack)) {
				return false
			}
			// Once its port is closed, a server has reasons of its own to hang up or to answer 503.
			if l.is(errorAnswer) {
				return l.Status != http.StatusServiceUnavailable || l.Sent.Before(closed) || failingAtClose
			}
			notItsShutdown := l.Ended.Before(closed.Add(-slack)) || failingAtClose
			return l.is(whileRunning) && notItsShutdown
		})
	}
}

// siblingIsToBlame looks for what tells a sibling's exit from the server's own shutdown: the failures began before
// the server was told to stop, or it served well after that until a sibling went.
func (e *examination) siblingIsToBlame(server *run, gone []*run) bool {
	from := slices.MinFunc(gone, func(a, b *run) int { return a.signalledAt().Compare(b.signalledAt()) }).signalledAt()
	failures := pick.If(e.lossesOf(server.pod), func(l *loss) bool {
		return l.is(whileRunning) && !l.is(refused) && l.Ended.After(from.Add(-signalStamp))
	})
	if len(failures) == 0 {
		return false
	}
	began := slices.MinFunc(failures, func(a, b *loss) int { return a.Ended.Compare(b.Ended) }).Ended
	told := e.toldToStop(server)
	if began.Before(told.Add(-signalStamp)) {
		return true
	}
	for _, sibling := range gone {
		servedOn := server.pod.answered(told.Add(slack), earliest(began, sibling.Exit.Time)) >= enoughToTell
		if servedOn && between(began, sibling.Exit.Time.Add(-slack), sibling.Exit.Time.Add(e.longestLull())) {
			return true
		}
	}
	note := fmt.Sprintf("Container %s exited before %s did. Requests failed only after %[2]s's own stop signal, so "+
		"drill cannot tell whether it needs %[1]s. If it does, make that a native sidecar.",
		gone[0].Container, server.Container)
	answeredBadly := slices.ContainsFunc(failures, func(l *loss) bool { return l.is(errorAnswer) })
	if answeredBadly && !slices.Contains(e.Notes, note) {
		e.note("%s", note)
	}
	return false
}

// toldToStop is when the container got its stop signal. Where that is not recorded, a preStop hook is taken to
// have lasted for its sleep, or else until the container exited.
func (e *examination) toldToStop(r *run) time.Time {
	hooks := r.spec().Lifecycle
	if happened(r.Signal) || hooks == nil || hooks.PreStop == nil {
		return r.signalledAt()
	}
	if sleep := hooks.PreStop.Sleep; sleep != nil {
		return r.Stopping.Time.Add(time.Duration(sleep.Seconds) * time.Second)
	}
	return e.end(r.Exit.Time)
}

func siblingCause(server, sibling *run, gone []*run) *instance {
	// Containers that are stopped together cannot be told apart by timing.
	var names []string
	for _, r := range gone {
		if r.signalledAt().Sub(sibling.signalledAt()).Abs() < slack {
			names = append(names, r.Container)
		}
	}
	which := strings.Join(names, " and ")
	lead := "and " + server.Container + " went on serving"
	if happened(server.Exit) {
		lead = timeline.Brief(server.Exit.Time.Sub(sibling.Exit.Time)) + " before " + server.Container +
			", which was still serving"
	}
	cause := sibling.instance(SiblingExitedFirst, "had container %s exit %s", which, lead)
	cause.serving = server.Container
	otherwise := "give it the same preStop hook as " + server.Container
	switch {
	case sibling.spec().Lifecycle != nil && sibling.spec().Lifecycle.PreStop != nil:
		otherwise = "make its preStop hook last until " + server.Container + " has exited"
	case !happened(server.HookStarted):
		otherwise = "give it a preStop sleep that lasts until " + server.Container + " has exited"
	}
	cause.remedy = fmt.Sprintf("Make %s a native sidecar (an init container with restartPolicy Always), "+
		"which is stopped last, or %s.", which, otherwise)
	return cause
}
