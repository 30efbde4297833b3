package scenario

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

func needsDependency(s *Setup) string {
	if s.Dependency == nil {
		return "no --dependency was given"
	}
	return ""
}

// failsWithDependency allows requests to fail that need the dependency, and no more than that.
func failsWithDependency(f diagnose.Impact) bool { return f.Restart || f.NeedlesslyUnready }

func (s *Setup) outageLength() time.Duration {
	if s.Outage > 0 {
		return s.Outage
	}
	return s.slowestReaction() + s.Lag
}

func (s *scenarioRun) beginDependencyFault(ctx context.Context) error {
	if err := s.awaitLiveness(ctx); err != nil {
		return err
	}
	if s.Dependency.Replicas == 0 {
		return inconclusive(s.Dependency.String() + " has no replicas to disrupt")
	}
	s.disrupt()
	s.seen.Away.From = s.seen.Since
	return nil
}

// endureDependencyFault watches the target until the fault has lasted long enough, and then ends it.
func (s *scenarioRun) endureDependencyFault(ctx context.Context) error {
	done := func() bool {
		s.askUnreadyPod(ctx)
		return s.allStopped()
	}
	// The probes get their real time. Only the routes' lag after it may be shortened.
	stopped, err := s.pollUntil(ctx, cmp.Or(s.Outage, s.slowestReaction()), done)
	if err == nil && !stopped && s.Outage == 0 {
		s.probesAreDone = true
		err = s.outlastLag(ctx, done)
		s.probesAreDone = false
	}
	if err != nil {
		return err
	}
	s.step("%s: bring %s back", s.result.Name, s.Dependency.Ref)
	err = s.restore(ctx)
	s.seen.Away.To = time.Now()
	return err
}

// askUnreadyPod finds out, when readiness has emptied the Service, whether a pod could still answer the load.
func (s *scenarioRun) askUnreadyPod(ctx context.Context) {
	live := s.live()
	if !s.loaded || s.seen.Unready != diagnose.SomeReady || len(s.readyPods()) > 0 || len(live) == 0 {
		return
	}
	if s.AskPod == nil {
		s.seen.Unready = diagnose.UnreadyNotAsked
		return
	}
	s.seen.Unready = diagnose.UnreadyFails
	for _, path := range s.AskPod(ctx, live[0].Object).Paths {
		if path.Sent > 0 && path.Lost == 0 {
			s.seen.Unready = diagnose.UnreadyAnswers
			return
		}
		// An Ingress may rewrite the path, so the pod need not know it.
		if s.Proxied && path.Statuses[http.StatusNotFound] > 0 {
			s.seen.Unready = diagnose.UnreadyNotAsked
		}
	}
}

// allStopped reports whether every pod has been restarted, so that a longer fault would show no more.
func (s *scenarioRun) allStopped() bool {
	return s.Outage == 0 && !slices.ContainsFunc(s.live(), func(pod follow.PodHistory) bool {
		_, stopped := pod.First(timeline.ContainerStopping, s.seen.Since)
		_, exited := pod.First(timeline.ContainerExited, s.seen.Since)
		return !stopped && !exited
	})
}

func (s *scenarioRun) dependencyPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := s.Client.CoreV1().Pods(s.Dependency.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: s.Dependency.Selector.String(),
	})
	if err != nil {
		return nil, err
	}
	return pick.If(pods.Items, func(pod corev1.Pod) bool { return s.Dependency.Owns(&pod) }), nil
}
