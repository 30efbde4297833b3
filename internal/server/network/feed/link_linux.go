package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// A carrier is asked for a sign of life at each heartbeat, and is stuck when it has missed maxMissed in a row.
// Beats are counted, not time, so a server that was itself stopped does not blame the carrier.
const (
	heartbeat = 2 * time.Second
	maxMissed = 5
)

// ErrStuck ends the link to a carrier that has stopped answering.
var ErrStuck = fmt.Errorf("it did not answer for %s", maxMissed*heartbeat)

var errClosed = errors.New("the link was closed")

// Process is the carrier at the other end of a link.
type Process interface {
	// Resume undoes a SIGSTOP.
	Resume()
	// Kill ends the carrier and its connections.
	Kill()
}

// Link feeds one carrier.
type Link struct {
	conn    wire.Conn
	wake    chan struct{}
	greeted chan struct{}
	// greeting is set before greeted is closed.
	greeting Greeting
	ended    chan struct{}
	// fail gives the reason for the end; the first call counts.
	fail   context.CancelCauseFunc
	failed context.Context
	missed atomic.Int32

	mu              sync.Mutex
	outbox          []Message
	queued, applied uint64
	lastID          uint64
	waiting         map[uint64]chan Reply
}

// Attach feeds a carrier over conn, beginning with a snapshot. If the link fails, the carrier is killed,
// since it would go on with rules that are out of date. If it is closed, the carrier lives on.
func (f *Feed) Attach(conn wire.Conn, process Process) *Link {
	l := &Link{
		conn: conn, wake: make(chan struct{}, 1), greeted: make(chan struct{}), ended: make(chan struct{}),
		waiting: map[uint64]chan Reply{},
	}
	l.failed, l.fail = context.WithCancelCause(context.Background())
	f.mu.Lock()
	defer f.mu.Unlock()
	l.queueChanges(f.snapshot())
	f.links = append(f.links, l)
	go func() { l.fail(l.send()) }()
	go func() { l.fail(l.receive(f.onNews)) }()
	go func() {
		l.watch(process, f.heartbeat)
		if !errors.Is(l.Err(), errClosed) {
			process.Kill()
		}
		conn.Close()
		f.mu.Lock()
		f.links = slices.DeleteFunc(f.links, func(other *Link) bool { return other == l })
		f.mu.Unlock()
		close(l.ended)
	}()
	return l
}

// Close leaves the carrier to the next server.
func (l *Link) Close() {
	l.fail(errClosed)
	<-l.ended
}

// Ended is closed when the link is over. Err then says why.
func (l *Link) Ended() <-chan struct{} { return l.ended }

// Err is nil while the link works.
func (l *Link) Err() error { return context.Cause(l.failed) }

// Greeting waits for the carrier's first words.
func (l *Link) Greeting(ctx context.Context) (Greeting, error) {
	select {
	case <-l.greeted:
		return l.greeting, nil
	case <-l.ended:
		return Greeting{}, l.Err()
	case <-ctx.Done():
		return Greeting{}, ctx.Err()
	}
}

// Call returns the carrier's reply, which comes after all earlier changes are in force.
func (l *Link) Call(ctx context.Context, call Call) (Reply, error) {
	answered := make(chan Reply, 1)
	l.mu.Lock()
	l.lastID++
	call.ID = l.lastID
	l.waiting[call.ID] = answered
	l.mu.Unlock()
	l.tell(call)
	select {
	case reply := <-answered:
		return reply, nil
	case <-l.ended:
		return Reply{}, l.Err()
	case <-ctx.Done():
		l.tell(Call{Operation: Cancel, Handle: call.ID})
		return Reply{}, ctx.Err()
	}
}

// tell is Call without the wait.
func (l *Link) tell(call Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox = append(l.outbox, Message{Call: &call})
	l.wakeSender()
}

func (l *Link) queueChanges(changes []*Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, change := range changes {
		l.outbox = append(l.outbox, Message{Change: change})
	}
	l.queued += uint64(len(changes))
	l.wakeSender()
}

func (l *Link) wakeSender() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Link) isBehind() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.applied < l.queued
}

func (l *Link) send() (err error) {
	for {
		select {
		case <-l.wake:
		case <-l.failed.Done():
			return nil
		}
		l.mu.Lock()
		messages := l.outbox
		l.outbox = nil
		l.mu.Unlock()
		if len(messages) > 0 && messages[len(messages)-1].Call == nil {
			messages = append(messages, Message{Call: &Call{Operation: Commit}})
		}
		for _, message := range messages {
			if message.Change != nil {
				message.Change, err = message.Change.encoded()
			}
			if err != nil {
				return err
			}
			if err := l.conn.Send(message); err != nil {
				return err
			}
		}
	}
}

func (l *Link) receive(onNews func(News)) error {
	if _, err := l.conn.Receive(&l.greeting); err != nil {
		return err
	}
	if l.greeting.Version != Version {
		return fmt.Errorf("it speaks protocol %d and this server speaks %d", l.greeting.Version, Version)
	}
	close(l.greeted)
	for {
		var reply Reply
		if _, err := l.conn.Receive(&reply); err != nil {
			return err
		}
		onNews(reply.News)
		l.deliver(reply)
	}
}

func (l *Link) deliver(reply Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if reply.Applied != nil {
		l.applied = *reply.Applied
		l.missed.Store(0)
	}
	if answered := l.waiting[reply.ID]; answered != nil {
		answered <- reply
		delete(l.waiting, reply.ID)
	}
}

// watch returns when the link has failed.
func (l *Link) watch(process Process, beat time.Duration) {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-l.failed.Done():
			return
		case <-ticker.C:
		}
		switch missed := l.missed.Add(1) - 1; {
		case missed >= maxMissed:
			l.fail(ErrStuck)
		case missed > 0:
			process.Resume()
		default:
			l.tell(Call{Operation: Commit})
		}
	}
}
