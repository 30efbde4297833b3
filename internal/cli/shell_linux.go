package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

func init() { register(newShellCommand) }

func newShellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shell [-- COMMAND [ARG...]]",
		Short: "Run a program of this host inside the cluster's network and DNS",
		Long: `Run a command, or your shell, where Services and pods can be reached by name and
address. It keeps your files, environment and terminal, and its exit code is passed on.`,
		Example: `  evenkeel shell -- curl http://web
  evenkeel shell -n shop`,
	}
	cmd.Flags().SetInterspersed(false)
	dataDir := addDataDirFlag(cmd)
	namespace := cmd.Flags().StringP("namespace", "n", "default", "the `namespace` in which short names are looked up")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := dataDir()
		if err != nil {
			return err
		}
		if problems := validation.IsDNS1123Label(*namespace); len(problems) > 0 {
			return fmt.Errorf("--namespace %q: %s", *namespace, problems[0])
		}
		if len(args) == 0 {
			args = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
		}
		path, err := exec.LookPath(args[0])
		if err != nil {
			return err
		}
		signals := make(chan os.Signal, 4)
		signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
		notifyHangUp(signals)
		defer signal.Stop(signals)
		process, err := keeper.StartShell(cmd.Context(), dir, keeper.ShellCommand{
			Path: path, Args: args,
			ResolvConf: fmt.Sprintf("nameserver %s\nsearch %s.svc.%[3]s svc.%[3]s %[3]s\noptions ndots:5\n",
				addressing.DNS, *namespace, addressing.Domain),
		})
		if errors.Is(err, keeper.ErrNotRunning) {
			return fmt.Errorf("no cluster is running in %s; start one with `evenkeel up`", dir)
		} else if err != nil {
			return err
		}
		go forwardSignals(signals, process)
		state, err := process.Wait()
		if err != nil || state.Success() {
			return err
		}
		return exitStatus(wire.ExitCode(unix.WaitStatus(state.Sys().(syscall.WaitStatus))))
	}
	return cmd
}

// forwardSignals passes on all but those that a terminal sends the program itself.
func forwardSignals(signals <-chan os.Signal, to *os.Process) {
	for received := range signals {
		foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
		hasKey := received == unix.SIGINT || received == unix.SIGQUIT
		fromKeyboard := hasKey && err == nil && foreground == unix.Getpgrp()
		if !fromKeyboard {
			_ = to.Signal(received)
		}
	}
}
