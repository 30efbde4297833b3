package support

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

const rollbackSwitch = "evenkeel/rollback-on-failure"

// switches are the annotations with which users turn something of evenkeel's on, each with the letters by which
// an attempt at it is known.
var switches = map[string]string{
	rollbackSwitch: "rollback", "evenkeel/restart-guard": "restartguard", IgnoreAccessRules: "ignoreaccess",
}

// switchWarnings finds the switches that were meant to be on, and are not.
func switchWarnings(object kube.Object) (warnings []string) {
	annotations := object.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		meant, value := switchMeant(key), annotations[key]
		switch {
		case meant == "":
		case meant != key:
			warnings = append(warnings, fmt.Sprintf("metadata.annotations[%s]: has no effect; write %s", key, meant))
		case value != "true" && value != "false":
			warnings = append(warnings, fmt.Sprintf(`metadata.annotations[%s]: is off unless it is exactly "true"`, key))
		}
	}
	misplaced := func(at string, written map[string]string, isWrong func(meant string) bool) {
		for _, key := range slices.Sorted(maps.Keys(written)) {
			if meant := switchMeant(key); isWrong(meant) && annotations[meant] == "" {
				warnings = append(warnings,
					fmt.Sprintf("%s[%s]: has no effect; put %s in the object's own annotations", at, key, meant))
			}
		}
	}
	misplaced("metadata.labels", object.GetLabels(), func(meant string) bool { return meant != "" })
	if deployment, isDeployment := object.(*appsv1.Deployment); isDeployment {
		misplaced("spec.template.metadata.annotations", deployment.Spec.Template.Annotations,
			func(meant string) bool { return meant == rollbackSwitch })
	}
	return warnings
}

// switchMeant gives the switch that a key is, or is an attempt at. It is empty for any other key.
func switchMeant(key string) string {
	written := letters(key)
	for name, mark := range switches {
		resembles := strings.HasPrefix(written, "evenkeel") && strings.Contains(written, mark)
		if resembles || isSlip(written, letters(name)) {
			return name
		}
	}
	return ""
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "", "/", "")

// letters is a name in lower case, without its separators.
func letters(name string) string { return separators.Replace(strings.ToLower(name)) }

// isSlip reports whether two names differ at most by one letter, or by the order of two neighbours.
func isSlip(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	if len(a) == 2 && len(b) == 2 {
		return a[0] == b[1] && a[1] == b[0]
	}
	return len(a) <= 1 && len(b) <= 1
}
