package report

import (
	"regexp"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
)

func TestEveryFormatHasTheCaveatAndWhatWasSupplied(t *testing.T) {
	part := &Report{
		Target:    "deployment/worker",
		Scenarios: []Scenario{{Name: "rollout", Verdict: Passed, Passed: true, Caveats: []string{JobsNotCounted}}},
		Supplied:  []supply.Item{{Kind: "ServiceAccount", Name: "mailer"}},
	}
	part.Conclude()
	whole := Combine([]*Report{part}, nil)
	besideVerdict := regexp.MustCompile(`(?is)(passed|rollout).{1,30}jobs were not counted`)
	for _, format := range []string{"text", "json", "junit", "html", "markdown"} {
		write, err := WriterFor(format)
		if err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		if err := write(&out, whole); err != nil {
			t.Fatal(err)
		}
		if !besideVerdict.MatchString(out.String()) || !strings.Contains(out.String(), "mailer") {
			t.Errorf("%s:\n%s", format, &out)
		}
	}
}
