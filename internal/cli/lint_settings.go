package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// readSettings fills in, from the settings file, what the flags did not give.
func (f *lintFlags) readSettings(cmd *cobra.Command, paths []string) (err error) {
	f.settings, err = f.settingsFlags.read(cmd, len(paths) > 0)
	if f.settings == nil {
		return err
	}
	f.options = f.settings.LintOptions(f.options)
	if !cmd.Flags().Changed("fail-on") {
		f.failOn = cmp.Or(string(f.settings.Lint.FailOn), f.failOn)
	}
	// The file's baseline lists the findings of the manifests, which are not those of a cluster.
	if !cmd.Flags().Changed("baseline") && !f.namesCluster(cmd, paths) {
		f.baseline = f.settings.LintBaseline()
	}
	return nil
}

// applyBaseline leaves the known findings out of a report. With --write-baseline, all of them become known.
func (f *lintFlags) applyBaseline(cmd *cobra.Command, report *lint.Report, unread error) error {
	if f.baseline == "" {
		if f.writeBaseline {
			return errors.New("--write-baseline needs a file: give --baseline FILE, or lint.baseline in the settings")
		}
		return nil
	}
	baseline, err := lint.ReadBaseline(f.baseline)
	if f.writeBaseline {
		if unread != nil {
			return errors.Join(unread, errors.New("the baseline was not written, since it would be incomplete"))
		}
		if info, statErr := os.Stat(f.baseline); statErr == nil && info.Size() > 0 && err != nil {
			return fmt.Errorf("%w; delete it if it may be replaced", err)
		}
		baseline = report.Baseline()
		err = writeFile(f.baseline, func(w io.Writer) error { return printJSON(w, baseline) })
	}
	if err != nil {
		return err
	}
	if f.writeBaseline {
		fmt.Fprintln(cmd.ErrOrStderr(), "wrote",
			text.Count(len(baseline.Findings), "finding"), "to", textsafe.Line(f.baseline))
	}
	report.LeaveOut(baseline)
	return nil
}
