package lint

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

func (l *linter) checkRollout(w *graph.Workload) {
	for _, c := range containersOf(w) {
		if hasMovingTag(c.Image) {
			l.add(cause.MutableImageTag, w.Node, c.at.Child("image"),
				fmt.Sprintf("%s can name another image at each pod's start, so replicas can differ, "+
					"a new push starts no rollout, and a rollback changes 0 images", c.Image), generalRemedy)
		}
	}
	if written := writtenReplicas(w); written != nil && w.Autoscaler != nil {
		l.add(cause.ReplicasUnderAutoscaler, w.Node, specPath.Child("replicas"),
			fmt.Sprintf("each apply sets the count back to %s, while %s may be running up to %d",
				pods(int(*written)), w.Autoscaler.Name(), w.Autoscaler.Spec.MaxReplicas), generalRemedy)
	}
	replicas, hasScale := w.MinReplicas()
	if hasScale && replicas == 1 && len(w.Services) > 0 && len(w.Services[0].Selected) == 1 {
		l.add(cause.SingleReplica, w.Node, specPath.Child("replicas"),
			fmt.Sprintf("%s has 1 pod%s, so any eviction or crash leaves it with 0 until a new one is ready",
				w.Services[0].Name(), atMinimum(w)), generalRemedy)
	}
	if deployment, ok := w.Object.(*appsv1.Deployment); ok && replicas > 0 {
		l.checkStrategy(w, deployment.Spec.Strategy)
		l.checkDeadline(w, &deployment.Spec)
	}
}

func hasMovingTag(image string) bool {
	tag := image[strings.LastIndexByte(image, ':')+1:]
	moves := defaults.MeansLatest(image) ||
		slices.Contains([]string{"main", "master", "stable", "edge", "dev", "develop", "nightly"}, tag)
	return moves && !strings.Contains(image, "@")
}

// writtenReplicas is the count in the user's manifest, which a cluster remembers in an annotation.
func writtenReplicas(w *graph.Workload) *int32 {
	if w.Doc != nil {
		written, _ := graph.Replicas(w.Doc.Typed())
		return written
	}
	var applied struct {
		Spec struct{ Replicas *int32 }
	}
	if json.Unmarshal([]byte(w.Object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return nil
	}
	return applied.Spec.Replicas
}

func (l *linter) checkStrategy(w *graph.Workload, strategy appsv1.DeploymentStrategy) {
	switch rollout := rolloutOf(w); {
	case strategy.Type == appsv1.RecreateDeploymentStrategyType:
		if len(w.Services) > 0 && rollout != nil {
			l.add(cause.RecreateBehindService, w.Node, specPath.Child("strategy", "type"),
				fmt.Sprintf("each update stops all old pods first, so %s goes from %s to 0 for their shutdown (up to "+
					"%d s) and the new ones' start-up", w.Services[0].Name(), pods(rollout.Replicas), w.GraceSeconds()),
				generalRemedy)
		}
	case rollout != nil && rollout.FewestAvailable == 0:
		l.add(cause.RolloutTakesAll, w.Node, specPath.Child("strategy", "rollingUpdate", "maxUnavailable"),
			fmt.Sprintf("maxUnavailable comes to %d of %s%s, so an update can leave 0 available, "+
				"and a bad release stays that way", rollout.Replicas, pods(rollout.Replicas), atMinimum(w)),
			generalRemedy)
	}
}

func (l *linter) checkDeadline(w *graph.Workload, spec *appsv1.DeploymentSpec) {
	if spec.ProgressDeadlineSeconds == nil {
		return
	}
	soonest, allowed := 0, 0
	for _, c := range containersOf(w) {
		for _, p := range c.probes() {
			if p.kind != "liveness" {
				soonest = max(soonest, int(p.InitialDelaySeconds))
			}
		}
		if span := c.startupAllowed(); span != nil {
			allowed = max(allowed, span.Max)
		}
	}
	deadline, at := int(*spec.ProgressDeadlineSeconds), specPath.Child("progressDeadlineSeconds")
	remedy := fmt.Sprintf("raise progressDeadlineSeconds to %d or more", max(soonest, allowed)+60)
	if deadline < soonest {
		l.add(cause.ProgressDeadlineTooShort, w.Node,
			at, fmt.Sprintf("no pod can be ready before %d s, so every rollout is reported as failed after %d s",
				soonest, deadline), remedy)
	} else if deadline < allowed {
		l.add(errorOnlyIf(false, cause.ProgressDeadlineTooShort), w.Node,
			at, fmt.Sprintf("the probes allow a start-up of %d s, but a rollout is reported as failed after %d s",
				allowed, deadline), remedy)
	}
}
