package dashboard

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// workloads returns a card, without its pods, for each workload.
func (d *Dashboard) workloads() map[ref]*card {
	cards := map[ref]*card{}
	add := func(
		kind string, object metav1.Object, template *corev1.PodTemplateSpec, ready, updated, wanted int32,
	) *card {
		c := &card{
			ref: ref{object.GetNamespace(), kind, object.GetName()}, podLabels: []map[string]string{template.Labels},
			Health: good, Status: fmt.Sprintf("%d of %d ready", ready, wanted), Updated: updated, Wanted: wanted,
		}
		if ready == 0 && wanted > 0 {
			c.Health = bad
		} else if ready < wanted {
			c.Health = busy
		}
		cards[c.ref] = c
		return c
	}
	for _, o := range d.deployments() {
		c := add("deployment", o, &o.Spec.Template, o.Status.ReadyReplicas,
			o.Status.UpdatedReplicas, ptr.Deref(o.Spec.Replicas, 1))
		stuck := slices.ContainsFunc(o.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Reason == "ProgressDeadlineExceeded"
		})
		switch {
		case o.Spec.Paused:
			c.rolling("paused", busy)
		case stuck:
			c.rolling("rollout stuck", bad)
		case o.Status.UpdatedReplicas < o.Status.Replicas:
			c.rolling("rolling out", busy)
		}
	}
	for _, o := range d.statefulSets() {
		c := add("statefulset", o, &o.Spec.Template, o.Status.ReadyReplicas,
			o.Status.UpdatedReplicas, ptr.Deref(o.Spec.Replicas, 1))
		if o.Status.UpdatedReplicas < o.Status.Replicas {
			c.rolling("rolling out", busy)
		}
	}
	for _, o := range d.daemonSets() {
		c := add("daemonset", o, &o.Spec.Template, o.Status.NumberReady,
			o.Status.UpdatedNumberScheduled, o.Status.DesiredNumberScheduled)
		if o.Status.UpdatedNumberScheduled < o.Status.CurrentNumberScheduled {
			c.rolling("rolling out", busy)
		}
	}
	for _, o := range d.jobs() {
		c := add("job", o, &o.Spec.Template, 0, 0, 0)
		c.Status = fmt.Sprintf("%d active, %d succeeded, %d failed",
			o.Status.Active, o.Status.Succeeded, o.Status.Failed)
		if slices.ContainsFunc(o.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
		}) {
			c.Health = bad
		}
	}
	return cards
}

func (c *card) rolling(words string, m health) {
	c.Rollout, c.Health = fmt.Sprintf("%s: %d of %d updated", words, c.Updated, c.Wanted), min(c.Health, m)
}
