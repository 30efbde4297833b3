package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
	"github.com/evenkeel-project/evenkeel/internal/tools/settings"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func init() { register(newLintCommand) }

type lintFlags struct {
	options          lint.Options
	output           *string
	failOn           string
	assume           []string
	endpointLag      time.Duration
	listRules, local bool
	from             *clusterFlags
	source           manifest.Source

	reportPaths   []string
	baseline      string
	writeBaseline bool
	settingsFlags *settingsFlags
	// settings is nil if no file was read.
	settings *settings.File
}

func newLintCommand() *cobra.Command {
	f := lintFlags{failOn: string(cause.Error)}
	cmd := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Find what will lose requests or block a drain, without running anything",
		Long: `Checks probes, shutdown, rollouts and disruption budgets by doing their arithmetic
across objects. A PATH is a file, a directory, a kustomization, a Helm chart, or - for
standard input. With no PATH, lint checks what evenkeel.yaml names.

An error will fail; a warning is likely to. To waive rules for one object, annotate it
with ` + lint.IgnoreAnnotation + `: ID,ID.`,
		Example: `  evenkeel lint manifests/
  evenkeel lint ./chart --values production.yaml
  evenkeel lint --baseline lint-baseline.json -o markdown
  evenkeel lint --explain web.yaml
  evenkeel lint --behind alb --assume drop-lag=30s web.yaml
  evenkeel lint --context production -n shop -o json`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.output = addOutputFlag(cmd, "text", "json", "sarif", "markdown")
	flags.StringArrayVar(&f.reportPaths, "report", nil,
		"also write a report to this `file`: .json, .sarif or .md (repeatable)")
	flags.StringVar(&f.baseline, "baseline", "", "leave out the known findings that this `file` lists")
	flags.BoolVar(&f.writeBaseline, "write-baseline", false,
		"list today's findings in the baseline, so that only new ones fail")
	f.settingsFlags = addSettingsFlags(cmd)
	flags.BoolVar(&f.options.Explain, "explain", false, "also say what each workload's timings come to")
	flags.Var(choiceFlag{&f.failOn, []string{"error", "warning", "info", "never"}},
		"fail-on", "exit with 1 on a finding this grave or graver")
	flags.StringSliceVar(&f.options.Ignore, "ignore", nil, "waive the rules with these `ids`")
	flags.StringSliceVar(&f.options.Behind, "behind", nil, "check behind these `paths`, not those that the "+
		"manifests show: "+strings.Join(trafficpath.Names(), ", ")+" or all")
	flags.StringArrayVar(&f.assume, "assume", nil,
		"change one of the path's figures, as `FIGURE=VALUE`; --explain shows them")
	flags.DurationVar(&f.endpointLag, "endpoint-lag", 0,
		"how long a deleted pod still gets traffic, in place of the path's figure")
	flags.BoolVar(&f.listRules, "rules", false, "list the rules and stop")
	flags.BoolVar(&f.local, "cluster", false, "check the cluster that why would ask")
	addChartFlags(cmd, &f.source)
	f.from = addClusterFlags(cmd, "in a cluster, check only this `namespace`; for a chart, the release's")
	return cmd
}

func (f *lintFlags) run(cmd *cobra.Command, paths []string) error {
	out := cmd.OutOrStdout()
	if f.listRules {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for _, rule := range lint.Rules() {
			fmt.Fprintf(table, "%s\t%s\t%s\n", rule.Lint, rule.Severity, rule.Title)
		}
		return table.Flush()
	}
	for _, id := range f.options.Ignore {
		if !slices.ContainsFunc(lint.Rules(), func(rule cause.Cause) bool { return rule.Lint == id }) {
			return fmt.Errorf("--ignore: there is no rule %q; `evenkeel lint --rules` lists them", id)
		}
	}
	if err := f.readPathFlags(cmd); err != nil {
		return err
	}
	reports, err := parseReportFiles(f.reportPaths,
		map[string]string{".json": "json", ".sarif": "sarif", ".md": "markdown"})
	if err != nil {
		return err
	}
	if err := f.readSettings(cmd, paths); err != nil {
		return err
	}
	f.options.FindImage = findStoredImage()

	report, unread := f.check(cmd, paths)
	if report == nil {
		return unread
	}
	if unread != nil {
		report.Notes = append(report.Notes, "Some of the input could not be read, so this report is not complete.")
	}
	if err := f.applyBaseline(cmd, report, unread); err != nil {
		return err
	}
	err = writeReports(out, *f.output, reports, func(w io.Writer, format string) error {
		return writeLintReport(w, format, report)
	})
	err = errors.Join(unread, err)
	if err == nil && report.Reaches(cause.Severity(f.failOn)) {
		return exitStatus(exitBad)
	}
	return err
}

func writeLintReport(w io.Writer, format string, report *lint.Report) error {
	switch format {
	case "json":
		return printJSON(w, report)
	case "sarif":
		return printJSON(w, report.SARIF())
	case "markdown":
		return report.WriteMarkdown(w)
	default:
		return report.WriteText(w)
	}
}

func (f *lintFlags) readPathFlags(cmd *cobra.Command) (err error) {
	if f.options.Behind, err = trafficpath.ParseNames(f.options.Behind); err != nil {
		return err
	}
	if f.options.Assume, err = trafficpath.ParseOverrides(f.assume); err != nil {
		return err
	}
	if f.endpointLag < 0 || f.endpointLag > trafficpath.LongestWait {
		return errors.New("--endpoint-lag: give a duration from 0 to 24h, such as 30s")
	}
	if cmd.Flags().Changed("endpoint-lag") {
		f.options.Assume = f.options.Assume.WithDropLag(f.endpointLag)
	}
	return nil
}

// check may return both a report of what could be read and the reason that the rest could not.
func (f *lintFlags) check(cmd *cobra.Command, paths []string) (*lint.Report, error) {
	f.source.Paths, f.source.Namespace = paths, f.from.namespace
	fromCluster := f.namesCluster(cmd, paths)
	if f.settings != nil && !fromCluster {
		var err error
		if f.source, err = f.settings.Source(f.source); err != nil {
			return nil, err
		}
	}
	if err := f.source.Validate(); err != nil {
		return nil, err
	}
	switch {
	case fromCluster && len(paths) > 0:
		return nil, errors.New("give paths or a cluster, not both")
	case fromCluster:
		return f.checkCluster(cmd)
	case len(f.source.Paths) == 0:
		return nil, errors.New("name files or directories, - for standard input, or a cluster with --cluster or " +
			"--context; or write the settings with `evenkeel init`")
	case f.from.namespace != "" && !f.source.HasChart():
		return nil, errors.New("--namespace applies only to a cluster or a chart; name the files to check instead")
	}
	set, err := f.source.WithPaths(f.source.Paths).Read(cmd.Context(), cmd.InOrStdin())
	for _, warning := range set.Warnings {
		if !strings.Contains(warning, manifest.RepeatWarning) { // lint applies nothing, so nothing is replaced
			fmt.Fprintln(cmd.ErrOrStderr(), "note:", textsafe.Line(warning))
		}
	}
	if len(set.Documents) == 0 {
		return nil, err
	}
	if err == nil && f.settings != nil && len(paths) == 0 { // paths may name a part of the release
		if err := f.settings.CheckNames(set); err != nil {
			return nil, err
		}
	}
	f.options.Unread, _ = errors.AsType[manifest.Problems](err)
	return lint.Files(set, f.options), err
}

func (f *lintFlags) namesCluster(cmd *cobra.Command, paths []string) bool {
	onlyDataDir := cmd.Flags().Changed("data-dir") && len(paths) == 0
	return f.local || f.from.context != "" || f.from.kubeconfig != "" || onlyDataDir
}

func (f *lintFlags) checkCluster(cmd *cobra.Command) (*lint.Report, error) {
	to, err := f.from.connect()
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(to.config)
	if err != nil {
		return nil, err
	}
	objects, err := graph.List(cmd.Context(), client, f.from.namespace, lint.Kinds...)
	if err != nil {
		return nil, to.explain(err)
	}
	gatewayAPI, err := graph.ListGatewayAPI(cmd.Context(), client, f.from.namespace, false)
	if err != nil {
		return nil, to.explain(err)
	}
	objects = append(objects, gatewayAPI.Objects...)
	checked := len(objects)
	for _, kind := range slices.Concat(lint.OptionalKinds, lint.ClusterKinds) {
		namespace := f.from.namespace
		if slices.Contains(lint.ClusterKinds, kind) {
			namespace = ""
		}
		more, err := graph.List(cmd.Context(), client, namespace, kind)
		if err != nil && !apierrors.IsForbidden(err) { // without them, a path's notes say what was assumed
			return nil, to.explain(err)
		}
		objects = append(objects, more...)
	}
	report := lint.Objects(objects, f.options)
	report.Objects = checked
	return report, nil
}

// findStoredImage looks in the user's image store. Without one, the rules that need an image are silent.
func findStoredImage() func(name string) (lint.Image, bool) {
	store, err := image.Open("", image.Options{})
	if err != nil {
		return nil
	}
	return func(name string) (lint.Image, bool) {
		stored, found, err := store.Get(name)
		known := lint.Image{Entrypoint: stored.Entrypoint, Cmd: stored.Cmd, HasProgram: stored.HasProgram}
		return known, found && err == nil
	}
}
