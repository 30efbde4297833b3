package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Starter starts a throwaway cluster.
type Starter func(context.Context, Needs) (_ Cluster, discard func() error, _ error)

// FileDrill is a drill of manifests, in throwaway clusters.
type FileDrill struct {
	Start   Starter
	Files   *manifest.Set
	Options Options
	// OptionsFor adapts Options to one workload, which is named with its namespace. It may be nil.
	OptionsFor func(target workload.Ref, common Options) (Options, error)
	// Upgrade is nil unless the rollout starts from an earlier release.
	Upgrade *Upgrade
	// StandIns take the place of what runs outside the cluster in production.
	StandIns []supply.StandIn
	// Nodes is the user's number of nodes, or 0 to have as many as the files need.
	Nodes int
	// Keep leaves the cluster up if the drill does not pass.
	Keep bool
}

// Result is a FileDrill's report, with what a fix needs to know.
type Result struct {
	*report.Report
	Facts fix.Facts
}

// Run starts a cluster, applies the files, waits for them and drills the target.
func (r FileDrill) Run(ctx context.Context) (Result, error) { return r.runRelease(ctx, 0) }

// Fix looks for a change to the files with which a failed drill passes.
func (r FileDrill) Fix(ctx context.Context, failed Result) (*fix.Outcome, error) {
	failed.Facts.To = r.Options.Release
	outcome, err := fix.Search(ctx, r.Files, failed.Facts, failed.Report, r.Redrill(failed))
	if err == nil && r.Options.Release != nil && len(outcome.Changes) > 0 {
		outcome.Advice = append(outcome.Advice, "This was drilled with the change already in the running version. "+
			"If that is deployed without it, the next deploy stops pods that lack it, and may still lose requests.")
	}
	if err == nil && r.Upgrade != nil && len(outcome.Changes) > 0 {
		outcome.Advice = append(outcome.Advice, "This was drilled with the change made in the previous release too. "+
			"The deploy that first ships it stops pods that lack it, and may still lose requests.")
	}
	if err != nil || !outcome.TouchesChart() {
		return outcome, err
	}
	r.Options.Progress.Step("looking for the chart's values that make this change")
	outcome, err = fix.InChart(ctx, r.Files, []*fix.Outcome{outcome}, r.Redrill(failed))
	if err == nil && r.Options.Release != nil {
		outcome.LeaveToUser()
	}
	return outcome, err
}

// Redrill repeats a drill with a trial's changes.
func (r FileDrill) Redrill(failed Result) fix.Redrill {
	return func(ctx context.Context, trial fix.Trial) (_ *report.Report, err error) {
		r.Options.Progress.Step("drilling again with: " + strings.Join(trial.Changes, "; "))
		again := r
		again.Files, again.Keep = trial.Files, false
		// More replicas must not change the guess.
		again.Options.Target = failed.Facts.Target
		again.Options.Service = failed.Service
		if r.Options.Release != nil {
			again.Options.Release, err = trial.ApplyTo(r.Options.Release)
		} else if r.Upgrade != nil {
			again.Upgrade, err = r.Upgrade.with(ctx, trial)
		}
		if err != nil {
			return nil, err
		}
		result, err := again.runRelease(ctx, trial.Lag)
		return result.Report, err
	}
}

// run drills behind each path in turn, each in a cluster of its own, since a path can change the pods.
func (r FileDrill) run(ctx context.Context, minLag time.Duration) (Result, error) {
	way, err := r.Options.chooseAmong(r.Files)
	if err != nil {
		return Result{}, err
	}
	by := passage{every: way.every}
	if len(way.paths) == 0 {
		return r.runBy(ctx, &by, nil, minLag)
	}
	var all Result
	for _, path := range way.paths {
		by.path = path
		result, err := r.runBy(ctx, &by, way.endpoint, minLag)
		all.add(result)
		all.Facts.Paths = way.paths
		if err != nil && all.Report != nil && result.Report == nil {
			all.Scenarios = append(all.Scenarios, notRun(r.Options.Scenarios, path.Name, err)...)
			all.Conclude()
		}
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

func notRun(scenarios []*scenario.Scenario, behind string, err error) []report.Scenario {
	first := report.Scenario{Name: scenarios[0].Name, Behind: behind, Findings: []diagnose.Finding{}}
	return cutShort(first, scenarios[1:], err)
}

// add takes in the result behind one more path.
func (r *Result) add(next Result) {
	switch {
	case r.Report == nil:
		*r = next
	case next.Report != nil:
		r.Merge(next.Report)
		if r.Facts.Scripts == nil {
			r.Facts.Scripts = next.Facts.Scripts
		}
	}
}

// runBy drills behind one path, and adds to by what it learned of the server's idle timeout.
func (r FileDrill) runBy(ctx context.Context, by *passage, e *endpoint, lag time.Duration) (result Result, err error) {
	options, modelled := r.Options, needsModel(by.path, r.Options)
	plan, err := r.planSupplies()
	if err != nil {
		return Result{}, err
	}
	files, err := withGate(r.Files, options.Target, by.path)
	if err != nil {
		return Result{}, err
	}
	if options.Release, err = withGate(options.Release, options.Target, by.path); err != nil {
		return Result{}, err
	}
	if modelled {
		lag = 0
	}
	cluster, discard, err := r.Start(ctx, Needs{MinLag: lag, Nodes: plan.Nodes, HostAliases: plan.Aliases, Keepable: r.Keep})
	if err != nil {
		return Result{}, err
	}
	defer func() {
		err = disclose(plan, result.Report, err)
		if r.leave(ctx, cluster, result.Report) {
			return
		}
		if discardErr := discard(); discardErr != nil {
			err = errors.Join(err, fmt.Errorf("%w: %w", scenario.ErrLeftBehind, discardErr))
		}
	}()
	by.model = nil
	if modelled {
		if by.model, err = startModel(ctx, cluster, by.path, e, options); err != nil {
			return Result{}, err
		}
		defer by.model.Close()
	} else {
		by.path.DropLag = cluster.Lag
	}

	warn := func(message string) {
		if modelled {
			message = strings.Replace(message, support.IgnoredAnnotation,
				"counts only as far as the report's figures for "+by.path.Name+" show it", 1)
		}
		options.Progress.Step("warning: " + message)
	}
	if err := r.install(ctx, cluster, plan, files, warn); err != nil {
		return Result{}, err
	}
	d, err := prepare(ctx, cluster, options, *by)
	if err != nil {
		return Result{}, err
	}
	d.files, d.secrets = files, r.secrets()
	d.noteOtherWorkloads(files)
	if d.endpoint != nil {
		d.step("drilling %s with %s", d.target.Ref, d.describeLoad())
	}
	if err := d.awaitDependencies(ctx); err != nil {
		return Result{}, err
	}
	result = Result{
		Facts: fix.Facts{
			Target: d.target.Ref, Container: d.setup().Container, Plan: d.plan, Lag: cluster.Lag, Pause: options.Pause,
			Release: options.Release,
		},
	}
	if d.endpoint != nil {
		result.Facts.Port = &d.endpoint.port.TargetPort
	}
	result.Report, err = d.Run(ctx)
	by.idle = d.idle
	// After a release, the pods may be of either version.
	if err == nil && !result.Passed && options.Release == nil {
		result.Facts.Scripts = d.readWrappers(ctx)
	}
	return result, err
}

// chooseAmong settles the target and the way to it from the files, so that a wrong flag is refused before
// anything starts.
func (o *Options) chooseAmong(files *manifest.Set) (way, error) {
	if err := files.Validate(); err != nil {
		return way{}, err
	}
	all := inventoryOf(files, o.Namespace)
	target, _, err := all.choose(*o, true)
	if err != nil {
		return way{}, err
	}
	w, err := all.wayTo(target, *o)
	if err != nil {
		return way{}, err
	}
	if w.endpoint != nil {
		o.Service, o.Port = w.endpoint.service.Name, strconv.Itoa(int(w.endpoint.port.Port))
	}
	o.Target = target.Ref
	_, err = releaseOf(target.Ref, *o)
	return w, err
}

// apply sends more files to a throwaway cluster.
func (d *Drill) apply(ctx context.Context, files *manifest.Set, options apply.Options) error {
	files, err := suspendCronJobs(files)
	if err != nil {
		return err
	}
	files, err = withLocalVolumes(files)
	if err != nil {
		return err
	}
	options.Explain = explainHook(d.client, d.secrets.Mask)
	return apply.Set(ctx, d.cluster.Config, files, options)
}

// suspendCronJobs keeps scheduled work, which was written for production, from running in a drill.
func suspendCronJobs(files *manifest.Set) (*manifest.Set, error) {
	quiet := *files
	quiet.Documents = slices.Clone(files.Documents)
	for i := range quiet.Documents {
		if _, is := quiet.Documents[i].Object.(*batchv1.CronJob); is {
			if err := fix.Patch(&quiet.Documents[i], "spec: {suspend: true}"); err != nil {
				return nil, err
			}
		}
	}
	return &quiet, nil
}

// awaitDependencies waits for the other workloads to be ready and for the Jobs to complete.
func (d *Drill) awaitDependencies(ctx context.Context) error {
	told, said, progressed := map[string]bool{}, map[string]string{}, time.Now()
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		subject, state, err := d.pendingDependency(ctx, said)
		if err != nil || subject == "" {
			return true, err
		}
		if line := subject + ": " + state; !told[line] {
			told[line], progressed = true, time.Now()
			d.step("waiting for %s", line)
		}
		if time.Since(progressed) > d.options.Wait {
			if !strings.Contains(state, "; ") {
				state += said[subject]
			}
			err = fmt.Errorf("gave up waiting for %s: %s; raise --wait, or leave it out of the files", subject, state)
		}
		return false, err
	})
}

// pendingDependency keeps in said, for each thing that is pending, what its pods wrote last.
func (d *Drill) pendingDependency(ctx context.Context, said map[string]string) (subject, state string, _ error) {
	workloads, err := workload.List(ctx, d.client, "")
	if err != nil {
		return "", "", err
	}
	jobs, err := d.client.BatchV1().Jobs("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", "", err
	}
	pods, err := d.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", "", err
	}
	// Check them all: the first may be waiting for a later one that can never start.
	var hopeless error
	pending := func(name, why string, owns func(*corev1.Pod) bool) {
		for i := range pods.Items {
			if t := workload.TroubleOf(&pods.Items[i]); t.Why != "" && owns(&pods.Items[i]) {
				why += "; " + t.Why + t.LastLine(ctx, d.client, d.secrets.Mask)
				if t.NoImage {
					hopeless = fmt.Errorf("%s cannot start: %s; supply the image with --image ARCHIVE", name, t.Why)
				}
				break
			}
		}
		// A Job that restarts its container in place deletes the pod when it fails, so this is read early.
		if at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return owns(&pod) }); at >= 0 {
			said[name] = cmp.Or(workload.Explain(ctx, d.client, &pods.Items[at], d.secrets.Mask), said[name])
		}
		if subject == "" {
			subject, state = name, why
		}
	}
	for _, w := range workloads {
		if w.Ref != d.target.Ref && w.Pending != "" && w.Manual == "" {
			pending(w.String(), w.Pending, w.Owns)
		}
	}
	for _, job := range jobs.Items {
		if failed := jobCondition(&job, batchv1.JobFailed); failed != nil {
			last := workload.ExplainRun(ctx, d.client, "Job", job.Namespace, job.Name, d.secrets.Mask)
			last = cmp.Or(last, said["job/"+job.Name])
			return "", "", fmt.Errorf("job/%s failed: %s%s", job.Name, failed.Message, last)
		}
		if jobCondition(&job, batchv1.JobComplete) == nil && jobCondition(&job, batchv1.JobSuspended) == nil {
			pending("job/"+job.Name, "it has not completed", func(pod *corev1.Pod) bool {
				return metav1.IsControlledBy(pod, &job)
			})
		}
	}
	return subject, state, hopeless
}

func jobCondition(job *batchv1.Job, kind batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Type == kind && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}
