package node

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

const (
	// backlogLimit is how many reports may wait for a slow disk before the oldest is dropped.
	backlogLimit = 8
	// addressHold is how long a report of the pod's address waits to share a write with its first container's start.
	addressHold = 250 * time.Millisecond
)

var errNoLongerOurs = errors.New("the pod was replaced, or its node has failed")

// publisher writes a pod's reports to its status, in order, so that no signal or start waits for the disk.
type publisher struct {
	*worker
	poke chan struct{}

	mu      sync.Mutex
	latest  *lifecycle.Report
	backlog []*lifecycle.Report
	held    *time.Timer
	flushes []chan struct{}

	// These are run's own.
	ready      bool // the Ready condition as last recorded
	overridden bool // whether routes follow the reports in place of the status
}

func newPublisher(w *worker) *publisher {
	return &publisher{worker: w, poke: make(chan struct{}, 1), ready: kube.IsReady(w.latestPod())}
}

// offer queues a report if it says anything new.
func (p *publisher) offer(report lifecycle.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.latest != nil && reflect.DeepEqual(report, *p.latest) {
		return
	}
	if p.held != nil {
		p.held.Stop()
		p.held = nil
	}
	if p.latest != nil && report.SandboxReady && !p.latest.SandboxReady {
		p.held = time.AfterFunc(addressHold, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.held = nil
			signal(p.poke)
		})
	} else {
		p.backlog = append(p.backlog[max(len(p.backlog)-backlogLimit, 0):], &report)
		signal(p.poke)
	}
	p.latest = &report
}

// recheck compares the latest report with the pod again, since readiness gates are other writers'.
func (p *publisher) recheck() { signal(p.poke) }

// flush waits until every report has been written, or a write has failed.
func (p *publisher) flush(ctx context.Context) {
	done := make(chan struct{})
	p.mu.Lock()
	p.flushes = append(p.flushes, done)
	p.mu.Unlock()
	signal(p.poke)
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (p *publisher) run(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			if p.read().nodeFailed {
				p.endOverride()
			}
			return
		case <-p.poke:
		case <-retry:
		}
		reports, flushes := p.take()
		var err error
		for _, report := range reports {
			if err = p.write(report); err != nil {
				p.logFailure(ctx, "write the pod's status", err)
				retry = time.After(retryWrite)
				break
			}
		}
		if err != nil {
			p.overrideReadiness(reports[len(reports)-1])
		} else if len(reports) > 0 {
			p.endOverride()
		}
		for _, done := range flushes {
			close(done)
		}
	}
}

// overrideReadiness keeps the pod's routes true to a report that could not be written, as on a full disk.
func (p *publisher) overrideReadiness(report *lifecycle.Report) {
	status := report.Status(p.latestPod(), addressing.Gateway.String(), time.Now())
	ready := kube.IsReady(&corev1.Pod{Status: status})
	p.recordReadiness(ready)
	if traffic := p.node.config.Traffic; traffic != nil {
		traffic.OverrideReadiness(p.ref.UID, &ready)
		p.overridden = true
	}
}

func (p *publisher) endOverride() {
	if p.overridden {
		p.node.config.Traffic.OverrideReadiness(p.ref.UID, nil)
		p.overridden = false
	}
}

func (p *publisher) take() (reports []*lifecycle.Report, flushes []chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	reports, flushes = p.backlog, p.flushes
	p.backlog, p.flushes = nil, nil
	if len(reports) == 0 && p.latest != nil && p.held == nil {
		reports = append(reports, p.latest)
	}
	return reports, flushes
}

func (p *publisher) write(report *lifecycle.Report) error {
	pods, hostIP := p.node.registry.Pods, addressing.Gateway.String()
	pod, found := pods.Get(p.ref.Namespace, p.ref.Name)
	if !found || pod.UID != p.ref.UID {
		return nil
	}
	if status := report.Status(pod, hostIP, time.Now()); !equality.Semantic.DeepEqual(status, pod.Status) {
		p.recordReadiness(kube.IsReady(&corev1.Pod{Status: status}))
		var err error
		pod, err = pods.UpdateStatus(pod.Namespace, pod.Name, func(pod *corev1.Pod) error {
			if pod.UID != p.ref.UID || p.read().nodeFailed {
				return errNoLongerOurs
			}
			pod.Status = report.Status(pod, hostIP, time.Now())
			return nil
		})
		if errors.Is(err, errNoLongerOurs) || apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	// TERM-5: the final status is followed by the deletion.
	final := report.Phase == corev1.PodSucceeded || report.Phase == corev1.PodFailed
	if grace := pod.DeletionGracePeriodSeconds; final && grace != nil && *grace > 0 {
		return p.node.deletePod(pod)
	}
	return nil
}

func (p *publisher) recordReadiness(ready bool) {
	switch {
	case ready && !p.ready:
		p.record(timeline.Record{Kind: timeline.PodReady})
	case !ready && p.ready:
		p.record(timeline.Record{Kind: timeline.PodUnready})
	}
	p.ready = ready
}
