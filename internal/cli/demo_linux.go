package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/examples"
	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

func init() { register(newDemoCommand) }

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Watch a rollout lose requests, see why, and watch the fixed one lose none",
		Example: "  evenkeel demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, _, release := interrupts(cmd.Context())
			defer release()
			return explainInterrupt(ctx, runDemo(ctx, cmd.OutOrStdout()))
		},
	}
}

func readExample(text []byte) (*manifest.Set, error) {
	set, err := manifest.Read([]string{"-"}, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	for i := range set.Documents {
		set.Documents[i].File = examples.DemoPath
	}
	return set, nil
}

func runDemo(ctx context.Context, out io.Writer) error {
	v1, err := readExample(examples.Demo)
	if err != nil {
		return err
	}
	v2, err := readExample(bytes.ReplaceAll(examples.Demo, []byte("--version=v1"), []byte("--version=v2")))
	if err != nil {
		return err
	}
	settings := throwawayOptions()
	settings.Runtime = cluster.RuntimeProcess
	progress := newDrillProgress(out, false)
	defer progress.clear()
	fileDrill := drill.FileDrill{Start: throwawayStarter(settings), Files: v1, Options: drill.DefaultOptions()}
	options := &fileDrill.Options
	options.Scenarios = []*scenario.Scenario{scenario.Rollout}
	options.Release = v2
	options.KeepRelease = true
	options.Progress = progress

	fmt.Fprintf(out, "1. Three replicas of %s go from v1 to v2 under load, in a throwaway cluster.\n\n",
		examples.DemoPath)
	broken, err := showDrill(ctx, out, fileDrill, progress)
	if err != nil {
		return err
	}
	if broken.Verdict != report.Failed {
		return errors.New("the first rollout should have lost requests, so the demo cannot go on")
	}

	trial := fix.Begin(v1)
	if err := trial.Answer(broken.Report, broken.Facts); err != nil {
		return err
	}
	diff, err := trial.Diff(func(string) ([]byte, error) { return examples.Demo, nil })
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "\n2. The fix that follows from those measurements:")
	if err := report.WriteDiff(out, diff); err != nil {
		return err
	}

	fmt.Fprint(out, "\n3. The same rollout from v1 to v2, with the fix.\n\n")
	fileDrill.Files = trial.Files
	if options.Release, err = trial.ApplyTo(v2); err != nil {
		return err
	}
	progress.shows = func(r timeline.Record) bool {
		return slices.Contains([]timeline.Kind{
			timeline.PodCreated, timeline.PodReady, timeline.HookStarted,
			timeline.RouteRemoved, timeline.SignalSent, timeline.ContainerExited,
		}, r.Kind)
	}
	mended, err := showDrill(ctx, out, fileDrill, progress)
	if err != nil {
		return err
	}
	if !mended.Passed {
		return exitStatus(exitBad)
	}
	fmt.Fprintln(out, "\nThe clusters are gone. Now try your own manifests: evenkeel drill -f PATH --fix")
	return nil
}

func showDrill(
	ctx context.Context, out io.Writer, fileDrill drill.FileDrill, progress *drillProgress,
) (drill.Result, error) {
	result, err := fileDrill.Run(ctx)
	if err != nil {
		return result, err
	}
	progress.clear()
	// These advise on flags that the demo does not take.
	result.Scenarios[0].Notes, result.Behind, result.Outlook = nil, nil, nil
	return result, report.WriteText(out, result.Report)
}
