package cli

import (
	"slices"
	"testing"

	"github.com/spf13/cobra"
)

func TestFlagWarningsBecomeNotes(t *testing.T) {
	cmd := &cobra.Command{}
	flags := addDrillFlags(cmd)
	if err := cmd.ParseFlags([]string{"--max-lost", "1", "--max-lost", "2", "--allow-host-loopback"}); err != nil {
		t.Fatal(err)
	}
	flags.warnOfIdleFlags(cmd.Flags().Changed)
	want := []string{
		"--max-lost was given more than once, and only the last one counts.",
		"--allow-host-loopback has no effect without --allow-egress.",
	}
	if got := flags.notes(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
