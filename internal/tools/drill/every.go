package drill

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pace"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// taskResult is a task with its result, which has a report unless the drill was interrupted.
type taskResult struct {
	task
	Result
}

// Run drills the target or, with none, every workload of the files.
// With several, an error in one is its inconclusive verdict, and is not returned.
func (r FileDrill) Run(ctx context.Context) (Result, error) {
	r, err := r.asRun()
	if err != nil {
		return Result{}, err
	}
	planned, err := r.schedule()
	if err != nil {
		return Result{}, errors.Join(err, rolloutProblems(r.Files))
	}
	r.pool = r.newPool()
	alone := len(planned.tasks) == 1 && planned.tasks[0].isOneScenario()
	// The way to a kept cluster must stay on the screen.
	if alone || r.Keep {
		r.Watch = nil
	}
	done, err := r.runTasks(ctx, planned.tasks, func(workload.Ref) time.Duration { return 0 })
	if done == nil && err != nil {
		return Result{}, err
	}
	result := Result{Report: reportOn(done, planned.skipped), done: done}
	if len(done) > 0 {
		result.Facts = done[0].Facts
	}
	return result, err
}

func (t task) isOneScenario() bool { return len(t.options.Scenarios) == 1 && len(t.options.Behind) < 2 }

func (r FileDrill) newPool() *pace.Pool {
	limit := r.Parallel
	if writesToHost(r.Files) || r.Keep {
		limit = cmp.Or(limit, 1)
	}
	return pace.NewPool(limit, pace.ThisMachine())
}

// writesToHost reports whether two clusters that ran the files could write to the same files of this machine.
func writesToHost(files *manifest.Set) bool {
	return slices.ContainsFunc(files.Documents, func(document manifest.Document) bool {
		object := document.Defaulted()
		if volume, is := object.(*corev1.PersistentVolume); is {
			return volume.Spec.HostPath != nil || volume.Spec.Local != nil
		}
		spec, _ := kube.PodSpec(object)
		return spec != nil && slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool {
			return volume.HostPath != nil && isWritable(spec, volume.Name)
		})
	})
}

func isWritable(spec *corev1.PodSpec, volume string) bool {
	for c := range kube.Containers(spec) {
		for _, mount := range c.VolumeMounts {
			if mount.Name == volume && !mount.ReadOnly {
				return true
			}
		}
	}
	return false
}

// runTasks returns only an error if it was interrupted, or if no task got as far as its first scenario.
func (r FileDrill) runTasks(
	ctx context.Context, tasks []task, minLag func(subject workload.Ref) time.Duration,
) (done []taskResult, err error) {
	results, problems := sideBySide(tasks, func(t task) (Result, error) {
		if t.problem != nil {
			return Result{}, t.problem
		}
		one := r
		one.Options = t.options
		if t.options.Release != nil {
			one.Options.Release = r.Options.Release
		}
		return one.runRelease(ctx, minLag(t.subject()))
	})
	first := gravest(problems)
	began := slices.ContainsFunc(results, func(result Result) bool { return result.Report != nil })
	interrupted := ctx.Err() != nil && first != nil
	if !began || interrupted {
		return nil, first
	}
	for i, t := range tasks {
		done = append(done, taskResult{t, t.conclude(results[i], problems[i])})
	}
	if len(tasks) == 1 || errors.Is(first, scenario.ErrLeftBehind) {
		return done, first
	}
	return done, nil
}

// gravest returns all that was left behind or else the first error, since drills side by side mostly fail alike.
func gravest(problems []error) error {
	leftBehind := pick.If(problems, func(err error) bool { return errors.Is(err, scenario.ErrLeftBehind) })
	return cmp.Or(errors.Join(leftBehind...), cmp.Or(problems...))
}

// conclude makes sure that a task has a report, that it names the workload, and that an error is no pass.
func (t task) conclude(result Result, err error) Result {
	if result.Report == nil {
		result.Report = &report.Report{}
	}
	if err != nil && !slices.ContainsFunc(result.Scenarios, func(s report.Scenario) bool { return !s.Passed }) {
		result.Scenarios = append(result.Scenarios, notRun(t.options.Scenarios, "", err)...)
	}
	result.Target, result.Namespace = t.options.Target.String(), t.options.Target.Namespace
	for i := range result.Scenarios {
		s := &result.Scenarios[i]
		s.Target, s.Namespace = result.Target, result.Namespace
		if t.options.rollsDependency() {
			s.Dependency = t.subject().String()
		}
	}
	result.Notes = append(result.Notes, t.notes...)
	result.Conclude()
	return result
}

// reportOn joins each workload's tasks, which follow each other, and then the workloads.
func reportOn(done []taskResult, skipped []report.Workload) *report.Report {
	var parts []*report.Report
	cluster := ""
	for i, next := range done {
		cluster = cmp.Or(cluster, next.Cluster)
		if i == 0 || next.options.Target != done[i-1].options.Target {
			parts = append(parts, new(*next.Report))
			continue
		}
		part := parts[len(parts)-1]
		part.Scenarios, part.Notes = slices.Concat(part.Scenarios, next.Scenarios), withNew(part.Notes, next.Notes)
		part.Conclude()
	}
	all := report.Combine(parts, skipped)
	all.Cluster = cluster
	return all
}
