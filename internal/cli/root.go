// Package cli owns flags, output and exit codes. It knows no rule of Kubernetes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

// Exit codes, which programs rely on.
const (
	exitBad    = 1 // the thing checked is bad
	exitFailed = 2 // the command could not do its job
)

// exitStatus is an error that only sets the exit code: the command has already said why.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// commands holds the constructors that each command's file registers, so that
// a file left out of a platform's build takes its command with it.
var commands []func() *cobra.Command

func register(constructors ...func() *cobra.Command) { commands = append(commands, constructors...) }

// Main runs the command line and returns the exit code.
func Main(args []string) int {
	root := newRoot()
	root.SetArgs(args)
	err := root.ExecuteContext(context.Background())
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "evenkeel:", textsafe.Block(err.Error()))
	return exitFailed
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "evenkeel",
		Short: "Run Kubernetes manifests on one machine, and prove that they stay up",
		Example: `  evenkeel demo
  evenkeel up -f manifests/
  evenkeel drill -f manifests/`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	addCompletion(root)
	return root
}

// showHelp runs a command that only groups others. Without it, a mistyped subcommand would exit with 0.
func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }
