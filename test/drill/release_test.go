//go:build linux

package drill_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

var releases = flag.Bool("releases", false, "also run the slow drills of several workloads")

const (
	aDeployment = "apps/v1, kind: Deployment"
	aRollout    = "argoproj.io/v1alpha1, kind: Rollout"
	demo        = "image: 'evenkeel-demo:1', command: [evenkeel, demo-server"
	sleeps      = ", lifecycle: {preStop: {sleep: {seconds: 3}}}"
)

// served gives two replicas of a container, and a Service with one port.
func served(kind, name, container, service string) string {
	return fmt.Sprintf(`---
{apiVersion: %s, metadata: {name: %s}, spec: {replicas: 2, selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, %s,
    readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 3}}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: %[2]s}, spec: {selector: {app: %[2]s}, %[4]s}}
`, kind, name, container, service)
}

const (
	internalPort = "ports: [{name: http, port: 80, targetPort: 8080}]"
	publicPort   = "type: NodePort, " + internalPort
)

func releaseOf(t *testing.T, documents ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "release.yaml")
	if err := os.WriteFile(path, []byte(strings.Join(documents, "")), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func (r result) mustGive(t *testing.T, code int, verdicts ...string) {
	t.Helper()
	var got []string
	for _, w := range r.Workloads {
		got = append(got, w.Target+" "+string(w.Verdict))
	}
	if r.code != code || !slices.Equal(got, verdicts) {
		t.Fatalf("want exit %d and %q, got %s", code, verdicts, r)
	}
}

func TestEveryWorkload(t *testing.T) {
	together(t, func(g *group) {
		g.run("side-by-side", func(t *testing.T) {
			r := drillFile(t, releaseOf(t,
				served(aRollout, "billing", demo+"]", internalPort),
				served(aDeployment, "cache", demo+"]", "ports: [{name: redis, port: 6379, targetPort: 8080}]"),
				served(aDeployment, "ghost", "image: ghost, imagePullPolicy: Never, command: [no-such-program]", internalPort),
				served(aDeployment, "web", demo+"]"+sleeps, publicPort),
			), "rollout", "--parallel=2")
			r.mustGive(t, 1, "deployment/web passed", "rollout/billing failed", "deployment/ghost inconclusive",
				"deployment/cache skipped")
			if r.Passed || r.Target != "deployment/web" || r.Scenarios[1].Target != "rollout/billing" {
				t.Error(r)
			}
		})
	})
}

func TestReleases(t *testing.T) {
	if !*releases {
		t.Skip("needs -releases")
	}
	caller := served(aDeployment, "web", demo+", '--dependency=http://pricing/', --needs-dependency]"+sleeps, publicPort)
	rollPricing := []string{"dependency-rollout", "--dependency=deployment/pricing"}
	together(t, func(g *group) {
		g.run("a-dependency-is-blamed-and-fixed", func(t *testing.T) {
			path := releaseOf(t, caller, served(aDeployment, "pricing", demo+"]", internalPort))
			r := drillFile(t, path, append(rollPricing, "--fix")...)
			r.mustGive(t, 1, "deployment/web failed", "deployment/pricing skipped")
			found := r.Scenarios[0].Findings[0]
			if found.ID != diagnose.StoppedWhileRouted || !strings.HasPrefix(found.Pods[0], "pricing-") ||
				slices.Contains(r.causes(), diagnose.Unexplained) || !r.Fix.Verified {
				t.Error(r)
			}
		})
		g.run("a-dependency-that-is-not-called", func(t *testing.T) {
			r := drillFile(t, releaseOf(t, served(aDeployment, "web", demo+"]", publicPort),
				served(aDeployment, "pricing", demo+"]", internalPort)), rollPricing...)
			if r.code != 2 || !strings.Contains(r.Scenarios[0].Reason, "nothing called service/pricing") {
				t.Error(r)
			}
		})
		g.run("what-can-be-fixed-is-written", func(t *testing.T) {
			path := releaseOf(t,
				served(aDeployment, "web", demo+"]", publicPort), served(aRollout, "api", demo+"]", internalPort),
				served(aDeployment, "worker", demo+", --exit-code=3]", "ports: [{name: metrics, port: 8080}]"))
			r := drillFile(t, path, "rollout", "--write", "--parallel=2")
			r.mustGive(t, 1, "deployment/web failed", "rollout/api failed", "deployment/worker failed")
			if strings.Count(readFile(t, path), "preStop") != 2 || !slices.Equal(r.Fix.Left, []string{"deployment/worker"}) {
				t.Error(r)
			}
		})
		g.run("new-since-the-previous-release", func(t *testing.T) {
			web := served(aRollout, "web", demo+"]"+sleeps, publicPort)
			r := drillFile(t, releaseOf(t, web, served(aDeployment, "api", demo+"]"+sleeps, internalPort)),
				"rollout", "--from", releaseOf(t, web))
			r.mustGive(t, 0, "rollout/web passed", "deployment/api passed")
		})
		g.run("a-release-breaks-what-is-not-drilled", func(t *testing.T) {
			web := served(aDeployment, "web", demo+"]"+sleeps, publicPort)
			const store = "ports: [{name: redis, port: 6379, targetPort: 8080}]"
			const failingJob = `---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0, template: {spec: {
  restartPolicy: Never, containers: [{name: app, ` + demo + `, --no-such-flag]}]}}}}
`
			sound := served(aDeployment, "cache", demo+"]", store)
			for says, broken := range map[string]string{
				"deployment/cache":   served(aDeployment, "cache", demo+", --no-such-flag]", store),
				"job/migrate failed": sound + failingJob,
			} {
				r := drillFile(t, releaseOf(t, web, broken), "rollout", "--wait=10s", "--from", releaseOf(t, web, sound))
				r.mustGive(t, 2, "deployment/web inconclusive", "deployment/cache skipped")
				if !strings.Contains(r.Scenarios[0].Reason, says) {
					t.Error(r)
				}
			}
		})
		g.run("a-starved-drill-is-repeated-alone", func(t *testing.T) {
			cmd := drillCommand(t, example(t, graceful), "--parallel=2")
			r := read(t, finishAfter(t, cmd, "rollout: restart", func(drill *os.Process) {
				_ = drill.Signal(syscall.SIGSTOP)
				time.Sleep(2 * time.Second) // the stall is the input
				_ = drill.Signal(syscall.SIGCONT)
			}))
			if !strings.Contains(r.stderr, "is repeated alone") || len(r.Scenarios) != 2 || !r.Passed {
				t.Error(r)
			}
		})
		g.run("a-pid-1-with-no-handler", func(t *testing.T) {
			const server = `image: node, imagePullPolicy: Never,
    command: [node, -e, "require('http').createServer((q, r) => setTimeout(() => r.end(), 30)).listen(8080)"]`
			testenv.Need(t, "node")
			r := drillFile(t, releaseOf(t, served(aDeployment, "web", server, publicPort)),
				"rollout", "--behind=ingress-nginx", "--fix")
			if r.Verdict != report.Failed || !r.Fix.Verified || !strings.Contains(r.Fix.Diff, "shareProcessNamespace") {
				t.Error(r)
			}
		})
	})
}
