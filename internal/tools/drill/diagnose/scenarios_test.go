package diagnose_test

import (
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

func init() {
	diagnose.Rollout = scenario.Rollout.Scenario
	diagnose.Evict = scenario.Evict.Scenario
	diagnose.Outage = scenario.Outage.Scenario
	diagnose.Pause = scenario.Pause.Scenario
	diagnose.Hang = scenario.Hang.Scenario
	diagnose.Startup = scenario.Startup.Scenario
	diagnose.BadRelease = scenario.BadRelease.Scenario
}
