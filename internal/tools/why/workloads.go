package why

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

func (s *snapshot) diagnoseWorkload(object kube.Object, pods []*pod) (state string, found []Finding) {
	const counts = "%d of %d ready, %d up to date"
	short := false
	switch o := object.(type) {
	case *appsv1.Deployment:
		wanted := ptr.Deref(o.Spec.Replicas, 1)
		state = fmt.Sprintf(counts, o.Status.ReadyReplicas, wanted, o.Status.UpdatedReplicas)
		found = s.failedCanary(o)
		if len(found) == 0 {
			found = s.deploymentRollout(o, pods)
		}
		short = o.Status.UpdatedReplicas < wanted
	case *appsv1.StatefulSet:
		wanted := ptr.Deref(o.Spec.Replicas, 1)
		state = fmt.Sprintf(counts, o.Status.ReadyReplicas, wanted, o.Status.UpdatedReplicas)
		found = statefulSetRollout(o, pods)
		short = o.Status.Replicas < wanted
	case *appsv1.DaemonSet:
		wanted := o.Status.DesiredNumberScheduled
		state = fmt.Sprintf(counts, o.Status.NumberReady, wanted, o.Status.UpdatedNumberScheduled)
		short = len(pods) < int(wanted)
		if o.Status.UpdatedNumberScheduled < wanted && !short {
			found = append(found,
				waitingRollout(o.Status.UpdatedNumberScheduled, wanted,
					o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType))
		}
	case *appsv1.ReplicaSet:
		wanted := ptr.Deref(o.Spec.Replicas, 1)
		state, short = fmt.Sprintf("%d of %d ready", o.Status.ReadyReplicas, wanted), o.Status.Replicas < wanted
	case *batchv1.Job:
		state, found = jobState(o)
		short = o.Status.Active == 0 && len(o.Status.Conditions) == 0
	case *batchv1.CronJob:
		state, found = s.cronJobState(o)
	}
	if short {
		found = append(s.refusal(object), found...)
	}
	return state, found
}

// refusal finds the API's reason for not creating a workload's pods.
func (s *snapshot) refusal(workload kube.Object) []Finding {
	message := ""
	if deployment, ok := workload.(*appsv1.Deployment); ok {
		message = deploymentCondition(deployment, appsv1.DeploymentReplicaFailure).Message
	} else if event := s.lastEvent(workload.GetUID(), "FailedCreate", "SuccessfulCreate"); event != nil &&
		event.Reason == "FailedCreate" {
		message = event.Message
	}
	if message == "" {
		return nil
	}
	f := newFinding(cause.PodsRefused, "The API refuses to create its pods.")
	f.note("The API says: %s", message)
	return []Finding{f}
}

func deploymentCondition(d *appsv1.Deployment, kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	for _, condition := range d.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return appsv1.DeploymentCondition{}
}

const revisionAnnotation = "deployment.kubernetes.io/revision"

func (s *snapshot) deploymentRollout(d *appsv1.Deployment, pods []*pod) []Finding {
	wanted, revision := ptr.Deref(d.Spec.Replicas, 1), d.Annotations[revisionAnnotation]
	var newReady, oldReady, oldPods int32
	hasOld := false
	for _, set := range all[*appsv1.ReplicaSet](s) {
		switch {
		case !metav1.IsControlledBy(set, d):
		case set.Annotations[revisionAnnotation] == revision:
			newReady += set.Status.ReadyReplicas
		default:
			hasOld, oldReady, oldPods = true, oldReady+set.Status.ReadyReplicas, oldPods+set.Status.Replicas
		}
	}
	progress := deploymentCondition(d, appsv1.DeploymentProgressing)
	undo := fmt.Sprintf("Fix the new pods, or go back with `kubectl rollout undo -n %s deployment/%s`.",
		d.Namespace, d.Name)
	if !hasOld {
		undo = "Fix the pods; there is no earlier revision to go back to."
	}
	_, mayTake := kube.RolloutLimits(d.Spec.Strategy, int(wanted))
	var f Finding
	switch {
	case d.Spec.Paused && d.Status.UpdatedReplicas < wanted:
		f = newFinding(cause.RolloutPaused, "The rollout is paused, so changes to the template reach no pod.").
			withRemedy(fmt.Sprintf("Run `kubectl rollout resume -n %s deployment/%s`.", d.Namespace, d.Name))
		f.note("%d of %s have the current template.", d.Status.UpdatedReplicas, text.Count(wanted, "pod"))
		return []Finding{f}
	case d.Spec.Paused, wanted == 0, progress.Reason == "NewReplicaSetAvailable" && oldPods == 0:
		return nil
	case oldReady >= wanted && mayTake == 0 && lockedOut(d, pods):
		f = newFinding(cause.NoRoomToSurge, "The rollout is locked: anti-affinity keeps the new pod away from the "+
			"old ones, and no old pod may go before a new one is ready.")
		f.note("The pods must differ in %s, and maxUnavailable %s comes to 0 of %s.",
			role.KeptApartBy(d), d.Spec.Strategy.RollingUpdate.MaxUnavailable, text.Count(wanted, "replica"))
	case hasOld && oldPods == 0 && newReady == 0 && mayTake == int(wanted):
		f = newFinding(cause.RolloutTakesAll,
			"The rollout took every old pod away before a new one was ready, so nothing serves.").
			withRemedy(undo)
		if role.NoOverlap(d, &d.Spec.Template.Spec, int(wanted)) == "" {
			f.Remedy += " Then use a rolling update with maxUnavailable: 0."
		}
		if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
			f.note("The strategy has maxUnavailable %s and maxSurge %s, for %s.",
				rolling.MaxUnavailable, rolling.MaxSurge, text.Count(wanted, "replica"))
		} else {
			f.note("The strategy is Recreate.")
		}
	case progress.Reason == "ProgressDeadlineExceeded":
		f = newFinding(cause.RolloutStuck,
			fmt.Sprintf("The rollout is stuck: it made no progress for its deadline of %d s. "+
				"Nothing rolls it back by itself.", ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0))).
			withRemedy(undo)
	case hasOld && newReady >= wanted:
		f = newFinding(cause.RolloutWaiting, "The new pods are ready, and the rollout has yet to finish.").
			withRemedy("Wait: it ends when they have been ready for minReadySeconds and the old pods have gone.")
	case hasOld:
		f = newFinding(cause.RolloutWaiting, "The rollout is waiting for its new pods to be available.").
			withRemedy(undo + " If they are only starting, wait.")
	default:
		return nil
	}
	f.note("Revision %s has %d of %s ready, and older revisions have %d.",
		revision, newReady, text.Count(wanted, "pod"), oldReady)
	if s.awaitsCanary(d) {
		f.note("Its first new pod is a canary: the rollout goes on once that pod's answers have been judged.")
	}
	if !progress.LastUpdateTime.IsZero() && f.ID == cause.RolloutWaiting.Why {
		f.note("It last made progress %s ago.", span(s.now.Sub(progress.LastUpdateTime.Time)))
	}
	return []Finding{f}
}

// lockedOut reports whether the scheduler turns a pod away for the Deployment's anti-affinity to itself.
func lockedOut(d *appsv1.Deployment, pods []*pod) bool {
	leaving := slices.ContainsFunc(pods, func(p *pod) bool { return p.DeletionTimestamp != nil }) // it frees a node
	return role.KeptApartBy(d) != "" && !leaving && slices.ContainsFunc(pods, func(p *pod) bool {
		refusal := kube.PodCondition(p.Pod, corev1.PodScheduled).Message
		return p.Spec.NodeName == "" && strings.Contains(refusal, "anti-affinity")
	})
}

func statefulSetRollout(set *appsv1.StatefulSet, pods []*pod) []Finding {
	onDelete := set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	for _, p := range pods { // STS-2
		revision := p.Labels[appsv1.StatefulSetRevisionLabel]
		if revision != set.Status.UpdateRevision && revision != set.Status.CurrentRevision &&
			!kube.IsReady(p.Pod) && p.DeletionTimestamp == nil {
			f := newFinding(cause.StalePod,
				fmt.Sprintf("Pod %s is of a revision that has since been replaced, "+
					"and the StatefulSet waits for it to be ready before it replaces anything.", p.Name)).
				withRemedy(fmt.Sprintf("Run `kubectl delete pod -n %s %s`. It comes back with the current template.",
					p.Namespace, p.Name))
			f.Pods = []string{p.Name}
			f.note("It has revision %s, and the template is %s.", revision, set.Status.UpdateRevision)
			return []Finding{f}
		}
	}
	wanted := ptr.Deref(set.Spec.Replicas, 1)
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		wanted -= ptr.Deref(rolling.Partition, 0)
	}
	if set.Status.UpdateRevision != set.Status.CurrentRevision && set.Status.UpdatedReplicas < wanted {
		return []Finding{waitingRollout(set.Status.UpdatedReplicas, wanted, onDelete)}
	}
	return nil
}

func waitingRollout(updated, wanted int32, onDelete bool) Finding {
	f := newFinding(cause.RolloutWaiting,
		"The rollout replaces the next pod only when those before it are ready.")
	if onDelete {
		f.Cause = "The update strategy is OnDelete, so a pod gets the new template only when it is deleted."
		f.Remedy = "Delete the old pods one by one, or use RollingUpdate."
	}
	f.note("%d of %s have the current template.", updated, text.Count(wanted, "pod"))
	return f
}

func jobState(job *batchv1.Job) (state string, found []Finding) {
	state = fmt.Sprintf("%d active, %d succeeded, %d failed",
		job.Status.Active, job.Status.Succeeded, job.Status.Failed)
	if ptr.Deref(job.Spec.Suspend, false) {
		state = "suspended, " + state
	}
	for _, condition := range job.Status.Conditions {
		if condition.Type == batchv1.JobFailed && condition.Status == corev1.ConditionTrue {
			f := newFinding(cause.JobFailed,
				fmt.Sprintf("Job %s has failed (%s), and starts no more pods.", job.Name, condition.Reason))
			f.note("The controller says: %s", condition.Message)
			found = append(found, f)
		}
	}
	return state, found
}

func (s *snapshot) latestJob(cron metav1.Object) (latest *batchv1.Job) {
	for _, job := range all[*batchv1.Job](s) {
		isLatest := latest == nil || latest.CreationTimestamp.Before(&job.CreationTimestamp)
		if isLatest && metav1.IsControlledBy(job, cron) {
			latest = job
		}
	}
	return latest
}

func (s *snapshot) cronJobState(cron *batchv1.CronJob) (state string, found []Finding) {
	state = "no Job on record"
	if latest := s.latestJob(cron); latest != nil {
		state, found = jobState(latest)
		state = "its latest Job has " + state
	}
	if ptr.Deref(cron.Spec.Suspend, false) {
		state = "suspended; " + state
	}
	return state, found
}
