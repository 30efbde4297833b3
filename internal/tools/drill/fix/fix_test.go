package fix

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// web ends inside its container, so that a test can add to that.
const web = `# The shop front.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3   # one for each zone
  selector:
    matchLabels: {app: web}

  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: sidecar
        image: 'proxy:1'
      - name: app
        image: "web:1" # pinned
        ports: [{name: http, containerPort: 8080}]
`

var facts = Facts{
	Target: workload.Ref{Kind: workload.Deployment, Namespace: "default", Name: "web"}, Container: "app",
	Port:  new(intstr.FromString("http")),
	Plan:  load.Plan{Protocol: load.HTTP1, Path: "/orders?token=x"},
	Lag:   2 * time.Second,
	Pause: 3 * time.Second,
}

func failure(scenario string, ids ...diagnose.ID) *report.Report {
	s := report.Scenario{Name: scenario, Verdict: report.Failed}
	for _, id := range ids {
		s.Findings = append(s.Findings, diagnose.Finding{ID: id, Severity: diagnose.Error, Remedy: "the remedy"})
	}
	return &report.Report{Scenarios: []report.Scenario{s}}
}

var stale = failure("rollout", diagnose.StoppedWhileRouted)

func passes(context.Context, Trial) (*report.Report, error) { return &report.Report{Passed: true}, nil }

func onDisk(t *testing.T, text string) (string, *manifest.Set) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.yaml")
	if err := os.WriteFile(path, []byte(text), 0o640); err != nil {
		t.Fatal(err)
	}
	return path, readFiles(t, path, "")
}

func readFiles(t *testing.T, path, stdin string) *manifest.Set {
	t.Helper()
	files, err := manifest.Read([]string{path}, strings.NewReader(stdin))
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func search(t *testing.T, files *manifest.Set, failed *report.Report, redrill Redrill) *Outcome {
	t.Helper()
	outcome, err := Search(t.Context(), files, facts, failed, redrill)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

// fixFile returns a file as --write leaves it.
func fixFile(t *testing.T, text string, failed *report.Report) (string, *Outcome) {
	t.Helper()
	path, files := onDisk(t, text)
	outcome := search(t, files, failed, passes)
	if err := outcome.Write(); err != nil {
		t.Fatal(err)
	}
	if err := readFiles(t, path, "").Validate(); err != nil {
		t.Errorf("the changed file is not valid: %v", err)
	}
	after, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(after), outcome
}

func withReplicas(n string) string { return strings.Replace(web, "replicas: 3", "replicas: "+n, 1) }

func autoscaler(minReplicas string) string {
	return "---\napiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\nspec:\n" +
		"  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}\n" +
		"  minReplicas: " + minReplicas + "\n  maxReplicas: 5\n"
}

func inContainer(lines string) string { return web + indent(lines, "        ") }

const (
	sleep6    = "lifecycle:\n  preStop:\n    sleep: {seconds: 6}\n"
	newBudget = "---\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata:\n  name: " +
		"web\nspec:\n  maxUnavailable: 1\n  selector:\n    matchLabels:\n      app: web\n"
)

func TestChangesKeepCommentsAndLayout(t *testing.T) {
	const budget = "---\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: " +
		"keep}\nspec:\n%s  selector: {matchLabels: {app: web}}\n"
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, tt := range map[string]struct {
		failed        *report.Report
		before, after string
	}{
		"a sleep":                    {stale, web, inContainer(sleep6)},
		"a sleep, before a comment":  {stale, web + "\n# The end.\n", inContainer(sleep6) + "\n# The end.\n"},
		"a sleep, in a Windows file": {stale, windows(web), windows(inContainer(sleep6))},
		"a sleep after a block text": {
			stale, inContainer("args:\n- |\n  a\n\n  # b\n"), inContainer("args:\n- |\n  a\n\n  # b\n" + sleep6),
		},
		"a longer sleep": {
			stale, inContainer("lifecycle: {preStop: {sleep: {seconds: 1}}} # brief\n"),
			inContainer("lifecycle: {preStop: {sleep: {seconds: 6}}} # brief\n"),
		},
		"a sleep before a hook's work": {stale,
			inContainer("lifecycle:\n  preStop:\n    exec:\n      command: [nginx, -s, quit]\n"),
			inContainer("lifecycle:\n  preStop:\n    exec:\n      command: " + `["sh", "-c", "sleep 6; exec \"$@\"", "sh", "nginx", "-s", "quit"]` + "\n")},
		"a sleep for a failed hook": {failure("rollout", diagnose.PreStopFailed, diagnose.StoppedWhileRouted),
			inContainer("lifecycle:\n  preStop:\n    exec:\n      command:\n      - /missing\n"), inContainer(sleep6)},
		"room for the sleep": {
			stale, web + "      terminationGracePeriodSeconds: 5 # quick\n",
			inContainer(sleep6) + "      terminationGracePeriodSeconds: 11 # quick\n",
		},
		"a grace period": {failure("rollout", diagnose.GraceTooShort),
			web, web + "      terminationGracePeriodSeconds: 60\n"},
		"a readiness probe, without the load's query": {failure("rollout", diagnose.NotReadyWhenRouted), web,
			inContainer("readinessProbe:\n  httpGet: {path: /orders, port: http}\n  periodSeconds: 2\n")},
		"probes that need an answer": {failure("hang", diagnose.HangUnnoticed),
			inContainer(
				"readinessProbe: {httpGet: {port: 80}}\nlivenessProbe: {tcpSocket: {port: 80}, periodSeconds: 3}\n"),
			inContainer("readinessProbe: {httpGet: {port: 80}}\nlivenessProbe: {periodSeconds: 3, httpGet: {path: " +
				"/orders, port: http}}\n")},
		"liveness without the database": {failure("outage", diagnose.LivenessCascade),
			inContainer("livenessProbe:\n  httpGet: {path: /db, port: http}\n"),
			inContainer("livenessProbe:\n  httpGet: {path: /orders, port: http}\n")},
		"a threshold": {failure("pause", diagnose.LivenessTooTight),
			inContainer("livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 2, failureThreshold: 1}\n"),
			inContainer("livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 2, failureThreshold: 4}\n")},
		"a startup probe": {failure("startup", diagnose.KilledDuringStartup),
			inContainer("livenessProbe: {grpc: {port: 80}}\n"),
			inContainer("livenessProbe: {grpc: {port: 80}}\nstartupProbe:\n  grpc:\n    port: 80\n  periodSeconds: " +
				"2\n  failureThreshold: 60\n")},
		"a budget": {failure("evict", diagnose.NoReadyPods), web, web + newBudget},
		"a budget and a second replica": {failure("evict", diagnose.NoReadyPods),
			withReplicas("1"), withReplicas("2") + newBudget},
		"a budget that yields": {failure("evict", diagnose.EvictionBlocked),
			web + strings.Replace(budget, "%s", "  minAvailable: 3\n", 1),
			web + strings.Replace(budget, "%s", "", 1) + "  maxUnavailable: 1\n"},
		"a rollout that surges": {failure("bad-release", diagnose.NoReadyPods),
			web + "  strategy:\n    rollingUpdate: {maxUnavailable: 100%}\n",
			web + "  strategy:\n    rollingUpdate: {maxUnavailable: 0}\n"},
		"a second replica by way of the autoscaler": {failure("evict", diagnose.NoReadyPods),
			web + autoscaler("1"), web + autoscaler("2") + newBudget},
	} {
		t.Run(name, func(t *testing.T) {
			got, outcome := fixFile(t, tt.before, tt.failed)
			if diff := cmp.Diff(tt.after, got); diff != "" {
				t.Errorf("%s\n%q", diff, outcome.Advice)
			}
		})
	}
}

func TestJSONStaysJSON(t *testing.T) {
	text, err := yaml.YAMLToJSON([]byte(web))
	if err != nil {
		t.Fatal(err)
	}
	got, _ := fixFile(t, string(text), stale)
	want := strings.Replace(string(text), `"http"}]`,
		`"http"}], "lifecycle": {"preStop": {"sleep": {"seconds": 6}}}`, 1)
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestInputThatCannotBeEditedGetsAPatch(t *testing.T) {
	const want = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      containers:
      - lifecycle:
          preStop:
            sleep:
              seconds: 6
        name: app
` + newBudget
	failed := failure("evict", diagnose.StoppedWhileRouted, diagnose.NoReadyPods)
	_, helm := onDisk(t, "---\n# Source: shop/templates/web.yaml\n"+web)
	_, anchored := onDisk(t, strings.Replace(web, "- name: app\n", "- &app\n        name: app\n", 1))
	piped := readFiles(t, "-", web)
	for name, files := range map[string]*manifest.Set{"piped": piped, "from Helm": helm, "with an anchor": anchored} {
		outcome := search(t, files, failed, passes)
		if err := outcome.Write(); err != nil || outcome.Diff != "" || len(outcome.Written) > 0 {
			t.Errorf("%s: wrote %v with the diff %q: %v", name, outcome.Written, outcome.Diff, err)
		}
		if diff := cmp.Diff(want, outcome.Patch); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestALongerGracePeriodIsTriedOnceForAProcessThatIgnoresTheSignal(t *testing.T) {
	ignored := failure("rollout", diagnose.SignalIgnored)
	for grace, want := range map[string]int{"2": 1, "30": 0} {
		_, files := onDisk(t, web+"      terminationGracePeriodSeconds: "+grace+"\n")
		drills := 0
		outcome := search(t, files, ignored, func(context.Context, Trial) (*report.Report, error) {
			drills++
			return ignored, nil
		})
		if drills != want || outcome.Verified {
			t.Errorf("a grace period of %s s: %d more drills gave %+v", grace, drills, outcome)
		}
	}
}

func TestAFaultThatShowsLaterIsFixedToo(t *testing.T) {
	_, files := onDisk(t, web)
	outcome := search(t, files, stale, func(ctx context.Context, trial Trial) (*report.Report, error) {
		if trial.Lag != cause.CoveredLag {
			t.Errorf("drilled again with a lag of %s", trial.Lag)
		}
		if len(trial.Changes) == 1 {
			return failure("rollout", diagnose.GraceTooShort), nil
		}
		return passes(ctx, trial)
	})
	if !outcome.Verified || len(outcome.Changes) != 2 {
		t.Errorf("got %+v", outcome)
	}
}

func TestAFileEditedDuringTheDrillIsLeftAlone(t *testing.T) {
	path, files := onDisk(t, web)
	outcome := search(t, files, stale, func(ctx context.Context, trial Trial) (*report.Report, error) {
		if err := os.WriteFile(path, []byte(strings.Replace(web, "web:1", "web:2", 1)), 0o640); err != nil {
			return nil, err
		}
		return passes(ctx, trial)
	})
	if len(outcome.files) > 0 || outcome.Patch == "" {
		t.Errorf("got %+v", outcome)
	}
}

func TestWriteKeepsModeAndLinks(t *testing.T) {
	path, _ := onDisk(t, web)
	link := filepath.Join(t.TempDir(), "link.yaml")
	if err := os.Symlink(path, link); err != nil {
		t.Fatal(err)
	}
	if err := search(t, readFiles(t, link, ""), stale, passes).Write(); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o640 ||
		info.Size() != int64(len(inContainer(sleep6))) {
		t.Errorf("the link's target is %+v: %v", info, err)
	}
}

func TestDiffShowsNoSecret(t *testing.T) {
	for name, text := range map[string]string{
		"before a new object": web +
			"---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  key: |\n    hunter2\n    more\n",
		"after a change": web +
			"---\nstringData: {pin: hunter2}\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\n",
	} {
		_, outcome := fixFile(t, text, failure("evict", diagnose.StoppedWhileRouted, diagnose.NoReadyPods))
		if strings.Contains(outcome.Diff, "hunter2") || !strings.Contains(outcome.Diff, "+kind: PodDisruptionBudget") {
			t.Errorf("%s:\n%s", name, outcome.Diff)
		}
	}
}

// An edit may decline a layout, but one that it offers must say exactly what was drilled.
func FuzzEdit(f *testing.F) {
	f.Add(web)
	f.Add(inContainer(
		"lifecycle: {preStop: {exec: {command: ['sleep', \"1\"]}}, # é\n  postStart: {sleep: {seconds: 1}}}\n"))
	f.Add(inContainer("lifecycle:\n  preStop:\n    exec:\n      command:\n      - >\n        sleep 1\n"))
	f.Add(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"template":{"spec":{"containers":[{"name":"app"}]}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		files, err := manifest.Read([]string{"-"}, strings.NewReader(text))
		if err != nil {
			return
		}
		for i := range files.Documents {
			files.Documents[i].File = "app.yaml"
		}
		trial := Begin(files)
		if trial.Answer(failure("evict", diagnose.PreStopFailed, diagnose.GraceTooShort, diagnose.NoReadyPods),
			facts) != nil {
			return
		}
		changed, err := trial.editFiles(func(string) ([]byte, error) { return []byte(text), nil })
		if err != nil || len(changed) == 0 {
			return
		}
		edited := readFiles(t, "-", changed[0].after).Documents
		for _, drilled := range trial.Files.Documents {
			if !slices.ContainsFunc(edited, func(d manifest.Document) bool { return sameJSON(d.JSON, drilled.JSON) }) {
				t.Errorf("the edit lacks %s:\n%s", drilled.JSON, changed[0].after)
			}
		}
	})
}
