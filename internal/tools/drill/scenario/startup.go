package scenario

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
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Startup starts a pod cold, and again with less CPU.
var Startup = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "startup", Began: "the cold start began", Fault: diagnose.ColdStart,
		Fails: func(f diagnose.Impact) bool { return f.Restart },
	},
	Help:        "start cold, also with less CPU",
	Flags:       []string{"startup-cpu"},
	Unsupported: needsRollingUpdate,
	Describe: func(s *Setup) string {
		return fmt.Sprintf("start %s cold, and then with %dm of CPU", s.Target, s.startupMilliCPU())
	},
	run: (*scenarioRun).startup,
}

func containerNamed(spec *corev1.PodSpec, name string) *corev1.Container {
	for container := range kube.Containers(spec) {
		if container.Name == name {
			return container
		}
	}
	return &spec.Containers[0]
}

// startupMilliCPU is by default the container's request, which is all that a crowded node owes it.
func (s *Setup) startupMilliCPU() int64 {
	const least, unspecified = 100, 250
	resources := containerNamed(&s.Target.Template.Spec, s.Container).Resources
	request, limit := resources.Requests.Cpu().MilliValue(), resources.Limits.Cpu().MilliValue()
	switch {
	case s.StartupMilliCPU > 0:
		return s.StartupMilliCPU
	case limit > 0 && request == 0, limit > 0 && request >= limit:
		return max(limit/2, 10)
	case request > 0 && limit > 0:
		return max(request, min(least, limit/2))
	case request > 0:
		return max(request, least)
	default:
		return unspecified
	}
}

func (s *scenarioRun) throttle(w *workload.Workload) {
	milli := s.startupMilliCPU()
	if s.Records {
		metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, kube.ThrottleAnnotation, strconv.FormatInt(milli, 10))
		return
	}
	restart(w)
	resources := &containerNamed(&w.Template.Spec, s.Container).Resources
	limit := *resource.NewMilliQuantity(milli, resource.DecimalSI)
	if resources.Limits == nil {
		resources.Limits = corev1.ResourceList{}
	}
	resources.Limits[corev1.ResourceCPU] = limit
	if resources.Requests.Cpu().MilliValue() > milli {
		resources.Requests[corev1.ResourceCPU] = limit
	}
}

func (s *scenarioRun) startup(ctx context.Context) (err error) {
	s.result.StartupBudget = report.SecondsOf(startupBudget(containerNamed(&s.Target.Template.Spec, s.Container)))
	s.disrupt()
	s.deleteBrokenPodsAfterUndo()
	s.result.Startup, err = s.startCold(ctx, restart)
	if err != nil || s.result.Startup == nil {
		return err
	}
	throttled := time.Now()
	s.result.ThrottledStartup, err = s.startCold(ctx, s.throttle)
	if err != nil || s.result.ThrottledStartup == nil {
		return err
	}
	wasThrottled := slices.ContainsFunc(s.pods, func(pod follow.PodHistory) bool {
		_, ok := pod.First(timeline.FaultSet, throttled)
		return ok
	})
	if s.Records && !wasThrottled {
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
func (s *scenarioRun) startCold(ctx context.Context, edit func(*workload.Workload)) (*report.Seconds, error) {
	from := time.Now()
	if err := s.change(ctx, s.Target.Ref, edit); err != nil {
		return nil, err
	}
	var took *time.Duration
	var err error
	s.seen.Unsettled, err = s.await(ctx, "", func() string {
		for _, pod := range s.live() {
			_, isNew := pod.First(timeline.PodCreated, from)
			if !isNew || pod.Object.Annotations[restartedAt] != s.current.Template.Annotations[restartedAt] ||
				pod.Object.Annotations[kube.ThrottleAnnotation] != s.current.Template.Annotations[kube.ThrottleAnnotation] {
				continue
			}
			if restarted(pod) {
				return ""
			}
			if up, ok := s.cameUp(pod); ok {
				took = &up
				return ""
			}
		}
		return "no new pod is up"
	})
	return report.SecondsOf(took), err
}

func restarted(pod follow.PodHistory) bool {
	return slices.ContainsFunc(pod.Records, func(r timeline.Record) bool {
		killed := r.Kind == timeline.ContainerStopping && r.Reason != timeline.StopDeleted
		crashed := r.Kind == timeline.ContainerExited && r.ExitCode != 0 && pod.Object.DeletionTimestamp == nil
		return killed || crashed
	})
}

// cameUp returns a pod's start-up time, once no probe can kill it for being slow any more.
func (s *scenarioRun) cameUp(pod follow.PodHistory) (time.Duration, bool) {
	ready, isReady := pod.First(timeline.PodReady, time.Time{})
	if !isReady || s.ports.silent(pod.Object) {
		return 0, false
	}
	container := containerNamed(&pod.Object.Spec, s.Container)
	var started time.Time
	up, alive := ready.Time, container.LivenessProbe == nil || container.StartupProbe != nil
	for _, record := range pod.Records {
		if record.Container == container.Name && record.Kind == timeline.ContainerStarted {
			started = record.Time
		} else if record.Container == container.Name &&
			record.Kind == timeline.ProbePassed && record.Reason == "liveness" {
			alive = true
		}
	}
	if budget := startupBudget(container); !alive && !s.Records {
		alive = container.ReadinessProbe != nil || time.Since(started) > *budget+reactionTime(container.LivenessProbe)
	}
	checks, _ := s.ports.of(pod.UID)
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

// killedAtStart returns when the first pod was created that a probe killed before it was ever up.
func (s *scenarioRun) killedAtStart() (time.Time, bool) {
	for _, pod := range s.live() {
		stop, _ := pod.First(timeline.ContainerStopping, time.Time{})
		byProbe := stop.Reason == timeline.StopLiveness || stop.Reason == timeline.StopStartup
		if !byProbe || !s.Disposable {
			continue
		}
		wasUp := slices.ContainsFunc(pod.Records, func(r timeline.Record) bool {
			return r.Kind == timeline.ProbePassed && r.Reason == stop.Reason &&
				r.Container == stop.Container && r.Time.Before(stop.Time)
		})
		if !wasUp {
			return pod.Records[0].Time, true
		}
	}
	return time.Time{}, false
}
