package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// manners is how the pods of one revision treated open connections when they stopped.
// It belongs to the program, so what one pod showed holds for the others.
type manners struct {
	announced  bool // it gave notice on a kept connection
	closedIdle bool // it closed a kept connection between two requests, with no notice
	drained    bool // it finished a held request
	abrupt     bool // it exited with a held request unanswered
	// blurred is set if the test with held requests had no clear result while the machine was busy.
	blurred bool
}

// polite reports whether the server was seen to take care of its open connections.
func (m *manners) polite() bool { return m.announced || m.drained }

// cutsRequests reports whether the server does not wait for the requests that it has begun.
func (m *manners) cutsRequests() bool { return m.abrupt && !m.polite() }

func (e *examination) mannersOf(pod *Pod) *manners {
	if e.manners[pod.Revision] == nil {
		e.manners[pod.Revision] = &manners{}
	}
	return e.manners[pod.Revision]
}

// shutdownBegan is the signal, unless a preStop hook made the server stop listening before it.
func (e *examination) shutdownBegan(r *run) time.Time {
	return earliest(r.signalledAt(), e.end(r.stoppedListeningAt())).Add(-signalStamp)
}

// endingsOf returns the kept connections that the container ended from the start of its shutdown.
func (e *examination) endingsOf(r *run) []load.Ending {
	// An idle connection's end is found at its next turn.
	from, to := e.shutdownBegan(r), e.end(r.Exit.Time).Add(e.longestTurn()+e.clockError())
	return pick.If(e.Tally.Endings, func(ending load.Ending) bool {
		pod := e.findPod(ending.Pod, ending.PodUID, ending.Found)
		unknown := pod == nil && !e.Traced && !e.Proxied
		mayBeIts := unknown || pod == r.pod
		return mayBeIts && between(ending.Found, from, to)
	})
}

// longestTurn is how long a kept connection can wait for its next request.
func (e *examination) longestTurn() time.Duration { return 2 * max(time.Second, e.longestLull()) }

// observeManners reads how a deleted pod's server ended the load's kept connections and drill's held requests.
func (e *examination) observeManners(r *run) {
	m, began := e.mannersOf(r.pod), e.shutdownBegan(r)
	for _, ending := range e.endingsOf(r) {
		if ending.Announced {
			m.announced = true
		} else if ending.Idle {
			m.closedIdle = true
		}
	}
	held := pick.If(r.pod.Held, func(held load.Held) bool { return !held.Ended.Before(began) })
	if slices.ContainsFunc(held, func(held load.Held) bool { return held.Drained }) {
		m.drained = true
	}
	if !happened(r.Exit) || r.Exit.Inferred || happened(r.Kill) {
		return
	}
	// Some servers take a held request for an idle connection. They close it or their port, and live on
	// to finish real requests. Only one that ends everything at the instant of its exit is known not to.
	firstClose := r.Exit.Time
	if _, closed := r.pod.portClosed(); !closed.IsZero() {
		firstClose = earliest(firstClose, closed)
	}
	cut := false
	for _, request := range held {
		firstClose = earliest(firstClose, request.Ended)
		cut = cut || request.Ended.Sub(request.Began) >= crossing
	}
	const instant = 90 * time.Millisecond
	livedOn := r.Exit.Time.Sub(firstClose)
	couldHold := e.speaksHTTP1() && len(r.pod.Checks) > 0 && began.Sub(r.Stopping.Time) > time.Second
	switch {
	case cut && livedOn < instant:
		m.abrupt = true
	case couldHold && livedOn < time.Second && e.busyDuring(began, r.Exit.Time):
		m.blurred = true
	}
}

// keptConnectionsUntilKilled reports whether clients were still using connections when the container was killed.
func (e *examination) keptConnectionsUntilKilled(r *run) bool {
	if !r.serves() || e.Service == "" || e.mannersOf(r.pod).announced {
		return false
	}
	kill := r.Kill.Time.Add(-signalStamp - e.clockError())
	dropped := pick.If(e.lossesOf(r.pod), func(l *loss) bool {
		return l.Reused && l.is(broken) && between(l.Ended, e.shutdownBegan(r), kill.Add(e.longestTurn()))
	})
	endings := e.endingsOf(r)
	endedEarlier := slices.ContainsFunc(dropped, func(l *loss) bool { return l.Ended.Before(kill) }) ||
		slices.ContainsFunc(endings, func(ending load.Ending) bool { return ending.Found.Before(kill) })
	return len(dropped)+len(endings) > 0 && !endedEarlier
}

// judgeManners reports a server that is sure to lose requests sooner or later, whether or not it lost one now.
func (e *examination) judgeManners(r *run, cut, dropped *instance) {
	m := e.mannersOf(r.pod)
	if m.polite() || !slices.ContainsFunc(e.endingsOf(r), func(ending load.Ending) bool { return !ending.Announced }) {
		return
	}
	switch {
	case e.Protocol == load.HTTP2 || e.Protocol == load.GRPC:
		dropped.text = "pod " + r.pod.Name + " closed " + e.keptConnections() +
			" that clients were using, with no GOAWAY"
		dropped.always, dropped.proven, dropped.followsFrom = true, true, cut
	case m.cutsRequests():
		cut.always, cut.proven = true, true
		dropped.always, dropped.proven, dropped.followsFrom = true, true, cut
		if len(r.pod.Held) > 0 {
			cut.text += ", including one that drill had kept unfinished"
		}
	}
}

// doubtManners keeps a server that may not drain from passing because a busy machine spoiled the test.
func (e *examination) doubtManners() {
	for _, m := range e.manners {
		if m.blurred && m.closedIdle && !m.abrupt && !m.polite() {
			e.Doubts = append(e.Doubts, tooBusy+": pods closed kept connections with no notice, and it had no CPU "+
				"to spare for the test of whether they finish their requests; stop other work, or lower --rate")
			return
		}
	}
}

// noteUntestedDraining says so if nothing showed whether requests in flight are finished.
func (e *examination) noteUntestedDraining() {
	var tested, silent bool
	for _, m := range e.manners {
		tested = tested || m.drained || m.abrupt
		if m.closedIdle && !m.polite() && !m.abrupt {
			silent = true
		}
	}
	if slowest := e.slowestPath(); slowest < slowRequest && e.SurvivesLag != nil {
		what := "too quick to test draining"
		if tested {
			what = "so draining was tested only with a request that drill kept unfinished for half a second"
		}
		e.note("Requests took as little as %s, %s. "+
			"Drill a slower --path to see whether long requests are finished.", timeline.Brief(slowest), what)
	}
	if silent && !slices.ContainsFunc(e.Findings, func(f Finding) bool { return f.ID == KeepAliveClosed }) {
		e.note(`Pods closed keep-alive connections between two requests with no "Connection: close". ` +
			"None was caught, but a request sent at that instant is lost.")
	}
}
