package drill

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

func containerNamed(spec *corev1.PodSpec, name string) *corev1.Container {
	for container := range kube.Containers(spec) {
		if container.Name == name {
			return container
		}
	}
	return &spec.Containers[0]
}

// startupMilliCPU is by default the container's request, which is all that a crowded node owes it.
func (d *Drill) startupMilliCPU() int64 {
	const least, unspecified = 100, 250
	resources := containerNamed(&d.target.Template.Spec, d.container()).Resources
	request, limit := resources.Requests.Cpu().MilliValue(), resources.Limits.Cpu().MilliValue()
	switch {
	case d.options.StartupMilliCPU > 0:
		return d.options.StartupMilliCPU
	case limit > 0 && (request == 0 || request >= limit):
		return max(limit/2, 10)
	case request > 0 && limit > 0:
		return max(request, min(least, limit/2))
	case request > 0:
		return max(request, least)
	default:
		return unspecified
	}
}

func (s *scene) throttle(w *workload.Workload) {
	milli := s.startupMilliCPU()
	if s.recorded {
		metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, kube.ThrottleAnnotation, strconv.FormatInt(milli, 10))
		return
	}
	restart(w)
	resources := &containerNamed(&w.Template.Spec, s.container()).Resources
	limit := *resource.NewMilliQuantity(milli, resource.DecimalSI)
	if resources.Limits == nil {
		resources.Limits = corev1.ResourceList{}
	}
	resources.Limits[corev1.ResourceCPU] = limit
	if resources.Requests.Cpu().MilliValue() > milli {
		resources.Requests[corev1.ResourceCPU] = limit
	}
}

func (s *scene) startup(ctx context.Context) (err error) {
	s.result.StartupBudget = report.SecondsOf(startupBudget(containerNamed(&s.target.Template.Spec, s.container())))
	s.disrupt()
	defer func() { err = s.unstick(err) }()
	if s.result.Startup, err = s.startCold(ctx, restart); err != nil || s.result.Startup == nil {
		return err
	}
	throttled := time.Now()
	if s.result.ThrottledStartup, err = s.startCold(ctx, s.throttle); err != nil || s.result.ThrottledStartup == nil {
		return err
	}
	if s.recorded &&
		!slices.ContainsFunc(s.stories, func(story follow.PodHistory) bool {
			_, ok := story.First(timeline.FaultSet, throttled)
			return ok
		}) {
		s.result.ThrottledStartup = nil
		return inconclusive("the start with less CPU could not be done, since this machine cannot limit a pod's CPU; " +
			"see `evenkeel doctor`")
	}
	budget, took := s.result.StartupBudget, max(*s.result.Startup, *s.result.ThrottledStartup)
	if budget != nil && took > *budget*2/3 {
		s.result.Notes = append(s.result.Notes,
			fmt.Sprintf("The slower start used %s of the %s that the probes allow.", took, *budget))
	}
	return nil
}

// startCold changes the template, and returns how long the first new pod took to come up, or nil if it did not.
func (s *scene) startCold(ctx context.Context, edit func(*workload.Workload)) (*report.Seconds, error) {
	from := time.Now()
	if err := s.change(ctx, s.target.Ref, edit); err != nil {
		return nil, err
	}
	var took *time.Duration
	var err error
	s.seen.Unsettled, err = s.await(ctx, "", func() string {
		for _, story := range s.live() {
			_, isNew := story.First(timeline.PodCreated, from)
			if !isNew || story.Object.Annotations[restartedAt] != s.current.Template.Annotations[restartedAt] ||
				story.Object.Annotations[kube.ThrottleAnnotation] != s.current.Template.Annotations[kube.ThrottleAnnotation] {
				continue
			}
			if restarted(story) {
				return ""
			}
			if up, ok := s.cameUp(story); ok {
				took = &up
				return ""
			}
		}
		return "no new pod is up"
	})
	return report.SecondsOf(took), err
}

func restarted(story follow.PodHistory) bool {
	return slices.ContainsFunc(story.Records, func(r timeline.Record) bool {
		return r.Kind == timeline.ContainerStopping && r.Reason != timeline.StopDeleted ||
			r.Kind == timeline.ContainerExited && r.ExitCode != 0 && story.Object.DeletionTimestamp == nil
	})
}

// cameUp returns a pod's start-up time, once no probe can kill it for being slow any more.
func (s *scene) cameUp(story follow.PodHistory) (time.Duration, bool) {
	ready, isReady := story.First(timeline.PodReady, time.Time{})
	if !isReady || s.witness.silent(story.Object) {
		return 0, false
	}
	container := containerNamed(&story.Object.Spec, s.container())
	var started time.Time
	up, alive := ready.Time, container.LivenessProbe == nil || container.StartupProbe != nil
	for _, record := range story.Records {
		if record.Container == container.Name && record.Kind == timeline.ContainerStarted {
			started = record.Time
		} else if record.Container == container.Name &&
			record.Kind == timeline.ProbePassed && record.Reason == "liveness" {
			alive = true
		}
	}
	if budget := startupBudget(container); !alive && !s.recorded {
		alive = container.ReadinessProbe != nil || time.Since(started) > *budget+reactionTime(container.LivenessProbe)
	}
	checks, _ := s.witness.of(story.UID)
	for _, check := range checks {
		if check.Open {
			if check.Began.After(up) {
				up = check.Began
			}
			break
		}
	}
	return up.Sub(started), alive && !started.IsZero()
}

// startupBudget is the least time that the probes give a start (PROBE-4, 5), or nil if there is no limit.
func startupBudget(container *corev1.Container) *time.Duration {
	probe := container.StartupProbe
	if probe == nil {
		probe = container.LivenessProbe
	}
	if probe == nil {
		return nil
	}
	return new(time.Duration(probe.InitialDelaySeconds+(probe.FailureThreshold-1)*probe.PeriodSeconds) * time.Second)
}
