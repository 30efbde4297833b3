//go:build linux

package drill_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/settings"
)

// installChart makes a chart of an example, whose pods are replaced when the value `release` changes.
func (v *venue) installChart(path string) (chart string) {
	v.t.Helper()
	template := readFile(v.t, variant(v.t, path,
		"      labels: {app: web}\n    spec:", "      labels: {app: web, release: r{{ .Values.release }} }\n    spec:",
		"          ports:", "          securityContext: "+securityContext()+"\n          ports:"))
	chart = v.t.TempDir()
	testenv.Must(v.t, os.Mkdir(filepath.Join(chart, "templates"), 0o755))
	for name, text := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/web.yaml": template,
	} {
		testenv.Must(v.t, os.WriteFile(filepath.Join(chart, name), []byte(text), 0o644))
	}
	v.mustRun(v.command("helm", "install", "web", chart, "-n", v.namespace, "--set=release=0"))
	v.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	return chart
}

var loadedDrill = []string{"-o", "json", "--timeout=10s", "--rate=60", "--load-image", testimage.BusyboxName}

func (v *venue) duringUpgrade(chart string) result {
	v.t.Helper()
	release := 0
	return read(v.t, patiently(v.t, func() outcome {
		release++
		return v.runDrill(append(slices.Clone(loadedDrill), "--during", "--",
			"helm", "upgrade", "web", chart, "-n", v.namespace, "--set=release="+strconv.Itoa(release))...)
	}))
}

func needDemo(t *testing.T) {
	if *compare {
		loadingDemo.Do(func() { loadImage(t, testimage.DemoName, testimage.Demo(t, testenv.Binary(t))) })
		return
	}
	testkit.Need(t, "helm")
	testenv.NeedRoot(t) // the load pod runs as another user
}

var loadingDemo sync.Once

func TestDuring(t *testing.T) {
	together(t, func(g *group) {
		g.run("a-command-that-proves-nothing", func(t *testing.T) {
			v := newVenue(t)
			v.release("Deployment", "work", "v1")
			for script, reason := range map[string]string{
				"echo done": "stopped no pod", "echo oh; exit 3": "exit status 3",
			} {
				r := read(t, v.runDrill("-o", "json", "--wait=1s", "--during", "--", "sh", "-c", script))
				if r.code != 2 || r.Verdict != report.Inconclusive || !strings.Contains(r.Scenarios[0].Reason, reason) {
					t.Errorf("%s gave %s", script, r)
				}
			}
		})
		if !whole() {
			return
		}
		g.run("a-broken-chart", func(t *testing.T) {
			needDemo(t)
			v := newVenue(t)
			r := v.duringUpgrade(v.installChart(abrupt))
			if r.code != 1 || !slices.Contains(r.causes(), diagnose.StoppedWhileRouted) {
				t.Fatalf("want %s, got %s", diagnose.StoppedWhileRouted, r)
			}
			t.Log(r)
		})
		g.run("a-mended-chart", func(t *testing.T) {
			needDemo(t)
			v := newVenue(t)
			r := v.duringUpgrade(v.installChart(graceful))
			r.mustPass(t)
			if strings.Contains(r.stderr, "UnhandledError") {
				t.Errorf("client-go's log was printed: %s", r)
			}
			// The pods sleep for five seconds, and a kept connection would make the lag look that long.
			if m := r.Measured; m == nil || m.DropLagAtLeast <= 0 || m.DropLagAtLeast > 4 || m.AddLagAtMost <= 0 {
				t.Fatalf("the path was measured as %+v", m)
			}
			figures := 1
			if r.Measured.DropLagAtLeast > 2 { // kube-proxy's assumed figure is never lowered
				figures++
			}
			if file, err := settings.Read(v.file(r.Measured.Settings)); err != nil || len(file.Assume) != figures {
				t.Errorf("its lines were read as %+v: %v", file, err)
			}
			t.Log(r)
		})
	})
}

func TestALoadPodIsNotLeft(t *testing.T) {
	if !whole() {
		t.Skip("needs -every-ending or -kubernetes")
	}
	together(t, func(g *group) {
		for name, end := range endings {
			g.run(name, func(t *testing.T) {
				needDemo(t)
				v := newVenue(t)
				v.installChart(graceful)
				mustBeAsBefore := v.snapshot("deployment/web")
				args := slices.Concat([]string{"bad-release", "--yes", "--load-from=pod"}, loadedDrill, []string{rate})
				end(v, args, "bad-release: roll out", func() { v.awaitChange("deployment/web") })
				mustBeAsBefore()
			})
		}
	})
}
