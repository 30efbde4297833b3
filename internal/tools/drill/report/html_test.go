package report

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// expectInOrder checks the words that a reader of the page's body meets.
func expectInOrder(t *testing.T, r *Report, wanted ...string) {
	t.Helper()
	_, body, _ := strings.Cut(writtenAs(t, "html", r), "<body>")
	page, err := html.Parse(strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for node := range page.Descendants() {
		if node.Type == html.TextNode {
			words = append(words, strings.Fields(node.Data)...)
		}
	}
	rest := strings.Join(words, " ")
	for _, want := range wanted {
		_, after, found := strings.Cut(rest, want)
		if !found {
			t.Fatalf("no %q in what follows:\n%s", want, rest)
		}
		rest = after
	}
}

func ran(name string, verdict Verdict) Scenario {
	began := time.Date(2026, 3, 4, 5, 6, 0, 0, time.UTC)
	return Scenario{
		Name: name, Verdict: verdict, Passed: verdict == Passed, Sent: 1000,
		Began: began, Disrupted: began.Add(time.Second), Ended: began.Add(9 * time.Second),
		Conditions: Conditions{Action: "do the " + name, EndpointLag: 2 * time.Second},
	}
}

func concluded(target string, scenarios ...Scenario) *Report {
	r := &Report{Target: target, Load: "requests", Scenarios: scenarios}
	r.Conclude()
	return r
}

func TestHTMLOpensWithTheAnswer(t *testing.T) {
	good, bad := ran("rollout", Passed), ran("rollout", Failed)
	good.Behind, bad.Behind, bad.Lost = "gke", "alb", 30
	bad.Findings = []diagnose.Finding{
		{ID: diagnose.NoReadyPods, Severity: diagnose.Error, Message: "none was ready", Remedy: "Add a budget."},
		{ID: diagnose.StoppedWhileRouted, Severity: diagnose.Error, Pods: []string{"api-a", "api-b", "api-c"}},
	}
	api := concluded("deployment/api", good, bad)
	api.Behind = []Behind{{Name: "gke"}, {Name: "alb", Figures: []trafficpath.Figure{{Name: "drop-lag", Value: "2s"}}}}
	api.Supplied = []supply.Item{{Kind: "Secret", Name: "db", Detail: "made up", Placeholder: true}}
	all := Combine([]*Report{concluded("deployment/web", ran("evict", Passed)), api}, skippedStore)
	all.Fix = &Fix{Verified: true, Values: "budget: true\n", ValuesFile: "ci.yaml"}
	all.Measured = &MeasuredPath{DropLagAtLeast: 1.5, Settings: "assume: {}"}
	expectInOrder(t, all, "3 workloads", "4 March 2026, 05:06 UTC",
		"deployment/api failed", "behind gke", "passed", "behind alb", "endpoint lag of 2.0 s failed",
		"lost 30 of 1000", "First cause", "none was ready", "Change to make Add a budget.",
		"deployment/web passed", "statefulset/redis skipped", "it is a store",
		"The fix", "# Values for ci.yaml budget: true", "At least 1.5 s",
		"do the rollout", "It passes if no request is lost", "api-a, api-b, api-c", "drop-lag=2s the endpoint lag",
		"Secret db (a placeholder): made up", "Terms", "Endpoint lag Proxies hear late")
}

func TestHTMLExplainsAPassThatLostRequests(t *testing.T) {
	hang, tolerant := ran("hang", Passed), ran("rollout", Passed)
	hang.Lost, hang.LostToFault = 148, 148
	tolerant.Lost, tolerant.Conditions.MaxLost = 5, diagnose.Tolerance{Percent: 1}
	expectInOrder(t, concluded("deployment/web", hang, tolerant),
		"traffic leaves the frozen pod", "The frozen pod cost 148 requests",
		"stays within --max-lost 1%", "5 requests lost, since --max-lost 1% allows that")
}

func TestHTMLCountsTimeFromOneZero(t *testing.T) {
	r := sample()
	s := &r.Scenarios[0]
	s.Disrupted = s.Began.Add(500 * time.Millisecond)
	s.Losses = []diagnose.Loss{
		{Loss: load.Loss{ID: "later", Sent: s.Began.Add(time.Second)}}, {Loss: load.Loss{ID: "sooner", Sent: s.Began}},
	}
	expectInOrder(t, r, "From the disruption's start", "-0.500 s ready", "+0.500 s app: preStop hook failed",
		"seconds from the disruption's start", "+0.500 s app: preStop hook failed", "-0.500 s sooner", "+0.500 s later")
}

func TestHTMLHasTheMixAndTheJobs(t *testing.T) {
	mixed, counted, uncounted := ran("rollout", Passed), ran("rollout", Failed), ran("rollout", Passed)
	mixed.Paths = []Path{{Method: "GET", Path: "/a", Sent: 800}, {Method: "POST", Path: "/<b>", Sent: 200}}
	counted.Sent, counted.Jobs = 0, &jobs.Counts{Enqueued: 36, Done: 34, Lost: 2}
	uncounted.Sent, uncounted.Caveats = 0, []string{JobsNotCounted}
	all := Combine([]*Report{
		concluded("deployment/web", mixed), concluded("deployment/mailer", counted),
		concluded("deployment/sweeper", uncounted),
	}, nil)
	expectInOrder(t, all, "lost 2 of 36 jobs", "deployment/sweeper passed (jobs were not counted)",
		"not whether it loses work", "It passes if no job is lost", "GET /a 80% 800", "POST /<b> 20% 200")
}
