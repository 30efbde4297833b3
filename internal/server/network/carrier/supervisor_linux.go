package carrier

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

const (
	// retryPause is how long after a carrier has failed to start the next is tried.
	retryPause = 10 * time.Second
	// reconnectTime is how long a carrier inside the server tells keep-alive clients to move before it ends.
	reconnectTime = time.Second
	// quitLimit is how long carriers get to write their last lines of the access log when the cluster stops.
	quitLimit = time.Second
)

// Supervisor is the server's part: it finds the carriers that are running, sees to it that one of this binary
// takes the new connections, and retires the others.
type Supervisor struct {
	// Config is also for a carrier inside the server.
	Config
	Feed *feed.Feed
	// DataDir is where the processes have their sockets. Without it, the carrier runs inside the server.
	DataDir    string
	DrainLimit time.Duration
	// OnServing is called whenever a carrier has taken over the new connections.
	OnServing func()

	quit        atomic.Bool
	fingerprint string
	lastNumber  int64
	members     []*member
	current     *member
	changed     chan struct{}
	inside      sync.WaitGroup
}

// member is a carrier that is being fed.
type member struct {
	socketName
	link    *feed.Link
	inside  *Carrier // nil for a process
	retired bool
}

// EndWithServer says that the cluster is stopping, so the carriers are not to wait for another server.
func (s *Supervisor) EndWithServer() { s.quit.Store(true) }

// Run keeps a carrier serving until ctx ends. The feed must hold all that a carrier needs by now.
func (s *Supervisor) Run(ctx context.Context) error {
	s.changed = make(chan struct{}, 1)
	defer s.leave()
	err := s.adopt(ctx)
	s.Feed.Complete()
	if err != nil {
		return fmt.Errorf("find the running carriers: %w", err)
	}
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := s.settle(ctx); err != nil && ctx.Err() == nil {
			s.Logger.Error("cannot start a carrier; trying again", "error", err)
			retry = time.After(retryPause)
		}
		// After a failure, only the end of the carrier that serves is a reason to try sooner.
		changed := (<-chan struct{})(s.changed)
		if retry != nil && s.current != nil {
			changed = s.current.link.Ended()
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
	return nil
}

// adopt attaches the carriers that earlier servers started.
func (s *Supervisor) adopt(ctx context.Context) (err error) {
	if s.DataDir == "" {
		return nil
	}
	if s.fingerprint, err = fingerprintOf(s.Settings); err != nil {
		return err
	}
	names, err := socketsIn(s.DataDir)
	for _, name := range names {
		s.lastNumber = name.number
		if _, err := s.attach(name); isGone(err) {
			_ = os.Remove(name.path(s.DataDir))
		} else if err != nil {
			return err
		}
	}
	if len(s.members) > 0 {
		newest := s.members[len(s.members)-1]
		if greeting, err := newest.link.Greeting(ctx); err == nil && greeting.DrainingUntil.IsZero() {
			s.current = newest
		}
	}
	return err
}

// settle leaves one carrier accepting. An error means that it is not the one that should be.
func (s *Supervisor) settle(ctx context.Context) (err error) {
	s.forgetEnded()
	switch {
	case s.DataDir == "":
	case s.current != nil && s.current.fingerprint == s.fingerprint:
	case s.current != nil && len(s.members) > MaxDraining:
		s.Logger.Warn("the carrier is replaced once one of those that are draining has ended", "draining", MaxDraining)
	default:
		err = s.replace(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if s.current == nil {
		// Traffic that dies with the server is better than none.
		if err := s.startInside(); err != nil {
			return err
		}
	}
	if _, err := s.current.link.Call(ctx, feed.Call{Operation: feed.Commit}); err != nil {
		return err
	}
	s.Feed.SetCurrent(s.current.link)
	s.retireOthers(ctx)
	s.OnServing()
	return err
}

func (s *Supervisor) forgetEnded() {
	s.members = slices.DeleteFunc(s.members, func(m *member) bool {
		if m.link.Err() == nil {
			return false
		}
		<-m.link.Ended()
		if m == s.current {
			s.Logger.Warn("the carrier has ended; starting another", "reason", m.link.Err())
			s.current = nil
		}
		if m.inside == nil {
			_ = os.Remove(m.path(s.DataDir)) // it has done so itself, unless it was killed
		}
		return true
	})
}

// replace makes a new process the current carrier, once that has shown that it can serve.
func (s *Supervisor) replace(ctx context.Context) error {
	// A count alone could collide with that of a process whose server died as it started.
	s.lastNumber = max(s.lastNumber+1, time.Now().UnixMilli())
	name := socketName{s.lastNumber, s.fingerprint}
	if err := startProcess(launch{DataDir: s.DataDir, Socket: name.path(s.DataDir), Settings: s.Settings}); err != nil {
		return err
	}
	next, err := s.attach(name)
	if err != nil {
		return err
	}
	if _, err := next.link.Call(ctx, feed.Call{Operation: feed.Commit}); err != nil {
		return err
	}
	s.current = next
	return nil
}

// retireOthers waits only briefly, so that a stuck carrier does not hold up the others.
func (s *Supervisor) retireOthers(ctx context.Context) {
	var retiring sync.WaitGroup
	current := s.current.link
	for _, m := range s.members {
		if m == s.current || m.retired {
			continue
		}
		m.retired = true
		answered := make(chan struct{})
		go func() {
			// A link that fails takes its carrier with it.
			_, _ = m.link.Call(ctx, feed.Call{Operation: feed.Retire, Limit: s.DrainLimit})
			close(answered)
			_, _ = current.Call(ctx, feed.Call{Operation: feed.Reopen})
		}()
		retiring.Go(func() {
			select {
			case <-answered:
			case <-time.After(quitLimit):
			}
		})
	}
	retiring.Wait()
}

func (s *Supervisor) attach(name socketName) (*member, error) {
	conn, err := wire.Dial(name.path(s.DataDir))
	if err != nil {
		return nil, err
	}
	pid, err := conn.PeerPID()
	if err != nil {
		conn.Close()
		return nil, err
	}
	handle, _ := os.FindProcess(pid) // it never fails on Linux
	return s.add(&member{socketName: name, link: s.Feed.Attach(conn, process{handle})}), nil
}

func (s *Supervisor) startInside() error {
	serverEnd, carrierEnd, err := wire.Pair()
	if err != nil {
		return err
	}
	c, conn := New(s.Config), wire.Conn{File: wire.Pollable(carrierEnd)}
	go c.Follow(conn)
	s.inside.Go(func() {
		c.Run()
		_ = conn.CloseWrite() // the server then ends the link
	})
	s.current = s.add(&member{inside: c, link: s.Feed.Attach(serverEnd, inside{c})})
	return nil
}

func (s *Supervisor) add(m *member) *member {
	s.members = append(s.members, m)
	go func() {
		<-m.link.Ended()
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}()
	return m
}

// leave closes the links. A carrier inside the server first finishes its requests.
func (s *Supervisor) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), quitLimit)
	defer cancel()
	for _, m := range s.members {
		if m.inside != nil {
			m.inside.Retire(reconnectTime)
		} else if s.quit.Load() {
			_, _ = m.link.Call(ctx, feed.Call{Operation: feed.Retire}) // the keeper kills what is left
			select {
			case <-m.link.Ended():
			case <-ctx.Done():
			}
		}
		m.link.Close()
	}
	s.inside.Wait()
}

// process and inside are the two kinds of feed.Process. Signalling a process that has ended does nothing.
type (
	process struct{ handle *os.Process }
	inside  struct{ carrier *Carrier }
)

func (p process) Resume() { _ = p.handle.Signal(syscall.SIGCONT) }

func (p process) Kill() { _ = p.handle.Kill() }

func (inside) Resume() {}

func (i inside) Kill() { go i.carrier.Retire(0) }
