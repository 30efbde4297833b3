package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
)

func init() { register(newRestartCommand) }

func newRestartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart",
		Short: "Replace the server with this binary, leaving the pods running",
		Long: `Replace the server with this binary, leaving the pods running. This is how to upgrade.
New connections go to the new binary. Open ones stay with the old binary's carrier until
they end or --drain-limit has passed; ` + "`evenkeel status`" + ` shows it draining.`,
		Example: "  evenkeel restart\n  evenkeel restart --drain-limit 12h",
		Args:    cobra.NoArgs,
	}
	dataDir := addDataDirFlag(cmd)
	drainLimit := cmd.Flags().Duration("drain-limit", 0, drainLimitUsage+" (default that of the last up or restart)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		local, err := findCluster(dataDir)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("drain-limit") {
			if err := saveDrainLimit(local.Dir, *drainLimit); err != nil {
				return err
			}
		}
		before, err := carrier.List(string(local.Dir))
		if err != nil {
			return err
		}
		if err := local.Restart(cmd.Context()); err != nil {
			return fmt.Errorf("%w; see %s", err, local.Dir.Log())
		}
		fmt.Fprintln(cmd.OutOrStdout(), "The new server is running.")
		noteCarriers(cmd.OutOrStdout(), local.Dir, before)
		if !slices.ContainsFunc(before, isAccepting) { // every later release has a carrier
			noteNetworkPolicies(cmd, local)
		}
		return nil
	}
	return cmd
}

// noteNetworkPolicies is for an upgrade from a release that stored policies without enforcing them.
func noteNetworkPolicies(cmd *cobra.Command, local *cluster.Cluster) {
	ctx, cancel := context.WithTimeout(cmd.Context(), statusTimeout)
	defer cancel()
	policies, err := local.Client.NetworkingV1().NetworkPolicies("").List(ctx, metav1.ListOptions{})
	if err != nil || len(policies.Items) == 0 {
		return // the restart itself has succeeded
	}
	fmt.Fprintf(cmd.OutOrStdout(), "It enforces every stored NetworkPolicy (%d), which the first release did not. "+
		"`evenkeel kubectl get networkpolicies -A` lists them.\n", len(policies.Items))
}

func findCluster(dataDir func() (string, error)) (*cluster.Cluster, error) {
	dir, err := dataDir()
	if err != nil {
		return nil, err
	}
	return cluster.Find(cluster.Dir(dir))
}
