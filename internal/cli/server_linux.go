package cli

import (
	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/server"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
)

func init() { register(newServerCommand) }

func newServerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    cluster.ServerCommand,
		Short:  "Serve a cluster; only the keeper runs this",
		Hidden: true,
		Args:   cobra.NoArgs,
	}
	dataDir := addDataDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := dataDir()
		if err != nil {
			return err
		}
		return server.Run(cmd.Context(), cluster.Dir(dir), lint.Errors)
	}
	return cmd
}
