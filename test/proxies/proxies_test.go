//go:build linux

// Package proxies_test compares drill's models of ingress-nginx, haproxy and traefik with the real proxies.
// docs/contributing/proxies.md has the method.
package proxies_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/balancer"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

var (
	all    = flag.Bool("all", false, "run every rollout and evict example, and not only the few telling ones")
	atOnce = flag.Int("at-once", 2, "run this many trials side by side")
)

var methods = []string{get, post}

// usualRate is each stream's. At usualLag, a stopped pod of three then gets more requests than luck explains.
const usualRate = 16

func TestModelsAgreeWithRealProxies(t *testing.T) {
	testenv.Binary(t)
	trials := allTrials(t)
	for _, m := range mutants {
		if !slices.ContainsFunc(trials, func(tr trial) bool { return tr.name == m.trial }) {
			t.Fatalf("there is no trial %s for the mutant %q", m.trial, m.change)
		}
	}
	slots := make(chan struct{}, *atOnce)
	var running sync.WaitGroup
	for _, tr := range trials {
		telling := len(mutantsOf(tr)) > 0 || tr.name == "no-prestop-broken"
		if !*all && !telling {
			continue
		}
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(tr.name, func(t *testing.T) { runPatiently(t, tr) })
		})
	}
	running.Wait()
}

func mutantsOf(tr trial) []mutant {
	return slices.DeleteFunc(slices.Clone(mutants), func(m mutant) bool { return m.trial != tr.name })
}

// stream is the load of one method on one proxy or model.
type stream struct {
	method, address string
	dial            load.Dialer
	seen            seen
}

// pair is two streams that are compared.
type pair struct {
	name        string
	real, model *stream
	mutated     bool
}

// runPatiently repeats a trial that failed while the machine stalled. Any other result stands.
func runPatiently(t *testing.T, tr trial) {
	const attempts = 3
	var pairs []pair
	var stalled bool
	for attempt := 1; attempt <= attempts; attempt++ {
		// The subtest takes its cluster with it.
		t.Run(strconv.Itoa(attempt), func(t *testing.T) { pairs, stalled = run(t, tr) })
		if !stalled || !slices.ContainsFunc(pairs, pair.fails) {
			break
		}
		first := pairs[slices.IndexFunc(pairs, pair.fails)]
		t.Logf("attempt %d failed while the machine was too busy: %s", attempt, first)
	}
	for _, p := range pairs {
		if p.fails() {
			t.Error(p)
		} else {
			t.Log(p)
		}
	}
}

func run(t *testing.T, tr trial) (pairs []pair, stalled bool) {
	s := setUp(t, tr)
	var streams []*stream
	add := func(method, address string, dial load.Dialer) *stream {
		streams = append(streams, &stream{method: method, address: address, dial: dial})
		return streams[len(streams)-1]
	}
	loopback := new(net.Dialer).DialContext
	for _, proxy := range s.proxies {
		model := s.startModel(proxy.name, func(*trafficpath.Path) {})
		for _, method := range methods {
			name, actual := proxy.name+" "+method, add(method, proxy.address(), proxy.dial)
			pairs = append(pairs, pair{name: name, real: actual, model: add(method, model.Address(), loopback)})
			for _, m := range mutantsOf(tr) {
				if m.proxy == proxy.name && m.method == method {
					changed := add(method, s.startModel(m.proxy, m.mutate).Address(), loopback)
					pairs = append(pairs, pair{
						name: name + ", " + m.change, real: actual, model: changed, mutated: true,
					})
				}
			}
		}
	}
	s.feed()
	testenv.Eventually(t, "the workload", func() error { return s.settled(nil) })
	for _, st := range streams {
		testenv.Eventually(t, "an answer from "+st.address, func() error { return st.warm(t.Context()) })
	}
	for _, proxy := range s.proxies {
		testenv.Eventually(t, "the checks of "+proxy.name, func() error { return proxy.established(t.Context()) })
	}
	s.sendDuring(streams, s.disrupt)
	return pairs, s.stalled.Load()
}

func (s *stage) startModel(name string, mutate func(*trafficpath.Path)) *balancer.Balancer {
	path, _ := trafficpath.Named(name)
	mutate(&path)
	model, err := balancer.Start(path, s.cluster.Dial, balancer.Options{Protocol: load.HTTP1})
	testenv.Must(s.t, err)
	s.t.Cleanup(model.Close)
	s.models = append(s.models, model)
	return model
}

func (st *stream) plan(rate float64) load.Plan {
	plan := load.Plan{
		Protocol: load.HTTP1, Address: st.address, Host: "web", Method: st.method,
		Rate: rate, Timeout: 10 * time.Second, Connections: 2,
	}
	if st.method == post {
		plan.Body = []byte("order")
	}
	return plan
}

// warm sends one GET, which must succeed. A pod may be ready before it can answer.
func (st *stream) warm(ctx context.Context) error {
	plan := st.plan(1)
	plan.Method, plan.Body = get, nil
	generator := load.Start(ctx, plan, st.dial)
	_ = testenv.Await(func() error {
		if len(generator.Tally().Slices) == 0 {
			return errors.New("nothing was sent")
		}
		return nil
	})
	if losses := generator.Stop().Losses; len(losses) > 0 {
		return errors.New(losses[0].Detail)
	}
	return nil
}

func (s *stage) sendDuring(streams []*stream, disruption func()) {
	rate := cmp.Or(s.rate/float64(len(streams)), usualRate)
	interval := time.Duration(float64(time.Second) / rate)
	var generators []*load.Generator
	for _, st := range streams {
		// In a fixed order, a stream could meet a round robin or a rate limit at the same point each time.
		unsteady := func(ctx context.Context, network, address string) (net.Conn, error) {
			time.Sleep(rand.N(interval))
			return st.dial(ctx, network, address)
		}
		generators = append(generators, load.Start(s.t.Context(), st.plan(rate), unsteady))
		time.Sleep(interval / time.Duration(len(streams)))
	}
	// The pools must be in use before the first pod stops.
	testenv.Eventually(s.t, "the load", func() error {
		if sent := generators[len(generators)-1].Tally().Sent(); sent < 10 {
			return fmt.Errorf("it has sent %d requests", sent)
		}
		return nil
	})
	s.stalled.Store(false)
	disruption()
	var stopped sync.WaitGroup
	for i, generator := range generators {
		stopped.Go(func() {
			tally := generator.Stop()
			if tally.Behind() {
				s.stalled.Store(true)
			}
			streams[i].seen = seenIn(tally)
		})
	}
	stopped.Wait()
}

func (p pair) fails() bool {
	differences, _ := compare(p.real.seen, p.model.seen)
	return (len(differences) > 0) != p.mutated
}

func (p pair) String() string {
	differences, mayBeLuck := compare(p.real.seen, p.model.seen)
	verdict := "agree"
	switch {
	case p.mutated && len(differences) == 0:
		verdict = "mutant survived"
	case p.mutated:
		verdict = "mutant caught"
	case len(differences) > 0:
		verdict = fmt.Sprintf("differ in %q", differences)
	case len(mayBeLuck) > 0:
		verdict = fmt.Sprintf("within luck in %q", mayBeLuck)
	}
	return fmt.Sprintf("%s: %s: real %s; model %s", verdict, p.name, p.real.seen, p.model.seen)
}
