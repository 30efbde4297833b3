package diagnose

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// crossing is the longest that a request and the close of its idle connection can take to pass each other.
const crossing = 50 * time.Millisecond

// examineOpenConnections covers the connections that a pod already had when it stopped.
// killed is the reason why it was killed, if it was.
func (e *examination) examineOpenConnections(r *run, killed *instance) {
	m, began := e.mannersOf(r.pod), e.shutdownBegan(r)
	exit, closed := e.end(r.Exit.Time), e.end(r.stoppedListeningAt())
	// A server that breaks off requests which came after it had closed its port, and lives on, turns them away.
	// They were never in flight, however long a busy machine took to say so.
	afterClose := func(l *loss) bool { return l.kept && l.is(broken) && l.Sent.After(closed) }
	turnsAway := slices.ContainsFunc(e.lossesOf(r.pod), func(l *loss) bool {
		return afterClose(l) && l.Ended.Before(exit.Add(-slack-e.clockError()))
	})
	failing := e.Traced && e.failingAnyway(r.pod, began)
	inFlight := func(l *loss) bool {
		if failing && l.Ended.Before(closed.Add(-slack)) {
			return false // it still listened, and failed this request as it had others
		}
		if m.polite() && !l.kept && e.mayNotHaveArrived(l) {
			return false // a new connection that came as the port closed
		}
		if turnsAway && afterClose(l) {
			return false
		}
		waited := l.slowPath || l.Sent.Before(closed.Add(-slowRequest))
		diedWithIt := l.slowPath && l.Sent.Before(r.signalledAt()) && exit.Sub(began) < slack
		underWay := l.took() >= slowRequest || diedWithIt
		unanswered := l.is(broken) && waited && underWay
		accepted := l.kept || e.Traced || l.Sent.Before(closed)
		endedWithIt := between(l.Ended, began, exit.Add(time.Second+e.clockError()))
		begun := unanswered || l.is(cutShort)
		return begun && accepted && endedWithIt
	}
	if killed != nil {
		e.explain(byPodState, killed, func(l *loss) bool {
			hadConnection := l.kept && l.is(broken|timedOut)
			depended := hadConnection || inFlight(l)
			// A child that got no signal dies with PID 1, whose exit may be recorded well after that.
			ended := cmp.Or(r.Kill.Time, latest(r.signalledAt(), exit.Add(-time.Second)))
			return depended && l.during(ended.Add(-signalStamp-e.clockError()), exit.Add(e.longestTurn()))
		})
	}

	race := e.add(r.instance(KeepAliveClosed, "ended its idle %s as a server should, and a request crossed the close",
		e.keptConnections()))
	race.harmless, race.remedy = true, raceRemedy
	e.explain(byPodState, race, e.crossedTheClose(r))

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
	if e.failingAnyway(r.pod, began) {
		ways = 0
	}
	e.explain(byPodState, dropped, func(l *loss) bool {
		// An answer that is not a refusal to serve has nothing to do with the connection.
		appError := l.failure == errorAnswer && l.Status >= http.StatusBadRequest && l.Status < http.StatusBadGateway
		late := l.is(broken) && l.Ended.After(closed)
		turnedAway := l.is(ways) || late
		return l.kept && turnedAway && !appError && !l.Ended.Before(began) &&
			between(l.Sent, began.Add(-time.Second), exit.Add(e.longestTurn()))
	})
	e.examineShutdownErrors(r)
	// A quick request can still be caught, by an exit that comes just as it does.
	if e.routedUntil(r.pod, began).IsZero() {
		e.explain(byPodState, cut, func(l *loss) bool { return l.is(ways&broken) && l.during(began, closed) })
	}
	cut.drains, cut.closesIdle, dropped.closesIdle = m.polite(), e.mayCloseIdle(r), e.mayCloseIdle(r)
	if killed == nil {
		e.judgeManners(r, cut, dropped)
	}
}

// examineShutdownErrors covers a server that answered well until its stop signal, and from then on with 500.
// New connections are left to the route that brought them.
func (e *examination) examineShutdownErrors(r *run) {
	signal := r.signalledAt()
	fits := func(l *loss) bool {
		return l.kept && l.Status == http.StatusInternalServerError && l.Ended.After(signal.Add(-signalStamp))
	}
	if !e.Traced || !happened(r.Signal) || e.failingAnyway(r.pod, signal) {
		return
	}
	// One error can be chance.
	if len(pick.If(e.lossesOf(r.pod), fits)) < 2 {
		return
	}
	cause := e.add(r.instance(CutInFlight, "answered its %s with errors once it had got %s",
		e.keptConnections(), r.signalName()))
	cause.remedy = "On the stop signal, the application must keep what its requests need, such as a database pool, " +
		"until it has answered the last of them."
	e.explain(byPodState, cause, fits)
}

// mayCloseIdle reports whether the server closes idle connections, and is not at fault for it.
func (e *examination) mayCloseIdle(r *run) bool {
	m := e.mannersOf(r.pod)
	// The other protocols have a way to give notice on an idle connection.
	needsNoNotice := e.speaksHTTP1() || e.Protocol == load.TCP
	if m.closedIdle && needsNoNotice {
		return !m.cutsRequests()
	}
	return m.announced
}

// crossedTheClose fits a request that was sent on an idle connection at the instant when a server that drains
// closed it. No server can prevent that, so whether it happens must not decide the verdict.
func (e *examination) crossedTheClose(r *run) func(*loss) bool {
	announced := map[load.Socket]bool{}
	for _, ending := range e.endingsOf(r) {
		announced[ending.Socket] = ending.Announced
	}
	_, seenClosed := r.pod.portClosed()
	closed, exit := e.end(r.stoppedListeningAt()), e.end(r.Exit.Time)
	margin := slack + e.clockError()
	closesIdle := e.mayCloseIdle(r)
	return func(l *loss) bool {
		if !l.kept || !l.is(broken) || l.took() >= crossing {
			return false
		}
		if announced[l.Socket] {
			return true
		}
		atClose := l.during(closed.Add(-margin), latest(closed, seenClosed).Add(margin)) ||
			l.during(exit.Add(-margin), exit.Add(margin)) || l.during(r.signalledAt(), r.signalledAt().Add(margin))
		return closesIdle && atClose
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
