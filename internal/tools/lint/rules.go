package lint

import (
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// Rules lists the causes that lint can find.
func Rules() []cause.Cause {
	return slices.DeleteFunc(cause.All(), func(c cause.Cause) bool { return c.Lint == "" })
}

// generalRemedy, given as a finding's remedy, stands for the one in the catalogue.
const generalRemedy = ""

// errorOnlyIf lowers an error to a warning where the failure is likely and not certain.
func errorOnlyIf(certain bool, rule cause.Cause) cause.Cause {
	if !certain {
		rule.Severity = cause.Warning
	}
	return rule
}

// infoIf lowers a finding to an info where it predicts no loss that its remedy could prevent.
func infoIf(harmless bool, rule cause.Cause) cause.Cause {
	if harmless {
		rule.Severity = cause.Info
	}
	return rule
}
