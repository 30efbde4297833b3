package scenario

import (
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

func TestTheHTMLReportSaysWhatMakesEachScenarioPass(t *testing.T) {
	for _, c := range slices.Concat(All, []*Scenario{During}) {
		var page strings.Builder
		err := report.WriteHTML(&page, &report.Report{Scenarios: []report.Scenario{{Name: c.Name}}})
		if err != nil || !strings.Contains(page.String(), "It passes if") {
			t.Errorf("%s has no condition in report's passConditions (%v)", c.Name, err)
		}
	}
}
