package server

import (
	"context"
	"os"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// The deadlines of a handover and of a shutdown. A server that misses one exits or is killed.
// That is no worse than a crash, which loses no write and leaves the pods to the next server.
const (
	// partLimit is how long the server waits for a part that it can leave behind, such as a stuck API request.
	partLimit = 3 * time.Second
	// releaseLimit is how long the server has to give up the store.
	releaseLimit = 6 * time.Second
	// takeOverLimit is how long a new server waits for the store before it kills the one that holds it.
	// Opening the store gives up after 10 s.
	takeOverLimit = releaseLimit + time.Second
	// drainLimit is how long a replaced server may stay, if it carries traffic itself. Its requests get 10 s.
	drainLimit = 15 * time.Second
	// killLimit is how long pods may outlast their grace periods, and then how long their kill may take.
	killLimit = 15 * time.Second
)

// runningParts are the parts of a server that is serving.
type runningParts struct{ journal, network, node, controllers, api part }

// takeOverStore opens the store. It kills an earlier server that holds it for too long or stays for
// too long afterwards, since one that is stopped, or of the first release, keeps no deadline itself.
func (s *server) takeOverStore() (*registry.Registry, error) {
	earlier := s.keeper.OtherServers()
	kill := func() {
		if earlier.Signal(syscall.SIGKILL) {
			s.logger.Warn("killed the previous server, which was stuck")
		}
	}
	time.AfterFunc(takeOverLimit+drainLimit, kill)
	overdue := time.AfterFunc(takeOverLimit, kill)
	defer overdue.Stop()
	return registry.Open(s.options.DataDir.Store(), s.logger)
}

// shutDown stops the parts in order. At a handover the pods keep running.
func (s *server) shutDown(ctx context.Context, running runningParts, cause os.Signal, later <-chan os.Signal) error {
	if cause != handOver {
		// The controllers go first, or they would replace the pods that are being stopped.
		running.controllers.stopWithin(partLimit)
		s.stopPods(ctx, later)
		s.network.EndCarriers()
	}

	// These two must not work beside the next server's, so if they hang, the whole process goes.
	release := s.exitAfter(releaseLimit, "give up the store", 0)
	running.controllers.stop()
	running.node.stop()
	s.feed.close()
	running.network.cancel()
	if !running.api.stopWithin(partLimit) {
		s.logger.Warn("left an API request behind that did not end")
	}
	running.journal.stop()
	err := s.registry.Close()
	release.Stop()
	if cause == handOver {
		running.network.stopWithin(drainLimit)
	} else if !s.options.AnyHostPorts {
		running.network.stopWithin(partLimit)
	}
	return err
}

// stopPods stops the pods gracefully. It kills them at another signal, or when every grace period is long over.
func (s *server) stopPods(ctx context.Context, signals <-chan os.Signal) {
	graceful, kill := context.WithTimeout(ctx, s.longestGracePeriod()+killLimit)
	defer kill()
	stopped := make(chan struct{})
	go func() {
		s.node.StopPods(graceful)
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-signals:
	case <-graceful.Done():
	}
	kill()
	select {
	case <-stopped:
	case <-time.After(killLimit):
		s.logger.Error("some pods did not stop; the keeper will kill them")
	}
}

func (s *server) longestGracePeriod() time.Duration {
	const year = 365 * 24 * 60 * 60 // a grace period may be any int64, which would overflow a Duration
	var seconds int64
	for _, pod := range s.registry.Pods.List("") {
		own := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		seconds = max(seconds, own, ptr.Deref(pod.DeletionGracePeriodSeconds, 0))
	}
	return time.Duration(min(seconds, year)) * time.Second
}

// exitAfter ends the process unless the timer is stopped in time.
func (s *server) exitAfter(limit time.Duration, step string, code int) *time.Timer {
	return time.AfterFunc(limit, func() {
		s.logger.Error("exiting, because it took too long to "+step, "limit", limit)
		os.Exit(code)
	})
}
