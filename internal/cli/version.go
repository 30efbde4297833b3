package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/version"
)

func init() { register(newVersionCommand) }

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  evenkeel version\n  evenkeel version -o json",
		Args:    cobra.NoArgs,
	}
	format := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info := struct {
			Version    string `json:"version"`
			Kubernetes string `json:"kubernetes"`
			Platform   string `json:"platform"`
		}{version.Release, version.KubernetesMajor + "." + version.KubernetesMinor, runtime.GOOS + "/" + runtime.GOARCH}
		if *format == "json" {
			return printJSON(cmd.OutOrStdout(), info)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "evenkeel %s (Kubernetes API %s, %s)\n",
			info.Version, info.Kubernetes, info.Platform)
		return err
	}
	return cmd
}
