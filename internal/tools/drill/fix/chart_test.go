package fix

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// chartOf makes a chart of one template.
func chartOf(t *testing.T, template, values string, sets ...string) *manifest.Set {
	t.Helper()
	testkit.Need(t, "helm")
	dir := t.TempDir()
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	for name, text := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "values.yaml": values,
		"templates/all.yaml": template,
	} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	files, err := manifest.Source{Paths: []string{dir}, Sets: sets}.Read(t.Context(), nil)
	testkit.Must(t, err)
	return files
}

func inChart(t *testing.T, files *manifest.Set, redrill Redrill, found ...*Outcome) *Outcome {
	t.Helper()
	outcome, err := InChart(t.Context(), files, found, redrill)
	testkit.Must(t, err)
	return outcome
}

const (
	lifecycleValue = "lifecycle: {{ toJson .Values.hooks }}\n"
	sleepValues    = "hooks:\n  preStop:\n    sleep:\n      seconds: 6\n"
	budget         = "---\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: %s}\n" +
		"spec: {maxUnavailable: 1, selector: {matchLabels: {app: %[1]s}}}\n"
)

func other(template string) string { return "---\n" + strings.ReplaceAll(template, "web", "other") }

func when(value, text string) string {
	return "{{- if .Values." + value + " }}\n" + text + "{{- end }}\n"
}

func TestAChangeBecomesTheValuesThatReachIt(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		template, values, set string
		failed                *report.Report
		want, advice, line    string
	}{
		"a mapping that has no default": {template: inContainer(lifecycleValue), want: sleepValues},
		"a number with a name of its own": {
			template: inContainer(when("drain", "lifecycle: {preStop: {sleep: {seconds: {{ .Values.drain }}}}}\n")),
			values:   "{sleepSeconds: 0, drain: 0}", want: "drain: 6\n",
		},
		"a sleep in the chart's own form": {
			template: inContainer(when("wait",
				"lifecycle: {preStop: {exec: {command: [sleep, '{{ .Values.wait }}']}}}\n")),
			values: "wait: 0", want: "wait: 6\n",
		},
		"a switch and a number": {
			template: inContainer(when("preStop.enabled",
				"lifecycle: {preStop: {sleep: {seconds: {{ .Values.preStop.seconds }}}}}\n")),
			values: "preStop: {enabled: false, seconds: 1}", want: "preStop:\n  enabled: true\n  seconds: 6\n",
		},
		"a value that adds an object": {
			template: inContainer(lifecycleValue) + when("hooks", fmt.Sprintf(budget, "web")),
			want:     sleepValues, advice: "also adds PodDisruptionBudget/web",
		},
		"a budget that comes with the value for the sleep": {
			template: inContainer(lifecycleValue) + when("hooks", fmt.Sprintf(budget, "web")),
			failed:   failure("evict", diagnose.NoReadyPods, diagnose.StoppedWhileRouted), want: sleepValues,
		},
		"a value that starts a workload": {
			template: inContainer(lifecycleValue) + when("hooks", other(web)),
			advice:   "not used, since it also adds Deployment/other", line: "20",
		},
		"a value of another workload": {
			template: web + other(inContainer(lifecycleValue)), advice: "all.yaml", line: "17",
		},
		"a value that --set gives": {
			template: inContainer(when("seconds", "lifecycle: {preStop: {sleep: {seconds: {{ .Values.seconds }}}}}\n")),
			set:      "seconds=0", advice: "--set gives seconds", line: "17",
		},
		"a generated password": {
			template: inContainer(lifecycleValue + "env: [{name: KEY, value: k{{ randAlpha 9 }}}]\n"),
			want:     sleepValues,
		},
		"the budget of the right pods": {
			template: web + when("a.pdb", fmt.Sprintf(budget, "other")) + when("b.pdb", fmt.Sprintf(budget, "web")),
			values:   "{a: {pdb: false}, b: {pdb: false}}", failed: failure("evict", diagnose.NoReadyPods),
			want: "b:\n  pdb: true\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := chartOf(t, tt.template, tt.values, strings.Fields(tt.set)...)
			if tt.failed == nil {
				tt.failed = stale
			}
			var drilled []Trial
			outcome := inChart(t, files, func(ctx context.Context, trial Trial) (*report.Report, error) {
				drilled = append(drilled, trial)
				return passes(ctx, trial)
			}, search(t, files, tt.failed, passes))
			if outcome.Values != tt.want {
				t.Fatalf("got values\n%s\nwant\n%s\n%q", outcome.Values, tt.want, outcome.Advice)
			}
			mustAdvise(t, outcome, tt.advice)
			testkit.Must(t, outcome.Write())
			if tt.want == "" {
				if len(outcome.Written) > 0 || !strings.Contains(outcome.Patch, "templates/all.yaml:"+tt.line+"\n") {
					t.Errorf("want only lines for the template, got %+v", outcome.Fix)
				}
				return
			}
			if len(drilled) != 1 || len(drilled[0].edits) > 0 || len(outcome.Written) != 1 {
				t.Fatalf("want one drill of a plain rendering and one file written, got %d and %+v",
					len(drilled), outcome.Fix)
			}
			written := fieldsOf(readFiles(t, files.Charts[0].Path, ""))
			for _, change := range fieldsOf(drilled[0].Files).changesTo(written) {
				if !strings.Contains(change.value, "KEY") {
					t.Errorf("what was written differs from what was drilled, in %q", change)
				}
			}
		})
	}
}

func TestAChartWithNoValuesFileGetsOne(t *testing.T) {
	t.Parallel()
	dir := chartOf(t, inContainer(lifecycleValue), "").Charts[0].Path
	testkit.Must(t, os.Remove(filepath.Join(dir, "values.yaml")))
	files := readFiles(t, dir, "")
	testkit.Must(t, inChart(t, files, passes, search(t, files, stale, passes)).Write())
	if got, err := os.ReadFile(filepath.Join(dir, "values.yaml")); string(got) != sleepValues {
		t.Errorf("values.yaml holds %q (%v)", got, err)
	}
}

func TestValuesThatFailTheirDrillAreNotOffered(t *testing.T) {
	t.Parallel()
	files := chartOf(t, inContainer(lifecycleValue), "")
	outcome := inChart(t, files, scripted(t, new([]string), stale), search(t, files, stale, passes))
	if outcome.Values != "" || len(outcome.files) > 0 || !strings.Contains(outcome.Patch, "seconds: 6") {
		t.Errorf("got %+v", outcome.Fix)
	}
	mustAdvise(t, outcome, "their drill failed")
}

func TestTheChangesOfSeveralWorkloadsBecomeOne(t *testing.T) {
	t.Parallel()
	template := inContainer("lifecycle: {{ toJson .Values.web.lifecycle }}\n")
	third := strings.ReplaceAll(web, "web", "third")
	files := chartOf(t, template+other(template)+"---\n"+third, "{web: {lifecycle: {}}, other: {lifecycle: {}}}")
	var found []*Outcome
	for _, name := range []string{"web", "other", "third"} {
		own := facts
		own.Target.Name = name
		outcome, err := Search(t.Context(), files, own, stale, passes)
		testkit.Must(t, err)
		found = append(found, outcome)
	}
	sleeps := 0
	outcome := inChart(t, files, func(ctx context.Context, trial Trial) (*report.Report, error) {
		for _, document := range trial.Files.Documents {
			sleeps += strings.Count(string(document.JSON), `"seconds":6`)
		}
		return passes(ctx, trial)
	}, found...)
	asValues := strings.Count(outcome.Values, "seconds: 6")
	if sleeps != 3 || asValues != 2 || !strings.Contains(outcome.Patch, "name: third") {
		t.Errorf("drilled %d sleeps, and got %+v", sleeps, outcome.Fix)
	}
	if len(outcome.files) > 0 {
		t.Error("values that do not pass alone would be written")
	}
}

func TestAWrapperIsReadInItsContainer(t *testing.T) {
	t.Parallel()
	failed := failure("rollout", diagnose.SignalNotForwarded)
	failed.Scenarios[0].Pods = []timeline.Pod{{Records: []timeline.Record{{
		Kind: timeline.ChildNotSignalled, Container: "app",
		Child: &timeline.Child{Command: []string{"node", "server.js"}},
	}}}}
	own := facts
	own.Scripts = ReadScripts(&corev1.PodSpec{Containers: []corev1.Container{
		{Name: "app", WorkingDir: "/app", Command: []string{"npm", "start"}},
	}}, func(_, path string) (string, error) {
		if path != "/app/package.json" {
			t.Errorf("read %s", path)
			return "", errors.New("no such file")
		}
		return `{"scripts": {"start": "node server.js"}}`, nil
	})
	template := inContainer("command: {{ toJson .Values.run }}\n")
	for text, want := range map[string]string{
		template:                   `run: ["node", "server.js"]` + "\n",
		template + other(template): "", // the other workload may need its wrapper
	} {
		files := chartOf(t, text, "run: [npm, start]")
		found, err := Search(t.Context(), files, own, failed, passes)
		testkit.Must(t, err)
		if outcome := inChart(t, files, passes, found); outcome.Values != want || !outcome.Verified {
			t.Errorf("got %+v, want the values %q", outcome.Fix, want)
		}
	}
}

func TestValuesAreWrittenIntoTheLayoutThatIsThere(t *testing.T) {
	values := []field{{[]string{"api", "hook", "seconds"}, "6"}}
	const block = "api:\n  hook:\n    seconds: 6\n"
	utf16 := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		testkit.Must(t, err)
		return encoded
	}
	for before, want := range map[string]string{
		"":                                     block,
		"# none yet":                           "# none yet\n" + block,
		"---\n":                                "---\n" + block,
		"{}\n":                                 block,
		"a: 1 # one\n\n# the end\n":            "a: 1 # one\n" + block + "\n# the end\n",
		"api: {hook: {}, b: 2} # flow\n":       "api: {hook: {seconds: 6}, b: 2} # flow\n",
		"api:\n  hook:\n    seconds: 0  # s\n": "api:\n  hook:\n    seconds: 6  # s\n",
		"api:\n  hook: # later\nb: 2\n":        "api:\n  hook: # later\n    seconds: 6\nb: 2\n",
		"api:\n  hook:\n  # exec: {}\nb: 2\n":  "api:\n  hook:\n    seconds: 6\n  # exec: {}\nb: 2\n",
		"api:\n  hook:\n    # exec: {}\n":      "api:\n  hook:\n    seconds: 6\n    # exec: {}\n",
		"\ufeffa: 1\r\n":                       "\ufeffa: 1\r\n" + strings.ReplaceAll(block, "\n", "\r\n"),
		utf16("a: 1\n"):                        utf16("a: 1\n" + block),
		"api: &all {b: 2}\nweb: *all\n":        "",
		"a: 1\n---\napi: {}\n":                 "",
	} {
		got, err := inUTF8(before, func(text string) (string, error) {
			return inUnixForm(text, func(text string) (string, error) { return setValues(text, values) })
		})
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%q became %q, %v; want %q", before, got, err, want)
		}
	}
}
