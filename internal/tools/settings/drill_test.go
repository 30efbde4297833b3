package settings

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

const shop = `
scenarios: [evict]
behind: [alb]
assume: {drop-lag: 45s, add-lag: 1s}
rate: 50
maxLost: 3
workloads:
  deploy/api:
    rate: 20
    maxLost: 0
    assume: {add-lag: 2s}
    dependencies: [sts/db]
    requests:
      - {path: "/items?key=${TOKEN}", weight: 3}
      - {method: post, headers: {authorization: "Bearer ${TOKEN}"}, body: "$${TOKEN} $5 ${TOKEN}", expect: 202}
  deployment/worker:
    jobs: {in: sts/db, enqueue: [sh, -c, "push ${QUEUE} $(JOB_ID)"], done: [list]}
  statefulset/db:
    skip: managed
    requests: [{body: "${UNSET}"}]
`

var api = workload.Ref{Kind: workload.Deployment, Namespace: "shop", Name: "api"}

func shopWithToken(t *testing.T, token string) Drill {
	environment := map[string]string{"TOKEN": token}
	return Drill{File: mustParse(t, shop), Getenv: func(name string) string { return environment[name] }}
}

func optionsFor(t *testing.T, d Drill, target workload.Ref, flags drill.Options) drill.Options {
	t.Helper()
	o, err := d.OptionsFor(target, flags)
	testkit.Must(t, err)
	return o
}

func conditionsOf(o drill.Options) string {
	return fmt.Sprint(o.Scenarios[0].Name, " ", o.Behind, o.Assume, o.Plan.Rate, o.MaxLost.Count)
}

func TestAWorkloadsSettingsWinOverTheFilesAndFlagsOverBoth(t *testing.T) {
	d, flags := shopWithToken(t, "t"), drill.DefaultOptions()
	other := workload.Ref{Kind: workload.Deployment, Name: "other"}
	check := func(target workload.Ref, want string) {
		t.Helper()
		if got := conditionsOf(optionsFor(t, d, target, flags)); got != want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
	check(other, "evict [alb] map[add-lag:1s drop-lag:45s] 50 3")
	check(api, "evict [alb] map[add-lag:2s drop-lag:45s] 20 0")

	// A flag wins even where it gives the default.
	d.ScenariosGiven, flags.Flags, flags.MaxLost.Count = true, []string{"rate", "max-lost"}, 9
	flags.Behind, flags.Assume = []string{"nlb"}, trafficpath.Overrides{"add-lag": "3s"}
	check(api, "rollout [nlb] map[add-lag:3s drop-lag:45s] 100 9")

	flags.Behind, flags.OwnProxy, flags.EndpointLag = nil, "--via service was given", new(time.Second)
	check(api, "rollout [] map[add-lag:3s] 100 9")
}

func TestRequestsTakeTheirVariables(t *testing.T) {
	o := optionsFor(t, shopWithToken(t, "a&b\n"), api, drill.DefaultOptions())
	first, second := o.Plan.Requests[0], o.Plan.Requests[1]
	got := fmt.Sprintf("%s %d; %s %v %q %v",
		first.Path, first.Weight, second.Method, second.Header, second.Body, second.Expect)
	const want = `/items?key=a%26b%0A 3; POST map[Authorization:[Bearer a&b]] "${TOKEN} $5 a&b\n" [{202 202}]`
	if got != want || !o.OwnLoad {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if !slices.Contains(o.Secrets, "a&b") || !slices.Contains(o.Secrets, "a%26b%0A") {
		t.Errorf("reports would hide only %q", o.Secrets)
	}
}

func TestAVariableThatCannotBeUsedIsNamedAndNotQuoted(t *testing.T) {
	_, err := shopWithToken(t, "").OptionsFor(api, drill.DefaultOptions())
	wantError(t, err, "yaml:14: workloads.deployment/api.requests[0].path: the environment has no value for TOKEN")
	_, err = shopWithToken(t, "hunter\r\nX: 2").OptionsFor(api, drill.DefaultOptions())
	wantError(t, err, ":15: workloads.deployment/api.requests[1].headers.Authorization: ")
	if strings.Contains(err.Error(), "hunter") {
		t.Errorf("the error quotes the value: %v", err)
	}
}

func TestOnlyWhatIsSentNeedsItsVariables(t *testing.T) {
	d, flags := shopWithToken(t, ""), drill.DefaultOptions()
	if o := optionsFor(t, d, workload.Ref{Kind: workload.StatefulSet, Name: "db"}, flags); o.Skip != "managed" {
		t.Errorf("the reason to skip is %q", o.Skip)
	}
	flags.NoLoad = true
	if o := optionsFor(t, d, api, flags); !o.NoLoad {
		t.Error("the requests won over --no-load")
	}
	flags.NoLoad, flags.Flags, flags.Plan.Path = false, []string{"path"}, "/flag"
	if o := optionsFor(t, d, api, flags); len(o.Plan.Requests) > 0 {
		t.Errorf("--path did not replace %v", o.Plan.Requests)
	}
}

func TestARealClusterGetsTheLoadAndNoMoreDisruption(t *testing.T) {
	d, worker := shopWithToken(t, "t"), workload.Ref{Kind: workload.Deployment, Name: "worker"}
	jobs := optionsFor(t, d, worker, drill.DefaultOptions()).Jobs
	if jobs.In.String() != "statefulset/db" || jobs.Enqueue[2] != "push ${QUEUE} $(JOB_ID)" {
		t.Errorf("in a drill of files the jobs are %+v", jobs)
	}
	if o := optionsFor(t, d, api, drill.DefaultOptions()); len(o.Dependencies) != 1 || o.Dependency.Name != "db" {
		t.Errorf("in a drill of files the dependencies are %v and %v", o.Dependencies, o.Dependency)
	}
	d.RealCluster = true
	o := optionsFor(t, d, api, drill.DefaultOptions())
	if len(o.Plan.Requests) != 2 || o.Scenarios[0] != scenario.Rollout || o.Dependencies != nil {
		t.Errorf("got %+v", o)
	}
	if optionsFor(t, d, worker, drill.DefaultOptions()).Jobs != nil {
		t.Error("jobs would be put in a real queue")
	}
}

func deployment(name, pod string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: app, %s}]}
`, name, pod)
}

func readManifests(t *testing.T, text string) *manifest.Set {
	t.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader(text))
	testkit.Must(t, err)
	return set
}

func TestNamesMustBeInTheManifests(t *testing.T) {
	f := mustParse(t, `workloads:
  deployment/shop-apu:
    dependencies: [deployment/db, deployment/gone]
lint:
  waivers:
    - {id: no-prestop-delay, object: Deploy/shop-api, reason: fine}
    - {id: no-prestop-delay, object: service/shop-api, reason: fine}
`)
	standIn := readManifests(t, deployment("db", "image: a"))
	err := f.CheckNames(readManifests(t, deployment("shop-api", "image: a")), standIn)
	wantError(t, err, ":2: workloads.deployment/shop-apu: ", "did you mean deployment/shop-api?",
		":3: workloads.deployment/shop-apu.dependencies[1]: ", ":7: lint.waivers[1].object: ")
	if lines := strings.Count(err.Error(), "\n") + 1; lines != 3 {
		t.Errorf("want 3 problems, got %v", err)
	}
}
