package cli

import (
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

// addCompletion adds the completion command, and teaches it the values of every command's flags.
func addCompletion(root *cobra.Command) {
	scripts := map[string]func(io.Writer) error{
		"bash":       func(out io.Writer) error { return root.GenBashCompletionV2(out, true) },
		"fish":       func(out io.Writer) error { return root.GenFishCompletion(out, true) },
		"powershell": root.GenPowerShellCompletionWithDesc,
		"zsh":        root.GenZshCompletion,
	}
	root.AddCommand(&cobra.Command{
		Use:   "completion bash|fish|powershell|zsh",
		Short: "Print a shell's completion script",
		Long: "Print a shell's completion script, to be loaded from its start-up file. " +
			"The Debian package\ndoes that for bash, fish and zsh.",
		Example: `  source <(evenkeel completion bash)
  evenkeel completion fish | source`,
		ValidArgs: slices.Sorted(maps.Keys(scripts)),
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE:      func(cmd *cobra.Command, args []string) error { return scripts[args[0]](cmd.OutOrStdout()) },
	})
	completeFlags(root)
}

func completeFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if values := flagValues(flag); values != nil {
			// This fails only if the command already has a completion, which is then kept.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name,
				cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
		}
	})
	for _, child := range cmd.Commands() {
		completeFlags(child)
	}
}

func flagValues(flag *pflag.Flag) []string {
	if choice, ok := flag.Value.(choiceFlag); ok {
		return choice.choices
	}
	switch flag.Name {
	case "runtime":
		return []string{cluster.RuntimeOCI, cluster.RuntimeProcess}
	case "traffic":
		return []string{cluster.TrafficSafe, cluster.TrafficKubernetes}
	}
	return nil
}
