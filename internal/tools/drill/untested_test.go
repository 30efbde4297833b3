package drill

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

func TestTrafficThatWouldGoUntestedIsNoPass(t *testing.T) {
	const port = "ports: [{port: 80, targetPort: 8080}]"
	api := deployment("api", 2)
	selecting := func(name, selector, spec string) string {
		return strings.Replace(service(name, spec), "{app: "+name+"}", "{"+selector+"}", 1)
	}
	ingress := func(port int) string {
		return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: edge},
  spec: {defaultBackend: {service: {name: api, port: {number: %d}}}}}`, port)
	}
	headless, mistyped := service("api", "clusterIP: None, "+port), selecting("api", "app: apo", port)
	requests := func(o *Options) { o.OwnLoad = true }
	withJobs := func(o *Options) { o.Jobs = &jobs.Plan{} }
	for name, tt := range map[string]struct {
		files    []string
		settings func(*Options)
		// refusal is empty if the workload is to be drilled.
		refusal string
	}{
		"a worker":                     {files: []string{api}},
		"a worker with peers":          {files: []string{api, headless}},
		"requests and no Service":      {[]string{api}, requests, "cannot be sent"},
		"requests and no address":      {[]string{api, headless}, requests, "cannot be sent"},
		"requests and no replicas":     {[]string{deployment("api", 0), service("api", port)}, requests, "no replicas"},
		"jobs and no replicas":         {[]string{deployment("api", 0)}, withJobs, "no replicas"},
		"requests for a seeming store": {[]string{api, service("api", "ports: [{port: 6379}]")}, requests, "is a store"},
		"a mistyped selector":          {[]string{api, mistyped}, nil, "selects app=apo"},
		"a stray Service for its port": {[]string{api, selecting("front", "app: apo", port)}, nil, "service/front"},
		"another's stray Service":      {files: []string{api, selecting("db", "app: db", "ports: [{port: 81}]")}},
		"a Service for one pod":        {files: []string{api, selecting("api", "apps.kubernetes.io/pod-index: '0'", port)}},
		"no load is wanted":            {[]string{api, mistyped}, func(o *Options) { o.NoLoad = true }, ""},
		"an Ingress to no address":     {[]string{api, headless, ingress(80)}, nil, "headless"},
		"an Ingress to its port":       {files: []string{api, service("api", port), ingress(80)}},
		"an Ingress to another port":   {[]string{api, service("api", port), ingress(8080)}, nil, "no such port"},
		"a stray Service for its probed port": {
			[]string{
				running("Deployment", "api", "image: a, readinessProbe: {httpGet: {port: 8080}}"),
				selecting("front", "app: apo", port),
			}, nil, "service/front",
		},
		"an unknown targetPort": {
			[]string{api, service("api", "ports: [{port: 80, targetPort: htp}]")}, nil, `targetPort "htp"`,
		},
	} {
		web := []string{deployment("web", 2), service("web", "type: NodePort, "+port)}
		r := FileDrill{Files: filesOf(t, slices.Concat(web, tt.files)...), Options: DefaultOptions()}
		r.OptionsFor = func(target workload.Ref, o Options) (Options, error) {
			if target.Name == "api" && tt.settings != nil {
				tt.settings(&o)
			}
			return o, o.ChooseScenarios([]string{"rollout"})
		}
		planned, err := r.schedule()
		if err != nil || len(planned.tasks) != 2 {
			t.Errorf("%s: got %s (%v)", name, describeSchedule(planned), err)
			continue
		}
		for _, task := range planned.tasks {
			mustRefuse := task.options.Target.Name == "api" && tt.refusal != ""
			if mustRefuse != (task.problem != nil) {
				t.Errorf("%s: %s has the problem %v", name, task.options.Target, task.problem)
			} else if mustRefuse && !strings.Contains(task.problem.Error(), tt.refusal) {
				t.Errorf("%s: got %q, want %q in it", name, task.problem, tt.refusal)
			}
		}
	}
}

func TestPortsWithoutLoadAreNamed(t *testing.T) {
	all := inventoryOf(filesOf(t, deployment("web", 2), service("web", `ports: [{name: http, port: 80, targetPort: web},
  {name: alias, port: 81, targetPort: 8080}, {name: metrics, port: 9090}, {name: grpc, port: 9000}]`)), "")
	loaded, err := all.endpointOf(all.workloads[0], Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := all.unloadedPorts(all.workloads[0], loaded); got != "service/web port 9000" {
		t.Errorf("got %q", got)
	}
}
