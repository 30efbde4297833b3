package restore

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

const unobserved = "its controller has not seen the change"

// tidyHistory deletes the drill's revisions once they have no pods, and gives the others their old numbers.
func (c *Change) tidyHistory(ctx context.Context, now *object) (string, error) {
	if c.record == nil || len(c.record.Trials) == 0 {
		return "", nil
	}
	if !now.observed() {
		return unobserved, nil
	}
	history, err := readHistory(ctx, c.client, now.view)
	if err != nil {
		return "", err
	}
	var current *revision
	template := templateDigest(now.view.Template)
	for i := range history {
		switch revision := &history[i]; {
		case revision.template == template:
			current = revision
		case slices.Contains(c.record.Trials, revision.template):
			pending, err := c.removeTrial(ctx, now, revision)
			if pending != "" || err != nil {
				return pending, err
			}
		}
	}
	if current == nil {
		return "", nil
	}
	return c.renumberCurrent(ctx, now, current, history)
}

func (r *record) past(revision *revision) (_ pastRevision, known bool) {
	at := slices.IndexFunc(r.History, func(past pastRevision) bool { return past.Name == revision.Name })
	if at < 0 {
		return pastRevision{}, false
	}
	return r.History[at], true
}

// removeTrial deletes a revision that the drill made. An old one that it only brought forward goes back in its place.
func (c *Change) removeTrial(ctx context.Context, now *object, trial *revision) (string, error) {
	inUse, err := c.vacate(ctx, now, trial)
	if inUse || err != nil {
		return "the drill's pods are being replaced: " + cmp.Or(now.view.Pending, "the last is stopping"), err
	}
	past, known := c.record.past(trial)
	switch {
	case !known:
		return trial.Name + " is still there", trial.delete(ctx, c.client)
	case past.Number != trial.number:
		return trial.Name + " is out of its place", trial.renumber(ctx, c.client, past, false)
	}
	return "", nil
}

// vacate reports whether a revision still has pods. It deletes those of a StatefulSet that are not ready,
// for which its controller would wait for ever (STS-2).
func (c *Change) vacate(ctx context.Context, now *object, trial *revision) (inUse bool, _ error) {
	if c.ref.IsDeployment() {
		return trial.scaledUp, nil
	}
	set, isStatefulSet := now.view.Object.(*appsv1.StatefulSet)
	inUse = isStatefulSet && set.Status.CurrentRevision == trial.Name
	api := c.client.CoreV1().Pods(c.ref.Namespace)
	pods, err := api.List(ctx, selecting(now.view))
	if err != nil {
		return false, err
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if !now.view.Owns(pod) || !trial.made(pod) {
			continue
		}
		inUse = true
		if isStatefulSet && !kube.IsReady(pod) && pod.DeletionTimestamp == nil {
			err := api.Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
			if goneIsFine(err) != nil {
				return true, err
			}
		}
	}
	return inUse, nil
}

// renumberCurrent leaves the number as it is if someone else's deploy has come between.
func (c *Change) renumberCurrent(
	ctx context.Context, now *object, current *revision, history []revision,
) (string, error) {
	past, known := c.record.past(current)
	overtaken := slices.ContainsFunc(history, func(other revision) bool {
		return other.Name != current.Name && other.number >= past.Number
	})
	if known && !overtaken && past.Number != current.number {
		return current.Name + " is out of its place", current.renumber(ctx, c.client, past, true)
	}
	deployment, isDeployment := now.view.Object.(*appsv1.Deployment)
	follows := isDeployment && !deployment.Spec.Paused
	if follows && now.Annotations[revisionAnnotation] != strconv.FormatInt(current.number, 10) {
		return "its controller has not taken the old revision number", nil
	}
	return "", nil
}
