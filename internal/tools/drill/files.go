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
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pace"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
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
	// Parallel is how many clusters run at once; 0 leaves that to the machine's headroom.
	Parallel int
	// Watch shows the drills that run side by side. Without it they all report to Options.Progress.
	Watch Watcher
	// StandIns take the place of what runs outside the cluster in production.
	StandIns []supply.StandIn
	// Nodes is the user's number of nodes, or 0 to have as many as the files need.
	Nodes int
	// Keep leaves the cluster up if the drill does not pass.
	Keep bool

	pool *pace.Pool
	// occasion ends the name of each drill that is watched.
	occasion string
}

// Result is a FileDrill's report, with what a fix needs to know.
type Result struct {
	*report.Report
	// Facts are those of the first workload.
	Facts fix.Facts
	done  []taskResult
}

// run drills behind each path, each in clusters of its own, since a path can change the pods.
func (r FileDrill) run(ctx context.Context, minLag time.Duration) (all Result, _ error) {
	way, err := r.Options.chooseAmong(r.Files)
	if err != nil {
		return Result{}, err
	}
	plan, err := r.planSupplies()
	if err != nil {
		return Result{}, err
	}
	paths, known := way.paths, &idleKnowledge{}
	if len(paths) == 0 {
		paths = []trafficpath.Path{{}}
	}
	results, problems := sideBySide(paths, func(path trafficpath.Path) (Result, error) {
		by := passage{path: path, every: way.every}
		c := &course{FileDrill: r, supplies: plan, by: by, endpoint: way.endpoint, minLag: minLag, idle: known}
		result, err := c.complete(ctx)
		return result, disclose(plan, result.Report, err)
	})
	for _, result := range results {
		all.add(result)
	}
	all.Facts.Paths = way.paths
	for i, result := range results {
		if all.Report != nil && result.Report == nil {
			all.Scenarios = append(all.Scenarios, notRun(r.Options.Scenarios, paths[i].Name, problems[i])...)
			all.Conclude()
		}
	}
	return all, gravest(problems)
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

// runBy starts a cluster, applies the files, waits for them and runs a lane's scenarios behind one path.
func (r FileDrill) runBy(
	ctx context.Context, plan *supply.Plan, by passage, e *endpoint, lag time.Duration,
) (result Result, err error) {
	options, modelled := r.Options, needsModel(by.path, r.Options)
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
	needs := Needs{MinLag: lag, Nodes: plan.Nodes, HostAliases: plan.Aliases, Keepable: r.Keep}
	cluster, discard, err := r.Start(ctx, needs)
	if err != nil {
		return Result{}, err
	}
	defer func() {
		if r.leave(ctx, cluster, result.Report) {
			return
		}
		if discardErr := discard(); discardErr != nil {
			err = errors.Join(err, fmt.Errorf("%w: %w", scenario.ErrLeftBehind, discardErr))
		}
	}()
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
	d, err := prepare(ctx, cluster, options, by)
	if err != nil {
		return Result{}, err
	}
	d.files, d.secrets = files, r.secrets()
	if !options.amongOthers {
		d.noteOtherWorkloads(files)
	}
	if d.endpoint != nil {
		d.step("drilling %s with %s", options.Target, d.describeLoad())
	}
	if err := d.awaitDependencies(ctx, nil); err != nil {
		return Result{}, err
	}
	result = Result{
		Facts: fix.Facts{
			Target: d.target.Ref, Container: d.setup().Container, Lag: cluster.Lag, Pause: options.Pause,
			Release: options.Release, ThroughCaller: d.caller != nil,
			Store: inventoryOf(files, "").storeOf(d.target),
		},
	}
	if d.endpoint != nil {
		result.Facts.Port = &d.endpoint.port.TargetPort
	}
	result.Report, err = d.Run(ctx)
	result.Facts.Plan = d.planForPods()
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
	target, _, err := all.choose(*o)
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

// awaitRelease waits for what a release has changed besides the target, unless that has a verdict of its own.
func (d *Drill) awaitRelease(ctx context.Context) error {
	return d.awaitDependencies(ctx, d.options.dispensable)
}

// awaitDependencies waits for the other workloads to be ready and for the Jobs to complete.
func (d *Drill) awaitDependencies(ctx context.Context, except []workload.Ref) error {
	told, said, progressed := map[string]bool{}, map[string]string{}, time.Now()
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		subject, state, err := d.pendingDependency(ctx, except, said)
		if err != nil || subject == "" {
			return true, err
		}
		if line := subject + ": " + state; !told[line] {
			told[line], progressed = true, time.Now()
			d.step("waiting for %s", line)
		}
		if time.Since(progressed) > d.options.Wait && !d.goesOnWithout(subject, state) {
			if !strings.Contains(state, "; ") {
				state += said[subject]
			}
			err = fmt.Errorf("gave up waiting for %s: %s; raise --wait, or leave it out of the files", subject, state)
		}
		return false, err
	})
}

// goesOnWithout gives up on a workload that has a verdict of its own, and reports whether that may be done.
func (d *Drill) goesOnWithout(name, why string) bool {
	if !slices.ContainsFunc(d.options.dispensable, func(ref workload.Ref) bool { return ref.String() == name }) {
		return false
	}
	d.missing = append(d.missing, name)
	d.step("going on without %s: %s", name, why)
	d.note("This was drilled without %s, which did not start.", name)
	return true
}

// pendingDependency keeps in said, for each thing that is pending, what its pods wrote last.
func (d *Drill) pendingDependency(
	ctx context.Context, except []workload.Ref, said map[string]string,
) (subject, state string, _ error) {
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
				if t.CannotStart() && d.goesOnWithout(name, t.Why) {
					return
				}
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
		leftOut := w.Ref == d.target.Ref || slices.Contains(except, w.Ref) || slices.Contains(d.missing, w.String())
		if !leftOut && w.Pending != "" && w.Manual == "" {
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
