//go:build linux

package drill_test

import (
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

var compare = flag.Bool("kubernetes", false,
	"compare verdicts with those on real Kubernetes, which `test/reference/refcluster up` must have started")

func refcluster(t *testing.T, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(testenv.Root(t), "test", "reference", "refcluster"), args...)
}

func onKubernetes(t *testing.T, args ...string) string {
	t.Helper()
	o := finish(t, refcluster(t, append([]string{"exec", "kubectl"}, args...)...))
	if o.code != 0 {
		t.Fatalf("kubectl %s: %s", args, o)
	}
	return strings.TrimSpace(o.stdout)
}

// loadImages builds the examples' images from this machine's programs. The cluster has nginx already.
func loadImages(t *testing.T) {
	base := testimage.Busybox(t)
	present := onKubernetes(t, "get", "nodes", "-o", "jsonpath={..images}")
	for name, patterns := range map[string][]string{
		"python:3.11": {"/usr/bin/python3", "/usr/lib/python3.*", "/usr/lib/*/libpq.so.5"},
		"node:20":     {"/usr/bin/node"},
		"postgres:15": {"/usr/lib/postgresql/*/bin/postgres", "/usr/lib/postgresql/*/bin/psql",
			"/usr/lib/postgresql/*/bin/initdb", "/usr/lib/postgresql/*/bin/pg_isready",
			"/usr/lib/postgresql/*/lib/plpgsql.so", "/usr/lib/postgresql/*/lib/dict_snowball.so",
			"/usr/share/postgresql", "/usr/share/zoneinfo/Etc"},
	} {
		if !strings.Contains(present, name) {
			loadImage(t, name, testimage.WithHostFiles(t, base, patterns...))
		}
	}
	if !strings.Contains(present, testimage.DemoName) {
		loadImage(t, testimage.DemoName, testimage.Demo(t, testenv.Binary(t)))
	}
}

func loadImage(t *testing.T, name string, image v1.Image) {
	if o := finish(t, refcluster(t, "load", testimage.Archive(t, name, image))); o.code != 0 {
		t.Fatalf("load %s: %s", name, o)
	}
}

// provideVolume stands in for the provisioner that the cluster lacks.
func provideVolume(t *testing.T, namespace string) {
	directory := "/run/refcluster/" + namespace
	create := refcluster(t, "exec", "sh", "-c", `mkdir -m 777 "$0" && kubectl create -f -`, directory)
	create.Stdin = strings.NewReader(fmt.Sprintf(`---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  claimRef: {namespace: %[1]s, name: database}, hostPath: {path: %s}}}`, namespace, directory))
	if o := finish(t, create); o.code != 0 {
		t.Fatal(o)
	}
}

func drillOnKubernetes(t *testing.T, path string, args ...string) result {
	t.Helper()
	namespace := "drill-" + rand.String(5)
	onKubernetes(t, "create", "namespace", namespace)
	defer onKubernetes(t, "delete", "namespace", namespace, "--wait=false")
	if strings.Contains(readFile(t, path), "kind: PersistentVolumeClaim") {
		provideVolume(t, namespace)
	}
	onKubernetes(t, "-n", namespace, "apply", "-f", path)
	onKubernetes(t, "-n", namespace, "rollout", "status", "deployment", "--timeout=5m")
	target := onKubernetes(t, "-n", namespace, "get", "deployment", "-o", "name")
	context := onKubernetes(t, "config", "current-context")
	drill := []string{"exec", testenv.Binary(t), "drill", "--context", context, "-n", namespace, "--target", target,
		"--yes", "--load-image", testimage.BusyboxName, "-o", "json", "--timeout=10s", "-v", rate}
	return read(t, patiently(t, func() outcome { return finish(t, refcluster(t, append(drill, args...)...)) }))
}

// longestLag is the longest time from a pod's deletion to a request that was lost before the next deletion.
func longestLag(s report.Scenario) (longest time.Duration) {
	for _, loss := range s.Losses {
		lag := time.Hour
		for _, pod := range s.Pods {
			if deleted, ok := pod.First(timeline.PodDeleted, s.Disrupted); ok && deleted.Time.Before(loss.Sent) {
				lag = min(lag, loss.Sent.Sub(deleted.Time))
			}
		}
		if lag < time.Hour {
			longest = max(longest, lag)
		}
	}
	return longest
}

// brief gives a scenario's verdict and causes. Those that depend on where a request happens to be are in brackets.
func brief(s report.Scenario, chance ids) (essential, whole string) {
	var sure, unsure []string
	for _, finding := range s.Findings {
		if slices.Contains(chance, finding.ID) {
			unsure = append(unsure, " (`"+string(finding.ID)+"`)")
		} else {
			sure = append(sure, " `"+string(finding.ID)+"`")
		}
	}
	slices.Sort(sure)
	slices.Sort(unsure)
	essential = string(s.Verdict) + strings.Join(sure, "")
	return essential, essential + strings.Join(unsure, "")
}

// TestSameVerdictsAsKubernetes drills the examples on both, and prints a table of what each said.
func TestSameVerdictsAsKubernetes(t *testing.T) {
	if !*compare {
		t.Skip("needs -kubernetes")
	}
	loadImages(t)
	measured := drillOnKubernetes(t, example(t, abrupt), "rollout", "--rate=100")
	lag := longestLag(measured.Scenarios[0]).Round(100 * time.Millisecond)
	if lag == 0 {
		t.Fatalf("no endpoint lag was seen: %s", measured)
	}

	var rows sync.Map
	t.Cleanup(func() {
		var lines []string
		rows.Range(func(row, _ any) bool { lines = append(lines, row.(string)); return true })
		slices.Sort(lines)
		fmt.Printf("Endpoint lag: %s\n\n| Example | Scenario | evenkeel | Kubernetes |\n|---|---|---|---|\n%s\n",
			lag, strings.Join(lines, "\n"))
	})
	together(t, func(g *group) {
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(incidents))) {
			want := incidents[name]
			if want.localOnly {
				continue
			}
			chance := slices.DeleteFunc(slices.Clone(want.besides), func(id diagnose.ID) bool {
				return slices.Contains(want.causes, id)
			})
			chance = append(chance, diagnose.SignalNotForwarded) // only evenkeel can see it
			for _, state := range []string{"broken", "mended"} {
				path := example(t, name, state+".yaml")
				_, scenarios := header(t, path)
				if strings.HasPrefix(name, "servers/") {
					scenarios = []string{"rollout", "evict"}
				} else if plain := strings.Join(scenarios, " "); plain != "rollout" && plain != "evict" {
					continue
				}
				g.run(filepath.Base(name)+"-"+state, func(t *testing.T) {
					there := drillOnKubernetes(t, path, scenarios...)
					here := drillExample(t, want, path, append(scenarios, "--endpoint-lag", lag.String())...)
					for i, scenario := range scenarios {
						ours, oursInFull := brief(here.Scenarios[i], chance)
						theirs, theirsInFull := brief(there.Scenarios[i], chance)
						rows.Store(fmt.Sprintf("| %s, %s | %s | %s | %s |",
							filepath.Base(name), state, scenario, oursInFull, theirsInFull), nil)
						if ours != theirs {
							t.Errorf("%s differs.\nevenkeel: %s\nKubernetes: %s", scenario, here, there)
						}
					}
				})
			}
		}
	})
}
