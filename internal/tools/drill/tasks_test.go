package drill

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// running gives a workload of one container.
func running(kind, name, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, %s}]}}}}`, kind, name, container)
}

func argoRollout(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: %s}, spec: {%s}}`, name, spec)
}

func TestWhatTakesLoad(t *testing.T) {
	const probe = "readinessProbe: {httpGet: {port: 6379}}"
	for name, tt := range map[string]struct {
		container, ports string
		options          Options
		// want is the port that gets the load, or else the store.
		want string
	}{
		"by its number":      {"image: db", "{port: 5432}", Options{}, "PostgreSQL"},
		"by its target port": {"image: db", "{port: 80, targetPort: 6379}", Options{}, "Redis"},
		"by its name":        {"image: db", "{name: tcp-mysql, port: 1}", Options{}, "MySQL"},
		"by its appProtocol": {"image: db", "{appProtocol: mongodb, port: 1}", Options{}, "MongoDB"},
		"by its image":       {"image: 'r.test:5000/bitnami/redis:7@sha256:0'", "{port: 1}", Options{}, "Redis"},
		"by its command":     {"image: shop, command: [/bin/redis-server]", "{port: 1}", Options{}, "Redis"},
		"a broker's console": {"image: rabbitmq", "{name: http, port: 15672}", Options{}, "RabbitMQ"},
		"with its metrics":   {"image: db", "{name: a, port: 6379}, {name: metrics, port: 9121}", Options{}, "Redis"},
		"not even with a path": {
			"image: redis", "{port: 6379}", Options{Plan: load.Plan{Path: "/"}}, "Redis",
		},
		"a store in its own protocol": {
			"image: redis", "{port: 6379}", Options{Plan: load.Plan{Protocol: load.TCP}}, "6379",
		},
		"a store that speaks HTTP, when asked": {
			"image: elasticsearch", "{name: http, port: 9200}", Options{Plan: load.Plan{Path: "/_cat"}}, "9200",
		},
		"a store's client":         {"image: mongo-express", "{port: 8081}", Options{}, "8081"},
		"another program":          {"image: postgres, command: [api]", "{port: 80}", Options{}, "80"},
		"a number named for HTTP":  {"image: app", "{name: http, port: 6379}", Options{}, "6379"},
		"a number probed with GET": {"image: app, " + probe, "{port: 6379}", Options{}, "6379"},
		"only metrics":             {"image: app", "{name: http-metrics, port: 9090}", Options{}, ""},
		"metrics, when asked":      {"image: app", "{name: metrics, port: 9090}", Options{Port: "9090"}, "9090"},
		"no load, when asked":      {"image: app", "{port: 80}", Options{NoLoad: true}, ""},
	} {
		all := inventoryOf(filesOf(t, running("Deployment", "x", tt.container), service("x", "ports: ["+tt.ports+"]")), "")
		e, err := all.endpointOf(all.workloads[0], tt.options)
		got := all.storeOf(all.workloads[0])
		if e != nil {
			got = fmt.Sprint(e.port.Port)
		}
		if err != nil || got != tt.want {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, tt.want)
		}
	}
}

func describeSchedule(s schedule) string {
	var lines []string
	for _, t := range s.tasks {
		line := t.options.Target.String()
		for _, s := range t.options.Scenarios {
			line += " " + s.Name
		}
		if t.options.rollsDependency() {
			line += " of " + t.subject().String()
		}
		if t.problem != nil {
			line = t.options.Target.String() + " cannot be drilled"
		}
		lines = append(lines, strings.TrimSpace(line+" "+t.options.Plan.Path))
	}
	for _, w := range s.skipped {
		lines = append(lines, w.Target+" skipped")
	}
	return strings.Join(lines, "; ")
}

func TestEveryWorkloadIsAccountedFor(t *testing.T) {
	const port = "ports: [{port: 80}]"
	web := []string{deployment("web", 2), service("web", "type: NodePort, "+port)}
	billing := []string{deployment("billing", 2), service("billing", port)}
	redis := []string{running("StatefulSet", "redis", "image: redis"), service("redis", "ports: [{port: 6379}]")}
	billingRef := workload.Ref{Kind: workload.Deployment, Name: "billing"}
	for name, tt := range map[string]struct {
		files     []string
		scenarios string
		change    func(*Options)
		forWeb    func(*Options)
		want      string
	}{
		"the one that faces users comes first, and gets the path": {
			files: slices.Concat(billing, redis, web), change: func(o *Options) { o.Plan.Path = "/cart" },
			want: "deployment/web rollout /cart; deployment/billing rollout; statefulset/redis skipped",
		},
		"a target is drilled alone": {
			files: slices.Concat(web, billing), change: func(o *Options) { o.Target = billingRef },
			want: "deployment/billing rollout",
		},
		"a store that is all there is": {files: redis, want: "statefulset/redis rollout"},
		"what does not apply to another is left out": {
			files:     append([]string{running("DaemonSet", "agent", "image: a"), deployment("spare", 0)}, web...),
			scenarios: "evict",
			want:      "deployment/web evict; daemonset/agent skipped; deployment/spare skipped",
		},
		"an outage is about the caller": {
			files: slices.Concat(web, billing), scenarios: "outage", change: func(o *Options) { o.Dependency = billingRef },
			want: "deployment/web outage; deployment/billing skipped",
		},
		"the dependencies of the settings are rolled": {
			files: slices.Concat(web, billing), forWeb: func(o *Options) { o.Dependencies = []workload.Ref{billingRef} },
			want: "deployment/web rollout; deployment/web dependency-rollout of deployment/billing; " +
				"deployment/billing rollout",
		},
		"the settings can skip any": {
			files: slices.Concat(web, billing), forWeb: func(o *Options) { o.Skip = "it is going" },
			want: "deployment/billing rollout; deployment/web skipped",
		},
		"a Rollout takes the place of the Deployment that it refers to": {
			files: append([]string{argoRollout("web", "replicas: 2, workloadRef: {kind: Deployment, name: web}")}, web...),
			want:  "rollout/web rollout",
		},
		"a Rollout with no template is not passed over": {
			files: append([]string{argoRollout("api", "workloadRef: {kind: Deployment, name: api}")}, web...),
			want:  "deployment/web rollout; rollout/api cannot be drilled",
		},
		"an unknown kind is named": {
			files: append([]string{`{apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, metadata: {name: api},
  spec: {template: {spec: {containers: [{name: app}]}}}}`}, web...),
			want: "deployment/web rollout; cloneset/api skipped",
		},
	} {
		r := FileDrill{Files: filesOf(t, tt.files...), Options: DefaultOptions()}
		if err := r.Options.ChooseScenarios([]string{cmp.Or(tt.scenarios, "rollout")}); err != nil {
			t.Fatal(err)
		}
		if tt.change != nil {
			tt.change(&r.Options)
		}
		r.OptionsFor = func(target workload.Ref, o Options) (Options, error) {
			if target.Name == "web" && tt.forWeb != nil {
				tt.forWeb(&o)
			}
			return o, nil
		}
		r, err := r.asRun()
		if err != nil {
			t.Fatal(err)
		}
		planned, err := r.schedule()
		if got := describeSchedule(planned); err != nil || got != tt.want {
			t.Errorf("%s:\n got %s (%v)\nwant %s", name, got, err, tt.want)
		}
	}
}

func TestOneServicesFlagsStayWithIt(t *testing.T) {
	const port = "ports: [{port: 80}]"
	r := FileDrill{Options: DefaultOptions(), Files: filesOf(t,
		deployment("web", 2), service("web", "type: NodePort, "+port), deployment("billing", 2), service("billing", port))}
	o := &r.Options
	o.Plan.Header, o.Plan.Rate, o.Plan.Timeout = map[string][]string{"Authorization": {"x"}}, 900, time.Minute
	o.Behind, o.MaxLatency = []string{"alb"}, time.Millisecond
	o.Flags = []string{"behind", "header", "max-latency", "rate", "timeout"}
	planned, err := r.schedule()
	if err != nil {
		t.Fatal(err)
	}
	web, billing := planned.tasks[0].options, planned.tasks[1].options
	if len(web.Plan.Header) == 0 || web.Plan.Rate != 900 || len(web.Behind) == 0 || web.guessedLoad {
		t.Errorf("web lost its flags: %+v", web)
	}
	strict := len(billing.Plan.Header)+len(billing.Behind) > 0 || billing.Plan.Rate > 100 || billing.MaxLatency > 0
	if strict || billing.Plan.Timeout != time.Minute || !billing.guessedLoad {
		t.Errorf("billing got %+v", billing)
	}
	const want = "Taken to describe deployment/web, and not used for deployment/billing: " +
		"--behind, --header, --max-latency, --rate."
	if !slices.Contains(planned.tasks[1].notes, want) {
		t.Errorf("the notes are %q", planned.tasks[1].notes)
	}
}

func TestClustersThatWouldShareFilesTakeTurns(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {volumes: [{name: v, hostPath: {path: /srv}}],
  containers: [{name: c, image: a, volumeMounts: [{name: v, mountPath: /v, readOnly: %t}]}]}}`
	for _, readOnly := range []bool{true, false} {
		if writesToHost(filesOf(t, fmt.Sprintf(pod, readOnly))) == readOnly {
			t.Errorf("wrong for readOnly: %t", readOnly)
		}
	}
}

func TestOutcomesKeepTheirOrder(t *testing.T) {
	scenarios := []*scenario.Scenario{scenario.Rollout, scenario.Evict, scenario.Hang}
	first := onlyLane(scenarios)
	second := &lane{agenda: first.agenda}
	second.advance()
	finish := func(l *lane, starved bool) { l.finish(report.Scenario{Name: l.current.Name, Starved: starved}, nil) }
	finish(second, true)
	finish(second, false)
	if _, complete := first.agenda.outcomes(); complete || second.current != nil {
		t.Fatal("the rollout has not ended, and nothing else is left")
	}
	finish(first, false)
	outcomes, complete := first.agenda.outcomes()
	if !complete || outcomes[0].Name != "rollout" || outcomes[2].Name != "hang" {
		t.Fatalf("got %+v", outcomes)
	}
	first.agenda.reopen(func(s *scenario.Scenario) bool { return slices.Contains(second.starved, s) })
	if first.agenda.take() != scenario.Evict || first.agenda.take() != nil {
		t.Error("only the starved scenario is to be repeated")
	}
}
