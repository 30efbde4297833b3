package node

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// SetFaults replaces the pod's faults.
func (n *Node) SetFaults(ctx context.Context, pod *corev1.Pod, faults timeline.Faults) error {
	s := n.shiftOf(pod.UID)
	if s == nil {
		return fmt.Errorf("pod %s is not running on a node that is up", pod.Name)
	}
	if faults.MilliCPU < 0 {
		return errors.New("milliCPU must not be negative")
	}
	before := s.swapFaults(faults)
	for _, c := range s.running() {
		var err error
		if faults.Frozen || before.Frozen {
			err = n.runtime.Freeze(ctx, c.ID, faults.Frozen)
		}
		if err == nil && faults.MilliCPU != before.MilliCPU {
			err = n.runtime.Throttle(ctx, c.ID, faults.MilliCPU)
		}
		if err != nil && !errors.Is(err, runtime.ErrNotRunning) {
			// Some containers may be frozen by now; the next call must still thaw them.
			before.Frozen = before.Frozen || faults.Frozen
			s.swapFaults(before)
			return fmt.Errorf("container %s: %w", c.ID.Name, err)
		}
	}
	s.recordFault("freeze", before.Frozen, faults.Frozen)
	s.recordFault("throttle", before.MilliCPU > 0, faults.MilliCPU > 0)
	s.post(func(in *inbox) { in.faults++ })
	return nil
}

func (s *shift) swapFaults(faults timeline.Faults) (before timeline.Faults) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	before, s.faults = s.faults, faults
	return before
}

func (s *shift) currentFaults() timeline.Faults {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	return s.faults
}

func (s *shift) recordFault(name string, was, is bool) {
	switch {
	case is && !was:
		s.record(timeline.Record{Kind: timeline.FaultSet, Reason: name})
	case was && !is:
		s.record(timeline.Record{Kind: timeline.FaultCleared, Reason: name})
	}
}
