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
	l := n.loopOf(pod.UID)
	if l == nil {
		return fmt.Errorf("pod %s is not running on a node that is up", pod.Name)
	}
	if faults.MilliCPU < 0 || faults.AnswerDelay < 0 || faults.SleepSkipped < 0 {
		return errors.New("milliCPU, answerDelayNanos and sleepSkippedNanos must not be negative")
	}
	before := l.swapFaults(faults)
	for _, c := range l.running() {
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
			l.swapFaults(before)
			return fmt.Errorf("container %s: %w", c.ID.Name, err)
		}
	}
	if traffic := n.config.Traffic; traffic != nil && faults.AnswerDelay != before.AnswerDelay {
		traffic.DelayAnswers(pod.UID, faults.AnswerDelay)
	}
	l.recordFault("freeze", before.Frozen, faults.Frozen)
	l.recordFault("throttle", before.MilliCPU > 0, faults.MilliCPU > 0)
	l.post(func(in *inbox) { in.faults++ })
	return nil
}

func (l *podLoop) swapFaults(faults timeline.Faults) (before timeline.Faults) {
	l.stateMu.Lock()
	defer l.stateMu.Unlock()
	before, l.faults = l.faults, faults
	return before
}

func (l *podLoop) currentFaults() timeline.Faults {
	l.stateMu.Lock()
	defer l.stateMu.Unlock()
	return l.faults
}

func (l *podLoop) recordFault(name string, was, is bool) {
	switch {
	case is && !was:
		l.record(timeline.Record{Kind: timeline.FaultSet, Reason: name})
	case was && !is:
		l.record(timeline.Record{Kind: timeline.FaultCleared, Reason: name})
	}
}
