//go:build linux

package drill_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

const (
	abrupt   = "incidents/no-prestop/broken.yaml"
	graceful = "incidents/no-prestop/mended.yaml"

	server     = "command: [evenkeel, demo-server]"
	theService = "---\napiVersion: v1\nkind: Service\n"
	ingress    = `---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules:
    - host: shop.example
      http:
        paths: [{path: /shop, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]
`
)

func serverWith(flags string) string { return "command: [evenkeel, demo-server, " + flags + "]" }

func TestDemo(t *testing.T) {
	together(t, func(g *group) {
		g.run("anywhere", func(t *testing.T) {
			o := patiently(t, func() outcome { return finish(t, command(t, "demo")) })
			rest := o.stdout
			for _, want := range []string{
				"FAILED rollout", "stopped-while-routed", "+            preStop:",
				"SIGTERM sent", "PASSED rollout", ", lost 0\n",
			} {
				at := strings.Index(rest, want)
				if at < 0 || o.code != 0 {
					t.Fatalf("want %q in its turn, got %s", want, o)
				}
				rest = rest[at+len(want):]
			}
		})
	})
}

func TestFix(t *testing.T) {
	together(t, func(g *group) {
		g.run("write", func(t *testing.T) {
			path := variant(t, abrupt)
			const probe = "            timeoutSeconds: 3\n"
			want := strings.Replace(readFile(t, path), probe,
				probe+"          lifecycle:\n            preStop:\n              sleep: {seconds: 6}\n", 1)
			r := drillFile(t, path, "rollout", "--write")
			if got := readFile(t, path); got != want || r.code != 0 || !r.Fix.Scenarios[0].Passed {
				t.Fatalf("%s\nleft the file as\n%s", r, got)
			}
		})
		g.run("piped", func(t *testing.T) {
			r := read(t, patiently(t, func() outcome {
				cmd := drillCommand(t, "-", "startup", "--write")
				cmd.Stdin = strings.NewReader(readFile(t, example(t, "incidents/slow-start/broken.yaml")))
				return finish(t, cmd)
			}))
			r.needCgroups(t)
			if r.code != 1 || !r.Fix.Verified ||
				!strings.Contains(r.Fix.Patch, "startupProbe:") || len(r.Fix.Written) > 0 {
				t.Fatal(r)
			}
		})
		g.run("only-the-application", func(t *testing.T) {
			path := variant(t, "incidents/deaf-worker/broken.yaml", "--on-term=ignore", "--exit-code=3")
			before := readFile(t, path)
			r := drillFile(t, path, "rollout", "--write")
			if r.code != 1 || r.Fix.Verified ||
				!strings.Contains(strings.Join(r.Fix.Advice, ""), "must finish its work and exit 0") ||
				readFile(t, path) != before {
				t.Fatal(r)
			}
		})
	})
}

func TestNoFalsePass(t *testing.T) {
	mustBeInconclusive := func(t *testing.T, r result, reason string) {
		t.Helper()
		if r.code != 2 || r.Passed || r.Verdict != report.Inconclusive ||
			!strings.Contains(r.Scenarios[0].Reason, reason) {
			t.Fatalf("want %q, got %s", reason, r)
		}
	}
	together(t, func(g *group) {
		g.run("fails-undisturbed", func(t *testing.T) {
			mustBeInconclusive(t, drillFile(t, example(t, graceful), "rollout", "--expect=204"), "fails undisturbed")
		})
		g.run("idle-pods", func(t *testing.T) {
			sticky := variant(t, graceful, "  selector: {app: web}\n",
				"  selector: {app: web}\n  sessionAffinity: ClientIP\n", "maxSurge: 1", "maxSurge: 3")
			mustBeInconclusive(t, drillFile(t, sticky, "rollout"), "saw no traffic")
		})
		g.run("generator-stalls", func(t *testing.T) {
			cmd := drillCommand(t, example(t, graceful), "rollout")
			o := finishAfter(t, cmd, "rollout: restart", func(drill *os.Process) {
				_ = drill.Signal(syscall.SIGSTOP)
				time.Sleep(2 * time.Second) // the stall is the input
				_ = drill.Signal(syscall.SIGCONT)
			})
			mustBeInconclusive(t, read(t, o), "generator")
		})
	})
}

func TestLoad(t *testing.T) {
	together(t, func(g *group) {
		g.run("ingress", func(t *testing.T) {
			r := drillFile(t, variant(t, abrupt, theService, ingress+theService), "rollout", "--via=ingress")
			r.mustName(t, incidents["incidents/no-prestop"])
			if !strings.HasSuffix(r.Load, "ingress/shop, path /shop") ||
				!strings.HasPrefix(r.Scenarios[0].Losses[0].Detail, "status 50") {
				t.Errorf("%s lost %+v", r.Load, r.Scenarios[0].Losses[0])
			}
		})
		g.run("grpc-by-port-name", func(t *testing.T) {
			r := drillFile(t, variant(t, abrupt, "{name: http, port: 80", "{name: grpc, port: 80"), "rollout")
			r.mustName(t, incidents["incidents/no-prestop"])
			if !strings.Contains(r.Load, "grpc requests") {
				t.Error(r.Load)
			}
		})
		g.run("websockets-cut", func(t *testing.T) {
			r := drillFile(t, variant(t, graceful, server, serverWith("--on-term=exit")),
				"rollout", "--protocol=websocket", "--path=/ws")
			r.mustName(t, incidents["incidents/keepalive-closed"])
		})
	})
}

func TestRelease(t *testing.T) {
	together(t, func(g *group) {
		// The new version's fault shows only when it is rolled back.
		g.run("is-undone", func(t *testing.T) {
			r := drillFile(t, example(t, graceful), "rollout", "--to", example(t, abrupt))
			r.mustName(t, incidents["incidents/no-prestop"])
			if len(r.Scenarios[0].Pods) < 9 {
				t.Errorf("%d pods took part, not three sets of three", len(r.Scenarios[0].Pods))
			}
		})
	})
}

func TestReports(t *testing.T) {
	together(t, func(g *group) {
		g.run("hold-no-secret", func(t *testing.T) {
			const secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {PASSWORD: hunter2}\n"
			path := variant(t, graceful, theService, secret+theService,
				server, server+"\n          envFrom: [{secretRef: {name: db}}]",
				"sleep: {seconds: 5}", `exec: {command: [sh, -c, 'echo "<script>$PASSWORD"; exit 1']}`)
			page, junit := filepath.Join(t.TempDir(), "drill.html"), filepath.Join(t.TempDir(), "drill.xml")
			r := drillFile(t, path, "rollout", "--report", page, "--report", junit,
				"-H", "Authorization: hunter3", "--path=/?key=hunter4")
			if !slices.Contains(r.causes(), diagnose.PreStopFailed) {
				t.Fatal(r)
			}
			for _, text := range []string{r.stdout, r.String(), readFile(t, page), readFile(t, junit)} {
				if strings.Contains(text, "hunter") || !strings.Contains(text, "[secret]") {
					t.Errorf("a secret shows, or the hook's output does not:\n%s", text)
				}
			}
			if strings.Contains(readFile(t, page), "<script") {
				t.Error("the hook's output is markup in the page")
			}
		})
	})
}

func TestAllLeavesOutWhatDoesNotApply(t *testing.T) {
	together(t, func(g *group) {
		g.run("worker", func(t *testing.T) {
			r := drillFile(t, variant(t, "incidents/deaf-worker/mended.yaml",
				"apiVersion: apps/v1\nkind: Deployment", "apiVersion: apps/v1\nkind: StatefulSet",
				"strategy:\n    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}", "updateStrategy: {type: OnDelete}"),
				"all", "--pause=500ms")
			var got []string
			for _, s := range r.Scenarios {
				got = append(got, s.Name+" "+string(s.Verdict))
			}
			// With no probe, nothing notices a hang.
			if !slices.Equal(got, []string{"evict passed", "pause passed", "hang failed"}) ||
				!strings.Contains(strings.Join(r.Notes, ""), "Left out outage") {
				t.Fatal(r)
			}
			if !slices.ContainsFunc(r.Scenarios[1].Pods, func(p timeline.Pod) bool {
				_, ok := p.First(timeline.FaultSet, time.Time{})
				return ok
			}) {
				t.Error("no pod was frozen")
			}
		})
	})
}

func TestInterruptLeavesNothing(t *testing.T) {
	together(t, func(g *group) {
		g.run("rollout", func(t *testing.T) {
			o := finishAfter(t, drillCommand(t, example(t, graceful), "rollout"), "rollout: baseline", interrupt)
			if o.code != 2 || o.stdout != "" || !strings.Contains(o.stderr, "interrupted") {
				t.Fatal(o)
			}
		})
	})
}

func TestBadCommandLinesAreRefused(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                                 "give either -f PATH",
		"-f FILE --context c":              "give either -f PATH",
		"reboot -f FILE":                   `there is no scenario "reboot"`,
		"outage -f FILE":                   "outage needs --dependency",
		"-f FILE --target deployment/shop": "the workloads are: deployment/web",
		"-f FILE --port 81":                "it has: web:80",
		"-f FILE --via ingress":            "no Ingress leads to service/web",
		"-f FILE --report drill.pdf":       "must end in .html, .json, .md or .xml",
		"-f FILE --rate 0 --max-lost some": "--rate 0 is not",
		"--context c --fix":                "--fix works only with -f",
	} {
		words := strings.Fields("drill " + args)
		if at := slices.Index(words, "FILE"); at >= 0 {
			words[at] = example(t, graceful)
			words = append(words, "--runtime=process")
		}
		if o := finish(t, command(t, words...)); o.code != 2 || !strings.Contains(o.stderr, want) {
			t.Errorf("drill %s: want %q, got %s", args, want, o)
		}
	}
}
