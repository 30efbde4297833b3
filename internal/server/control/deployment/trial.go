package deployment

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/canary"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// samplePeriod is how often the proxy's counts are read during a rollout.
	samplePeriod = 250 * time.Millisecond

	// A canary passes after shortestTrial with ampleAnswers, or after usualTrial with enoughAnswers.
	shortestTrial = 3 * time.Second
	ampleAnswers  = 100
	usualTrial    = 30 * time.Second
	enoughAnswers = 20
	// idleTrial is for a workload that has had no request at all, and longestTrial for a suspect.
	idleTrial    = 10 * time.Second
	longestTrial = 2 * time.Minute

	// A canary that has yet to answer is mute for refusalMemory after it refused a connection,
	// and while hungRequests wait for it.
	refusalMemory = 10 * time.Second
	hungRequests  = 3
)

// trial follows the answers of one revision's pods and of the older ones. It is kept in memory only:
// after a restart of the server, a canary without a verdict is tried afresh.
type trial struct {
	set      types.UID
	revision string

	comparison
	last                 map[types.UID]route.Answers
	sampled, lastRefusal time.Time
	seenNewer, seenOlder tally
	// elapsed is the time for which the canary could have answered.
	elapsed              time.Duration
	serving, couldAnswer bool // at the last sample
	// mute says that the canary gets requests and has answered none. That is neither a verdict nor progress.
	mute bool
}

// sample takes in the proxy's running totals. serving says that a new pod is ready.
func (t *trial) sample(now time.Time, counts map[types.UID]route.Answers, newPods, oldPods []types.UID, serving bool) {
	if !t.serving {
		t.last = nil // what the old pods did while no new one served was not over the same time
	}
	newer, older := t.since(counts, newPods), t.since(counts, oldPods)
	t.add(tally{newer.Total, newer.Failed}, tally{older.Total, older.Failed})
	t.seenNewer.add(tally{newer.Total, newer.Failed})
	t.seenOlder.add(tally{older.Total, older.Failed})
	if newer.Refused > 0 {
		t.lastRefusal = now
	}
	refuses := now.Sub(t.lastRefusal) < refusalMemory
	hangs := newer.Waiting >= hungRequests && t.seenOlder.total > 0
	asked := refuses || hangs
	t.mute = asked && t.seenNewer.total == 0
	couldAnswer := serving && !t.mute
	if couldAnswer && t.couldAnswer {
		t.elapsed += min(now.Sub(t.sampled), time.Second) // a longer gap was not watched
	}
	t.last, t.sampled = counts, now
	t.serving, t.couldAnswer = serving, couldAnswer
}

// since adds up what pods have done since the last sample. A pod's first sample only sets its starting point.
func (t *trial) since(counts map[types.UID]route.Answers, pods []types.UID) (sum route.Answers) {
	for _, uid := range pods {
		now := counts[uid]
		before, known := t.last[uid]
		restarted := now.Total < before.Total || now.Failed < before.Failed || now.Refused < before.Refused
		if known && !restarted {
			sum.Total += now.Total - before.Total
			sum.Failed += now.Failed - before.Failed
			sum.Refused += now.Refused - before.Refused
		}
		sum.Waiting += now.Waiting
	}
	return sum
}

// outcome is empty while the trial must go on.
func (t *trial) outcome() canary.Outcome {
	compared := min(t.newer.total, t.older.total)
	switch {
	case t.worse():
		return canary.Failed
	case t.mute:
		return ""
	case t.suspect() && t.elapsed < longestTrial:
		return ""
	case t.suspect():
		return canary.CannotTell
	case compared >= ampleAnswers && t.elapsed >= shortestTrial,
		compared >= enoughAnswers && t.elapsed >= usualTrial:
		return canary.Passed
	case t.seenNewer.total+t.seenOlder.total == 0 && t.elapsed >= idleTrial, t.elapsed >= usualTrial:
		return canary.CannotTell
	}
	return ""
}

func (t *trial) describe(outcome canary.Outcome) string {
	figures := fmt.Sprintf("Revision %s failed %s in %s, while the old pods failed %s",
		t.revision, t.seenNewer, t.elapsed.Round(100*time.Millisecond), t.seenOlder)
	switch outcome {
	case canary.Passed:
		return figures + "; it is no worse, so the rollout goes on"
	case canary.CannotTell:
		return figures + "; that is too little traffic to tell, so the rollout goes on"
	}
	return figures
}
