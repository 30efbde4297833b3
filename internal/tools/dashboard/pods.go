package dashboard

import (
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/columns"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/lanes"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// restartIsNews is how long a restart counts against a pod. The kubelet forgets one after as long.
const restartIsNews = 10 * time.Minute

func addPod(cards map[ref]*card, history *follow.PodHistory) {
	key := ref{Namespace: history.Namespace}
	for _, owner := range possibleOwners(history) {
		if cards[owner] != nil {
			key = owner
			break
		}
	}
	if cards[key] == nil {
		cards[key] = &card{state: state{ref: key}}
	}
	c := cards[key]
	c.histories = append(c.histories, history)
	if !history.Gone {
		c.podLabels = append(c.podLabels, history.Object.Labels)
	}
}

// podNames say how each kind of workload names its pods.
var podNames = []struct {
	kind    string
	pattern *regexp.Regexp
}{
	{"statefulset", regexp.MustCompile(`^(.+)-\d+$`)},
	{"daemonset", regexp.MustCompile(`^(.+)-[a-z0-9]{5}$`)},
	{"job", regexp.MustCompile(`^(.+)-[a-z0-9]{5}$`)},
	{"deployment", regexp.MustCompile(`^(.+)-[a-z0-9]{5,10}-[a-z0-9]{5}$`)},
}

// possibleOwners goes by names alone, so that it works for a pod whose ReplicaSet is gone.
func possibleOwners(history *follow.PodHistory) (owners []ref) {
	pod := history.Object
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		if hashed && owner.Kind == "ReplicaSet" {
			return []ref{{pod.Namespace, "deployment", name}}
		}
		return []ref{{pod.Namespace, strings.ToLower(owner.Kind), owner.Name}}
	}
	for _, named := range podNames {
		if match := named.pattern.FindStringSubmatch(pod.Name); match != nil && history.Recalled {
			owners = append(owners, ref{pod.Namespace, named.kind, match[1]})
		}
	}
	return owners
}

// ailment is what is wrong with a pod. It is empty if nothing is.
type ailment struct {
	health health
	// words follow the pod's name, or a count of pods.
	words string
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func ailmentOf(history *follow.PodHistory, now time.Time) ailment {
	pod := history.Object
	if history.Gone || pod.DeletionTimestamp != nil || kube.IsFinished(pod) {
		return ailment{}
	}
	if isUnschedulable(pod) {
		return ailment{bad, "cannot be placed on any node"}
	}
	var worst ailment
	for _, status := range containerStatuses(pod) {
		if waiting := status.State.Waiting; waiting != nil && lanes.IsFailure(waiting.Reason) {
			return ailment{bad, "cannot run (" + waiting.Reason + ")"}
		}
		if found := restartsOf(status, now); found.health > worst.health {
			worst = found
		}
	}
	return worst
}

func isUnschedulable(pod *corev1.Pod) bool {
	return kube.PodCondition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

// restartsOf tells a container that keeps restarting, though it may be ready just now, from one that did so once.
func restartsOf(status corev1.ContainerStatus, now time.Time) ailment {
	last, ends := status.LastTerminationState.Terminated, status.RestartCount
	if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 { // its restart is yet to come
		last, ends = exit, ends+1
	}
	if last == nil || ends == 0 || now.Sub(last.FinishedAt.Time) > restartIsNews {
		return ailment{}
	}
	if last.Reason == "Unknown" || last.Reason == "ContainerStatusUnknown" { // it went down with its node
		return ailment{}
	}
	if ends > 1 && last.FinishedAt.Sub(last.StartedAt.Time) < restartIsNews {
		return ailment{bad, "restarted again and again"}
	}
	return ailment{busy, "restarted in the last 10 minutes"}
}

// judgePods adds what a workload's own status does not tell.
func (c *card) judgePods(now time.Time) {
	var found []ailment
	names := map[ailment][]string{}
	for _, history := range c.histories {
		a := ailmentOf(history, now)
		if c.Kind == "" && a.health == good {
			a = unownedAilment(history)
		}
		if a.health == good {
			continue
		}
		if names[a] == nil {
			found = append(found, a)
		}
		names[a] = append(names[a], history.Name)
	}
	for _, a := range found {
		subject := text.Count(len(names[a]), "pod")
		if len(names[a]) == 1 {
			subject = "Pod " + names[a][0]
		}
		c.say(a.health, "%s %s.", subject, a.words)
	}
}

// unownedAilment stands in for the counts of ready and failed pods that a workload would have.
func unownedAilment(history *follow.PodHistory) ailment {
	switch pod := history.Object; {
	case history.Gone || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded:
	case pod.Status.Phase == corev1.PodFailed:
		return ailment{bad, "failed"}
	case !kube.IsReady(pod):
		return ailment{busy, "cannot serve yet (not ready)"}
	}
	return ailment{}
}

// concern ranks the pods to keep when there is no room for all: the lowest first.
func concern(history *follow.PodHistory, now time.Time) int {
	switch {
	case ailmentOf(history, now).health != good:
		return 0
	case history.Gone || history.Object.Status.Phase == corev1.PodSucceeded:
		return 3
	case kube.IsReady(history.Object) && history.Object.DeletionTimestamp == nil:
		return 2
	}
	return 1
}

func note(history *follow.PodHistory) string {
	if history.Gone {
		return "gone"
	}
	words, restarts := columns.PodStatus(history.Object), int32(0)
	if words == string(corev1.PodRunning) {
		words = "not ready"
		if kube.IsReady(history.Object) {
			words = "ready"
		}
	}
	for _, status := range containerStatuses(history.Object) {
		restarts += status.RestartCount
	}
	if restarts > 0 {
		words += ", " + text.Count(restarts, "restart")
	}
	return words
}
