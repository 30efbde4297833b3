package cli

import (
	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// addChartFlags adds the flags that say how to render a Helm chart.
func addChartFlags(cmd *cobra.Command, source *manifest.Source) {
	flags := cmd.Flags()
	flags.StringArrayVar(&source.Values, "values", nil, "a values `file` for the chart (repeatable)")
	flags.StringArrayVar(&source.Sets, "set", nil, "a value for the chart, as Helm's `KEY=VALUE` (repeatable)")
	flags.StringVar(&source.ReleaseName, "release-name", "", "the `name` of the chart's release (default: the chart's)")
}
