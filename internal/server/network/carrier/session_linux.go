package carrier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

var errReplaced = errors.New("a newer server has connected")

// session is the link to one server.
type session struct {
	carrier *Carrier
	conn    wire.Conn
	sending sync.Mutex

	// waits holds the cancel function of each AwaitFlows that is under way, by its ID.
	waits sync.Map

	// Only the goroutine that reads conn uses these.
	hasSnapshot bool
	pending     []*feed.Change
	applied     uint64
	traces      map[uint64]openTrace
}

type openTrace struct {
	take func() timeline.TraceBatch
	stop func()
}

// Follow greets whoever is at the other end of conn, and does as they say until they go. It closes conn.
func (c *Carrier) Follow(conn wire.Conn) {
	defer conn.Close()
	greeting := feed.Greeting{Version: feed.Version, Connections: c.conns.open.Load()}
	if until := c.drainingUntil.Load(); until != nil {
		greeting.DrainingUntil = *until
	}
	if conn.Send(greeting) != nil {
		return
	}
	s := &session{carrier: c, conn: conn, traces: map[uint64]openTrace{}}
	err := s.run()
	for _, trace := range s.traces {
		trace.stop()
	}
	for _, usual := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, errReplaced} {
		if errors.Is(err, usual) {
			return
		}
	}
	c.config.Logger.Warn("the carrier lost its link to the server", "error", err)
}

func (s *session) run() error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		var message feed.Message
		if _, err := s.conn.Receive(&message); err != nil {
			return err
		}
		if message.Change != nil {
			if err := message.Change.Decode(); err != nil {
				return err
			}
			s.pending = append(s.pending, message.Change)
		}
		if message.Call == nil {
			continue
		}
		if err := s.commit(ctx); err != nil {
			return err
		}
		if err := s.answer(ctx, *message.Call); err != nil {
			return err
		}
	}
}

func (s *session) commit(ctx context.Context) error {
	c, changes := s.carrier, s.pending
	s.pending = nil
	s.applied += uint64(len(changes))
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !s.hasSnapshot:
		c.session, s.hasSnapshot = s, true
		c.feeders.Add(1)
		context.AfterFunc(ctx, func() { c.feeders.Add(-1) })
		c.apply(c.differences(changes))
		go s.sendNews(ctx)
	case c.session != s:
		return errReplaced // a server that has died can leave messages behind
	case len(changes) > 0:
		c.apply(changes)
	}
	return nil
}

func (s *session) answer(ctx context.Context, call feed.Call) (err error) {
	c, reply := s.carrier, feed.Reply{ID: call.ID, Applied: new(s.applied)}
	switch call.Operation {
	case feed.Commit:
	case feed.AwaitFlows:
		s.awaitFlows(ctx, call)
		reply.ID = 0
	case feed.Cancel:
		if cancel, found := s.waits.Load(call.Handle); found {
			cancel.(context.CancelFunc)()
		}
	case feed.Answers:
		reply.Answers, err = c.table.Answers(ctx, call.Pods)
	case feed.Metrics:
		reply.Metrics, err = c.encodeMetrics()
	case feed.TakeTrace:
		reply.Trace, reply.TraceBegins = s.takeTrace(call)
	case feed.StopTrace:
		if trace, found := s.traces[call.Handle]; found {
			trace.stop()
			delete(s.traces, call.Handle)
		}
	case feed.Retire:
		c.Retire(call.Limit)
	case feed.Reopen:
		c.reopen()
	default:
		return fmt.Errorf("unknown operation %q", call.Operation)
	}
	if err != nil {
		c.config.Logger.Warn("the carrier cannot answer", "operation", call.Operation, "error", err)
	}
	s.send(reply)
	return nil
}

// awaitFlows answers later.
func (s *session) awaitFlows(ctx context.Context, call feed.Call) {
	ctx, cancel := context.WithCancel(ctx)
	s.waits.Store(call.ID, cancel)
	go func() {
		defer cancel()
		defer s.waits.Delete(call.ID)
		for _, pod := range call.Pods {
			s.carrier.table.AwaitFlows(ctx, pod)
		}
		s.send(feed.Reply{ID: call.ID})
	}()
}

func (s *session) takeTrace(call feed.Call) (batch timeline.TraceBatch, begins bool) {
	if trace, found := s.traces[call.Handle]; found {
		return trace.take(), false
	}
	if take, stop, ok := s.carrier.proxy.Trace(call.Service); ok {
		s.traces[call.Handle] = openTrace{take, stop}
	}
	return batch, true
}

func (c *Carrier) encodeMetrics() (encoded [][]byte, err error) {
	families, err := c.metrics.Gather()
	for _, family := range families {
		data, marshalErr := proto.Marshal(family)
		if marshalErr != nil {
			return nil, marshalErr
		}
		encoded = append(encoded, data)
	}
	return encoded, err
}

// send adds the news, so that a change's records are with the server before it hears that the change is in force.
func (s *session) send(reply feed.Reply) {
	s.sending.Lock()
	defer s.sending.Unlock()
	reply.News = s.carrier.news.take()
	if s.conn.Send(reply) != nil { // the reader notices too
		s.carrier.news.putBack(reply.News)
	}
}
