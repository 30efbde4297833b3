package cli

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

func init() { register(newExplainCommand) }

func newExplainCommand() *cobra.Command {
	var ids []string
	for _, c := range cause.All() {
		ids = append(ids, c.IDs()...)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	return &cobra.Command{
		Use:   "explain [ID]",
		Short: "Say what a finding of lint, drill or why means, and what to do about it",
		Long:  "Prints the cause behind an id that lint, drill or why has reported. With no ID, it lists them all.",
		Example: `  evenkeel explain stopped-while-routed
  evenkeel explain`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: ids,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
				for _, id := range ids {
					for _, c := range cause.Find(id) {
						fmt.Fprintf(table, "%s\t%s\n", id, c.Title)
					}
				}
				return table.Flush()
			}
			id := strings.ToLower(strings.Trim(args[0], "[]: ")) // as it may be copied from a report
			var entries []string
			for _, c := range cause.Find(id) {
				entries = append(entries, fmt.Sprintf("%s\n\n%s\n\n%s\n\nReported by %s.\nSee docs/%s\n",
					c.Title, wrapWords(c.Explanation), wrapWords("What to do: "+c.Remedy), c.ReportedBy(), c.Page))
			}
			if len(entries) == 0 {
				return unknownCause(id, ids)
			}
			_, err := io.WriteString(cmd.OutOrStdout(), strings.Join(entries, "\n"))
			return err
		},
	}
}

func wrapWords(text string) string { return ansi.Wordwrap(text, 88, "") }

func unknownCause(id string, ids []string) error {
	misspelt := manifest.Closest(id, ids)
	near := slices.DeleteFunc(slices.Clone(ids), func(other string) bool {
		return other != misspelt && !strings.Contains(other, id) && !mentions(other, id)
	})
	if len(near) == 0 || id == "" {
		return fmt.Errorf("no cause has the id %q; `evenkeel explain` lists them", id)
	}
	return fmt.Errorf("no cause has the id %q; did you mean %s?", id, strings.Join(near, " or "))
}

// statusName matches a status as kubectl shows it, such as CrashLoopBackOff.
var statusName = regexp.MustCompile(`([A-Z][a-z]*){2,}`)

// mentions reports whether the explanation of a cause names a status.
func mentions(id, status string) bool {
	return slices.ContainsFunc(cause.Find(id), func(c cause.Cause) bool {
		return slices.ContainsFunc(statusName.FindAllString(c.Explanation, -1), func(named string) bool {
			return strings.EqualFold(named, status)
		})
	})
}
