package drill

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// flakyServer answers with each status in turn, where 0 is a broken connection.
type flakyServer struct {
	statuses []int
	bodies   []string
}

func (s *flakyServer) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body)
	status := s.statuses[min(len(s.bodies), len(s.statuses)-1)]
	s.bodies = append(s.bodies, string(body))
	if status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: status, Body: http.NoBody}, nil
}

func TestAFailedCallIsRepeatedWhereThatIsSafe(t *testing.T) {
	for call, tt := range map[string]struct {
		statuses    []int
		tries, want int
	}{
		"PATCH /deployments/web":   {[]int{500, 0, 200}, 3, 200},
		"GET /pods":                {[]int{503}, 5, 503},
		"GET /pods/gone":           {[]int{404}, 1, 404},
		"POST /pods":               {[]int{503, 200}, 1, 503},
		"POST /pods/web/eviction":  {[]int{503, 201}, 2, 201},
		"POST /pods/both/eviction": {[]int{500, 201}, 1, 500},
	} {
		synctest.Test(t, func(t *testing.T) {
			method, path, _ := strings.Cut(call, " ")
			request, _ := http.NewRequestWithContext(t.Context(), method, path, strings.NewReader("x"))
			server := &flakyServer{statuses: tt.statuses}
			response, err := retrying{server}.RoundTrip(request)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if response.StatusCode != tt.want || strings.Join(server.bodies, "") != strings.Repeat("x", tt.tries) {
				t.Errorf("%s: got %d after sending %q", call, response.StatusCode, server.bodies)
			}
		})
	}
}

func TestAnErrorKeepsAFailureAndVoidsAPass(t *testing.T) {
	for had, want := range map[report.Verdict]report.Verdict{
		report.Failed: report.Failed, report.Passed: report.Inconclusive, "": report.Inconclusive,
	} {
		got := cutShort(report.Scenario{Verdict: had}, []*scenario.Scenario{scenario.Evict}, errors.New("no API"))
		if len(got) != 2 || got[0].Verdict != want || got[1].Verdict != report.Inconclusive {
			t.Errorf("after %q, got %+v", had, got)
		}
	}
}

func TestFlagsWithNoEffectAreNamed(t *testing.T) {
	for _, tt := range []struct {
		flag     string
		protocol load.Protocol // empty for a worker
		want     string
	}{
		{"rate", load.HTTP1, ""},
		{"target", "", ""},
		{"rate", "", "there was no load"},
		{"outage", load.HTTP1, "it is only for outage, slow-dependency"},
		{"expect", load.GRPC, "the load speaks grpc"},
		{"insecure", load.HTTP1, "no certificate is checked"},
		{"load-image", load.HTTP1, "the load needs no temporary pod"},
	} {
		d := Drill{options: DefaultOptions(), plan: load.Plan{Protocol: tt.protocol}}
		if tt.protocol != "" {
			d.endpoint = &endpoint{}
		}
		if got := d.whyUnused(tt.flag); got != tt.want {
			t.Errorf("--%s with %q: got %q, want %q", tt.flag, tt.protocol, got, tt.want)
		}
	}
}

func TestOtherWorkloadsAreNamed(t *testing.T) {
	files := filesOf(t, deployment("web", 2), deployment("billing", 2), `{apiVersion: argoproj.io/v1alpha1,
  kind: Rollout, metadata: {name: api}, spec: {template: {spec: {containers: [{name: app}]}}}}`)
	d := Drill{target: workload.Of(files.Documents[0].Defaulted())}
	d.noteOtherWorkloads(files)
	notes := strings.Join(d.notes, " ")
	if !strings.Contains(notes, "Not drilled: deployment/billing.") || !strings.Contains(notes, "Rollout/api was not") {
		t.Errorf("got %q", notes)
	}
}

func TestAWildcardCoversOneLabel(t *testing.T) {
	for host, want := range map[string]bool{"shop.example.com": true, "example.com": false, "a.b.example.com": false} {
		if coversHost("*.example.com", host) != want {
			t.Errorf("%s: want %t", host, want)
		}
	}
}
