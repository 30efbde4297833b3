package dashboard

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// workloads returns a card, without its pods, for each workload.
func (m *moment) workloads() map[ref]*card {
	cards := map[ref]*card{}
	add := func(kind string, object kube.Object) *card {
		template, _ := kube.PodTemplate(object)
		c := &card{podLabels: []map[string]string{template.Labels}}
		c.ref = ref{object.GetNamespace(), kind, object.GetName()}
		cards[c.ref] = c
		return c
	}
	for _, o := range all[*appsv1.Deployment](m) {
		c := add("deployment", o)
		c.count(o.Status.ReadyReplicas, o.Status.UpdatedReplicas, ptr.Deref(o.Spec.Replicas, 1))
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
		for _, condition := range o.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
				c.say(bad, "Its pods cannot be made: %s.", condition.Message)
			}
		}
		m.describeRelease(c, o)
	}
	for _, o := range all[*appsv1.StatefulSet](m) {
		c := add("statefulset", o)
		c.count(o.Status.ReadyReplicas, o.Status.UpdatedReplicas, ptr.Deref(o.Spec.Replicas, 1))
		if o.Status.UpdatedReplicas < o.Status.Replicas {
			c.rolling("rolling out", busy)
		}
	}
	for _, o := range all[*appsv1.DaemonSet](m) {
		c := add("daemonset", o)
		c.count(o.Status.NumberReady, o.Status.UpdatedNumberScheduled, o.Status.DesiredNumberScheduled)
		if o.Status.UpdatedNumberScheduled < o.Status.CurrentNumberScheduled {
			c.rolling("rolling out", busy)
		}
	}
	for _, o := range all[*batchv1.Job](m) {
		add("job", o).describeJob(o)
	}
	return cards
}

func (c *card) count(ready, updated, wanted int32) {
	c.Status, c.Updated, c.Wanted = fmt.Sprintf("%d of %d ready", ready, wanted), updated, wanted
	c.down = ready == 0 && wanted > 0
	if c.down {
		c.worsen(bad)
	} else if ready < wanted {
		c.worsen(busy)
	}
}

func (c *card) rolling(words string, h health) {
	c.Rollout = fmt.Sprintf("%s: %d of %d updated", words, c.Updated, c.Wanted)
	c.worsen(h)
}

func (c *card) describeJob(job *batchv1.Job) {
	status := job.Status
	c.Status = fmt.Sprintf("%d active, %d succeeded, %d failed", status.Active, status.Succeeded, status.Failed)
	if status.Failed > 0 && status.CompletionTime == nil {
		c.worsen(busy)
	}
	for _, condition := range status.Conditions {
		if condition.Type == batchv1.JobFailed && condition.Status == corev1.ConditionTrue {
			c.say(bad, "It has failed (%s).", condition.Reason)
		}
	}
}
