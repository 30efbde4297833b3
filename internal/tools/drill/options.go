// Package drill puts steady load on a workload, disrupts it, and accounts for every request.
//
// It speaks only the Kubernetes API, so it drills a throwaway local cluster and
// a real one alike. It may not import the server's packages.
package drill

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/idle"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/loadpod"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Cluster is where a drill runs.
type Cluster struct {
	// Name is for people: "a throwaway cluster", "context staging".
	Name   string
	Config *rest.Config
	scenario.Capabilities
	// Dial connects from this machine to the cluster's addresses.
	Dial load.Dialer
	// Lag is how long a route outlives its endpoint. For a real cluster it is an estimate.
	Lag time.Duration
	// Directions say how to reach and remove a throwaway cluster that is kept.
	Directions string
}

func (c Cluster) client() (kubernetes.Interface, error) {
	config := rest.CopyConfig(c.Config)
	config.QPS = -1 // waiting in a client-side queue would blur the timeline
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return retrying{next} })
	return kubernetes.NewForConfig(config)
}

// The values of Options.Via and Options.LoadFrom.
const (
	ViaService = "service"
	ViaIngress = "ingress"
	FromAuto   = "auto"
	FromPod    = "pod"
)

// Options say what to drill, and how.
type Options struct {
	// Scenarios are run in order. With All, those that do not apply to the target are left out.
	Scenarios []*scenario.Scenario
	All       bool
	scenario.Settings
	// Flags names those that the user gave, so that the report can say which had no effect.
	Flags []string

	// Namespace is where to look for the target; empty means everywhere.
	Namespace          string
	Target, Dependency workload.Ref
	// Dependencies are each rolled while the target is under load, in a drill of files.
	Dependencies []workload.Ref
	// Skip says why a drill of every workload leaves this one out, or is empty.
	Skip string
	// NoLoad drills the target without load, whatever Services lead to it.
	NoLoad bool
	// OwnLoad is set if Plan was written for this workload, so that it holds even where the load flags would not.
	OwnLoad bool

	// Plan gives the load, less its address.
	Plan               load.Plan
	Service, Port, Via string
	URL                *url.URL
	LoadFrom           string
	// Secrets are values in the load, such as tokens, to hide wherever a report quotes a pod.
	Secrets []string

	// Behind names the traffic paths to drill behind. With none, the manifests show the path.
	Behind []string
	Assume trafficpath.Overrides
	// EndpointLag is the user's, in place of the path's own lag. It is nil if none was given.
	EndpointLag *time.Duration
	// OwnProxy says why the load goes through the cluster's own proxy whatever the manifests show, or is empty.
	OwnProxy string
	// SafeTraffic is set if that proxy stands for no path of Kubernetes.
	SafeTraffic bool
	// FullLength turns off the shortening of waits.
	FullLength bool

	// LoadImage, LoadBinary and LoadPatch make the temporary pod that sends load, where one is needed.
	LoadImage, LoadBinary string
	LoadPatch             loadpod.Patch

	// The rest are set by a drill of files, for each workload.
	// amongOthers is set if the report covers the other workloads too.
	amongOthers bool
	// guessedLoad is set if the user has not said what to ask this workload, and may not have thought of it.
	guessedLoad bool
	// onlyIfReplicated leaves out the rollout of a dependency that is sure to be missed, and was not asked for.
	onlyIfReplicated bool
	// dispensable are the workloads that the drill goes on without, if they cannot start.
	dispensable []workload.Ref
}

// DefaultOptions are those of a plain `evenkeel drill`, less Progress.
func DefaultOptions() Options {
	return Options{
		Scenarios: []*scenario.Scenario{scenario.Rollout, scenario.Evict},
		Plan:      load.Plan{Rate: 100, Timeout: 5 * time.Second},
		Via:       ViaService, LoadFrom: FromAuto, LoadImage: "busybox:1.37",
		Settings: scenario.Settings{
			Baseline: time.Second, Pause: 3 * time.Second, Wait: 2 * time.Minute, IdleWatch: idle.DefaultWatch,
		},
	}
}

// ChooseScenarios sets the scenarios from their names. No name keeps the default.
func (o *Options) ChooseScenarios(names []string) error {
	if len(names) > 0 {
		o.Scenarios = nil
	}
	for _, name := range names {
		at := slices.Index(ScenarioNames(), name)
		switch {
		case name == "all":
			o.All = true
		case at < 0:
			return fmt.Errorf("there is no scenario %q; choose among %s, and give files with -f",
				name, strings.Join(ScenarioNames(), ", "))
		case !slices.Contains(o.Scenarios, scenario.All[at]):
			o.Scenarios = append(o.Scenarios, scenario.All[at])
		}
	}
	if o.All {
		o.Scenarios = scenario.All
	}
	return nil
}

// ScenarioNames lists what ChooseScenarios takes.
func ScenarioNames() []string {
	var names []string
	for _, s := range scenario.All {
		names = append(names, s.Name)
	}
	return append(names, "all")
}

// Validate names every option that is wrong, by its flag.
func (o Options) Validate() error {
	problems := []error{o.Plan.Validate()}
	refuse := func(wrong bool, message string) {
		if wrong {
			problems = append(problems, errors.New(message))
		}
	}
	refuse(o.Baseline < load.SliceWidth, "--baseline must be at least 100ms")
	refuse(o.Pause <= 0, "--pause must be above 0")
	refuse(o.Outage < 0, "--outage cannot be negative")
	refuse(o.DependencyDelay < 0, "--dependency-delay cannot be negative")
	refuse(o.MaxLatency < 0, "--max-latency cannot be negative")
	refuse(o.MaxLatency > o.Plan.Timeout,
		"--max-latency is above --timeout, after which a request is lost; raise --timeout")
	refuse(o.IdleWatch < 0, "--idle-watch cannot be negative")
	refuse(o.Wait <= 0, "--wait must be above 0")
	for _, s := range o.Scenarios {
		// The settings can name the dependencies to roll.
		refuse(!o.All && needsDependency(s) && s != scenario.DependencyRollout && o.Dependency.Name == "",
			s.Name+" needs --dependency KIND/NAME, the workload to take away or slow down")
	}
	refuse(o.Release != nil && !slices.Contains(o.Scenarios, scenario.Rollout), "--to is for the scenario rollout")
	return errors.Join(problems...)
}

// ParseTolerance reads a count such as 3 or a share such as 0.1%.
func ParseTolerance(text string) (diagnose.Tolerance, error) {
	if number, isShare := strings.CutSuffix(text, "%"); isShare {
		if percent, err := strconv.ParseFloat(number, 64); err == nil && percent >= 0 && percent <= 100 {
			return diagnose.Tolerance{Percent: percent}, nil
		}
	} else if count, err := strconv.Atoi(text); err == nil && count >= 0 {
		return diagnose.Tolerance{Count: count}, nil
	}
	return diagnose.Tolerance{}, fmt.Errorf("--max-lost %q is not a count such as 3 or a share such as 0.1%%", text)
}
