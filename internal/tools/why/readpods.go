package why

import (
	"cmp"
	"context"
	"slices"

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
	atOnce        = 8
)

// readPods adds what the snapshot's lists do not hold: timelines, nodes and the probes' answers.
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
		group.Go(func() error {
			if repeatProbes && i < probed && !p.gone && p.DeletionTimestamp == nil {
				c.repeatProbes(ctx, p)
			}
			troubled := p.DeletionTimestamp != nil || !kube.IsReady(p.Pod)
			if troubled && !p.gone && p.Spec.NodeName != "" && i < mostTimelines {
				if node, err := c.client.CoreV1().Nodes().Get(ctx, p.Spec.NodeName, metav1.GetOptions{}); err == nil {
					p.node = node // few may read nodes, and the answer seldom needs one
				}
			}
			withinLimit := i < mostTimelines || p.gone
			if s.recorded && withinLimit {
				return c.readTimeline(ctx, p)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if _, isPod := sub.object.(*corev1.Pod); isPod && sub.pods[0].UID == "" {
		return s.notFound(sub.target)
	}
	return nil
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
	}
	return nil
}
