package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/loadpod"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/settings"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// drillFlags holds the command line of `drill` as it was typed.
type drillFlags struct {
	options drill.Options
	cluster cluster.Options
	// chart has the flags that render a chart, and no paths.
	chart manifest.Source

	files, images, release, headers, paths, reportPaths []string
	behind, assume, from, standIns                      []string
	context, kubeconfig, target, dependency             string
	url, protocol, body, expect, maxLost, cpu           string
	yes, insecure, fix, write, verbose, keep            bool

	loadPatch string

	restore, during bool
	// command is that of --during.
	command []string

	parallel int
	output   *string
	reports  []reportFile
	// warnings name the flags that are dropped.
	warnings []string

	settingsFlags *settingsFlags
	// settings is nil if no file was read. ownManifests is set if files are those that it names.
	settings     *settings.Drill
	ownManifests bool
}

// The flags that make sense with only one of -f and --context.
var (
	drillFileFlags = []string{
		"fix", "write", "image", "allow-egress", "allow-host-loopback", "nodes", "runtime", "local", "traffic",
		"full-length", "from", "stand-in", "keep", "parallel",
	}
	drillContextFlags = []string{
		"url", "kubeconfig", "load-from", "load-image", "load-binary", "load-patch", "during", "evict-all-at-once",
	}
)

func addDrillFlags(cmd *cobra.Command) *drillFlags {
	f := &drillFlags{options: drill.DefaultOptions(), cluster: throwawayOptions()}
	flags, o := cmd.Flags(), &f.options
	flags.SortFlags = false

	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"`path` of manifests or a Helm chart to run in a throwaway cluster; - is standard input (repeatable)")
	addChartFlags(cmd, &f.chart)
	f.settingsFlags = addSettingsFlags(cmd)
	flags.StringVar(&f.context, "context", "", "drill the real cluster of this kubeconfig `context`")
	flags.StringVar(&f.target, "target", "", "drill only this workload, given as `KIND/NAME` (default with -f: all)")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "the target's `namespace`, and that of a chart's release")
	flags.BoolVar(&f.fix, "fix", false, "look for a change to the manifests that passes, and print it")
	flags.BoolVar(&f.write, "write", false, "make that change in the files (implies --fix)")
	f.output = addOutputFlag(cmd, "text", "json", "junit", "html", "markdown")
	flags.StringArrayVar(&f.reportPaths, "report", nil,
		"also write a report to this `file`: .json, .xml, .html or .md (repeatable)")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "print what happens to each pod as it does")

	flags.BoolVar(&o.NoLoad, "no-load", false, "send no load, and only see how the pods stop")
	flags.Float64Var(&o.Plan.Rate, "rate", o.Plan.Rate, "requests a second")
	flags.StringArrayVar(&f.paths, "path", nil,
		"`path` to request, or the gRPC method (default /, or the health check); repeat it for a mix")
	flags.StringVarP(&o.Plan.Method, "method", "X", "", "HTTP `method` (default GET, or POST with --body)")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a header, as `'Name: value'` (repeatable)")
	flags.StringVar(&f.body, "body", "", "`text` to send, or @FILE")
	flags.StringVar(&f.protocol, "protocol", "", "http, http2, grpc, websocket or tcp (default: from the Service port)")
	flags.StringVar(&f.expect, "expect", "200-399", "the `statuses` of a good answer")
	flags.DurationVar(&o.Plan.Timeout, "timeout", o.Plan.Timeout, "a request with no whole answer in this time is lost")
	flags.StringVar(&f.maxLost, "max-lost", "0", "how many lost requests still pass: a `count` or a share such as 0.1%")
	flags.DurationVar(&o.MaxLatency, "max-latency", 0, "fail if a request takes longer than this during the disruption")
	flags.Var(choiceFlag{&o.Via, []string{drill.ViaService, drill.ViaIngress}}, "via",
		"what the load goes through, in place of the path that the manifests show")
	flags.Lookup("via").DefValue = ""
	flags.StringArrayVar(&f.behind, "behind", nil, "the proxy or load balancer to drill behind, by `name`: "+
		strings.Join(trafficpath.Names(), ", ")+" or all (repeatable; default: from the manifests)")
	flags.StringArrayVar(&f.assume, "assume", nil,
		"change a figure of that path, as `FIGURE=VALUE`, such as drop-lag=45s (repeatable)")
	flags.BoolVar(&o.FullLength, "full-length", false, "do not shorten a slow path's waits")
	flags.DurationVar(&o.IdleWatch, "idle-watch", o.IdleWatch,
		"how long to watch for the server to close an idle connection")
	flags.StringVar(&o.Service, "service", "", "the Service's `name`, if several lead to the target")
	flags.StringVar(&o.Port, "port", "", "the Service's `port`, by name or number")
	flags.DurationVar(&o.Baseline, "baseline", o.Baseline, "undisturbed load before each scenario")

	flags.StringArrayVar(&f.release, "to", nil,
		"rollout: apply the manifests at this `path`, then undo the rollout (repeatable)")
	flags.StringArrayVar(&f.from, "from", nil,
		"rollout: upgrade to -f from the release at this `path` (repeatable) or git revision, then roll back")
	flags.StringVar(&f.dependency, "dependency", "",
		"outage, slow-dependency, dependency-rollout: the workload to disrupt, as `KIND/NAME`")
	flags.DurationVar(&o.Outage, "outage", 0, "outage, slow-dependency: how long (default: until the probes react)")
	flags.DurationVar(&o.DependencyDelay, "dependency-delay", 0,
		"slow-dependency: how late it answers (default: never)")
	flags.DurationVar(&o.Pause, "pause", o.Pause, "pause: how long")
	flags.StringVar(&f.cpu, "startup-cpu", "",
		"startup: the `CPU` of the second start, such as 250m (default: the container's request)")
	flags.DurationVar(&o.Wait, "wait", o.Wait, "how long to wait for a workload that makes no progress")

	flags.IntVar(&f.parallel, "parallel", 0,
		"run this `many` throwaway clusters at once (default: as the machine has room)")
	addRuntimeFlags(cmd, &f.cluster)
	flags.Lookup("nodes").DefValue = "0"
	flags.Lookup("nodes").Usage += " (default: as many as the manifests need)"
	flags.StringArrayVar(&f.standIns, "stand-in", nil,
		"manifests to start first, and the production host names that their Service answers to, "+
			"as `PATH[=HOST,...]` (repeatable)")
	flags.BoolVar(&f.keep, "keep", false, "leave the cluster up if the drill does not pass")
	flags.StringArrayVar(&f.images, "image", nil,
		"use the images in this `archive`, whatever the pull policy (repeatable)")
	flags.BoolVar(&f.cluster.AllowEgress, "allow-egress", false, "let pods connect to addresses outside the cluster")
	flags.BoolVar(&f.cluster.AllowHostLoopback, "allow-host-loopback", false,
		"with --allow-egress, let pods reach this machine's loopback too")

	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before disrupting a real cluster")
	flags.BoolVar(&f.during, "during", false,
		"disrupt nothing, and judge the command after -- instead, such as a deploy or a drain")
	flags.BoolVar(&f.restore, "restore", false, "finish the undo of a drill that was killed, and run no scenario")
	flags.BoolVar(&o.EvictAllAtOnce, "evict-all-at-once", false,
		"evict: take every pod of a real cluster at once, not one node's at a time")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.url, "url", "", "send the load to this `URL`")
	flags.BoolVar(&f.insecure, "insecure", false, "do not check the certificate of --url or of a real Ingress")
	flags.Var(choiceFlag{&o.LoadFrom, []string{drill.FromAuto, drill.FromPod}}, "load-from",
		"auto uses a temporary pod only if the Service cannot be reached from here")
	flags.StringVar(&o.LoadImage, "load-image", o.LoadImage,
		"that pod's `image`, which needs sh, sleep, head and chmod")
	flags.StringVar(&o.LoadBinary, "load-binary",
		"", "a Linux `build` of evenkeel-agent or evenkeel to run in that pod (default: the one that drill has)")
	flags.StringVar(&f.loadPatch, "load-patch", "", "change that pod with a strategic merge `patch`, or @FILE")
	flags.VisitAll(f.warnOfRepeats)
	return f
}

// notes gives the warnings as sentences for the report.
func (f *drillFlags) notes() (notes []string) {
	for _, warning := range f.warnings {
		notes = append(notes, warning+".")
	}
	return notes
}

// warnOfRepeats makes a flag that holds one value say so when a second replaces the first.
func (f *drillFlags) warnOfRepeats(flag *pflag.Flag) {
	_, isList := flag.Value.(pflag.SliceValue)
	if isList || flag.Name == "local" || flag.Value.Type() == "bool" {
		return
	}
	if flag.DefValue == "0s" {
		flag.DefValue = "0" // the help leaves out only the zeros that it knows
	}
	flag.Value = singleValue{flag.Value, func() {
		if flag.Changed {
			f.warnings = append(f.warnings, "--"+flag.Name+" was given more than once, and only the last one counts")
		}
	}}
}

type singleValue struct {
	pflag.Value
	beforeSet func()
}

func (v singleValue) Set(text string) error {
	v.beforeSet()
	return v.Value.Set(text)
}

// warnOfIdleFlags covers the cluster's flags. The drill itself reports on its own.
func (f *drillFlags) warnOfIdleFlags(given func(string) bool) {
	if f.cluster.AllowHostLoopback && !f.cluster.AllowEgress {
		f.warnings = append(f.warnings, "--allow-host-loopback has no effect without --allow-egress")
	}
	if given("endpoint-lag") && f.cluster.Traffic == cluster.TrafficSafe {
		f.warnings = append(f.warnings, "--endpoint-lag has no effect with --traffic safe")
	}
}

// resolve turns the flags into options, and reports everything that is wrong with them at once.
func (f *drillFlags) resolve(cmd *cobra.Command, scenarios []string) (drill.Options, error) {
	scenarios, err := f.takeCommand(cmd, scenarios)
	if err != nil {
		return f.options, err
	}
	if err := f.readSettings(cmd, scenarios); err != nil {
		return f.options, err
	}
	o := f.options
	var problems []error
	check := func(flag string, err error) {
		if err != nil && flag != "" {
			err = fmt.Errorf("%s: %w", flag, err)
		}
		problems = append(problems, err)
	}
	check("", o.ChooseScenarios(scenarios))
	check("", f.checkMode(cmd))
	check("", f.checkSources(o))
	check("", f.cluster.Validate())
	if f.parallel < 0 {
		check("", errors.New("--parallel cannot be negative; give 1 to run one drill at a time"))
	}
	f.fix = f.fix || f.write
	f.warnOfIdleFlags(cmd.Flags().Changed)
	cmd.Flags().Visit(func(flag *pflag.Flag) { o.Flags = append(o.Flags, flag.Name) })

	o.Target, err = workload.ParseRef(f.target)
	check("--target", err)
	o.Dependency, err = workload.ParseRef(f.dependency)
	check("--dependency", err)
	o.URL, err = drill.ParseURL(f.url)
	check("", err)
	o.MaxLost, err = drill.ParseTolerance(f.maxLost)
	check("", err)
	// With no --expect the set stays empty, which accepts the same statuses and asks for no redirect.
	if cmd.Flags().Changed("expect") {
		o.Plan.Expect, err = load.ParseStatuses(f.expect)
		check("", err)
	}
	o.Plan.Header, err = load.ParseHeaders(f.headers)
	check("", err)
	if len(f.paths) > 0 {
		o.Plan.Path, o.Plan.OtherPaths = f.paths[0], f.paths[1:]
	}
	o.Plan.Protocol, o.Plan.VerifyTLS, o.Plan.Body = load.Protocol(f.protocol), !f.insecure, []byte(f.body)
	if path, isFile := strings.CutPrefix(f.body, "@"); isFile {
		o.Plan.Body, err = os.ReadFile(path)
		check("--body", err)
	}
	o.LoadPatch, err = loadpod.ParsePatch(f.loadPatch)
	check("", err)
	if f.cpu != "" {
		quantity, err := kube.ParseQuantity(f.cpu)
		o.StartupMilliCPU = quantity.MilliValue()
		if err != nil || o.StartupMilliCPU < 10 {
			check("", fmt.Errorf("--startup-cpu %q is not an amount of at least 10m, such as 250m or 1", f.cpu))
		}
	}
	if len(f.release) > 0 {
		o.Release, err = f.sourceOf(f.release).ReadUpgrade(cmd.Context(), cmd.InOrStdin())
		check("--to", err)
	}
	f.reports, err = parseReportFiles(f.reportPaths,
		map[string]string{".json": "json", ".xml": "junit", ".html": "html", ".md": "markdown"})
	check("", err)
	check("", f.resolvePath(&o, cmd.Flags().Changed))
	if f.settings == nil { // otherwise the options are whole only with each workload's settings
		check("", o.Validate())
	}
	return o, errors.Join(problems...)
}

// resolvePath reads the flags that choose the traffic path.
func (f *drillFlags) resolvePath(o *drill.Options, given func(string) bool) error {
	var behindErr, assumeErr, conflict error
	o.Behind, behindErr = trafficpath.ParseNames(f.behind)
	o.Assume, assumeErr = trafficpath.ParseOverrides(f.assume)
	if given("endpoint-lag") {
		o.EndpointLag = &f.cluster.EndpointLag
	}
	o.SafeTraffic = f.cluster.Traffic == cluster.TrafficSafe
	named := len(o.Behind) > 0
	modelled := named || len(o.Assume) > 0
	viaService := given("via") && o.Via == drill.ViaService
	switch {
	case o.SafeTraffic && modelled:
		conflict = errors.New("--traffic safe is evenkeel's own way in; leave it out to use --behind or --assume")
	case f.context != "" && len(o.Behind) > 1:
		conflict = errors.New("a real cluster has one path; give --behind once, or drill the manifests with -f")
	case f.context != "":
	case viaService && named && !slices.Equal(o.Behind, []string{trafficpath.KubeProxy}):
		conflict = errors.New("--via service means --behind kube-proxy; leave one of the two flags out")
	case viaService:
		o.OwnProxy = "--via service was given"
	case given("traffic") && !named:
		o.OwnProxy = "--traffic was given"
	}
	return errors.Join(behindErr, assumeErr, conflict)
}

func (f *drillFlags) checkMode(cmd *cobra.Command) error {
	if (len(f.files) > 0) == (f.context != "") {
		return errors.New("give either -f PATH, to drill manifests in a throwaway cluster, or --context NAME, " +
			"to drill a real one; `evenkeel init` writes settings that take the place of -f")
	}
	misplaced, needs := drillContextFlags, "--context"
	if f.context != "" {
		misplaced, needs = drillFileFlags, "-f"
	}
	for _, name := range misplaced {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s works only with %s", name, needs)
		}
	}
	return nil
}
