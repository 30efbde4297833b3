package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/idle"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/loadpod"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/trace"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Drill is a drill that has found its target and has changed nothing yet.
type Drill struct {
	cluster Cluster
	options Options
	client  kubernetes.Interface
	// files are what a throwaway cluster was given.
	files   *manifest.Set
	secrets text.Masker

	target, dependency, release *workload.Workload
	// caller gets the load while its dependency, which is then the target, rolls. whyNoCaller says why that cannot be.
	caller      *workload.Workload
	whyNoCaller string
	// endpoint is nil for a workload that is drilled without load.
	endpoint    *endpoint
	plan        load.Plan
	destination string
	source      load.Source
	fromPod     bool
	opening     loadpod.Opening
	nearPods    bool // the source is inside the cluster network

	passage
	notes []string
	// missing names the workloads that did not start, and that the drill goes on without.
	missing []string
	// hasUnloadedPorts is set if the target takes requests on other ports than the load's.
	hasUnloadedPorts bool
}

// passage is the traffic path that one drill goes by.
type passage struct {
	// path has no name if the load stands for none. every has all the paths, for the report's table.
	path  trafficpath.Path
	every []trafficpath.Path
	// model is nil if the cluster's own proxies carry the load.
	model *scenario.Model
	// idle is what is known of the server's idle timeout.
	idle idle.Result
	// lane hands out the scenarios. With none, the drill runs them all.
	lane *lane
}

// Prepare finds the target and the way to it.
func Prepare(ctx context.Context, cluster Cluster, options Options) (*Drill, error) {
	return prepare(ctx, cluster, options, passage{})
}

func prepare(ctx context.Context, cluster Cluster, options Options, by passage) (*Drill, error) {
	client, err := cluster.client()
	if err != nil {
		return nil, err
	}
	d := &Drill{cluster: cluster, options: options, client: client, secrets: options.secretHider(nil), passage: by}
	if d.cluster.Records, err = follow.Served(ctx, client); err != nil {
		return nil, err
	}
	all, err := readInventory(ctx, client, options)
	if err != nil {
		return nil, err
	}
	if d.target, d.dependency, err = all.choose(options); err != nil {
		return nil, err
	}
	if d.release, err = releaseOf(d.target.Ref, options); err != nil {
		return nil, err
	}
	if d.endpoint, err = all.endpointOf(d.target, options); err != nil {
		return nil, err
	}
	if !cluster.Disposable {
		if err := all.checkRequestsArrive(d.target, options); err != nil {
			return nil, err
		}
	}
	if d.endpoint != nil && !options.rollsDependency() {
		d.noteUnloadedPorts(all)
	}
	if d.endpoint == nil && options.Jobs != nil {
		d.note("%s takes jobs, and was sent no requests.", d.target.Ref)
	} else if d.endpoint == nil {
		d.note("%s, so it was drilled without load: does it exit cleanly within its grace period?",
			all.whyNoLoad(d.target, options))
	} else if err := d.resolveAddress(ctx); err != nil {
		return nil, err
	}
	if d.endpoint != nil && !d.cluster.Disposable {
		if err := d.estimatePath(all); err != nil {
			return nil, err
		}
	}
	d.noteRollout()
	if options.rollsDependency() && d.cluster.Disposable {
		d.turnToDependency(all)
	}
	if !d.cluster.Records {
		d.note("This cluster records no timelines, so they were inferred from pods, EndpointSlices and events.")
	}
	if options.All {
		d.options.Scenarios = slices.DeleteFunc(slices.Clone(options.Scenarios), func(s *scenario.Scenario) bool {
			why := s.Unsupported(d.setup())
			if why != "" {
				d.note("%s", leftOut(s.Name, why))
			}
			return why != ""
		})
	}
	d.noteUnusedFlags()
	return d, nil
}

func releaseOf(target workload.Ref, options Options) (*workload.Workload, error) {
	if options.Release == nil {
		return nil, nil
	}
	if err := options.Release.Validate(); err != nil {
		return nil, err
	}
	for i := range options.Release.Documents {
		if document := &options.Release.Documents[i]; target.Names(document.Object) {
			return workload.OfRelease(document.Object, document.Defaulted()), nil
		}
	}
	return nil, fmt.Errorf("the files given with --to hold no %s", target)
}

// setup gives the scenarios what they may use.
func (d *Drill) setup() *scenario.Setup {
	s := &scenario.Setup{
		Settings: d.options.Settings, Capabilities: d.cluster.Capabilities, Lag: d.cluster.Lag,
		Client: d.client, Files: d.files, Apply: d.apply, Mask: d.secrets.Mask, OpenShell: d.openShell,
		Target: d.target, Dependency: d.dependency, NewVersion: d.release,
		Container: d.target.Template.Spec.Containers[0].Name, Plan: d.plan, Source: d.source,
	}
	if d.endpoint != nil {
		s.Container, s.Service = d.endpoint.container, d.endpoint.service.Name
		s.SuggestedPaths = d.suggestedPaths()
	}
	s.Proxied = d.options.URL != nil || d.options.Via == ViaIngress
	s.Path, s.Model = d.path, d.model
	s.AwaitOthers, s.HasUnloadedPorts = d.awaitRelease, d.hasUnloadedPorts
	s.Shorten = d.mayShorten() && !d.options.FullLength && d.options.Jobs == nil // a job takes real time
	if d.model != nil {
		s.Proxied = d.model.Balancer.ReadsHTTP() && d.path.PerRequest
		s.Lag, s.IsWarm = d.path.DropLag, d.isWarm
	} else if d.cluster.Records {
		s.Trace = func(ctx context.Context) (*trace.Recording, error) {
			return trace.Start(ctx, d.client, d.target.Namespace, s.Service)
		}
	}
	if d.nearPods {
		s.PodAddress = d.endpoint.podAddress
	}
	if d.nearPods && !d.fromPod {
		s.AskPod = d.askPod
	}
	s.Caller, s.WhyNoCaller = d.caller, d.whyNoCaller
	if d.caller != nil {
		// The load's requests are the caller's, and must not go straight to the dependency.
		s.Proxied, s.AskPod, s.SuggestedPaths = true, nil, nil
	}
	return s
}

func (d *Drill) note(format string, args ...any) {
	d.notes = withNew(d.notes, []string{fmt.Sprintf(format, args...)})
}

func (d *Drill) step(format string, args ...any) {
	d.options.Progress.Step(fmt.Sprintf(format, args...))
}

// Intentions says what Run will do, for the user to agree to.
func (d *Drill) Intentions() []string {
	verb := "disrupt"
	if slices.Contains(d.options.Scenarios, scenario.During) {
		verb = "watch"
	}
	lines := []string{
		fmt.Sprintf("In namespace %s of %s, drill will %s %s (%s):",
			d.target.Namespace, d.cluster.Name, verb, d.target.Ref, text.Count(d.target.Replicas, "replica")),
	}
	for _, s := range d.options.Scenarios {
		if s.Unsupported(d.setup()) == "" {
			lines = append(lines, "  "+s.Name+": "+s.Describe(d.setup()))
		}
	}
	if d.endpoint != nil {
		lines = append(lines, "  load: "+d.describeLoad())
	}
	lines = append(lines, d.describeJobs()...)
	if d.startsLoadPod() {
		lines = append(lines, "  The temporary pod runs the image "+d.options.LoadImage+", and is deleted afterwards.")
	}
	if d.startsLoadPod() && d.opening.Needed() {
		lines = append(lines, "  NetworkPolicies that let it reach "+d.target.Ref.String()+" come and go with it.")
	}
	return lines
}

// Run runs the scenarios. It restores what it changed, even when ctx ends.
// Unless it was interrupted, it returns the scenarios that had finished beside any error.
func (d *Drill) Run(ctx context.Context) (result *report.Report, err error) {
	follower, err := follow.Follow(ctx, d.client, d.target.Namespace, d.target.Selector)
	if err != nil {
		return nil, err
	}
	defer follower.Close()
	var crowdedQuota string
	if d.startsLoadPod() {
		d.step("starting a pod to send the load from")
		pod, startErr := loadpod.Start(ctx, d.cluster.Config, d.client, d.loadPodOptions())
		if startErr != nil {
			return nil, startErr
		}
		defer func() {
			if closeErr := scenario.Uninterrupted(ctx, pod.Close); closeErr != nil {
				err = errors.Join(err, fmt.Errorf("%w: %w", scenario.ErrLeftBehind, closeErr))
			}
		}()
		if err := pod.LetIn(ctx, d.opening); err != nil {
			return nil, err
		}
		d.source, d.nearPods, d.notes = pod, true, withNew(d.notes, pod.Notes)
		crowdedQuota = pod.CrowdedQuota
	}
	d.distrustMeshedPorts(follower.Pods())

	if d.lane == nil {
		d.lane = onlyLane(d.options.Scenarios)
	}
	setup := d.setup()
	setup.Follower, setup.CrowdedQuota = follower, crowdedQuota
	setup.Steady = func(ctx context.Context, pod *corev1.Pod) {
		d.learnStatus(ctx, pod)
		setup.Plan = d.plan
		if d.lane.slot != nil {
			d.lane.slot.Up()
		}
	}
	if setup.AskPod != nil && d.path.Name != "" && d.plan.Protocol == load.HTTP1 {
		plan := d.planForPods()
		setup.Idle = idle.Watch(ctx, d.lane.idle.add(d.idle),
			func() []*corev1.Pod { return pick.If(follower.Pods(), d.target.Owns) },
			func(ctx context.Context, pod *corev1.Pod) (*load.IdleConn, error) {
				return load.OpenIdle(ctx, d.straightTo(pod, plan), d.cluster.Dial)
			})
		defer setup.Idle.Close()
	}
	result = &report.Report{
		Target: d.target.String(), Namespace: d.target.Namespace, Cluster: d.cluster.Name,
		Load: d.describeLoad(), Service: setup.Service, Inferred: !d.cluster.Records, Scenarios: []report.Scenario{},
	}
	for d.lane.current != nil && err == nil {
		var outcome report.Scenario
		outcome, err = d.lane.current.Run(ctx, setup, d.lane.agenda.isEmpty())
		if err != nil {
			err = fmt.Errorf("%s: %w", outcome.Name, err)
		}
		if setup.Idle != nil {
			d.lane.idle.add(setup.Idle.Result())
		}
		outcome.Target, outcome.Namespace = result.Target, result.Namespace
		d.lane.finish(outcome, err)
	}
	if err != nil && ctx.Err() != nil {
		return nil, err
	}
	d.conclude(ctx, result, follower.Pods())
	return result, err
}

// conclude adds the outcomes so far and, if no other cluster still runs a scenario, what follows from them all.
func (d *Drill) conclude(ctx context.Context, result *report.Report, left []*corev1.Pod) {
	outcomes, complete := d.lane.agenda.outcomes()
	var notes []string
	result.Scenarios, notes = d.options.withoutLeftOut(outcomes)
	result.Behind = d.describePath()
	if complete {
		d.notes, d.idle = withNew(d.notes, notes), d.lane.idle.add(d.idle)
		d.noteUnseenIdleTimeout(result.Scenarios)
		if slices.ContainsFunc(result.Scenarios, func(s report.Scenario) bool { return s.Skipped > 0 }) {
			d.note("Waits that only evenkeel keeps were shortened, and the application's own time was not. Times " +
				"are given at full length; the counts cover only the time that was run. --full-length runs it all.")
		}
		result.Outlook = d.outlook(ctx, result.Scenarios, left)
		result.Measured = report.MeasurePath(d.path.Name, d.cluster.Lag, result.Scenarios)
	}
	result.Notes = d.notes
	result.Conclude()
}
