package report

import (
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/lag"
)

func TestOnlyWhatWasMeasuredIsGivenAsABound(t *testing.T) {
	const ms = time.Millisecond
	if measured := MeasurePath("alb", 0, []Scenario{{}}); measured != nil {
		t.Errorf("nothing was seen, and it gave %+v", measured)
	}
	dropped := Scenario{Lag: lag.Bounds{DropAtLeast: 1209 * ms}}
	if lines := MeasurePath("", 0, []Scenario{dropped}).Settings; strings.Count(lines, "\n") != 2 {
		t.Errorf("one figure was seen, and it gave\n%s", lines)
	}
	looser := MeasurePath("", 2*time.Second, []Scenario{dropped})
	if !strings.HasPrefix(looser.Settings, "# ") || strings.Count(looser.Settings, "\n") != 1 {
		t.Errorf("a lower bound under the assumed figure gave\n%s", looser.Settings)
	}
	added := Scenario{Lag: lag.Bounds{DropAtLeast: ms, AddAtMost: 301 * ms}}
	lines := MeasurePath("alb", time.Second, []Scenario{dropped, added}).Settings
	for _, want := range []string{
		"behind: [alb]\nassume:\n", "drop-lag: 1.2s  # at least", "add-lag: 310ms  # at most",
	} {
		if !strings.Contains(lines, want) {
			t.Errorf("want %q in\n%s", want, lines)
		}
	}
}
