package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster/doctor"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

func init() { register(newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what this machine lets evenkeel do",
		Long: `Try namespaces, the pod network, containers, overlay and cgroups in a throwaway
cluster. For each that is missing, say what stops working and how to get it.
The exit code is 1 only if no cluster can run.`,
		Example: `  evenkeel doctor
  evenkeel doctor -o json`,
		Args: cobra.NoArgs,
	}
	format := addOutputFlag(cmd, "text", "json")
	addDataDirFlag(cmd)
	inside := cmd.Flags().Bool("inside", false, "be the throwaway cluster's server")
	// No cluster is touched, but scripts pass --data-dir to every command.
	cmd.Flag("data-dir").Hidden, cmd.Flag("inside").Hidden = true, true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := cmd.OutOrStdout()
		if *inside {
			return doctor.Inside(cmd.Context(), out)
		}
		ctx, _, release := interrupts(cmd.Context())
		defer release()
		checks := doctor.Examine(ctx, []string{"doctor", "--inside"})
		if err := ctx.Err(); err != nil {
			return err
		}
		usable := !slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Status == doctor.Broken })
		if *format == "text" {
			printChecks(out, checks)
		} else if err := printJSON(out, doctorReport{usable, checks}); err != nil {
			return err
		}
		if !usable {
			return exitStatus(exitBad)
		}
		return nil
	}
	return cmd
}

type doctorReport struct {
	Usable bool           `json:"usable"`
	Checks []doctor.Check `json:"checks"`
}

func printChecks(out io.Writer, checks []doctor.Check) {
	const row = "%-8s %-16s %s\n"
	for i, check := range checks {
		fmt.Fprintf(out, row, check.Status, check.Name, textsafe.Line(check.Detail))
		if check.Effect != "" {
			fmt.Fprintf(out, row, "", "", "so: "+check.Effect)
		}
		if sameNext := i+1 < len(checks) && checks[i+1].Remedy == check.Remedy; check.Remedy != "" && !sameNext {
			fmt.Fprintf(out, row, "", "", "fix: "+check.Remedy)
		}
	}
}
