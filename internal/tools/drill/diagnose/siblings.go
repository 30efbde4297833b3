package diagnose

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// examineSiblings covers the requests that a deleted pod's server fails once another of its containers has gone.
func (e *examination) examineSiblings(server *run) {
	exit, closed := e.end(server.Exit.Time), e.end(server.stoppedListeningAt())
	gone := filter(server.pod.runs(), func(r *run) bool {
		return !r.serves() && r.deleted() && happened(r.Exit) && r.Exit.Time.Before(exit)
	})
	slices.SortStableFunc(gone, func(a, b *run) int { return a.Exit.Time.Compare(b.Exit.Time) })
	// A sibling may stop its work on the signal, and exit later.
	gone = filter(gone, func(r *run) bool { return !e.failingAnyway(r.pod, r.signalledAt()) })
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
