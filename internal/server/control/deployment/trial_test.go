package deployment

import (
	"math/rand/v2"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/canary"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// traffic is requests that arrive at random, each at the canary or at one of the old pods.
type traffic struct {
	perSecond float64
	oldPods   int
	// errorRate is the chance that a request fails.
	errorRate func(at time.Duration, atCanary bool) float64
}

func steady(newer, older float64) func(time.Duration, bool) float64 {
	return func(_ time.Duration, atCanary bool) float64 {
		if atCanary {
			return newer
		}
		return older
	}
}

// run returns a rollout's last verdict, with old pods serving for a minute after the gate opens.
func (tr traffic) run(random *rand.Rand) (outcome canary.Outcome, canaryFailures uint64) {
	var t trial
	var newer, older route.Answers
	start, end := time.Now(), time.Hour
	next := time.Duration(0)
	for at := time.Duration(0); at < end; at += samplePeriod {
		for ; next < at; next += time.Duration(random.ExpFloat64() / tr.perSecond * float64(time.Second)) {
			pod := &older
			if random.IntN(tr.oldPods+1) == 0 {
				pod = &newer
			}
			pod.Total++
			if random.Float64() < tr.errorRate(next, pod == &newer) {
				pod.Failed++
			}
		}
		counts := map[types.UID]route.Answers{"new": newer, "old": older}
		t.sample(start.Add(at), counts, []types.UID{"new"}, []types.UID{"old"}, true)
		if t.outcome() == canary.Failed {
			return canary.Failed, newer.Failed
		}
		if outcome == "" && t.outcome() != "" {
			outcome, end = t.outcome(), at+time.Minute
		}
	}
	return outcome, newer.Failed
}

func (tr traffic) rollouts(n int) (outcomes map[canary.Outcome]int, mostFailures uint64) {
	random := rand.New(rand.NewPCG(19, 1))
	outcomes = map[canary.Outcome]int{}
	for range n {
		outcome, failures := tr.run(random)
		outcomes[outcome]++
		mostFailures = max(mostFailures, failures)
	}
	return outcomes, mostFailures
}

func TestSoundReleasesAreKept(t *testing.T) {
	outage := func(at time.Duration, _ bool) float64 {
		if at > 2100*time.Millisecond && at < 20*time.Second {
			return 1
		}
		return 0.01
	}
	for name, c := range map[string]struct {
		traffic
		rollouts int
	}{
		"1% errors":        {traffic{50, 4, steady(0.01, 0.01)}, 5000},
		"one replica":      {traffic{50, 1, steady(0.01, 0.01)}, 1000},
		"little traffic":   {traffic{1, 4, steady(0.01, 0.01)}, 1000},
		"half fail":        {traffic{20, 4, steady(0.5, 0.5)}, 1000},
		"a shared outage":  {traffic{50, 4, outage}, 1000},
		"a mended release": {traffic{50, 4, steady(0, 1)}, 100},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			outcomes, _ := c.traffic.rollouts(c.rollouts)
			t.Log(outcomes)
			if outcomes[canary.Failed]*1000 >= c.rollouts || outcomes[""] > 0 {
				t.Errorf("%d rollouts ended as %v", c.rollouts, outcomes)
			}
		})
	}
}

func TestBadReleasesAreRolledBack(t *testing.T) {
	const rollouts = 1000
	for name, c := range map[string]struct {
		traffic
		caught int
	}{
		"every request fails": {traffic{50, 4, steady(1, 0.01)}, rollouts},
		"one replica":         {traffic{50, 1, steady(1, 0.01)}, rollouts},
		"little traffic":      {traffic{1, 4, steady(1, 0.01)}, 980},
		"one in ten fails":    {traffic{50, 4, steady(0.1, 0.01)}, 980},
	} {
		outcomes, mostFailures := c.rollouts(rollouts)
		t.Log(name, outcomes, "at a cost of at most", mostFailures)
		if outcomes[canary.Failed] < c.caught {
			t.Errorf("%s: %d rollouts ended as %v", name, rollouts, outcomes)
		}
		if c.caught == rollouts && mostFailures >= 50 {
			t.Errorf("%s: a release cost %d requests", name, mostFailures)
		}
	}
}

// The canary's first requests come only with an outage: it was starting, or clients had kept their connections.
func TestEarlierHealthIsNotHeldAgainstTheCanary(t *testing.T) {
	for _, servingBefore := range []bool{false, true} {
		var tr trial
		var newer, older route.Answers
		now := time.Now()
		sample := func(serving bool) {
			now = now.Add(samplePeriod)
			counts := map[types.UID]route.Answers{"new": newer, "old": older}
			tr.sample(now, counts, []types.UID{"new"}, []types.UID{"old"}, serving)
		}
		for range 80 {
			older.Total += 50
			sample(servingBefore)
		}
		for range 3 {
			newer.Total, newer.Failed = newer.Total+10, newer.Failed+10
			older.Total, older.Failed = older.Total+40, older.Failed+40
			sample(true)
			if tr.outcome() == canary.Failed {
				t.Fatalf("serving before: %t; %s", servingBefore, tr.describe(canary.Failed))
			}
		}
	}
}
