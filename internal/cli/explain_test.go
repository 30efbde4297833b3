package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestExplain(t *testing.T) {
	for args, want := range map[string]string{
		"eviction-blocked":    "lint as `budget-blocks-eviction` (error), drill as `eviction-blocked`, why as `budget-too",
		"[budget-too-strict]": "What to do: Let the PodDisruptionBudget spare a pod",
		"selects-nothing":     "A budget's selector matches no pods",
		"":                    "oom-kill  ",
		"signal-ignroed":      "did you mean signal-ignored?",
		"cascade":             "did you mean liveness-cascade or readiness-cascade?",
		"OOMKilled":           "did you mean oom-kill?",
		"pod.spec":            "`evenkeel explain` lists them",
	} {
		var out strings.Builder
		root := newRoot()
		root.SetOut(&out)
		root.SetArgs(strings.Fields("explain " + args))
		err := root.Execute()
		if got := fmt.Sprint(&out, err); !strings.Contains(got, want) {
			t.Errorf("explain %s: want %q in\n%s", args, want, got)
		}
	}
}
