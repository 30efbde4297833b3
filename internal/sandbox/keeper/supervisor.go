package keeper

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

const (
	// steadyAfter is how long a server must last for its death to count as the first.
	steadyAfter     = time.Second
	maxRestartDelay = 5 * time.Second
	// freeRestarts is how many quick deaths in a row are restarted with no pause.
	freeRestarts = 3
	// DefaultHandoverLimit is how long a new server has to get ready, and the one that it replaces to exit.
	DefaultHandoverLimit = 40 * time.Second
)

// supervisor keeps one server running.
type supervisor struct {
	settings
	reaper  *reaper
	network *clusterNetwork

	readied      chan int // the PID of a server that is ready
	replacements chan replacement
	exits        chan *child

	current  atomic.Pointer[child]
	wasReady atomic.Bool
}

// replacement asks for a server from another binary beside the running one.
type replacement struct {
	executable string
	result     chan<- error
}

func newSupervisor(s settings, r *reaper, network *clusterNetwork) *supervisor {
	return &supervisor{
		settings: s, reaper: r, network: network,
		readied: make(chan int), replacements: make(chan replacement), exits: make(chan *child),
	}
}

func (s *supervisor) start(executable string) (err error) {
	var server *child
	s.network.do(func() {
		server, err = s.reaper.start(executable, append([]string{"evenkeel"}, s.ServerArgs...), &syscall.ProcAttr{
			Env:   append([]string{dataDirVariable + "=" + s.DataDir}, os.Environ()...),
			Files: []uintptr{0, 1, 2, keeperLockDescriptor},
		})
	})
	if err != nil {
		return err
	}
	s.current.Store(server)
	go func() {
		<-server.ended
		s.exits <- server
	}()
	return nil
}

// run returns the keeper's exit code when the cluster is over: the server has
// exited with 0, or after being told to stop, or before any was ever ready.
func (s *supervisor) run(stop <-chan os.Signal, abandoned <-chan struct{}, firstReady func()) (int, error) {
	var (
		executable  = wire.Self
		pending     *replacement
		stopping    bool
		ready       bool // the current server
		quickDeaths int
		startedAt   = time.Now()
		restart     <-chan time.Time
		overdue     <-chan time.Time // ends the wait for the pending server
	)
	if err := s.start(executable); err != nil {
		return 0, err
	}
	for {
		select {
		case <-abandoned:
			return 0, nil

		case <-stop:
			stopping = true
			_ = s.reaper.signal(s.current.Load(), unix.SIGTERM)
			_ = s.reaper.signal(s.current.Load(), unix.SIGCONT)
			if restart != nil {
				return 0, nil
			}

		case pid := <-s.readied:
			if pid != s.current.Load().pid {
				continue
			}
			ready = true
			if !s.wasReady.Swap(true) {
				firstReady()
			}
			if pending != nil {
				executable = pending.executable
				pending.result <- nil
				pending = nil
			}

		case next := <-s.replacements:
			old := s.current.Load()
			if stopping || !ready {
				next.result <- errors.New("the server is starting or stopping; try again")
			} else if err := s.start(next.executable); err != nil {
				next.result <- err
			} else {
				pending, ready = &next, false
				_ = s.reaper.signal(old, unix.SIGUSR1)
				overdue = time.After(s.HandoverLimit)
				time.AfterFunc(s.HandoverLimit, func() { _ = s.reaper.signal(old, unix.SIGKILL) })
			}

		case <-overdue:
			if pending != nil {
				fmt.Fprintf(os.Stderr, "evenkeel: the new server is not ready after %s; killing it\n", s.HandoverLimit)
				_ = s.reaper.signal(s.current.Load(), unix.SIGKILL)
			}

		case server := <-s.exits:
			if server != s.current.Load() {
				continue // one that was replaced has finished draining
			}
			code := server.exit().Code
			keepsFailing := server.status.Exited() || quickDeaths >= freeRestarts
			refused := !s.wasReady.Load() && keepsFailing
			switch {
			case pending != nil && !stopping:
				pending.result <- fmt.Errorf("the new server exited with status %d; going back to the previous binary",
					code)
				pending = nil
			case stopping && server.status.Signaled() && server.status.Signal() == unix.SIGTERM:
				return 0, nil // it had not come as far as handling signals
			case code == 0 || stopping || refused:
				return code, nil
			}
			quickDeaths++
			wasSteady := ready && time.Since(startedAt) > steadyAfter
			// A SIGKILL comes from outside, so it is no sign of a fault that would repeat.
			wasKilled := server.status.Signaled() && server.status.Signal() == unix.SIGKILL && s.wasReady.Load()
			if wasSteady || wasKilled {
				quickDeaths = 0
			}
			fmt.Fprintf(os.Stderr, "evenkeel: the server ended with status %d; starting it again\n", code)
			ready, restart = false, time.After(restartDelay(quickDeaths))

		case <-restart:
			restart, startedAt = nil, time.Now()
			if err := s.start(executable); err != nil {
				fmt.Fprintf(os.Stderr, "evenkeel: %v\n", err)
				executable, restart = wire.Self, time.After(steadyAfter)
			}
		}
	}
}

func restartDelay(quickDeaths int) time.Duration {
	if quickDeaths <= freeRestarts {
		return 0
	}
	return min(100*time.Millisecond<<min(quickDeaths-freeRestarts, 10), maxRestartDelay)
}
