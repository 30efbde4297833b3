//go:build linux

package drill_test

import (
	"bufio"
	"bytes"
	"flag"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

var everyEnding = flag.Bool("every-ending", false,
	"run all the tests of --context on evenkeel, as -kubernetes does there")

// whole is set where the long cases run too.
func whole() bool { return *everyEnding || *compare }

// An ending runs a drill, and may cut it short once begun has returned.
type ending func(v *venue, args []string, cue string, begun func())

var endings = map[string]ending{
	"finished": func(v *venue, args []string, _ string, _ func()) {
		r := read(v.t, v.runDrill(args...))
		if r.Verdict != report.Passed && r.Verdict != report.Failed {
			v.t.Errorf("the scenario did not reach its end: %s", r)
		}
	},
	"interrupted": func(v *venue, args []string, cue string, begun func()) {
		cmd, signal := v.drill(args...)
		output := startUntil(v.t, cmd, cue)
		begun()
		signal("INT")
		rest, _ := io.ReadAll(output) // what it lacks is missed below
		_ = cmd.Wait()                // the exit code is read below
		if cmd.ProcessState.ExitCode() != 2 || !bytes.HasSuffix(rest, []byte("evenkeel: interrupted\n")) {
			v.t.Errorf("it ended with %s:\n%s", cmd.ProcessState, rest)
		}
	},
	// Ctrl-C on `drill 2>&1 | tee` ends tee first.
	"closed-pipe": func(v *venue, args []string, cue string, begun func()) {
		cmd, signal := v.drill(args...)
		output := startUntil(v.t, cmd, cue)
		begun()
		testenv.Must(v.t, output.Close())
		signal("INT")
		_ = cmd.Wait() // the exit code is read below
		if code := cmd.ProcessState.ExitCode(); code != 2 {
			v.t.Errorf("it ended with %s", cmd.ProcessState)
		}
	},
	"killed": func(v *venue, args []string, cue string, begun func()) {
		v.kill(args, cue, begun)
		o := v.runDrill("--restore")
		o.must(v.t, 0)
		if args[0] != "evict" { // which leaves nothing to restore
			o.must(v.t, 0, "restored ")
		}
	},
}

// startUntil starts a command with both its outputs on one pipe, and reads that up to a cue.
func startUntil(t *testing.T, cmd *exec.Cmd, cue string) io.ReadCloser {
	t.Helper()
	output, err := cmd.StderrPipe()
	testenv.Must(t, err)
	cmd.Stdout = cmd.Stderr
	testenv.Must(t, cmd.Start())
	var seen bytes.Buffer
	for lines := bufio.NewScanner(io.TeeReader(output, &seen)); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), cue) {
			return output
		}
	}
	t.Fatalf("it ended before %q: %v\n%s", cue, cmd.Wait(), &seen)
	return nil
}

func (v *venue) kill(args []string, cue string, begun func()) {
	v.t.Helper()
	cmd, signal := v.drill(args...)
	startUntil(v.t, cmd, cue)
	begun()
	signal("KILL")
	if cmd.Wait() == nil {
		v.t.Fatal("the drill had ended by itself")
	}
}

// A disruption gives the arguments of a drill that changes the workload "work".
var disruptions = map[string]func(v *venue, kind string) []string{
	"rollout":     func(*venue, string) []string { return []string{"rollout"} },
	"bad-release": func(*venue, string) []string { return []string{"bad-release"} },
	"startup":     func(*venue, string) []string { return []string{"startup"} },
	"evict":       func(*venue, string) []string { return []string{"evict"} },
	"to-new": func(v *venue, kind string) []string {
		release := strings.Replace(worker(kind, "work", "v3"), "replicas: 2", "replicas: 1", 1)
		return []string{"rollout", "--to", v.file(release)}
	},
	"to-old": func(v *venue, kind string) []string {
		return []string{"rollout", "--to", v.file(worker(kind, "work", "v1"))}
	},
	"outage": func(v *venue, kind string) []string {
		v.release("Deployment", "caller", "v1")
		return []string{"outage", "--outage=4s", "--dependency", kind + "/work", "--target=deployment/caller"}
	},
}

// quickEndings are those that run by default.
var quickEndings = []string{
	"Deployment-bad-release-closed-pipe", "StatefulSet-bad-release-interrupted", "DaemonSet-to-old-interrupted",
}

func TestNoTrace(t *testing.T) {
	together(t, func(g *group) {
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
			for _, disruption := range slices.Sorted(maps.Keys(disruptions)) {
				for _, end := range slices.Sorted(maps.Keys(endings)) {
					name := kind + "-" + disruption + "-" + end
					applies := kind != "DaemonSet" || disruption != "evict"
					wanted := whole() || slices.Contains(quickEndings, name)
					if applies && wanted {
						g.run(name, func(t *testing.T) { testNoTrace(newVenue(t), kind, disruption, endings[end]) })
					}
				}
			}
		}
	})
}

func testNoTrace(v *venue, kind, disruption string, end ending) {
	v.release(kind, "work", "v1", "v2")
	args := append(disruptions[disruption](v, kind), "--yes", "-o", "json")
	mustBeAsBefore := v.snapshot(kind + "/work")
	end(v, args, args[0]+": ", func() {
		if disruption != "evict" {
			v.awaitChange(kind + "/work")
		}
	})
	mustBeAsBefore()
	v.apply(strings.Replace(worker(kind, "work", "v4"), "replicas: 2", "replicas: 3", 1), "--dry-run=server")
}

const work = "deployment/work"

func (v *venue) mustHave(workload, fields, want string) {
	v.t.Helper()
	if got := v.kubectl("get", workload, "-o", "jsonpath="+fields); got != want {
		v.t.Errorf("%s of %s is %q, want %q", fields, workload, got, want)
	}
}

func (o outcome) must(t *testing.T, code int, texts ...string) {
	t.Helper()
	lacks := func(text string) bool { return !strings.Contains(o.stderr+o.stdout, text) }
	if o.code != code || slices.ContainsFunc(texts, lacks) {
		t.Errorf("want exit %d with %q, got %s", code, texts, o)
	}
}

func TestOthersInTheCluster(t *testing.T) {
	if !whole() {
		t.Skip("needs -every-ending or -kubernetes")
	}
	const marks = "{.metadata.labels}{.metadata.annotations.evenkeel/drill-undo}{.spec.template.spec.readinessGates}"
	const variables = "{.spec.template.spec.containers[0].env[*].name}"
	badRelease := []string{"bad-release", "--yes"}
	longOutage := []string{"outage", "--yes", "--outage=10m", "--dependency", work, "--target=deployment/caller"}
	cases := map[string]func(t *testing.T, v *venue){
		"a-deploy-after-a-kill-is-kept": func(t *testing.T, v *venue) {
			v.kill(badRelease, "bad-release: ", func() { v.awaitChange(work) })
			v.apply(worker("Deployment", "work", "v3"), "--force-conflicts")
			v.runDrill("--restore").must(t, 0, "kept what someone else had changed")
			v.mustHave(work, marks+variables, "VERSION ONLY_v3")
			if target := v.kubectl("rollout", "undo", work, "--dry-run=client"); !strings.Contains(target, "ONLY_v2") ||
				strings.Contains(target, "drill") {
				t.Errorf("an undo leads to %s", target)
			}
		},
		"a-deploy-of-the-version-on-trial-is-kept": func(t *testing.T, v *venue) {
			next := worker("Deployment", "work", "v3")
			v.kill([]string{"rollout", "--yes", "--to", v.file(next)}, "rollout: ", func() { v.awaitChange(work) })
			v.apply(next, "--force-conflicts")
			v.runDrill("--restore").must(t, 0, "kept what someone else had changed")
			v.mustHave(work, marks+variables, "VERSION ONLY_v3")
		},
		"a-rollout-undo-after-a-kill-does-not-lose-the-way-back": func(t *testing.T, v *venue) {
			v.kill(badRelease, "bad-release: ", func() { v.awaitChange(work) })
			v.kubectl("wait", work, "--for=jsonpath={.status.replicas}=3", "--timeout=2m")
			v.kubectl("rollout", "undo", work)
			v.runDrill("--restore").must(t, 0, "restored "+work)
			v.mustHave(work, marks+"{.spec.revisionHistoryLimit}", "1")
			if target := v.kubectl("rollout", "undo", work, "--dry-run=client"); !strings.Contains(target, "ONLY_v1") {
				t.Errorf("an undo leads to %s", target)
			}
		},
		"the-next-drill-finishes-the-undo": func(t *testing.T, v *venue) {
			mustBeAsBefore := v.snapshot(work)
			v.kill(badRelease, "bad-release: ", func() { v.awaitChange(work) })
			v.runDrill("evict", "--yes").must(t, 0, "An earlier drill", "restored "+work)
			mustBeAsBefore()
		},
		"a-running-drill-is-left-alone-until-someone-scales": func(t *testing.T, v *venue) {
			v.release("Deployment", "caller", "v1")
			cmd, _ := v.drill(longOutage...)
			finishAfter(t, cmd, "outage: stop "+work, func(*os.Process) {
				v.awaitChange(work)
				v.runDrill("--restore").must(t, 2, "its drill is still running")
				v.runDrill("rollout", "--yes", "--target", work).must(t, 2, "another drill is at work on "+work)
				v.mustHave(work, "{.spec.replicas}", "0")
				v.kubectl("patch", work, "--field-manager=self-heal", "-p", `{"spec": {"replicas": 1}}`)
			}).must(t, 2, "INCONCLUSIVE", "self-heal changed spec.replicas of "+work)
			v.mustHave(work, marks+"{.spec.replicas}", "1")
		},
		"a-failed-undo-comes-last": func(t *testing.T, v *venue) {
			v.release("Deployment", "caller", "v1")
			mustBeAsBefore := v.snapshot(work)
			setVerb := func(verb string) {
				v.kubectl("patch", "role/evenkeel-drill", "--type=json", "-p",
					`[{"op": "replace", "path": "/rules/4/verbs", "value": ["`+verb+`"]}]`)
			}
			cmd, signal := v.drill(longOutage...)
			o := finishAfter(t, cmd, "outage: stop "+work, func(*os.Process) {
				v.awaitChange(work)
				setVerb("get")
				signal("INT")
			})
			o.must(t, 2, work+" still has the drill's change")
			last := "evenkeel drill --restore --context venue -n " + v.namespace +
				" --kubeconfig " + v.kubeconfig + "\n"
			if !strings.HasSuffix(o.stderr, last) {
				t.Errorf("it did not end with the command: %s", o)
			}
			setVerb("patch")
			v.runDrill("--restore").must(t, 0)
			mustBeAsBefore()
		},
		"a-record-restores-no-other-object": func(t *testing.T, v *venue) {
			v.kill(badRelease, "bad-release: ", func() { v.awaitChange(work) })
			v.release("Deployment", "other", "v9")
			record := v.kubectl("get", work, "-o", "jsonpath={.metadata.annotations.evenkeel/drill-undo}")
			v.kubectl("annotate", "deployment/other", "evenkeel/drill-undo="+record)
			v.runDrill("--restore").must(t, 2, "restored "+work, "copied from another object")
			v.mustHave("deployment/other", variables, "VERSION ONLY_v9")
		},
	}
	together(t, func(g *group) {
		for name, test := range cases {
			g.run(name, func(t *testing.T) {
				v := newVenue(t)
				v.release("Deployment", "work", "v1", "v2")
				test(t, v)
			})
		}
	})
}

// A GitOps controller's apply takes back revisionHistoryLimit, and the drill's revision then pushes out an old one.
func TestOthersInTheClusterApplyWithoutForce(t *testing.T) {
	if !whole() {
		t.Skip("needs -every-ending or -kubernetes")
	}
	together(t, func(g *group) {
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
			g.run(kind, func(t *testing.T) {
				v := newVenue(t)
				v.release(kind, "work", "v1", "v2")
				target := kind + "/work"
				mustBeAsBefore := v.snapshot(target, withoutRevisionUIDs)
				cmd, _ := v.drill("rollout", "--yes", "--to", v.file(worker(kind, "work", "v3")))
				finishAfter(t, cmd, "rollout: roll out", func(*os.Process) {
					v.awaitChange(target)
					v.apply(worker(kind, "work", "v2"))
				}).must(t, 2, "INCONCLUSIVE", "kubectl changed spec.")
				mustBeAsBefore()
			})
		}
	})
}

// withoutRevisionUIDs allows for a revision that was pruned and created again.
var withoutRevisionUIDs = cmp.FilterPath(func(path cmp.Path) bool {
	isRevision := strings.Contains(path.GoString(), "/work-")
	return isRevision && path.Last().String() == ".UID"
}, cmp.Ignore())

func TestChecksComeBeforeTheQuestion(t *testing.T) {
	together(t, func(g *group) {
		g.run("a-role-that-lacks-verbs", func(t *testing.T) {
			v := newVenue(t, "pods/eviction", "pods/log", "verbs: [list, patch, delete]", "verbs: [list, patch]")
			v.release("Deployment", "work", "v1")
			const identities = "{range .items[*]}{.metadata.uid}{.metadata.generation}{end}"
			before := v.kubectl("get", "deployments,pods", "-o", "jsonpath="+identities)
			v.runDrill("--yes").must(t, 2, "nothing was changed", "create pods/eviction in namespace "+v.namespace,
				"delete replicasets.apps in namespace "+v.namespace+", for undoing rollout")
			v.mustHave("deployments,pods", identities, before)

			v.kubectl("label", work, "kustomize.toolkit.fluxcd.io/name=shop")
			v.release("Deployment", "caller", "v1")
			v.runDrill("outage", "--dependency", work).must(t, 2,
				"DOWNTIME in outage", "Flux's Kustomization shop", "Go ahead?")
		})
		if !*compare {
			return
		}
		g.run("a-quota-that-is-used-up", func(t *testing.T) {
			v := newVenue(t)
			v.release("Deployment", "work", "v1")
			v.kubectl("expose", work, "--port=80")
			v.kubectl("patch", "resourcequota/quota", "-p", `{"spec": {"hard": {"pods": "2"}}}`)
			v.kubectl("wait", "resourcequota/quota", "--for=jsonpath={.status.hard.pods}=2")
			o := v.runDrill("--load-from=pod")
			o.must(t, 2, "nothing was changed", "exceeded quota")
			if strings.Contains(o.stderr, "Go ahead?") {
				t.Errorf("it asked first: %s", o)
			}
		})
	})
}
