package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

// sourceOf applies the chart's flags to the paths of one release.
func (f *drillFlags) sourceOf(paths []string) manifest.Source {
	source := f.chart
	source.Namespace = f.options.Namespace
	return source.WithPaths(paths)
}

// checkSources refuses the chart's flags if no release has a chart, and a --from that would go unused.
func (f *drillFlags) checkSources(o drill.Options) error {
	all := f.chart
	all.Paths = slices.Concat(f.files, f.release)
	problems := []error{all.Validate()}
	if len(f.from) > 0 && len(f.release) > 0 {
		problems = append(problems, errors.New("give --from or --to, not both: -f is the other release"))
	}
	if len(f.from) > 0 && !slices.Contains(o.Scenarios, scenario.Rollout) {
		problems = append(problems, errors.New("--from is for the scenario rollout"))
	}
	return errors.Join(problems...)
}

// readFileDrill reads the releases that the flags name, and loads their images.
func (f *drillFlags) readFileDrill(ctx context.Context, cmd *cobra.Command, o drill.Options) (drill.FileDrill, error) {
	source := f.sourceOf(f.files)
	files, err := source.Read(ctx, cmd.InOrStdin())
	if err != nil {
		return drill.FileDrill{}, err
	}
	if len(f.from)+len(f.release) == 0 {
		files, err = f.asApplied(files, o.Progress)
		if err != nil {
			return drill.FileDrill{}, err
		}
	}
	fileDrill := drill.FileDrill{Files: files, Options: o}
	standIns, err := f.addSettings(ctx, &fileDrill)
	if err != nil {
		return fileDrill, err
	}
	given, err := f.readStandIns(ctx, cmd)
	if err != nil {
		return fileDrill, err
	}
	for _, standIn := range given {
		fileDrill.StandIns, standIns = append(fileDrill.StandIns, standIn), append(standIns, standIn.Files)
	}
	fileDrill.Keep = f.keep
	inSettings := f.settings != nil && f.settings.Nodes > 0
	if inSettings || cmd.Flags().Changed("nodes") {
		fileDrill.Nodes = f.cluster.Nodes
	}
	var previous manifest.Previous
	if len(f.from) > 0 {
		previous, err = source.ReadPrevious(ctx, f.from)
		if err != nil {
			return fileDrill, fmt.Errorf("--from: %w", err)
		}
		fileDrill.Upgrade, err = drill.NewUpgrade(ctx, previous, files)
		if err != nil {
			return fileDrill, err
		}
	}
	f.cluster.PreloadedImages, err = loadImages(ctx, f.images, append(standIns, files, o.Release, previous.Installed)...)
	fileDrill.Start = throwawayStarter(f.cluster)
	return fileDrill, err
}
