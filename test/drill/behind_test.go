//go:build linux

package drill_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// modestNLB is slow enough for its waits to be shortened, and quick enough to be run at full length.
var modestNLB = []string{"rollout", "--behind=nlb", "--assume=drop-lag=5s", "--timeout=2s"}

var lateAndStale = ids{diagnose.RoutedTooLate, diagnose.StoppedWhileRouted}

func ingressOfClass(class string) string {
	return strings.Replace(ingress, "spec:\n", "spec:\n  ingressClassName: "+class+"\n", 1) + theService
}

func (r result) errors() (found ids) {
	for _, s := range r.Scenarios {
		for _, finding := range s.Findings {
			if finding.Severity == diagnose.Error {
				found = append(found, finding.ID)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestShortenedWaitsGiveTheVerdictOfFullLength(t *testing.T) {
	oneReplica := []string{"replicas: 3", "replicas: 1"}
	sleepsSix := append([]string{"seconds: 5", "seconds: 6"}, oneReplica...)
	matures := append([]string{"  strategy:", "  minReadySeconds: 7\n  strategy:"}, sleepsSix...)
	together(t, func(g *group) {
		for name, tt := range map[string]struct {
			file, gate, addLag string
			edits              []string
			want               ids
		}{
			"broken":          {abrupt, "off", "13s", oneReplica, lateAndStale},
			"gate":            {graceful, "on", "7s", sleepsSix, nil},
			"minReadySeconds": {graceful, "off", "7s", matures, nil},
		} {
			for _, full := range []bool{false, true} {
				g.run(fmt.Sprintf("%s/full=%t", name, full), func(t *testing.T) {
					flags := []string{
						"--assume=gate=" + tt.gate, "--assume=add-lag=" + tt.addLag,
						fmt.Sprintf("--full-length=%t", full),
					}
					r := drillFile(t, variant(t, tt.file, tt.edits...), slices.Concat(modestNLB, flags)...)
					shortened := r.Scenarios[0].Skipped > 0
					if !slices.Equal(r.errors(), tt.want) || r.Passed != (tt.want == nil) || shortened == full {
						t.Errorf("want %v, got %s", tt.want, r)
					}
				})
			}
		}
	})
}

func TestBehind(t *testing.T) {
	together(t, func(g *group) {
		g.run("alb-from-the-manifests-is-fixed", func(t *testing.T) {
			file := variant(t, graceful, theService, ingressOfClass("alb"), "replicas: 3", "replicas: 1")
			r := drillFile(t, file, "rollout", "--fix", "--idle-watch=0s", "--timeout=2s")
			if !slices.Equal(r.errors(), lateAndStale) ||
				r.Scenarios[0].Behind != "alb" || !strings.Contains(r.Load, "ingress/shop, path /shop") {
				t.Fatalf("with %s, got %s", r.Load, r)
			}
			if !r.Fix.Verified || !strings.Contains(r.Fix.Diff, "seconds: 21") ||
				!strings.Contains(r.Fix.Diff, "pod-readiness-gate-inject") {
				t.Errorf("want a verified sleep at full length and the gate, got %s", r)
			}
			if !strings.Contains(strings.Join(r.Notes, " "), "idle timeout") {
				t.Errorf("the report hides that the idle timeout was not seen: %q", r.Notes)
			}
		})
		g.run("a-check-that-never-passes-keeps-the-gate-shut", func(t *testing.T) {
			class := strings.Replace(ingressOfClass("alb"), "{name: shop}",
				"{name: shop, annotations: {alb.ingress.kubernetes.io/success-codes: '204'}}", 1)
			r := drillFile(t, variant(t, graceful, theService, class), "rollout", "--assume=gate=on", "--wait=10s")
			if !slices.Equal(r.errors(), ids{diagnose.PathCheckFails}) || r.Passed {
				t.Errorf("got %s", r)
			}
		})
		g.run("via-service-overrides-the-manifests", func(t *testing.T) {
			r := drillFile(t, variant(t, graceful, theService, ingressOfClass("alb")), "rollout", "--via=service")
			r.mustPass(t)
			alb := r.Outlook[slices.IndexFunc(r.Outlook, func(row report.Outlook) bool { return row.Behind == "alb" })]
			if r.Behind[0].Modelled || alb.Run || alb.Safety != report.Unsafe || alb.PreStop != 21 {
				t.Errorf("got %s", r)
			}
		})
		g.run("node-idles-out-behind-a-pool-only", func(t *testing.T) {
			testenv.Need(t, "/usr/bin/node")
			r := drillFile(t, example(t, "servers/node/mended.yaml"), "rollout",
				"--behind=traefik", "--behind=kube-proxy", "--body=x")
			if !slices.Equal(r.errors(), ids{diagnose.IdleTimeoutTooShort}) || r.Scenarios[0].Passed ||
				!r.Scenarios[1].Passed || !strings.Contains(r.stdout, "keepAliveTimeout = 95000") {
				t.Errorf("got %s", r)
			}
		})
		g.run("flags-that-contradict", func(t *testing.T) {
			for flags, want := range map[string]string{
				"--behind elb":                "there is no path",
				"--behind alb --via service":  "--via service means",
				"--behind alb --traffic safe": "--traffic safe",
				"--assume lag=3s":             "drop-lag",
			} {
				testenv.MustFail(t, drillCommand(t, example(t, abrupt), strings.Fields(flags)...), 2, want)
			}
		})
	})
}

// BenchmarkNLBAgainstKubeProxy reports how many times as long a verdict takes behind nlb.
// The sound workload has, behind each path, the sleep that the path needs.
func BenchmarkNLBAgainstKubeProxy(b *testing.B) {
	examples := filepath.Join(testenv.Root(b), "examples")
	text, err := os.ReadFile(filepath.Join(examples, graceful))
	if err != nil {
		b.Fatal(err)
	}
	sleepsLong := filepath.Join(b.TempDir(), "app.yaml")
	longer := strings.NewReplacer("seconds: 5", "seconds: 121",
		"      containers:", "      terminationGracePeriodSeconds: 150\n      containers:")
	if err := os.WriteFile(sleepsLong, []byte(longer.Replace(string(text))), 0o644); err != nil {
		b.Fatal(err)
	}
	for _, tt := range []struct {
		name, quick, slow, gate string
		exit                    int
	}{
		{"broken", filepath.Join(examples, abrupt), filepath.Join(examples, abrupt), "off", 1},
		{"sound", filepath.Join(examples, graceful), sleepsLong, "on", 0},
	} {
		b.Run(tt.name, func(b *testing.B) {
			timed := func(args ...string) time.Duration {
				cmd := exec.Command(testenv.Binary(b), append([]string{"drill", "--runtime=process"}, args...)...)
				began := time.Now()
				output, err := cmd.CombinedOutput()
				if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != tt.exit {
					b.Fatalf("want exit code %d, got %v:\n%s", tt.exit, err, output)
				}
				return time.Since(began)
			}
			var quick, slow time.Duration
			for b.Loop() {
				quick += timed("-f", tt.quick)
				slow += timed("-f", tt.slow, "--behind=nlb", "--assume=gate="+tt.gate)
			}
			b.ReportMetric(quick.Seconds()/float64(b.N), "s/kube-proxy")
			b.ReportMetric(slow.Seconds()/quick.Seconds(), "nlb/kube-proxy")
		})
	}
}
