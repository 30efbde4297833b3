//go:build linux

package drill_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestCharts(t *testing.T) {
	testkit.Need(t, "helm")
	chart := filepath.Join(testenv.Root(t), "examples", "chart")
	together(t, func(g *group) {
		g.run("fix is written as values", func(t *testing.T) {
			values := filepath.Join(t.TempDir(), "ci.yaml")
			const before = "# For the drill.\nreplicas: 2\n"
			testkit.Must(t, os.WriteFile(values, []byte(before), 0o600))
			r := drillFile(t, chart, "rollout", "--values", values, "--write")
			if r.code != 0 || r.Fix == nil || !r.Fix.Verified || r.Fix.Values != "preStopSeconds: 6\n" {
				t.Fatal(r)
			}
			if got := r.Scenarios[0].Findings[0].Template; got != filepath.Join(chart, "templates", "web.yaml:1") {
				t.Errorf("the finding names %q", got)
			}
			if got := readFile(t, values); got != before+r.Fix.Values {
				t.Errorf("the values file holds\n%s", got)
			}
		})
		g.run("upgrade stops the previous release's pods", func(t *testing.T) {
			previous := filepath.Join(t.TempDir(), "chart")
			testkit.Must(t, os.CopyFS(previous, os.DirFS(chart)))
			// That release has no such value, so its pods stop at once.
			template := filepath.Join(previous, "templates", "web.yaml")
			text := strings.ReplaceAll(readFile(t, template), "preStopSeconds", "unset")
			testkit.Must(t, os.WriteFile(template, []byte(text), 0o600))
			r := drillFile(t, chart, "--from", previous, "--set", "preStopSeconds=3")
			if len(r.Scenarios) != 2 || r.Scenarios[0].Lost == 0 || !r.Scenarios[1].Passed || r.code != 1 {
				t.Errorf("want a rollout that fails, and an eviction of the new release that passes:\n%s", r)
			}
		})
	})
}
