package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/settings"
)

// readSettings fills in, from the settings file, the flags about the whole release that were not given.
// What may differ between workloads is left to settings.Drill.
func (f *drillFlags) readSettings(cmd *cobra.Command, scenarios []string) error {
	file, err := f.settingsFlags.read(cmd, len(f.files) > 0)
	if file == nil {
		return err
	}
	f.settings = &settings.Drill{
		File: file, ScenariosGiven: len(scenarios) > 0, RealCluster: f.context != "", Getenv: os.Getenv,
	}
	if f.context != "" {
		return nil
	}
	f.ownManifests = len(f.files) == 0
	f.chart.Paths, f.chart.Namespace = f.files, f.options.Namespace
	source, err := file.Source(f.chart)
	if err != nil {
		return err
	}
	f.chart, f.files, f.options.Namespace = source, source.Paths, source.Namespace

	given := cmd.Flags().Changed
	if file.Runtime != "" && !given("runtime") {
		f.cluster.Runtime = string(file.Runtime)
	}
	if file.Nodes > 0 && !given("nodes") {
		f.cluster.Nodes = int(file.Nodes)
	}
	mayRollOut := len(scenarios) == 0 || slices.Contains(scenarios, scenario.Rollout.Name) ||
		slices.Contains(scenarios, "all")
	if mayRollOut && !given("from") && !given("to") {
		f.from = file.Previous()
	}
	if !given("image") {
		f.images, err = file.ImageArchives()
	}
	return err
}

// addSettings gives a drill of files its stand-ins, and each workload's options.
func (f *drillFlags) addSettings(
	ctx context.Context, fileDrill *drill.FileDrill,
) (standIns []*manifest.Set, err error) {
	if f.settings == nil {
		return nil, nil
	}
	fileDrill.OptionsFor = f.settings.OptionsFor
	fileDrill.StandIns, err = f.settings.ReadStandIns(ctx, f.options.Namespace)
	if err != nil {
		return nil, err
	}
	for _, standIn := range fileDrill.StandIns {
		standIns = append(standIns, standIn.Files)
	}
	err = f.settings.CheckNames(fileDrill.Files, standIns...)
	if err != nil && !f.ownManifests {
		// -f may name a part of the release.
		f.warn(fileDrill.Options.Progress, err)
		return standIns, nil
	}
	return standIns, err
}

// settingsIn adds the settings of the workload that a drill of a real cluster will choose.
func (f *drillFlags) settingsIn(ctx context.Context, cluster drill.Cluster, o drill.Options) (drill.Options, error) {
	if f.settings == nil {
		return o, nil
	}
	target, err := drill.FindTarget(ctx, cluster, o)
	if err != nil {
		return o, err
	}
	if len(f.settings.Workloads) > 0 && !f.settings.Describes(target) {
		f.warn(o.Progress, fmt.Errorf("%s has no entry, and so no requests, for %s", f.settings.Path, target))
	}
	return f.settings.OptionsFor(target, o)
}

// warn says each line of a problem now, and again in the report.
func (f *drillFlags) warn(progress scenario.Progress, problem error) {
	for line := range strings.SplitSeq(problem.Error(), "\n") {
		progress.Step("warning: " + line)
		f.warnings = append(f.warnings, line)
	}
}
