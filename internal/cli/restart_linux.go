package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

func init() { register(newRestartCommand) }

func newRestartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart",
		Short: "Replace the server with this binary, leaving the pods running",
		Long: `Replace the server with this binary, leaving the pods running. This is how to upgrade.
The old server stops accepting, hands over the store and finishes the requests in
flight; new connections wait for the new one.`,
		Example: "  evenkeel restart",
		Args:    cobra.NoArgs,
	}
	dataDir := addDataDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		local, err := findCluster(dataDir)
		if err != nil {
			return err
		}
		if err := local.Restart(cmd.Context()); err != nil {
			return fmt.Errorf("%w; see %s", err, local.Dir.Log())
		}
		fmt.Fprintln(cmd.OutOrStdout(), "The new server is running.")
		return nil
	}
	return cmd
}

func findCluster(dataDir func() (string, error)) (*cluster.Cluster, error) {
	dir, err := dataDir()
	if err != nil {
		return nil, err
	}
	return cluster.Find(cluster.Dir(dir))
}
