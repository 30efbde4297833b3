package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// takeCommand takes the command of --during out of the arguments, and returns the scenarios that are left.
func (f *drillFlags) takeCommand(cmd *cobra.Command, args []string) (scenarios []string, _ error) {
	if !f.during {
		return args, nil
	}
	dash := cmd.ArgsLenAtDash()
	switch {
	case dash < 0 || dash == len(args):
		return nil, errors.New("--during needs a command after --, as in: --during -- helm upgrade web ./chart")
	case dash > 0:
		return nil, errors.New("--during runs no scenario of its own; leave out " + args[0])
	case len(f.release) > 0:
		return nil, errors.New("--to does not go with --during, whose command makes the release")
	}
	f.command = args
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("--during: %w", err)
	}
	return nil, nil
}

// userCommand is the command of --during.
type userCommand struct {
	cmd   *cobra.Command
	words []string
	// The end of interrupted is passed on to it, and the end of killed kills it.
	interrupted, killed context.Context
	started             bool
}

func (c *userCommand) name() string { return filepath.Base(c.words[0]) }

// run sends all its output to standard error, since standard output is the report's.
func (c *userCommand) run() error {
	child := exec.CommandContext(c.killed, c.words[0], c.words[1:]...)
	child.Stdin, child.Stdout, child.Stderr = c.cmd.InOrStdin(), c.cmd.ErrOrStderr(), c.cmd.ErrOrStderr()
	if err := child.Start(); err != nil {
		return err
	}
	c.started = true
	// A terminal sends Ctrl-C to the command itself, and some commands take a second one as "stop at all costs".
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		stop := context.AfterFunc(c.interrupted, func() {
			_ = child.Process.Signal(os.Interrupt) // it may have just ended
		})
		defer stop()
	}
	return child.Wait()
}
