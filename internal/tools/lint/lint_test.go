package lint

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// sound is a manifest with no finding. Each case changes it a little.
const sound = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
      - name: app
        image: app:1.2
        ports: [{name: http, containerPort: 8080}]
        ` + startup + `
        ` + readiness + `
        ` + liveness + `
        lifecycle: {preStop: ` + preStop + `}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
`

const (
	startup   = "startupProbe: {httpGet: {path: /up, port: http}, periodSeconds: 2, failureThreshold: 30}"
	readiness = "readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 5}"
	liveness  = "livenessProbe: {httpGet: {path: /live, port: http}}"
	preStop   = "{sleep: {seconds: 5}}"

	scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: " +
		"{minReplicas: 2, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"
	job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {metadata: {labels: {app: " +
		"%s}}, spec: {restartPolicy: Never, containers: [{name: a, image: 'a:1'}]}}}}"
	otherBudget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: more}, spec: {maxUnavailable: " +
		"1, selector: {matchLabels: {%s}}}}"
)

// edit lists pairs of text to replace and its replacement.
type edit []string

func (e edit) and(more ...string) edit { return slices.Concat(e, more) }

func plus(document string) edit {
	return edit{"apiVersion: v1\n", document + "\n---\napiVersion: v1\n"}
}

const toWeb, toEdge = "{name: web, port: 80}", "[{name: edge}]"

func routed() edit {
	const api = "{apiVersion: gateway.networking.k8s.io/v1beta1, "
	return plus(api + "kind: Gateway, metadata: {name: edge}, spec: {gatewayClassName: evenkeel, " +
		"listeners: [{name: http, port: 80, protocol: HTTP, hostname: '*.shop.test'}]}}\n---\n" +
		api + "kind: HTTPRoute, metadata: {name: web}, spec: {parentRefs: " + toEdge +
		", hostnames: [a.shop.test], rules: [{backendRefs: [" + toWeb + "]}]}}")
}

func live(fields string) edit { return edit{liveness, "livenessProbe: {" + fields + "}"} }
func hook(script string) edit {
	return edit{preStop, fmt.Sprintf("{exec: {command: [sh, -c, %q]}}", script)}
}
func inSpec(fields string) edit  { return edit{"replicas: 3", "replicas: 3\n  " + fields} }
func withApp(fields string) edit { return edit{"image: app:1.2", "image: app:1.2\n        " + fields} }
func allowing(fields string) edit {
	return edit{"{maxUnavailable: 1, selector", "{" + fields + ", selector"}
}

func read(t *testing.T, changes edit) *manifest.Set {
	t.Helper()
	text := sound
	for pair := range slices.Chunk(changes, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the manifest has no %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	set, err := manifest.Read([]string{"-"}, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func findImage(name string) (Image, bool) {
	has := func(program string, _ []string, _ string) (bool, error) {
		return program == "sh" || program == "/bin/check", nil
	}
	return Image{Entrypoint: []string{"/app"}, HasProgram: has}, name == "bare:1"
}

var (
	autoscaled = plus(scaler).and("  replicas: 3\n", "")
	bare       = edit{"app:1.2", "bare:1"}
	allTCP     = edit{
		startup, "startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}",
		readiness, "readinessProbe: {tcpSocket: {port: 8080}}", liveness, "",
	}
	noService = edit{"selector: {app: web}, ", ""}
	recreated = inSpec("strategy: {type: Recreate}")
	get       = "httpGet: {path: /live, port: http}"
)

type ruleCase struct {
	rule        cause.Cause
	severity    cause.Severity
	says        string
	trips, near edit
}

var cases = slices.Concat(arithmeticCases, shapeCases)

func ingressTo(backend string) edit {
	return plus("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {rules: [{http: " +
		"{paths: [{path: /, pathType: Prefix, backend: {service: " + backend + "}}]}}]}}")
}

var arithmeticCases = []ruleCase{
	{
		cause.BackendMissing, cause.Error, "Service web has no port 8080",
		ingressTo("{name: web, port: {number: 8080}}"), ingressTo("{name: web, port: {number: 80}}"),
	},
	{
		cause.BackendMissing, cause.Warning, "unless the controller accepts a targetPort",
		ingressTo("{name: web, port: {name: http}}"),
		ingressTo("{name: web, port: {name: http}}").and("[{port: 80,", "[{name: http, port: 80,"),
	},
	{
		cause.BackendMissing, cause.Warning, "no Service wbe",
		ingressTo("{name: wbe, port: {number: 80}}"), ingressTo("{name: ssl-redirect, port: {name: use-annotation}}"),
	},
	{cause.RouteBackendUnusable, cause.Error, "no TCP port 8080", routed().and(toWeb, "{name: web, port: 8080}"), routed()},
	{
		cause.RouteBackendUnusable, cause.Warning, "Service wbe is not in these files",
		routed().and(toWeb, "{name: wbe, port: 80}"), routed().and(toWeb, "{name: api, namespace: other, port: 80}"),
	},
	{
		cause.RouteNotAccepted, cause.Error, `no listener named "https"`,
		routed().and(toEdge, "[{name: edge, sectionName: https}]"), routed().and(toEdge, "[{name: far, sectionName: https}]"),
	},
	{
		cause.RouteNotAccepted, cause.Error, "has a hostname that matches",
		routed().and("[a.shop.test]", "[shop.test]"), routed().and("[a.shop.test]", "[a.b.shop.test]"),
	},
	{
		cause.StoppedWhileRouted, cause.Warning, "alb can go on sending it requests for 20 s",
		behindALB("enabled"), behindALB("enabled").and(preStop, longPreStop, "Seconds: 30", "Seconds: 46"),
	},
	{
		cause.RoutedTooLate, cause.Warning, "alb takes 35 s to add",
		behindALB("disabled").and(preStop, longPreStop),
		behindALB("disabled").and(preStop, longPreStop).and(inSpec("minReadySeconds: 35")...),
	},
	{
		cause.IdleTimeoutTooShort, cause.Warning, "after 5 s, and ingress-nginx reuses one for 60 s",
		behindNginx.and(withApp("command: [uvicorn, 'main:app']")...),
		behindNginx.and(withApp("command: [uvicorn, 'main:app', --timeout-keep-alive, '65']")...),
	},
	{
		cause.IdleTimeoutTooShort, cause.Info, "seems to run Node.js",
		behindNginx.and(withApp("command: [node, app.js]")...), withApp("command: [node, app.js]"),
	},
	{
		cause.SiblingExitedFirst, cause.Warning, "the istio sidecar ends 5 s after a deletion",
		inIstio("false").and(preStop, longPreStop), inIstio("true").and(preStop, longPreStop),
	},
	{
		cause.InvalidObject, cause.Error, "must be 1",
		live(get + ", successThreshold: 2"), live(get + ", successThreshold: 1"),
	},
	{cause.NotReadyWhenRouted, cause.Warning, "Service/web", edit{readiness, ""}, noService.and(readiness, "")},
	{
		cause.LivenessBeforeReadiness, cause.Info, "within 15 s",
		live("httpGet: {path: /ready, port: 8080}, periodSeconds: 5"),
		live("httpGet: {path: /ready, port: 8080}, periodSeconds: 5, failureThreshold: 4"),
	},
	{
		cause.KilledDuringStartup, cause.Warning, "longer than 10 s", live(get+", periodSeconds: 5").and(startup, ""),
		live(get + ", periodSeconds: 5"),
	},
	{
		cause.KilledDuringStartup, cause.Warning, "longer than 20 s", withApp("command: [java]").and(startup, ""),
		withApp("command: [java]"),
	},
	{
		cause.KilledDuringStartup, cause.Info, "longer than 20 s", edit{startup, ""},
		live(get+", initialDelaySeconds: 10").and(startup, ""),
	},
	{
		cause.LivenessTooTight, cause.Warning, "stall of 1 s", live(get + ", failureThreshold: 1"),
		live(get + ", failureThreshold: 1, timeoutSeconds: 10"),
	},
	{
		cause.ReadinessTooTight, cause.Info, "stall of 1 s",
		edit{"periodSeconds: 5", "periodSeconds: 5, failureThreshold: 1"},
		edit{"periodSeconds: 5", "periodSeconds: 5, failureThreshold: 2"},
	},
	{
		cause.TimeoutAbovePeriod, cause.Info, "takes 33 s",
		live(get + ", timeoutSeconds: 11"), live(get + ", timeoutSeconds: 10"),
	},
	{
		cause.FirstProbeDelayed, cause.Info, "unready for 20 s",
		edit{"periodSeconds: 2, failureThreshold: 30", "periodSeconds: 20, initialDelaySeconds: 2"},
		edit{"periodSeconds: 2, failureThreshold: 30", "periodSeconds: 20, initialDelaySeconds: 20"},
	},
	{
		cause.UnknownPortName, cause.Error, "never restarted",
		live("httpGet: {port: htpp}"), live("httpGet: {port: 9999}"),
	},
	{
		cause.ProbeHostAsHeader, cause.Warning, "check shop.test", live("httpGet: {port: http, host: shop.test}"),
		live("httpGet: {port: http, httpHeaders: [{name: Host, value: shop.test}]}"),
	},
	{
		cause.ProbeHostAsHeader, cause.Warning, "node itself", live("httpGet: {port: http, host: localhost}"),
		live("httpGet: {port: http, host: localhost}").and("containers:", "hostNetwork: true\n      containers:"),
	},
	{
		cause.ExecNeedsShell, cause.Error, "one program", live("exec: {command: ['ps | grep app']}"),
		live("exec: {command: [sh, -c, 'ps | grep app']}"),
	},
	{
		cause.ExecNeedsShell, cause.Warning, "as an argument", live("exec: {command: [ps, '|', grep, app]}"),
		live("exec: {command: [pgrep, 'app|web']}"),
	},
	{
		cause.HeavyExecProbe, cause.Warning, "python3 every 10 s",
		live("exec: {command: [sh, -c, 'A=1 /usr/bin/python3 check.py']}"),
		live("exec: {command: [python3, check.py]}, periodSeconds: 60"),
	},
	{
		cause.LivenessCascade, cause.Warning, "down for 30 s", live("httpGet: {path: /health/db, port: http}"),
		live("httpGet: {path: /health/feedback, port: http}"),
	},
	{
		cause.LivenessCascade, cause.Warning, "against postgres", live("exec: {command: [pg_isready, -h, postgres]}"),
		live("exec: {command: [pg_isready, -h, localhost]}"),
	},
	{
		cause.HangUnnoticed, cause.Warning, "port 8080", allTCP,
		allTCP.and("name: http", "name: sql", "targetPort: http", "targetPort: sql"),
	},
	{
		cause.HangUnnoticed, cause.Warning, "port 8080",
		allTCP[2:].and("name: http", "name: api", "Port: http", "Port: api", "/up, port: http", "/up, port: api"),
		live("tcpSocket: {port: http}"),
	},

	{
		cause.StoppedWhileRouted, cause.Warning, "0 s after", edit{"lifecycle: {preStop: " + preStop + "}", ""},
		edit{"lifecycle: {preStop: " + preStop + "}", "args: [--shutdown-delay=5s]"},
	},
	{
		cause.PreStopUsesGrace, cause.Error, "60 s of a grace period of 30 s",
		hook("sleep 20; sleep 40"), hook("sleep 20"),
	},
	{cause.PreStopUsesGrace, cause.Error, "31 s", edit{"seconds: 5", "seconds: 31"}, edit{"seconds: 5", "seconds: 25"}},
	{
		cause.PreStopUsesGrace, cause.Warning, "at 30 s", edit{"seconds: 5", "seconds: 30"},
		hook("while pgrep app; do sleep 60; done"),
	},
	{cause.PreStopUsesGrace, cause.Warning, "60 s", hook("nginx -s quit; sleep 1m"), hook("sleep 5; sleep 60 &")},
	{
		cause.ShellAsPID1, cause.Warning, "whole 30 s", withApp("command: [sh, -c, 'migrate && serve']"),
		withApp("command: [sh, -c, 'migrate && exec serve']"),
	},
	{
		cause.ShellAsPID1, cause.Warning, "bash",
		withApp("command: [/bin/bash, -ec]\n        args: ['serve | tee log']"),
		withApp("command: [bash, -c, 'trap stop TERM; serve & wait']"),
	},
	{
		cause.ShellAsPID1, cause.Warning, "sh as",
		withApp(`command: [sh, -c, "cat >run <<'END'\ntrap stop TERM\nEND\nsh run; echo over"]`),
		withApp(`command: [sh, -c, "cat >run <<END\nserve\nEND\nexec sh run"]`),
	},
	{
		cause.PreStopDoesNotWait, cause.Warning, "nginx -s quit", hook("sleep 5; nginx -s quit"),
		hook("sleep 5; nginx -s quit; while pgrep nginx; do sleep 1; done"),
	},
	{
		cause.PreStopDoesNotWait, cause.Warning, "kill $(", hook("sleep 5; kill $(cd /run; cat pid)"),
		hook("sleep 5; kill `cat pid`; while [[ -f pid ]]; do echo waiting; done"),
	},
	{
		cause.GraceDelaysRestart, cause.Info, "600 s", edit{"Seconds: 30", "Seconds: 600"},
		edit{"Seconds: 30", "Seconds: 600"}.and(live(get + ", terminationGracePeriodSeconds: 10")...),
	},
	{
		cause.ProgramNotInImage, cause.Error, "has no sleep", bare.and(preStop, "{exec: {command: [sleep, '5']}}"),
		bare.and(live("exec: {command: [/bin/check]}")...),
	},
	{
		cause.ProgramNotInImage, cause.Warning, "has no curl",
		bare.and(live("exec: {command: [sh, -c, 'curl localhost']}")...),
		live("exec: {command: [sh, -c, 'curl localhost']}"),
	},
	{
		cause.TCPSocketHook, cause.Error, "after 0 s", edit{preStop, "{tcpSocket: {port: http}}"},
		edit{preStop, "{httpGet: {port: http}}"},
	},

	{
		cause.RolloutTakesAll, cause.Warning, "3 of 3 pods", inSpec("strategy: {rollingUpdate: {maxUnavailable: 3}}"),
		inSpec("strategy: {rollingUpdate: {maxUnavailable: 99%}}"),
	},
	{cause.RecreateBehindService, cause.Warning, "from 3 pods to 0", recreated, recreated.and(noService...)},
	{
		cause.SingleReplica, cause.Warning, "1 pod",
		edit{"replicas: 3", "replicas: 1"}.and(allowing("minAvailable: 1")...).and("{name: web}\nspec: {min",
			"{name: web, annotations: {evenkeel/lint-ignore: budget-blocks-eviction}}\nspec: {min"), autoscaled,
	},
	{
		cause.ProgressDeadlineTooShort, cause.Info, "start-up of 60 s",
		inSpec("progressDeadlineSeconds: 59"), inSpec("progressDeadlineSeconds: 60"),
	},
	{
		cause.ProgressDeadlineTooShort, cause.Error, "before 700 s",
		edit{"periodSeconds: 5", "periodSeconds: 5, initialDelaySeconds: 700"},
		edit{"periodSeconds: 5", "periodSeconds: 5, initialDelaySeconds: 500"},
	},
	{
		cause.MutableImageTag, cause.Info, "localhost:5000/app", edit{"app:1.2", "localhost:5000/app"},
		edit{"app:1.2", "app:latest@sha256:" + strings.Repeat("a", 64)},
	},
	{cause.ReplicasUnderAutoscaler, cause.Warning, "back to 3 pods", plus(scaler), autoscaled},
	{
		cause.ServiceSelectsNothing, cause.Warning, "app=wbe",
		edit{"selector: {app: web}", "selector: {app: wbe}"}, noService,
	},
	{
		cause.ServicePortUnmatched, cause.Error, "0 endpoints", edit{"targetPort: http", "targetPort: web"},
		edit{"targetPort: http", "targetPort: 8080"},
	},
	{
		cause.ServicePortUnmatched, cause.Warning, "no port 80;", edit{", targetPort: http", ""},
		edit{"port: 80, targetPort: http", "port: 8080"},
	},

	{
		cause.NoBudget, cause.Warning, "3 pods", edit{sound[strings.LastIndex(sound, "---"):], ""},
		edit{"1, selector: {matchLabels: {app: web}}", "1, selector: {}"},
	},
	{
		cause.BudgetBlocksEviction, cause.Error, "67%, rounded up, of 3 pods",
		allowing("minAvailable: 67%"), allowing("minAvailable: 66%"),
	},
	{
		cause.BudgetBlocksEviction, cause.Error, "maxUnavailable: 0",
		allowing("maxUnavailable: 0"), allowing("maxUnavailable: 1%"),
	},
	{
		cause.BudgetBlocksEviction, cause.Error, "minimum of HorizontalPodAutoscaler/web",
		autoscaled.and(allowing("minAvailable: 2")...), autoscaled.and(allowing("minAvailable: 1")...),
	},
	{
		cause.BudgetAllowsAll, cause.Warning, "all at once",
		allowing("maxUnavailable: 67%"), allowing("maxUnavailable: 66%"),
	},
	{
		cause.BudgetSelectsNothing, cause.Warning, "app=api", plus(fmt.Sprintf(otherBudget, "app: api")),
		plus(fmt.Sprintf(otherBudget, "statefulset.kubernetes.io/pod-name: db-0")),
	},
	{cause.BudgetSelectsJob, cause.Warning, "Job/j", plus(fmt.Sprintf(job, "web")), plus(fmt.Sprintf(job, "migrate"))},
	{
		cause.BudgetsOverlap, cause.Error, "2 budgets", plus(fmt.Sprintf(otherBudget, "app: web")),
		plus(fmt.Sprintf(otherBudget, "app: web")).and("{name: more}",
			"{name: more, namespace: other, annotations: {evenkeel/lint-ignore: budget-selects-nothing}}"),
	},
}

func TestEachRuleTripsAndItsNeighbourDoesNot(t *testing.T) {
	for i, tt := range cases {
		t.Run(fmt.Sprint(i, "-", tt.rule.Lint), func(t *testing.T) {
			found := Files(read(t, tt.trips), Options{FindImage: findImage}).Findings
			if len(found) != 1 || found[0].ID != tt.rule.Lint || found[0].Severity != tt.severity ||
				!strings.Contains(found[0].Message, tt.says) || found[0].Line == 0 {
				t.Errorf("want one %s that says %q, got %+v", tt.severity, tt.says, found)
			}
			if found := Files(read(t, tt.near), Options{FindImage: findImage}).Findings; len(found) > 0 {
				t.Errorf("the near manifest has %+v", found)
			}
		})
	}
}

func TestEveryRuleIsTested(t *testing.T) {
	tested := map[string]cause.Severity{}
	for _, tt := range cases {
		gravest := tested[tt.rule.Lint]
		if gravest == "" || slices.Index(Severities, tt.severity) < slices.Index(Severities, gravest) {
			tested[tt.rule.Lint] = tt.severity
		}
	}
	for _, rule := range Rules() {
		if tested[rule.Lint] != rule.Severity {
			t.Errorf("no case has %s as %s", rule.Lint, rule.Severity)
		}
	}
}

func TestWaivers(t *testing.T) {
	typo := live("httpGet: {port: htpp}")
	for name, report := range map[string]*Report{
		"flag": Files(read(t, typo), Options{Ignore: []string{cause.UnknownPortName.Lint}}),
		"template": Files(read(t,
			typo.and("{labels:", "{annotations: {evenkeel/lint-ignore: 'no-budget, unknown-port-name'}, labels:")),
			Options{}),
	} {
		if len(report.Findings) > 0 || report.Waived != 1 {
			t.Errorf("%s: got %+v", name, report)
		}
	}
}

func TestAlternativesAreNotMixed(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"three.yaml": sound,
		"five.yaml": strings.NewReplacer("replicas: 3", "replicas: 5",
			"maxUnavailable: 1", "minAvailable: 5").Replace(sound),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	set, err := manifest.Read([]string{dir}, nil)
	found := Files(set, Options{}).Findings
	if err != nil || len(found) != 1 || found[0].ID != cause.BudgetBlocksEviction.Lint ||
		filepath.Base(found[0].File) != "five.yaml" || found[0].Line != 28 {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestErrorsAreOnlyThoseOfTheObject(t *testing.T) {
	var objects []kube.Object
	for _, doc := range read(t, allowing("minAvailable: 3").and("app:1.2", "app")).Documents {
		objects = append(objects, doc.Defaulted())
	}
	got := map[string]int{}
	for _, object := range objects {
		got[object.GetObjectKind().GroupVersionKind().Kind] = len(Errors(object, func() []kube.Object {
			return objects
		}))
	}
	if diff := cmp.Diff(map[string]int{"Deployment": 1, "PodDisruptionBudget": 1, "Service": 0}, got); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsAllowForAnAutoscalerThatIsYetToBeApplied(t *testing.T) {
	unscaled := allowing("minAvailable: 1").and("  replicas: 3\n", "")
	for name, tt := range map[string]struct {
		files edit
		want  int
	}{
		"no count yet":       {unscaled, 0},
		"a written count":    {allowing("minAvailable: 3"), 1},
		"any count":          {unscaled.and("minAvailable: 1", "maxUnavailable: 0"), 1},
		"a minimum that's 1": {unscaled.and(plus(scaler)...).and("minReplicas: 2", "minReplicas: 1"), 1},
	} {
		var objects []kube.Object
		for _, doc := range read(t, tt.files).Documents {
			object := doc.Defaulted()
			object.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(doc.JSON)})
			objects = append(objects, object)
		}
		if got := Errors(objects[0], func() []kube.Object { return objects }); len(got) != tt.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOutputs(t *testing.T) {
	report := Files(read(t, live(`httpGet: {port: http, host: "\e[2J"}`)), Options{Explain: true})
	if report.Reaches(cause.Error) || !report.Reaches(cause.Warning) ||
		!report.Reaches(cause.Info) || report.Reaches("never") {
		t.Errorf("a warning reaches the wrong thresholds")
	}
	var text strings.Builder
	if err := report.WriteText(&text); err != nil || strings.Contains(text.String(), "\x1b") {
		t.Errorf("got %q, %v", text.String(), err)
	}
	sarif, _ := json.Marshal(report.SARIF())
	for _, want := range []string{
		"<stdin>:17: warning [probe-host-as-header] Deployment/web", "may take 58 s",
		"of under 21 s is survived", "then 25 s to drain", "never fewer than 3 available, never more than 4",
		`"ruleId":"probe-host-as-header"`, `"region":{"startLine":17}`,
	} {
		if !strings.Contains(text.String()+string(sarif), want) {
			t.Errorf("no %q in\n%s%s", want, text.String(), sarif)
		}
	}
}

func FuzzScript(f *testing.F) {
	for _, seed := range []string{"sleep 5; nginx -s quit", `A="b c" x 2>&1 | y 'z' # w`, "(sleep 1m) & \\\n wait"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		d := delayOf([]string{"sh", "-c", script})
		falselyExact := d.exact && d.certain != d.likely
		if d.certain < 0 || d.certain > d.likely || falselyExact {
			t.Errorf("got %+v", d)
		}
	})
}

// FuzzFiles gives the rules whatever can be read, valid or not.
func FuzzFiles(f *testing.F) {
	for _, tt := range cases {
		f.Add(strings.NewReplacer(tt.trips...).Replace(sound))
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, _ := manifest.Read([]string{"-"}, strings.NewReader(text)) // the rest is still checked
		for _, finding := range Files(set, Options{Explain: true, FindImage: findImage}).Findings {
			if finding.Message == "" || finding.Remedy == "" || finding.Line < 1 {
				t.Errorf("got %+v", finding)
			}
		}
	})
}

// BenchmarkErrors is what the API adds to the write of a Deployment among 300 others, each with a Service and a budget.
func BenchmarkErrors(b *testing.B) {
	var objects []kube.Object
	for i := range 301 {
		set, err := manifest.Read([]string{"-"},
			strings.NewReader(strings.ReplaceAll(sound, "web", fmt.Sprint("web", i))))
		if err != nil {
			b.Fatal(err)
		}
		for _, doc := range set.Documents {
			objects = append(objects, doc.Defaulted())
		}
	}
	for b.Loop() {
		Errors(objects[0], func() []kube.Object { return objects })
	}
}
