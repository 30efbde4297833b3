package fix

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestALaterNumberReplacesTheEarlierChange(t *testing.T) {
	files, err := manifest.Read([]string{"-"}, strings.NewReader("{apiVersion: v1, kind: Pod, metadata: {name: a}}"))
	testkit.Must(t, err)
	trial := Begin(files)
	set := func(field string, seconds int) {
		testkit.Must(t, trial.add(edit{
			yaml: fmt.Sprintf("spec:\n  %s: %d\n", field, seconds), description: fmt.Sprint(field, " ", seconds),
		}))
	}
	set("terminationGracePeriodSeconds", 15)
	set("activeDeadlineSeconds", 15)
	set("terminationGracePeriodSeconds", 21)
	want := []string{"activeDeadlineSeconds 15", "terminationGracePeriodSeconds 21"}
	if !slices.Equal(trial.Changes, want) {
		t.Errorf("the changes are %q, not %q", trial.Changes, want)
	}
}
