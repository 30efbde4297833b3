package drill

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

func deployment(name string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: proxy, image: a}, {name: app, image: b, ports: [{name: web, containerPort: 8080}]}]}}}}`, name, replicas)
}

func service(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: %[1]s}, %s}}`,
		name, spec)
}

func filesOf(t *testing.T, documents ...string) *manifest.Set {
	t.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader("---\n"+strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestChoosingTheTarget(t *testing.T) {
	const port = "ports: [{port: 80}]"
	ref := func(kind, name string) workload.Ref { return workload.Ref{Kind: kind, Name: name} }
	two := []string{deployment("web", 2), service("web", port), deployment("api", 2), service("api", port)}
	for name, tt := range map[string]struct {
		files   []string
		options Options
		real    bool
		want    string
	}{
		"the one with a Service": {
			files: []string{deployment("worker", 2), deployment("web", 1), service("web", port)},
			want:  "deployment/web",
		},
		"the one that faces users": {
			files: slices.Concat(two[2:], []string{deployment("web", 1), service("web", "type: NodePort, "+port)}),
			want:  "deployment/web",
		},
		"the one that is left": {
			files: two, options: Options{Dependency: ref(workload.Deployment, "api")}, want: "deployment/web",
		},
		"the one behind a Service": {
			files: two, options: Options{Target: ref(workload.Service, "api")}, want: "deployment/api",
		},
		"no guess between equals": {
			files: two, want: "deployment/web, deployment/api",
		},
		"no guess on a real cluster": {files: two[:3], real: true, want: "there are several"},
		"a target that is not there": {
			files:   two,
			options: Options{Target: ref(workload.StatefulSet, "web")},
			want:    "--target statefulset/web was not found",
		},
		"a target that is the outage": {
			files:   two,
			options: Options{Target: ref(workload.Service, "api"), Dependency: ref(workload.Deployment, "api")},
			want:    "deployment/api cannot be both",
		},
		"nothing that can be disrupted": {files: two[1:2], want: "there is no Deployment, StatefulSet or"},
	} {
		all := inventoryOf(filesOf(t, tt.files...), "")
		leaders, _, err := all.leaders(tt.options)
		if tt.real {
			_, _, err = all.choose(tt.options)
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = namesOf(leaders)
		}
		if !strings.HasPrefix(got, tt.want) || strings.HasPrefix(got, tt.want+", ") {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestChoosingThePort(t *testing.T) {
	all := inventoryOf(filesOf(t, deployment("web", 2),
		service("web",
			"ports: [{name: metrics, port: 9090}, {name: dns, port: 53, protocol: UDP}, {name: grpc-api, port: 81, "+
				"targetPort: web}]")), "")
	chosen, err := all.endpointOf(all.workloads[0], Options{})
	if err != nil {
		t.Fatal(err)
	}
	if protocol, _ := protocolOf(chosen.port); chosen.port.Port != 81 ||
		chosen.container != "app" || protocol != load.GRPC {
		t.Errorf("chose port %d of container %s, with %s", chosen.port.Port, chosen.container, protocol)
	}
	if _, err := all.endpointOf(all.workloads[0], Options{Port: "dns"}); err == nil ||
		!strings.Contains(err.Error(), "web:9090, web:81") {
		t.Errorf("a UDP port gave %v", err)
	}
}

func TestCronJobsAreSuspendedInACopy(t *testing.T) {
	files := filesOf(t,
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: mail}, spec: {schedule: "* * * * *", suspend: false}}`)
	quiet, err := suspendCronJobs(files)
	if err != nil {
		t.Fatal(err)
	}
	if !*quiet.Documents[0].Object.(*batchv1.CronJob).Spec.Suspend ||
		*files.Documents[0].Object.(*batchv1.CronJob).Spec.Suspend {
		t.Errorf("drilled %s of %s", quiet.Documents[0].JSON, files.Documents[0].JSON)
	}
}

func TestSecretsAreMasked(t *testing.T) {
	files := filesOf(t,
		`{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {a: aHVudGVyMg==}, stringData: {b: "hunter22\nsecond line", c: at}}`)
	got := secretHider(files, nil).Mask("at hunter2, aHVudGVyMg==, hunter22, second line")
	if got != "at [secret], [secret], [secret], [secret]" {
		t.Errorf("got %q", got)
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("https://shop.example/a?key=1")
	f.Add("tcp://[::1]:5432")
	f.Add("http://user:hunter2@shop.example")
	f.Fuzz(func(t *testing.T, text string) {
		address, err := ParseURL(text)
		if err != nil || address == nil {
			return
		}
		d := Drill{options: Options{URL: address}, endpoint: &endpoint{}}
		d.aimAtURL(load.HTTP1)
		if address.User != nil || strings.Contains(d.describeLoad(), "?") ||
			!strings.Contains(d.plan.Address, address.Hostname()) {
			t.Errorf("%q gave %s, told as %q", text, d.plan.Address, d.describeLoad())
		}
	})
}

func FuzzParseTolerance(f *testing.F) {
	for _, seed := range []string{"3", "0.1%", "NaN%", "-1", "101%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTolerance(text)
		if sane := got.Count >= 0 && got.Percent >= 0 && got.Percent <= 100; err == nil && !sane {
			t.Errorf("%q gave %+v", text, got)
		}
	})
}
