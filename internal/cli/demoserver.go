package cli

import (
	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/demoserver"
)

func init() { register(newDemoServerCommand) }

// The program normally enters the server before the command line is built.
// This command serves callers of Main, such as a test binary.
func newDemoServerCommand() *cobra.Command {
	return &cobra.Command{
		Use:                demoserver.Command,
		Short:              "Run the small server that the examples use; see its --help",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return exitStatus(demoserver.Main(args, cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
}
