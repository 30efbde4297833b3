package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

func init() { register(newDownCommand) }

const abortedOutcome = "The cluster is down. It did not answer, so what was left of it was killed."

func newDownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop the cluster, keeping its objects and claims",
		Long: `Stop the pods gracefully, then the cluster. Ctrl-C stops them at once.
The next up brings the objects back, and runs the pods again as their restartPolicy allows.`,
		Example: `  evenkeel down
  evenkeel down --purge`,
		Args: cobra.NoArgs,
	}
	dataDir := addDataDirFlag(cmd)
	purge := cmd.Flags().Bool("purge", false, "also delete the data directory: objects, keys, logs and claims")
	now := cmd.Flags().Bool("now", false, "kill the pods without their grace periods")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		path, err := dataDir()
		if err != nil {
			return err
		}
		dir, outcome := cluster.Dir(path), "The cluster is down."
		graceful, _, release := interrupts(cmd.Context())
		defer release()

		local, err := cluster.Find(dir)
		switch {
		case errors.Is(err, cluster.ErrNotRunning):
			outcome, err = "No cluster is running in "+path+".", nil
			if dir.Exists() {
				err = cluster.Tidy(dir)
			}
		case errors.Is(err, cluster.ErrNotAnswering):
			outcome, err = abortedOutcome, cluster.Abort(dir)
		case err == nil && *now:
			err = local.Kill()
		case err == nil:
			err = local.Stop(graceful)
		}
		if local != nil && local.Aborted {
			outcome = abortedOutcome
		}
		if err == nil && *purge {
			outcome, err = outcome+" Its data is deleted.", cluster.Purge(dir)
		}
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), outcome)
		}
		return err
	}
	return cmd
}
