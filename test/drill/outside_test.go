//go:build linux

package drill_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

func outside(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "test", "drill", "testdata", "outside", name)
}

func mustSay(t *testing.T, o outcome, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			t.Errorf("%q is not in: %s", text, o)
		}
	}
}

func TestWhatLivesOutsideTheFiles(t *testing.T) {
	together(t, func(g *group) {
		g.run("is supplied and listed", func(t *testing.T) {
			r := drillFile(t, outside(t, "production.yaml"), "rollout",
				"--stand-in", outside(t, "database.yaml")+"=orders.corp.invalid")
			r.mustPass(t)
			if caveats := strings.Join(r.Caveats, "; "); caveats != report.JobsNotCounted+"; "+report.WithPlaceholders {
				t.Errorf("got the caveats %q", caveats)
			}
			mustSay(t, outcome{stdout: r.String()}, "PASSED rollout (jobs were not counted; with placeholders)",
				"Supplied Namespace shop", "Supplied ServiceAccount worker", "Supplied PriorityClass critical",
				"Supplied Secret login", "Supplied StorageClass gp3", "Supplied Node count: 3",
				"Supplied NodeCapacity cpu",
				"Supplied NodeLabel pool: apps", "Supplied NodeLabel topology.kubernetes.io/zone", "Supplied StandIn")
		})
		g.run("a failed hook is quoted, and its cluster kept", func(t *testing.T) {
			o := finish(t, drillCommand(t, outside(t, "production.yaml"), "rollout", "--keep"))
			kept := regexp.MustCompile("--data-dir '([^']+)'").FindStringSubmatch(o.stderr)
			if kept == nil {
				t.Fatalf("no cluster was kept: %s", o)
			}
			log, err := exec.Command(testenv.Binary(t), "kubectl", "--kubeconfig", filepath.Join(kept[1], "kubeconfig"),
				"logs", "-n", "shop", "job/migrate").CombinedOutput()
			if err != nil || !strings.Contains(string(log), "cannot reach") {
				t.Errorf("the hook's log: %v: %s", err, log)
			}
			mustSay(t, finish(t, command(t, "down", "--now", "--purge", "--data-dir", kept[1])), "Its data is deleted")
			mustSay(t, o, "exited with code 1; its last line was: cannot reach the database with [secret]")
			if o.code != 2 {
				t.Errorf("got %s", o)
			}
		})
		g.run("too few nodes are refused at once", func(t *testing.T) {
			o := finish(t, drillCommand(t, outside(t, "production.yaml"), "--nodes=1"))
			mustSay(t, o, "no cluster was started", "the pods need 2 nodes, and --nodes is 1")
		})
	})
}
