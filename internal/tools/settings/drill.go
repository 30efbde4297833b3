package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

const maxBodySize = 16 << 20

// Drill applies a settings file to a drill. Whatever the command line gave stays as it is.
type Drill struct {
	*File
	// ScenariosGiven is set if the command line named scenarios. Options.Flags names the flags that it had.
	ScenariosGiven bool
	// RealCluster leaves out what would change more there than the command line asks for:
	// the scenarios, the dependencies and the jobs.
	RealCluster bool
	Getenv      func(name string) string
}

// Describes reports whether the settings have an entry for a workload.
func (f *File) Describes(target workload.Ref) bool {
	_, found := f.Workloads[workloadName(target.String())]
	return found
}

// OptionsFor gives the options for one workload, from those of the command line.
func (d Drill) OptionsFor(target workload.Ref, flags drill.Options) (drill.Options, error) {
	name, o := workloadName(target.String()), flags
	own := d.Workloads[name]
	d.applyConditions(&o, d.Conditions.with(own.Conditions))
	o.Service, o.Port = cmp.Or(o.Service, own.Service), cmp.Or(o.Port, string(own.Port))
	if flags.Target.Kind == workload.Service && flags.Service == "" {
		o.Service = flags.Target.Name
	}
	o.Plan.Protocol = cmp.Or(o.Plan.Protocol, load.Protocol(own.Protocol))
	o.Skip = string(own.Skip)
	if o.Skip != "" && flags.Target.Name == "" && !d.RealCluster {
		return o, nil
	}
	if !d.RealCluster {
		applyCompanions(&o, own)
	}
	if own.hasNoLoad() && !givesRequest(flags) {
		o.NoLoad = true
	}
	asksForLoad := own.Load != nil && *own.Load
	o.OwnLoad = asksForLoad || len(own.Requests) > 0 || own.Service+string(own.Port)+string(own.Protocol) != ""
	if !givesRequest(flags) && !o.NoLoad {
		if err := d.addRequests(&o, name); err != nil {
			return o, err
		}
	}
	if err := o.Validate(); err != nil {
		return o, fmt.Errorf("with the settings of %s for %s: %w", d.Path, name, err)
	}
	return o, nil
}

// givesRequest reports whether the command line says what to ask for, in place of the settings' requests.
func givesRequest(flags drill.Options) bool {
	urlHasPath := flags.URL != nil && flags.URL.RequestURI() != "/"
	return slices.Contains(flags.Flags, "path") || urlHasPath
}

// with returns the conditions as a workload's own change them.
func (c Conditions) with(own Conditions) Conditions {
	if len(own.Scenarios) > 0 {
		c.Scenarios = own.Scenarios
	}
	if len(own.Behind) > 0 {
		c.Behind = own.Behind
	}
	figures := map[figureName]string{}
	maps.Copy(figures, c.Assume)
	maps.Copy(figures, own.Assume)
	c.Assume = figures
	c.Rate, c.Timeout, c.Wait = cmp.Or(own.Rate, c.Rate), cmp.Or(own.Timeout, c.Timeout), cmp.Or(own.Wait, c.Wait)
	c.MaxLost, c.MaxLatency = cmp.Or(own.MaxLost, c.MaxLost), cmp.Or(own.MaxLatency, c.MaxLatency)
	return c
}

// paths gives the traffic paths and their figures. Those of the flags win.
func (c Conditions) paths(behind []string, assume trafficpath.Overrides) ([]string, trafficpath.Overrides) {
	if len(behind) == 0 {
		behind, _ = trafficpath.ParseNames(texts(c.Behind)) // the reader has checked them
	}
	figures := trafficpath.Overrides{}
	for name, value := range c.Assume {
		figures[string(name)] = value
	}
	maps.Copy(figures, assume)
	return behind, figures
}

func (d Drill) applyConditions(o *drill.Options, c Conditions) {
	applies := func(inFile bool, flag string) bool { return inFile && !slices.Contains(o.Flags, flag) }
	if !d.ScenariosGiven && !d.RealCluster {
		_ = o.ChooseScenarios(texts(c.Scenarios)) // the reader has checked them
	}
	if applies(c.Rate > 0, "rate") {
		o.Plan.Rate = float64(c.Rate)
	}
	if applies(c.Timeout > 0, "timeout") {
		o.Plan.Timeout = time.Duration(c.Timeout)
	}
	if applies(c.MaxLost != nil, "max-lost") {
		o.MaxLost = diagnose.Tolerance(*c.MaxLost)
	}
	if applies(c.MaxLatency > 0, "max-latency") {
		o.MaxLatency = time.Duration(c.MaxLatency)
	}
	if applies(c.Wait > 0, "wait") {
		o.Wait = time.Duration(c.Wait)
	}
	if o.SafeTraffic {
		return
	}
	// A real cluster has one path, and a list does not say which.
	isAmbiguous := len(c.Behind) > 1 || slices.Contains(c.Behind, trafficpath.All)
	if o.OwnProxy != "" {
		c.Behind = nil
	} else if d.RealCluster && isAmbiguous {
		c.Behind = nil
	}
	if o.EndpointLag != nil {
		delete(c.Assume, "drop-lag")
	}
	o.Behind, o.Assume = c.paths(o.Behind, o.Assume)
}

// applyCompanions sets what involves other workloads. The first dependency is also the one that an outage takes away.
func applyCompanions(o *drill.Options, own Workload) {
	o.Dependencies = nil
	for _, dependency := range own.Dependencies {
		o.Dependencies = append(o.Dependencies, dependency.ref())
	}
	if o.Dependency.Name == "" && len(o.Dependencies) > 0 {
		o.Dependency = o.Dependencies[0]
	}
	if own.Jobs != nil {
		o.Jobs = own.Jobs.plan()
	}
}

func (j *Jobs) plan() *jobs.Plan {
	return &jobs.Plan{
		In: j.In.ref(), Container: j.Container, Enqueue: j.Enqueue, Done: j.Done, Waiting: j.Waiting,
		Redelivery: time.Duration(j.Redelivery), ForbidDuplicates: j.ForbidDuplicates,
	}
}

// addRequests fills in the variables, and tells the drill to hide their values.
func (d Drill) addRequests(o *drill.Options, name workloadName) error {
	environment := variables{getenv: d.Getenv}
	var found problems
	o.Plan.Requests = nil
	for i, written := range d.Workloads[name].Requests {
		at := itemAt(keyAt(keyAt("workloads", name), "requests"), i)
		check := func(key string, err error) {
			if err != nil {
				found = append(found, d.problem(keyAt(at, key), err.Error()))
			}
		}
		request := load.Request{
			Method: string(written.Method), Header: http.Header{},
			Weight: int(written.Weight), Expect: load.Statuses(written.Expect),
		}
		var err error
		request.Path, err = environment.expandPath(written.Path)
		check("path", err)
		for header, value := range written.Headers {
			if _, given := o.Plan.Header[string(header)]; !given {
				expanded, err := environment.expandHeader(value)
				check(keyAt("headers", header), err)
				request.Header.Set(string(header), expanded)
			}
		}
		body, err := environment.expand(written.Body, verbatim)
		check("body", err)
		request.Body = []byte(body)
		if written.BodyFile != "" {
			request.Body, err = readAtMost(d.locate(written.BodyFile), maxBodySize)
			check("bodyFile", err)
		}
		o.Plan.Requests = append(o.Plan.Requests, request)
	}
	o.Secrets = slices.Concat(o.Secrets, environment.used)
	return found.err()
}

// ImageArchives gives the paths of the images.
func (f *File) ImageArchives() ([]string, error) { return f.locateAll(f.Images, "images") }

// Previous gives the release to upgrade from: a path if there is such a file, and otherwise a git revision.
func (f *File) Previous() []string {
	if f.From == "" {
		return nil
	}
	if _, err := os.Stat(f.locate(filePath(f.From))); err == nil {
		return []string{f.locate(filePath(f.From))}
	}
	return []string{f.From}
}

// ReadStandIns reads each stand-in's manifests. A chart among them is rendered with its own values, for namespace.
func (f *File) ReadStandIns(ctx context.Context, namespace string) (standIns []supply.StandIn, _ error) {
	var problems []error
	for i, written := range f.StandIns {
		standIn := supply.StandIn{Service: written.Service, Hosts: texts(written.Hosts)}
		paths, err := f.locateAll(written.Manifests, keyAt(itemAt("standIns", i), "manifests"))
		if err == nil {
			standIn.Files, err = manifest.Source{Namespace: namespace}.WithPaths(paths).Read(ctx, nil)
		}
		if err == nil {
			err = f.checkService(standIn, keyAt(itemAt("standIns", i), "service"))
		}
		standIns, problems = append(standIns, standIn), append(problems, err)
	}
	return standIns, errors.Join(problems...)
}
