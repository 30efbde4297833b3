package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

// restoreFlags are all that --restore goes with.
var restoreFlags = []string{"restore", "context", "kubeconfig", "namespace", "wait", "yes", "verbose"}

// restoreContext is `drill --restore`.
func restoreContext(cmd *cobra.Command, flags *drillFlags, args []string) error {
	if err := flags.checkRestore(cmd, args); err != nil {
		return err
	}
	cluster, ownNamespace, err := flags.realCluster()
	if err != nil {
		return err
	}
	ctx, interruptedTwice, release := interrupts(cmd.Context())
	defer release()
	surviveClosedPipe()
	progress := newDrillProgress(cmd.ErrOrStderr(), false)
	options := flags.options
	options.Progress, options.GiveUp = progress, interruptedTwice.Done()

	leftovers, err := drill.FindLeftovers(ctx, cluster, options)
	if apierrors.IsForbidden(err) && options.Namespace == "" {
		progress.Step("looking only in namespace " + ownNamespace +
			", since you may not list them all; -n names another")
		options.Namespace = ownNamespace
		leftovers, err = drill.FindLeftovers(ctx, cluster, options)
	}
	if err != nil {
		return explainInterrupt(ctx, err)
	}
	var running []error
	for _, left := range leftovers.Running {
		running = append(running,
			fmt.Errorf("%s in namespace %s was left alone, since its drill is still running", left.Ref, left.Namespace))
	}
	if len(leftovers.Abandoned) == 0 && len(running) == 0 {
		progress.Step("no drill has left anything to restore")
	}
	return flags.withWayToFinish(errors.Join(append(running, leftovers.Finish(ctx))...), options.Namespace)
}

func (f *drillFlags) checkRestore(cmd *cobra.Command, args []string) error {
	var problems []error
	if f.context == "" {
		problems = append(problems, errors.New("--restore needs --context NAME, the cluster to put back"))
	}
	if len(args) > 0 {
		problems = append(problems, errors.New("--restore runs no scenario; leave out "+args[0]))
	}
	if f.options.Wait <= 0 {
		problems = append(problems, errors.New("--wait must be above 0"))
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains(restoreFlags, flag.Name) {
			problems = append(problems, fmt.Errorf("--%s does not go with --restore", flag.Name))
		}
	})
	return errors.Join(problems...)
}

// finishEarlierDrills comes before the drill reads its workloads, which an earlier drill may have left changed.
func finishEarlierDrills(
	ctx context.Context, cmd *cobra.Command, flags *drillFlags, cluster drill.Cluster, options drill.Options,
) (*drill.Leftovers, error) {
	leftovers, err := drill.FindLeftovers(ctx, cluster, options)
	if err != nil || len(leftovers.Abandoned) == 0 {
		return leftovers, err
	}
	var names []string
	for _, left := range leftovers.Abandoned {
		names = append(names, left.String())
	}
	options.Progress.Step("An earlier drill ended before it had cleaned up: " + strings.Join(names, ", ") + ".")
	if !flags.agreed(ctx, cmd, "Restore that first?") {
		return nil, errNotAgreed
	}
	return leftovers, leftovers.Finish(ctx)
}

// withWayToFinish ends an error that says that something was left behind with the command that finishes the undo.
func (f *drillFlags) withWayToFinish(err error, namespace string) error {
	if !errors.Is(err, scenario.ErrLeftBehind) {
		return err
	}
	command := "evenkeel drill --restore --context " + shellQuote(f.context)
	if namespace != "" {
		command += " -n " + shellQuote(namespace)
	}
	if f.kubeconfig != "" {
		command += " --kubeconfig " + shellQuote(f.kubeconfig)
	}
	return fmt.Errorf("%w\nTo finish the undo, run: %s", err, command)
}
