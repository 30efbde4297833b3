package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/settings"
)

func init() { register(newInitCommand) }

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [PATH...]",
		Short: "Write a first evenkeel.yaml, which drill and lint read",
		Long: `Reads a Helm chart or manifests, and writes commented settings for each workload.
With no PATH it looks for them below the working directory. It never overwrites a file.`,
		Example: `  evenkeel init
  evenkeel init ./chart --values production.yaml
  evenkeel init --schema > evenkeel.schema.json`,
	}
	var draft settings.Draft
	flags := cmd.Flags()
	flags.StringArrayVarP(&draft.Source.Paths, "filename", "f", nil, "a `path`, as drill takes it (repeatable)")
	addChartFlags(cmd, &draft.Source)
	flags.StringVarP(&draft.Source.Namespace, "namespace", "n", "", "the `namespace` of the release")
	flags.StringArrayVar(&draft.Images, "image", nil, "an `archive` of images for drill to run (repeatable)")
	flags.Var(choiceFlag{&draft.Runtime, []string{"oci", "process"}}, "runtime", "how drill runs containers")
	flags.StringVar(&draft.Path, "settings", settings.FileName, "the `file` to write")
	schema := flags.Bool("schema", false, "print the JSON Schema of the settings, and write nothing")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if *schema {
			return printJSON(cmd.OutOrStdout(), settings.JSONSchema())
		}
		draft.Source.Paths = append(draft.Source.Paths, paths...)
		return writeFirstSettings(cmd, draft)
	}
	return cmd
}

func writeFirstSettings(cmd *cobra.Command, draft settings.Draft) (err error) {
	if _, err := os.Lstat(draft.Path); err == nil {
		return fmt.Errorf("%s is there already; edit it, or name another file with --settings", draft.Path)
	}
	if slices.Contains(draft.Source.Paths, "-") {
		return errors.New("settings cannot name standard input; give the chart, or save the manifests in a file")
	}
	if len(draft.Source.Paths) == 0 {
		if draft.Source.Paths, err = settings.FindManifests("."); err != nil {
			return err
		}
	}
	if draft.Files, err = draft.Source.Read(cmd.Context(), nil); err != nil {
		return err
	}
	if err := draft.Files.Validate(); err != nil {
		return err
	}
	text, todo, err := draft.Text()
	if err != nil {
		return err
	}
	if err := createFile(draft.Path, text); err != nil {
		return err
	}
	lines := []string{fmt.Sprintf("Wrote %s for %s.", draft.Path, strings.Join(draft.Source.Paths, ", "))}
	for _, item := range todo {
		lines = append(lines, "  "+item)
	}
	next := "Then run `evenkeel lint` and `evenkeel drill`."
	if draft.Path != settings.FileName {
		next = "Then run lint and drill with --settings " + draft.Path + "."
	}
	for _, line := range append(lines, "Look it over. "+next) {
		fmt.Fprintln(cmd.OutOrStdout(), textsafe.Line(line))
	}
	return nil
}

// createFile replaces no file, and leaves none that is half written.
func createFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
