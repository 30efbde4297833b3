package support

import (
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// accessMarks are the words by which a warning shows that it is about an access rule.
var accessMarks = []string{
	IgnoreAccessRules, untilCorrected, closesListener, closesHTTPS,
	".externalAuth: " + closesRule, ".extensionRef: " + closesRule,
}

// AccessWarnings are those of an object's Warnings that tell of an access rule which evenkeel does not enforce.
func AccessWarnings(obj kube.Object) []string {
	return slices.DeleteFunc(Warnings(obj), func(warning string) bool {
		return !slices.ContainsFunc(accessMarks, func(mark string) bool { return strings.Contains(warning, mark) })
	})
}

const untilCorrected = "until that is corrected"
