package why

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Limits on the requests that one question makes. Pods beyond them are judged by their status and events.
const (
	mostTimelines = 30
	mostGone      = 10
	mostProbed    = 3
	mostLogs      = 10
	atOnce        = 8
)

// readPods adds what the snapshot's lists do not hold: timelines, nodes, logs and the probes' answers.
func (c *Cluster) readPods(ctx context.Context, s *snapshot, sub *subject, repeatProbes bool) error {
	gone := 0
	sub.pods = slices.DeleteFunc(sub.pods, func(p *pod) bool {
		if p.gone {
			gone++
		}
		return p.gone && gone > mostGone
	})
	probed := mostProbed
	if sub.target.Kind == "Pod" {
		probed = 1
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, p := range sub.pods {
		depth := reading{probes: repeatProbes && i < probed, logs: i < mostLogs, past: i < mostTimelines || p.gone}
		group.Go(func() error { return c.readPod(ctx, p, depth) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	c.readConfigChanges(ctx, s, sub.pods[:min(len(sub.pods), mostLogs)])
	if _, isPod := sub.object.(*corev1.Pod); isPod && sub.pods[0].UID == "" {
		return s.notFound(sub.target)
	}
	return nil
}

// reading says what to read of a pod.
type reading struct{ probes, logs, past bool }

func (c *Cluster) readPod(ctx context.Context, p *pod, depth reading) error {
	staying := !p.gone && p.DeletionTimestamp == nil
	if depth.probes && staying {
		c.repeatProbes(ctx, p)
	}
	if depth.logs && staying {
		c.readLogs(ctx, p)
	}
	if !depth.past {
		return nil
	}
	troubled := p.DeletionTimestamp != nil || !kube.IsReady(p.Pod)
	if troubled && !p.gone && p.Spec.NodeName != "" {
		if node, err := c.client.CoreV1().Nodes().Get(ctx, p.Spec.NodeName, metav1.GetOptions{}); err == nil {
			p.node = node // few may read nodes, and the answer seldom needs one
		}
	}
	if !p.snapshot.recorded {
		return nil
	}
	err := c.readTimeline(ctx, p)
	if err != nil || troubled || max(p.requests.failed, p.refusals.failed) < fewestErrors {
		return err
	}
	// The counts are totals, so only a second look shows whether requests still fail.
	before, refusedBefore := p.requests, p.refusals
	select {
	case <-time.After(secondLook):
	case <-ctx.Done():
		return ctx.Err()
	}
	err = c.readTimeline(ctx, p)
	p.lately, p.latelyRefused = p.requests.since(before), p.refusals.since(refusedBefore)
	return err
}

func (c *Cluster) readTimeline(ctx context.Context, p *pod) error {
	history, err := follow.Get(ctx, c.client, timeline.PodRef{Namespace: p.Namespace, Name: p.Name, UID: p.UID})
	switch {
	case apierrors.IsForbidden(err):
		p.snapshot.addNote("You may not get pods/timeline, so the past is known only from events.")
	case apierrors.IsNotFound(err): // no node has seen it
	case err != nil:
		return err
	default:
		p.records, p.recorded, p.UID = history.Records, true, cmp.Or(p.UID, history.UID)
		p.connections = history.Connections
		p.requests = requestCount{int(history.Requests), int(history.FailedRequests)}
		refused := int(history.RefusedConnections)
		p.refusals = requestCount{max(int(history.Connections), refused), refused}
	}
	return nil
}
