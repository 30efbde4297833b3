package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// quietPeriod is how long after a pod's last bytes a connection counts as idle.
	quietPeriod = time.Second
	// A connection on which nothing moves for a whole idleLimit is closed;
	// halfClosedLimit takes its place once the pod has closed its side.
	idleLimit       = 24 * time.Hour
	halfClosedLimit = time.Minute
)

// http2Preface starts a stream: it has no replies to wait for, so it does not hold a stop signal back.
var http2Preface = []byte("PRI * HTTP/2.0\r\n")

// ServeTCP joins client to one of port's pods until either ends or ctx does, and closes it.
func (p *Proxy) ServeTCP(ctx context.Context, client *net.TCPConn, port *route.Port) {
	counters := p.countersOf(port)
	counters.connections.Inc()
	ctx, evict := context.WithCancel(ctx)
	defer evict()
	account := p.budget.open(listenerOf(client), evict)
	defer account.close()
	account.stall(relayCost)
	heard := sync.OnceFunc(func() { account.resume(0) })
	var unsent []byte
	for {
		backend, flow, err := p.connect(ctx, port, client)
		if err != nil {
			counters.failures.Inc()
			Reset(client)
			return
		}
		r := &relay{client: client, backend: backend, flow: flow, account: account, heard: heard}
		carried, moved := r.run(ctx, unsent)
		if !moved {
			return
		}
		unsent = carried
		counters.retries.Inc()
	}
}

func (p *Proxy) connect(ctx context.Context, port *route.Port, client *net.TCPConn) (*net.TCPConn, *route.Flow, error) {
	tries := attempts{proxy: p, port: port, client: peerOf(client), guard: guardOf(ctx)}
	for {
		flow, limit, err := tries.next()
		if err != nil {
			return nil, nil, err
		}
		conn, err := p.dialWithin(ctx, limit, flow.Address)
		if err == nil {
			return conn.(*net.TCPConn), flow, nil
		}
		flow.Refused()
		tries.trace(flow, timeline.Refused)
		tries.failed(flow, err)
	}
}

// relay copies one connection both ways, and tells its flow when a reply is outstanding.
type relay struct {
	client, backend *net.TCPConn
	flow            *route.Flow
	account         *account
	heard           func() // ends the stall of a connection on which nothing was said yet

	streaming  atomic.Bool
	askedHead  atomic.Bool
	owesHTTP   atomic.Bool // an HTTP/1 request awaits the start of its answer
	answering  atomic.Bool // the pod has spoken since the client last did
	active     atomic.Bool // something moved since the idle limit was last checked
	halfClosed atomic.Bool
}

// run first sends the bytes that were read from the client already. If a drain moves the connection before
// either side has sent anything, it leaves the client open and returns what the next pod must get.
func (r *relay) run(ctx context.Context, said []byte) (unsent []byte, moved bool) {
	defer r.flow.End()
	defer r.backend.Close()
	defer context.AfterFunc(ctx, r.abort)()
	if len(said) == 0 {
		r.flow.Silent()
	}
	_ = r.client.SetReadDeadline(time.Now().Add(idleLimit))
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		r.copyAnswers(ctx)
	}()

	from := newReceiver(r.client)
	defer from.release()
	var err error
	if len(said) == 0 {
		said, err = from.receive()
		if !r.flow.Bind() {
			r.backend.Close()
			<-answered
			return bytes.Clone(said), true
		}
	}
	if bytes.HasPrefix(said, http2Preface) {
		r.startStreaming()
	}
	if err := r.copyRequests(from, said, err); !errors.Is(err, io.EOF) {
		r.abort()
	}
	<-answered
	r.client.Close()
	return nil, false
}

// copyRequests copies from the client to the pod, starting with data and err, the result of the first read.
func (r *relay) copyRequests(from *receiver, data []byte, err error) error {
	to := newDirectConn(r.backend)
	for ; ; data, err = from.receive() {
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			r.countUnanswered()       // the client has given up
			if !r.halfClosed.Load() { // or else the connection is about to be closed whole
				_ = r.backend.CloseWrite() // a broken backend shows in copyAnswers
			}
			return err
		case errors.Is(err, os.ErrDeadlineExceeded) && r.active.Swap(false):
			r.renewIdleLimit()
			continue
		default:
			return err
		}
		r.active.Store(true)
		r.answering.Store(false)
		if !r.streaming.Load() {
			r.askedHead.Store(bytes.HasPrefix(data, []byte("HEAD ")))
			if isHTTPRequest(data) {
				r.owesHTTP.Store(true)
			}
			r.flow.AwaitReply()
		}
		if err := r.write(to, data); err != nil {
			if r.halfClosed.Load() {
				return err
			}
			// The pod may have answered before it hung up; that answer is still to be delivered.
			return io.EOF
		}
	}
}

func (r *relay) copyAnswers(ctx context.Context) {
	defer r.flow.End()
	from := newReceiver(r.backend)
	defer from.release()
	data, err := from.receive()
	if !r.flow.Bind() {
		_ = r.client.SetReadDeadline(time.Now()) // wakes run, which starts over
		return
	}
	var reply replyWatcher
	to := newDirectConn(r.client)
	if err == nil {
		// If the pod has answered and closed, the client gets both in one packet. It then cannot close first,
		// which would keep its port taken for a minute.
		var ended bool
		data, ended = from.readOn()
		if ended {
			to.expectClose()
		}
	}
	for ; err == nil; data, err = from.receive() {
		r.active.Store(true)
		if !r.answering.Swap(true) {
			r.flow.AwaitDelay(ctx)
		}
		state := replyUnfinished
		if !r.streaming.Load() {
			r.countReply(data)
			state = reply.see(data, r.askedHead.Load())
			r.flow.Delivering()
		}
		err = r.write(to, data)
		if err != nil {
			break
		}
		switch state {
		case replyStream:
			r.startStreaming()
		case replyEnded:
			r.flow.Delivered(quietPeriod)
		}
	}
	r.countUnanswered()
	if !errors.Is(err, io.EOF) {
		r.abort()
		return
	}
	r.halfClosed.Store(true)
	r.renewIdleLimit()
	_ = r.client.CloseWrite() // a broken client shows in copyRequests
}

// write passes data on. Its buffer is held for as long as the peer takes.
func (r *relay) write(to *directConn, data []byte) error {
	r.heard()
	r.account.stall(bufferSize)
	defer r.account.resume(bufferSize)
	_, err := to.Write(data)
	return err
}

// startStreaming delays a drain only briefly: what looks like a stream may be one short call.
func (r *relay) startStreaming() {
	r.streaming.Store(true)
	r.flow.HoldFor(quietPeriod)
}

func (r *relay) renewIdleLimit() {
	limit := idleLimit
	if r.halfClosed.Load() {
		limit = halfClosedLimit
	}
	_ = r.client.SetReadDeadline(time.Now().Add(limit))
}

// abort passes a break on one side to the other.
func (r *relay) abort() {
	Reset(r.client)
	Reset(r.backend)
}
