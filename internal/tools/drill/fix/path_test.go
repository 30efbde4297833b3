package fix

import (
	"context"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func TestChangesFollowThePath(t *testing.T) {
	const namespace = "---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: default\n"
	const label = "pod-readiness-gate-inject: enabled"
	for name, tt := range map[string]struct {
		path, file string
		cause      diagnose.ID
		// useless is in the description of a change that does not help.
		useless string
		want    []string
	}{
		"a sleep at full length": {
			path: "nlb", file: web, cause: diagnose.StoppedWhileRouted,
			want: []string{"sleep: {seconds: 121}", "terminationGracePeriodSeconds: 151"},
		},
		"the gate, with a new Namespace": {
			path: "alb", file: web, cause: diagnose.RoutedTooLate, want: []string{"+kind: Namespace", label},
		},
		"the gate, on the files' Namespace": {
			path: "alb", file: web + namespace, cause: diagnose.RoutedTooLate,
			want: []string{" kind: Namespace", label},
		},
		"minReadySeconds if the gate does not help": {
			path: "nlb", file: web, cause: diagnose.RoutedTooLate, useless: "gate",
			want: []string{"minReadySeconds: 180"},
		},
		"a native sidecar": {
			path: "istio", file: web, cause: diagnose.SiblingExitedFirst,
			want: []string{`sidecar.istio.io/nativeSidecar: "true"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, _ := trafficpath.Named(tt.path)
			behind := facts
			behind.Paths = []trafficpath.Path{path}
			failed := failure("rollout", tt.cause)
			failed.Scenarios[0].Behind = tt.path
			_, files := onDisk(t, tt.file)
			outcome, err := Search(t.Context(), files, behind, failed,
				func(_ context.Context, trial Trial) (*report.Report, error) {
					if tt.useless != "" && strings.Contains(strings.Join(trial.Changes, " "), tt.useless) {
						return failed, nil
					}
					return &report.Report{Passed: true}, nil
				})
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range tt.want {
				if !outcome.Verified || !strings.Contains(outcome.Diff, want) {
					t.Errorf("want %q in a verified change, got %+v", want, outcome.Fix)
				}
			}
		})
	}
}
