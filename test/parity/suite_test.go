//go:build linux

// Package parity runs the same cases on evenkeel and on real Kubernetes. A case
// sees a cluster only as a user does. See docs/contributing/parity.md.
package parity

import (
	"flag"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	kubeconfig  = flag.String("kubeconfig", "", "run on this cluster instead of starting evenkeel")
	together    = flag.Int("together", 24, "how many cases run at once")
	patience    = flag.Duration("patience", 2*time.Minute, "how long a case waits for anything")
	resultsFile = flag.String("results", "", "add this run to a file of results, and print their table")
)

// Case is one behaviour, with the same assertions for both clusters.
type Case struct {
	Name string
	// Covers lists rule ids and the names of scenarios, as in "TERM-2 TERM-3 prestop-and-grace".
	Covers string
	// Needs is what the reference cluster lacks for this case, which is then counted apart.
	Needs Need
	// Slow cases start first.
	Slow bool
	// Alone is for a case that disturbs the whole cluster, as a cordon does. It must undo that.
	Alone bool
	Run   func(s *Space)

	group string
}

// Need is something that evenkeel has and the reference cluster lacks.
type Need string

const (
	SeveralNodes  Need = "several nodes" // the case gets a cluster of three
	Metrics       Need = "metrics"
	StreamedLists Need = "streamed lists"
)

var suite []Case

// group adds cases to the suite, as in: var _ = group("probes", Case{…}, Case{…}).
func group(name string, cases ...Case) bool {
	for _, c := range cases {
		c.group = name
		suite = append(suite, c)
	}
	return true
}

func (c Case) id() string { return c.group + "/" + strings.ReplaceAll(c.Name, " ", "_") }

func TestParity(t *testing.T) {
	clusters := connect(t)
	outcomes := &results{Cluster: clusters.name}
	run := func(c Case) {
		t.Run(c.id(), func(t *testing.T) {
			attempts := 0
			defer func() { outcomes.add(c, t, attempts) }()
			target := clusters.suitedTo(t, c)
			for attempts = 1; !attempt(t, target, c, attempts == maxAttempts); attempts++ {
			}
		})
	}

	// Cases mostly wait, so t.Parallel's limit of one for each core does not suit them.
	var running sync.WaitGroup
	places := make(chan struct{}, *together)
	for _, slow := range []bool{true, false} {
		for _, c := range suite {
			if c.Slow == slow && !c.Alone {
				places <- struct{}{}
				running.Go(func() {
					defer func() { <-places }()
					run(c)
				})
			}
		}
	}
	running.Wait()
	for _, c := range suite {
		if c.Alone {
			run(c)
		}
	}
	if *resultsFile != "" {
		outcomes.publish(t, *resultsFile)
	}
}

const maxAttempts = 3

// mistimed ends an attempt with an observation that a stalled machine can cause.
type mistimed string

// attempt runs a case in a new namespace, and reports whether its outcome stands.
func attempt(t *testing.T, target *cluster, c Case, last bool) (stands bool) {
	s, leave := target.enter(t)
	defer leave()
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case mistimed:
			stands = last || t.Failed()
			if stands {
				t.Error(cause)
			} else {
				t.Log("running again:", cause)
			}
		default:
			stands = true
			t.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if t.Failed() {
			t.Log(s.story())
		}
	}()
	c.Run(s)
	return true
}

func TestCasesAreDistinctAndSayWhatTheyCover(t *testing.T) {
	var ids []string
	for _, c := range suite {
		if c.Covers == "" || slices.Contains(ids, c.id()) {
			t.Errorf("%s is there twice, or covers nothing", c.id())
		}
		ids = append(ids, c.id())
	}
}
