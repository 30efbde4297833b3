package lint

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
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
	if hasScale && replicas == 1 {
		l.checkSingleReplica(w)
	}
	if deployment, ok := w.Object.(*appsv1.Deployment); ok && replicas > 0 {
		l.checkStrategy(w, deployment)
		l.checkRoomToSurge(w, deployment)
		l.checkDeadline(w, &deployment.Spec)
	}
}

func (l *linter) checkSingleReplica(w *graph.Workload) {
	if len(w.Services) == 0 || len(w.Services[0].Selected) != 1 {
		return
	}
	n := l.natureOf(w)
	servesUsers := slices.ContainsFunc(containersOf(w), func(c *container) bool { return !c.servesOnlyMetrics() })
	remedy := n.moreReplicas()
	if remedy == generalRemedy && w.Autoscaler != nil {
		remedy = "set the autoscaler's minReplicas to 2 or more"
	}
	expected := n.cannotMultiply() || n.leads || !servesUsers
	l.add(infoIf(expected, cause.SingleReplica), w.Node, specPath.Child("replicas"),
		fmt.Sprintf("%s has 1 pod%s, so any eviction or crash leaves it with 0 until a new one is ready",
			w.Services[0].Name(), atMinimum(w)), remedy)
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

func (l *linter) checkStrategy(w *graph.Workload, d *appsv1.Deployment) {
	rollout, n := rolloutOf(w), l.natureOf(w)
	if rollout.FewestAvailable > 0 {
		return
	}
	holdsData := n.store != "" || slices.ContainsFunc(l.unsharedVolumes(w), isClaim)
	deliberate, remedy := true, ""
	switch {
	case holdsData:
		remedy = "accept the gap and have its clients retry: two of its pods at once could harm its data"
	case n.singleton != "":
		remedy = "nothing, if it must run alone; if not, use a rolling update with maxUnavailable: 0 and maxSurge: 1"
	case n.leads:
		remedy = "nothing, if its work can wait for the new leader"
	case rollout.Replicas == 1 && needsOwnNode(d):
		remedy = "if the cluster always has a spare node, use maxUnavailable: 0 and maxSurge: 1"
	case needsOwnNode(d):
		deliberate, remedy = false, "use a rolling update with maxUnavailable: 1"
	default:
		deliberate = false
		remedy = "if two versions may run side by side, use a rolling update with maxUnavailable: 0 and maxSurge: 1"
	}
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		if len(w.Services) > 0 {
			l.add(infoIf(deliberate, cause.RecreateBehindService), w.Node, specPath.Child("strategy", "type"),
				fmt.Sprintf("each update stops all old pods first, so %s goes from %s to 0 for their shutdown (up to "+
					"%d s) and the new ones' start-up", w.Services[0].Name(), pods(rollout.Replicas), w.GraceSeconds()),
				remedy)
		}
		return
	}
	message := fmt.Sprintf("maxUnavailable comes to %d of %s%s, so an update can leave 0 available, "+
		"and a bad release stays that way", rollout.Replicas, pods(rollout.Replicas), atMinimum(w))
	if n.store != "" && mountsClaim(w) { // a rolling update does not wait for a terminating pod
		message += "; yet the new pod can start while the old one still has the data open"
		deliberate, remedy = false, "set strategy: {type: Recreate}, which waits until the old pod has gone"
	}
	l.add(infoIf(deliberate, cause.RolloutTakesAll), w.Node,
		specPath.Child("strategy", "rollingUpdate", "maxUnavailable"), message, remedy)
}

// needsOwnNode reports whether a new pod cannot run beside an old one, so that a surge may find no room.
func needsOwnNode(d *appsv1.Deployment) bool {
	spec := &d.Spec.Template.Spec
	for c := range kube.Containers(spec) {
		if slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }) {
			return true
		}
	}
	return spec.HostNetwork || role.KeptApartBy(d) != ""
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
		l.add(infoIf(true, cause.ProgressDeadlineTooShort), w.Node,
			at, fmt.Sprintf("the probes allow a start-up of %d s, but a rollout is reported as failed after %d s",
				allowed, deadline), remedy)
	}
}
