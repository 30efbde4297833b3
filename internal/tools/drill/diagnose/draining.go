package diagnose

import (
	"net/http"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// crossing is the longest that a request and the close of its idle connection can take to pass each other.
const crossing = 50 * time.Millisecond

// manners is how the pods of one revision treated open connections when they stopped.
// It belongs to the program, so what one pod showed holds for the others.
type manners struct {
	announced  bool // it gave notice on a kept connection
	closedIdle bool // it closed a kept connection between two requests, with no notice
	drained    bool // it finished a held request
	// abrupt is a container that exited with a held request unanswered.
	abrupt *run
}

// polite is true of a server that ends its connections as well as a server can.
func (m *manners) polite() bool {
	return m.announced || m.drained
}

// cutsRequests is true of a server that does not wait for the requests that it has begun.
func (m *manners) cutsRequests() bool { return m.abrupt != nil && !m.polite() }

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
	return filter(e.Tally.Endings, func(ending load.Ending) bool {
		pod := e.findPod(ending.Pod, ending.PodUID, ending.Found)
		unknown := pod == nil && !e.Traced && !e.Proxied
		return between(ending.Found, from, to) && (unknown || pod == r.pod)
	})
}

// longestTurn is how long a kept connection can wait for its next request.
func (e *examination) longestTurn() time.Duration { return 2 * max(time.Second, e.longestLull()) }

// observeManners reads how a deleted pod's server ended the load's kept connections and drill's held requests.
func (e *examination) observeManners(r *run) {
	m := e.mannersOf(r.pod)
	for _, ending := range e.endingsOf(r) {
		m.announced = m.announced || ending.Announced
		if ending.Idle && !ending.Announced {
			m.closedIdle = true
		}
	}
	var cut time.Time
	for _, held := range r.pod.Held {
		switch {
		case held.Ended.Before(e.shutdownBegan(r)):
		case held.Drained:
			m.drained = true
		case held.Ended.Sub(held.Began) >= crossing:
			cut = latest(cut, held.Ended)
		}
	}
	// Some servers take a held request for an idle connection. They close it, and live on to finish real ones.
	const promptly = 90 * time.Millisecond
	exitKnown := happened(r.Exit) && !r.Exit.Inferred && !happened(r.Kill)
	if exitKnown && !cut.IsZero() && r.Exit.Time.Sub(cut) < promptly && m.abrupt == nil {
		m.abrupt = r
	}
}

// keptConnectionsUntilKilled reports whether clients were still using connections when the container was killed.
func (e *examination) keptConnectionsUntilKilled(r *run) bool {
	if !r.serves() || e.Service == "" || e.mannersOf(r.pod).announced {
		return false
	}
	kill := r.Kill.Time.Add(-signalStamp - e.clockError())
	dropped := filter(e.lossesOf(r.pod), func(l *loss) bool {
		return l.Reused && l.is(broken) && between(l.Ended, e.shutdownBegan(r), kill.Add(e.longestTurn()))
	})
	endings := e.endingsOf(r)
	endedEarlier := slices.ContainsFunc(dropped, func(l *loss) bool { return l.Ended.Before(kill) }) ||
		slices.ContainsFunc(endings, func(ending load.Ending) bool { return ending.Found.Before(kill) })
	return len(dropped)+len(endings) > 0 && !endedEarlier
}

// examineOpenConnections covers the connections that a pod already had when it stopped.
// killed is the reason why it was killed, if it was.
func (e *examination) examineOpenConnections(r *run, killed *instance) {
	m, began := e.mannersOf(r.pod), e.shutdownBegan(r)
	exit, closed := e.end(r.Exit.Time), e.end(r.stoppedListeningAt())
	// A WebSocket through a proxy is as bound to its pod as a kept connection.
	bound := func(l *loss) bool { return l.kept || l.Reused && e.Protocol == load.WebSocket }
	inFlight := func(l *loss) bool {
		waited := l.slowPath || l.Sent.Before(closed.Add(-slowRequest))
		unanswered := l.is(broken) && waited && l.took() >= slowRequest
		accepted := bound(l) || e.Traced || l.Sent.Before(closed)
		endedWithIt := between(l.Ended, began, exit.Add(time.Second+e.clockError()))
		return (unanswered || l.is(cutShort)) && accepted && endedWithIt
	}
	if killed != nil {
		e.explain(byPodState, killed, func(l *loss) bool {
			hadConnection := bound(l) && l.is(broken|timedOut)
			return (hadConnection || inFlight(l)) &&
				l.during(r.Kill.Time.Add(-signalStamp-e.clockError()), exit.Add(e.longestTurn()))
		})
	}

	race := e.add(r.instance(KeepAliveClosed, "ended its idle %s as a server should, and a request crossed the close",
		e.keptConnections()))
	race.harmless, race.remedy = true, raceRemedy
	e.explain(byPodState, race, e.crossedTheClose(r, bound))

	cut := e.add(r.instance(CutInFlight, "exited %s after %s with requests unanswered",
		timeline.Brief(exit.Sub(r.signalledAt())), r.signalName()))
	if killed != nil || !happened(r.Exit) {
		cut.text = "pod " + r.pod.Name + " broke off requests after " + r.signalName()
	}
	if m.polite() {
		cut.remedy = "The application begins to drain, and gives up too soon. It must wait for its longest request " +
			"or end it cleanly, within terminationGracePeriodSeconds."
	}
	e.explain(byPodState, cut, inFlight)

	dropped := e.add(r.instance(KeepAliveClosed,
		"stopped while clients were still reusing connections to it, %s after its deletion",
		timeline.Brief(began.Add(signalStamp).Sub(r.Stopping.Time))))
	if m.announced {
		dropped.remedy = "The application gives notice on its open connections, and stops serving them too soon. " +
			"It must answer on each until the client has left."
	}
	ways := broken | timedOut | errorAnswer
	if e.failingBefore(r.pod, began) {
		ways = 0
	}
	e.explain(byPodState, dropped, func(l *loss) bool {
		// An answer that is not a refusal to serve has nothing to do with the connection.
		appError := l.failure == errorAnswer && l.Status >= http.StatusBadRequest && l.Status < http.StatusBadGateway
		late := l.is(broken) && l.Ended.After(closed)
		return bound(l) && (l.is(ways) || late) && !appError && !l.Ended.Before(began) &&
			between(l.Sent, began.Add(-time.Second), exit.Add(e.longestTurn()))
	})
	// A quick request can still be caught, by an exit that comes just as it does.
	e.explain(byPodState, cut, func(l *loss) bool {
		return l.is(ways&broken) && e.routedUntil(r.pod, began).IsZero() && l.during(began, earliest(closed, exit))
	})
	cut.mayBeRace, dropped.mayBeRace = m.polite(), m.polite() && (m.announced || m.closedIdle)
	if killed == nil {
		e.judgeManners(r, cut, dropped)
	}
}

// crossedTheClose fits a request that was sent on an idle connection at the instant when a server that drains
// closed it. No server can prevent that, so whether it happens must not decide the verdict.
func (e *examination) crossedTheClose(r *run, bound func(*loss) bool) func(*loss) bool {
	m, endings := e.mannersOf(r.pod), e.endingsOf(r)
	_, seenClosed := r.pod.portClosed()
	closed, exit := e.end(r.stoppedListeningAt()), e.end(r.Exit.Time)
	margin := slack + e.clockError()
	// In the other protocols a close with no notice is a fault by itself.
	mayCloseIdle := e.speaksHTTP1() || e.Protocol == load.TCP
	closesIdle := mayCloseIdle && !m.cutsRequests() && (m.announced || m.closedIdle)
	return func(l *loss) bool {
		if !bound(l) || !l.is(broken) || l.took() >= crossing {
			return false
		}
		announced := slices.ContainsFunc(endings, func(ending load.Ending) bool {
			return ending.Announced && ending.Socket == l.Socket
		})
		atClose := l.during(closed.Add(-margin), latest(closed, seenClosed).Add(margin)) ||
			l.during(exit.Add(-margin), exit.Add(margin)) || l.during(r.signalledAt(), r.signalledAt().Add(margin))
		return announced || closesIdle && atClose
	}
}

// judgeManners reports a server that is sure to lose requests sooner or later, whether or not it lost one now.
func (e *examination) judgeManners(r *run, cut, dropped *instance) {
	m := e.mannersOf(r.pod)
	if m.polite() || !slices.ContainsFunc(e.endingsOf(r), func(ending load.Ending) bool { return !ending.Announced }) {
		return
	}
	switch {
	case e.Protocol == load.HTTP2 || e.Protocol == load.GRPC:
		dropped.text = "pod " + r.pod.Name + " closed " + e.keptConnections() + " that clients were using, with no GOAWAY"
		dropped.always, dropped.proven, dropped.followsFrom = true, true, cut
	case m.cutsRequests():
		cut.always, cut.proven = true, true
		dropped.always, dropped.proven, dropped.followsFrom = true, true, cut
		if len(r.pod.Held) > 0 {
			cut.text += ", including one that drill had kept unfinished"
		}
	}
}

func (e *examination) speaksHTTP1() bool { return e.Protocol == "" || e.Protocol == load.HTTP1 }

func (e *examination) keptConnections() string {
	if e.Protocol == load.WebSocket {
		return "WebSockets"
	}
	return "kept connections"
}

// goodbye says how a server ends a connection in the load's protocol.
func (e *examination) goodbye() string {
	switch e.Protocol {
	case load.WebSocket:
		return "send a close frame on each WebSocket"
	case load.HTTP2, load.GRPC:
		return "send GOAWAY on each connection"
	case load.TCP:
		return "close each connection once it has answered on it"
	default:
		return `answer with "Connection: close", and close the connections that are idle`
	}
}

// noteUntestedDraining says so if nothing showed whether requests in flight are finished.
func (e *examination) noteUntestedDraining() {
	var tested, silent bool
	for _, m := range e.manners {
		tested = tested || m.drained || m.abrupt != nil
		if m.closedIdle && !m.polite() && m.abrupt == nil {
			silent = true
		}
	}
	var slowest time.Duration
	for i := range e.Tally.Paths {
		slowest = max(slowest, quickest(&e.Tally.Paths[i].Latency))
	}
	if slowest < slowRequest && e.SurvivesLag != nil {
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
