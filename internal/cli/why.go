package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

func init() { register(newWhyCommand) }

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Say what is in trouble, and why",
		Long: `Says why something is restarting, unready, pending, slow to stop, stuck in a rollout,
without endpoints or not evictable: the cause, the evidence and what to do. With no
argument, it lists what is wrong in the namespace, worst first. It changes
nothing, and exits with 1 if something is wrong now.

` + whichCluster,
		Example: `  evenkeel why
  evenkeel why pod/web-6d4f9c7b8-x2k9q
  evenkeel why deployment/web
  evenkeel why --context production -n shop service/checkout -o json`,
	}
	output := addOutputFlag(cmd, "text", "json")
	from := addClusterFlags(cmd, "the object's `namespace` (default: the context's)")
	repeat := addRepeatProbesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 2 {
			return errors.New("name one object, as in `evenkeel why deployment/NAME`, or none for the whole namespace")
		}
		question := why.Question{RepeatProbes: *repeat}
		if len(args) > 0 {
			var err error
			if question.Target, err = why.ParseTarget(strings.Join(args, "/")); err != nil {
				return err
			}
		}
		to, err := from.connect()
		if err != nil {
			return err
		}
		cluster, err := why.Connect(to.config)
		if err != nil {
			return err
		}
		question.Namespace = to.namespace
		answer, healthy, err := askWhy(cmd.Context(), cluster, question)
		if err != nil {
			return to.explain(err)
		}
		if *output == "json" {
			err = printJSON(cmd.OutOrStdout(), answer)
		} else {
			width, _, _ := term.GetSize(int(os.Stdout.Fd())) // 0 in a pipe
			err = answer.WriteText(cmd.OutOrStdout(), min(width, 110))
		}
		if err == nil && !healthy {
			return exitStatus(exitBad)
		}
		return err
	}
	return cmd
}

type whyAnswer interface {
	WriteText(out io.Writer, width int) error
}

func askWhy(ctx context.Context, cluster *why.Cluster, q why.Question) (_ whyAnswer, healthy bool, _ error) {
	if q.Target == (why.Target{}) {
		survey, err := cluster.Survey(ctx, q)
		return survey, err == nil && survey.Healthy, err
	}
	answer, err := cluster.Explain(ctx, q)
	return answer, err == nil && answer.Healthy, err
}

func addRepeatProbesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("repeat-probes", true,
		"send each HTTP probe's request once more, through a port-forward, to see the whole answer")
}
