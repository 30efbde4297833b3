package load

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestAgentSendsEachRequestAsWrittenAndAccountsForIt(t *testing.T) {
	statuses := map[string]int{"GET /items?key=k  ": 200, "POST /orders Bearer t {}": 202, "DELETE /orders  ": 200}
	plan := planFor(HTTP1, serveHTTP(t, false, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := fmt.Sprintf("%s %s %s %s", r.Method, r.RequestURI, r.Header.Get("Authorization"), body)
		status, known := statuses[request]
		if !known {
			status = http.StatusBadRequest
		}
		w.WriteHeader(status)
	}))
	plan.Rate, plan.Requests = 400, []Request{
		{Path: "/items?key=k", Weight: 6},
		{
			Path: "/orders", Header: http.Header{"Authorization": {"Bearer t"}}, Body: []byte("{}"),
			Expect: Statuses{{202, 202}},
		},
		{Method: http.MethodDelete, Path: "/orders", Expect: Statuses{{204, 204}}},
	}
	here, there := net.Pipe()
	go func() { _ = ServeAgent(t.Context(), there, dialTCP) }()
	remote, err := Attach(t.Context(), here)
	testenv.Must(t, err)
	defer remote.Close()
	testenv.Must(t, remote.Start(t.Context(), plan))
	testenv.Eventually(t, "the load", func() error {
		if tally, err := remote.Tally(t.Context()); err != nil || tally.Sent() < 160 {
			return fmt.Errorf("sent %d, with the error %w", tally.Sent(), err)
		}
		return nil
	})
	tally, err := remote.Stop(t.Context())
	testenv.Must(t, err)

	items, order, removal := &tally.Paths[0], &tally.Paths[1], &tally.Paths[2]
	names := []string{items.Name(), order.Name(), removal.Name()}
	if !slices.Equal(names, []string{"GET /items", "POST /orders", "DELETE /orders"}) {
		t.Errorf("the requests are named %q", names)
	}
	if items.Lost+order.Lost > 0 || order.Statuses[202] == 0 || removal.Lost != removal.Sent {
		t.Errorf("lost %d, %d and %d of %d; only the last got a status that it does not expect",
			items.Lost, order.Lost, removal.Lost, removal.Sent)
	}
	if items.Sent < 4*order.Sent || items.Sent > 8*order.Sent {
		t.Errorf("weights of 6 and 1 sent %d and %d", items.Sent, order.Sent)
	}
}

func TestTheRarestRequestGoesAtTheStartAndThenByItsWeight(t *testing.T) {
	mix := []PathTally{{Weight: MaxWeight}, {Weight: 1}}
	g := Generator{paths: make([]*pathLoad, len(mix)), turns: turnsOf(mix)}
	if g.pathOf(2) != 1 || g.pathOf(3) != 1 {
		t.Error("the second pair of requests is not the rare one")
	}
	round, rare := 2*(MaxWeight+1), 0
	for n := round; n < 11*round; n++ {
		rare += g.pathOf(n)
	}
	if rare != 20 || Rarity(mix) != MaxWeight+1 {
		t.Errorf("ten rounds had %d of a request that is one in %d; want a pair in each", rare, Rarity(mix))
	}
}

func TestThePlansOwnFieldsHoldForEveryRequest(t *testing.T) {
	plan := Plan{
		Path: "/prefix", Method: http.MethodPut, Header: http.Header{"A": {"flag"}},
		Requests: []Request{
			{Method: http.MethodPost, Header: http.Header{"A": {"file"}, "B": {"file"}}}, {Path: "/own"},
		},
	}
	var got []string
	for _, single := range plan.Mix() {
		got = append(got, fmt.Sprint(single.Method, single.Path, single.Header))
	}
	if want := []string{"PUT/prefixmap[A:[flag] B:[file]]", "PUT/ownmap[A:[flag]]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMixGivesAProbeAPlainGetAndAProxyItsHardestRequest(t *testing.T) {
	plan := Plan{Requests: []Request{
		{Path: "/me", Header: http.Header{"Cookie": {"x"}}}, {Path: "/orders", Body: []byte("{}")}, {Path: "/items?a"},
	}}
	if got := plan.ProbePath(); got != "/items" {
		t.Errorf("a probe would get %s", got)
	}
	if got := plan.LeastRepeatable().Path; got != "/orders" {
		t.Errorf("retries would be judged by %s", got)
	}
}
