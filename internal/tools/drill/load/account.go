package load

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"time"
)

const (
	// maxNames bounds the tallies that a server's headers can fill.
	maxNames = 1000
	// maxEndings, which take 10 MB, are reached only by a server that keeps no connection for long.
	maxEndings = 100_000
)

// attempt is one request and its outcome.
type attempt struct {
	id        string
	path      int
	due, sent time.Time
	socket    Socket
	reused    bool
	answer    answer
	err       error
}

func (g *Generator) endedWhileIdle(conn *tracked, state condition) { g.noteEnding(conn, state, true) }

func (g *Generator) noteEnding(conn *tracked, state condition, idle bool) {
	if state == usable || conn.ended.Swap(true) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.tally.Endings) < maxEndings {
		g.tally.Endings = append(g.tally.Endings, Ending{
			Socket: conn.socket, Found: time.Now(), Announced: state == retired, Idle: idle, Pod: conn.pod,
		})
	}
}

func (g *Generator) account(a attempt) {
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight--
	slice, path := g.slice(a.due), &g.tally.Paths[a.path]
	slice.Pending--
	if a.sent.Sub(a.due) > lateAfter {
		g.tally.Late++
		slice.Late++
	}
	switch {
	case a.err == nil:
		// From when it was due, so that a stall in the generator cannot flatter the server.
		latency := now.Sub(a.due)
		g.tally.Latency.Add(latency)
		path.Latency.Add(latency)
		slice.Slowest = max(slice.Slowest, latency)
		count(g.tally.Answers, a.answer.pod)
		count(g.tally.Versions, a.answer.version)
	case g.requests.Err() != nil:
		slice.Sent--
		return
	case exhausted(a.err):
		slice.Sent--
		g.tally.Unsent++
		return
	default:
		slice.Lost++
		path.Lost++
		g.tally.Losses = append(g.tally.Losses, g.lossOf(a, now))
	}
	path.Sent++
	g.noteReached(a)
	if a.answer.status != 0 && g.plan.hasStatuses() {
		g.tally.Statuses[a.answer.status]++
		path.Statuses[a.answer.status]++
	}
}

func (g *Generator) noteReached(a attempt) {
	span, known := g.tally.Reached[a.answer.pod]
	hasRoom := known || len(g.tally.Reached) < maxNames
	if a.reused || a.answer.pod == "" || !hasRoom {
		return
	}
	sent := a.sent.Sub(g.tally.Start)
	if !known {
		span = Span{sent, sent}
	}
	g.tally.Reached[a.answer.pod] = Span{min(span.First, sent), max(span.Last, sent)}
}

func (p *Plan) hasStatuses() bool { return p.Protocol != GRPC && p.Protocol != WebSocket }

func (g *Generator) lossOf(a attempt, ended time.Time) Loss {
	loss := Loss{
		ID: a.id, Sent: a.sent, Ended: ended, Failure: Closed, Detail: detail(a.err),
		Reused: a.reused, Pod: a.answer.pod, PathIndex: a.path, Socket: a.socket,
	}
	if known, ok := errors.AsType[*failure](a.err); ok {
		loss.Failure = known.kind
	}
	if refusal, ok := errors.AsType[*handshakeError](a.err); ok {
		loss.Status = refusal.status
	} else if g.plan.Protocol != WebSocket {
		loss.Status = a.answer.status
	}
	if len(g.tally.Paths) > 1 {
		loss.Method, loss.Path = g.tally.Paths[a.path].Method, g.tally.Paths[a.path].Path
	}
	return loss
}

func count(names map[string]int, name string) {
	hasRoom := len(names) < maxNames || names[name] > 0
	if name != "" && hasRoom {
		names[name]++
	}
}

// exhausted reports whether this machine ran out of sockets or ports, which is not the server's doing.
func exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.ENOBUFS)
}

// detail leaves out addresses and ports, so that like losses read alike.
func detail(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	const limit = 200
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
