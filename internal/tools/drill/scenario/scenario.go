// Package scenario holds drill's disruptions, one to a file. To add one, declare a Scenario and list it in All.
package scenario

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/idle"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/trace"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// All lists the scenarios, in the order in which `drill all` runs them.
var All = []*Scenario{Rollout, Evict, Outage, SlowDependency, DependencyRollout, Pause, Hang, Startup, BadRelease}

// Scenario is one way to disrupt a workload.
type Scenario struct {
	diagnose.Scenario
	Help string // its line in `drill --help`
	// Flags are those that only this scenario and its like use.
	Flags []string
	// Unsupported says why the scenario cannot be run, or returns "".
	Unsupported func(*Setup) string
	// Describe says what the scenario will do, for the user to agree to.
	Describe func(*Setup) string
	// run disrupts a steady workload that is under load, and returns when there is no more to see.
	run func(*scenarioRun, context.Context) error
}

// Capabilities say what a cluster allows beyond the Kubernetes API.
type Capabilities struct {
	Disposable bool // it was made for this drill, so anything in it may be changed
	Local      bool // its pods run on this machine, and can be dialled
	Records    bool // it records timelines and takes faults
}

// Settings are the user's choices.
type Settings struct {
	// Release holds what `rollout` rolls out, in place of a restart. It is undone unless KeepRelease is set.
	Release     *manifest.Set
	KeepRelease bool
	MaxLost     diagnose.Tolerance
	// Rollback has the hooks of the earlier release, if Helm is what undoes Release.
	Rollback *manifest.Set
	// MaxLatency is the longest that a request may take; 0 sets no limit.
	MaxLatency time.Duration
	// Jobs is nil unless the target is a worker whose jobs are counted.
	Jobs *jobs.Plan

	Baseline, Pause time.Duration
	// Outage is how long the dependency is away or slow; 0 means long enough for the probes to react.
	Outage time.Duration
	// DependencyDelay is how late a slow dependency answers; 0 means never.
	DependencyDelay time.Duration
	// StartupMilliCPU is the CPU of the second cold start; 0 means what the container requests.
	StartupMilliCPU int64
	// IdleWatch is how long an idle connection is watched at most, behind a path that has a pool.
	IdleWatch time.Duration
	// Wait is how long to wait for a workload that makes no progress.
	Wait time.Duration
	// EvictAllAtOnce makes evict on a real cluster ignore which node a pod is on.
	EvictAllAtOnce bool
	// Command is what During runs.
	Command Command
	// GiveUp ends the wait for an undo on a real cluster. It may be nil.
	GiveUp   <-chan struct{}
	Progress Progress
}

// Progress is told what happens as it does. Its text may quote a pod.
type Progress interface {
	// Step announces what the drill does or waits for.
	Step(text string)
	// Happened gives one record of a pod, some time after the disruption began.
	Happened(after time.Duration, pod string, record timeline.Record)
	// Counted gives the load so far.
	Counted(tally *load.Tally)
}

// Setup is all that a scenario may use.
type Setup struct {
	Settings
	Capabilities
	Lag      time.Duration // how long a route outlives its endpoint
	Client   kubernetes.Interface
	Follower interface {
		Pods() []*corev1.Pod
		Histories(ctx context.Context, since time.Time) ([]follow.PodHistory, error)
	}
	// Files are what a disposable cluster was given, and Apply sends it more.
	Files *manifest.Set
	Apply func(context.Context, *manifest.Set, apply.Options) error
	Mask  func(string) string // hides the values of Secrets
	// AwaitOthers waits for a disposable cluster's other workloads to be ready, and for its Jobs to complete.
	AwaitOthers func(context.Context) error

	// NewVersion is the target as Release has it.
	Target, Dependency, NewVersion *workload.Workload
	// Caller gets the load in DependencyRollout, and passes it on to Service. If it is nil, WhyNoCaller says why.
	Caller      *workload.Workload
	WhyNoCaller string
	// Steady is told of a ready pod before each disruption, and may change Plan. It may be nil.
	Steady func(context.Context, *corev1.Pod)
	// Container serves the load that goes through Service. With no Service there is no load.
	Container, Service string
	Plan               load.Plan
	Source             load.Source
	// CrowdedQuota names a quota in which Source takes the room of the target's next pod, if there is one.
	CrowdedQuota string
	// HasUnloadedPorts is set if the target takes requests on other ports too.
	HasUnloadedPorts bool
	// OpenShell gives the place where the commands of Jobs run.
	OpenShell func(context.Context) (jobs.Shell, error)
	// Proxied is set if the load goes through an Ingress or to a URL.
	Proxied bool
	// Trace starts to record which pod gets each request. It is nil where the cluster cannot tell.
	Trace func(context.Context) (*trace.Recording, error)
	// PodAddress is where a pod serves the load. It is nil if Source cannot reach pods.
	PodAddress func(*corev1.Pod) string
	// AskPod sends a few of the load's requests straight to a pod. It is nil if this machine cannot reach pods.
	AskPod func(context.Context, *corev1.Pod) load.Tally
	// Path is what the load stands for. Model plays it, and is nil where the cluster's own proxies carry the load.
	Path  trafficpath.Path
	Model *Model
	// Shorten lets the waits that only evenkeel keeps be skipped.
	Shorten bool
	// IsWarm reports whether a pod that has had no traffic could take it. It is nil unless the path is modelled.
	IsWarm func(context.Context, *corev1.Pod) bool
	// Idle measures the server's idle timeout. It is nil if that cannot be done.
	Idle *idle.Watcher
	// SuggestedPaths are those that the manifests show to be served, if the user chose none.
	SuggestedPaths []string
}
