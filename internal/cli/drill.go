package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

func init() { register(newDrillCommand, newLoadAgentCommand) }

func newDrillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drill [SCENARIO...] [-f PATH... | --context NAME]",
		Short: "Disrupt a workload under load, and say what it lost and why",
		Long: `Put steady load on a workload, disrupt it, and account for every request.

With -f every workload of the manifests is drilled, in throwaway clusters.
With --context one workload of a real cluster is.
With neither, evenkeel.yaml says what to drill; evenkeel init writes one.

Scenarios (default: rollout and evict):
` + scenarioHelp() + `  all                those that apply

Exit codes: 0 passed, 1 failed, 2 inconclusive or not done.`,
		Example: `  evenkeel drill -f manifests/ --fix
  evenkeel drill -f manifests/ --behind alb --assume gate=on
  evenkeel drill all -f ./chart --values ci.yaml --image app.tar -o junit
  evenkeel drill -f ./chart --from origin/main
  evenkeel drill rollout --context staging --target deployment/web
  evenkeel drill --context staging --during -- helm upgrade web ./chart`,
		ValidArgs: drill.ScenarioNames(),
	}
	flags := addDrillFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.restore {
			return restoreContext(cmd, flags, args)
		}
		ctx, _, release := interrupts(cmd.Context())
		defer release()
		result, err := runDrill(ctx, cmd, flags, args)
		if err != nil && result == nil {
			return explainInterrupt(ctx, err)
		}
		result.Notes = append(result.Notes, flags.notes()...)
		if writeErr := writeDrillReport(cmd, flags, result); writeErr != nil || err != nil {
			return errors.Join(writeErr, explainInterrupt(ctx, err))
		}
		switch {
		case result.Passed, result.Fix != nil && result.Fix.Verified && len(result.Fix.Written) > 0:
			return nil
		case result.Verdict == report.Failed:
			return exitStatus(exitBad)
		default:
			return exitStatus(exitFailed)
		}
	}
	return cmd
}

func scenarioHelp() (lines string) {
	for _, s := range scenario.All {
		lines += fmt.Sprintf("  %-18s %s\n", s.Name, s.Help)
	}
	return lines
}

// explainInterrupt keeps the details only if they say that something was left behind.
func explainInterrupt(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && !errors.Is(err, scenario.ErrLeftBehind) {
		return errors.New("interrupted")
	}
	return err
}

// runDrill may return a report beside an error, if that came after some scenarios had run.
func runDrill(ctx context.Context, cmd *cobra.Command, flags *drillFlags, args []string) (*report.Report, error) {
	options, err := flags.resolve(cmd, args)
	if err != nil {
		return nil, err
	}
	progress := newDrillProgress(cmd.ErrOrStderr(), flags.verbose)
	defer progress.clear()
	options.Progress = progress
	for _, warning := range flags.warnings {
		progress.Step("warning: " + warning)
	}
	if flags.context != "" {
		return drillContext(ctx, cmd, flags, options, progress)
	}

	fileDrill, err := flags.readFileDrill(ctx, cmd, options)
	if err != nil {
		return nil, err
	}
	fileDrill.Parallel, fileDrill.Watch = flags.parallel, progress.watch
	if flags.parallel == 0 && flags.cluster.AllowEgress {
		fileDrill.Parallel = 1 // the clusters would share whatever they reach outside
	}
	result, err := fileDrill.Run(ctx)
	if err != nil || !flags.fix || result.Passed || len(result.Scenarios) == 0 {
		return result.Report, err
	}
	outcome, err := fileDrill.Fix(ctx, result)
	if err != nil {
		return result.Report, err
	}
	result.Fix = &outcome.Fix
	if flags.write {
		err = outcome.Write()
	}
	return result.Report, err
}

func throwawayOptions() cluster.Options {
	options := cluster.DefaultOptions()
	options.Traffic, options.AllowEgress = cluster.TrafficKubernetes, false
	options.WatchSignals = true
	return options
}

func writeDrillReport(cmd *cobra.Command, flags *drillFlags, result *report.Report) error {
	return writeReports(cmd.OutOrStdout(), *flags.output, flags.reports, func(w io.Writer, format string) error {
		write, err := report.WriterFor(format)
		if err != nil {
			return err
		}
		return write(w, result)
	})
}

func newLoadAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:    load.AgentCommand,
		Short:  "Send load from inside a cluster, as a drill at the other end of standard input asks",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return load.ServeStandardStreams(cmd.Context())
		},
	}
}
