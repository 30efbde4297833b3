package deployment

import (
	"fmt"
	"math"
)

const (
	// proof is the evidence at which a revision is worse. One that is not reaches it in at most one rollout
	// out of this many, however often and for however long the evidence is looked at (Ville's inequality).
	proof = 5000
	// suspicion is the evidence from which the gate stays shut to learn more.
	suspicion = 2
	// leastHarm is the share of requests by which a revision must be worse to matter.
	leastHarm = 0.01
	// mostCarried is how many requests of one revision may wait for the other's next. More would let an earlier,
	// healthy time outweigh an outage that both are in now.
	mostCarried = 7
)

// oddsRatios are the ways of being worse that are tested: by how much the odds of a failure have risen.
var oddsRatios = [...]float64{3, 10, 100, 1000}

// tally counts the requests of one revision.
type tally struct{ total, failed uint64 }

func (t *tally) add(more tally) {
	t.total += more.total
	t.failed += more.failed
}

func (t tally) rate() float64 { return float64(t.failed) / float64(max(t.total, 1)) }

func (t tally) String() string {
	return fmt.Sprintf("%d of %d requests (%.1f%%)", t.failed, t.total, 100*t.rate())
}

// comparison is a sequential test of whether the new revision fails more often than the old one.
//
// It cuts time into the shortest slices in which both had requests, and asks of each only how its failures
// fell between the two. So errors that both share are no evidence, however they come and go.
type comparison struct {
	newer, older               tally // of the slices that have ended
	pendingNewer, pendingOlder tally
	logRatios                  [len(oddsRatios)]float64
}

func (c *comparison) add(newer, older tally) {
	if c.pendingNewer.total+c.pendingOlder.total > mostCarried {
		c.pendingNewer, c.pendingOlder = tally{}, tally{}
	}
	c.pendingNewer.add(newer)
	c.pendingOlder.add(older)
	newer, older = c.pendingNewer, c.pendingOlder
	if newer.total == 0 || older.total == 0 {
		return
	}
	// An answer can begin in one slice and fail in a later one.
	newer.failed, older.failed = min(newer.failed, newer.total), min(older.failed, older.total)
	for i, odds := range oddsRatios {
		c.logRatios[i] += logLikelihoodRatio(newer, older, odds)
	}
	c.newer.add(newer)
	c.older.add(older)
	c.pendingNewer, c.pendingOlder = tally{}, tally{}
}

// evidence is how many times likelier the answers are if the new revision is worse than if it is the same.
func (c *comparison) evidence() (ratio float64) {
	for _, logRatio := range c.logRatios {
		ratio += math.Exp(logRatio) / float64(len(oddsRatios))
	}
	return ratio
}

func (c *comparison) harmful() bool { return c.newer.rate()-c.older.rate() >= leastHarm }
func (c *comparison) suspect() bool { return c.harmful() && c.evidence() >= suspicion }
func (c *comparison) worse() bool   { return c.harmful() && c.evidence() >= proof }

// logLikelihoodRatio compares Fisher's noncentral hypergeometric distribution with the central one,
// for the new revision's part of a slice's failures.
func logLikelihoodRatio(newer, older tally, odds float64) float64 {
	failures := newer.failed + older.failed
	if failures == 0 {
		return 0
	}
	logOdds := math.Log(odds)
	logMean := math.Inf(-1) // of odds to the power of the new revision's failures, if they fall by chance
	for own := failures - min(failures, older.total); own <= min(failures, newer.total); own++ {
		logChance := logChoose(newer.total, own) + logChoose(older.total, failures-own) -
			logChoose(newer.total+older.total, failures)
		logMean = logSum(logMean, logChance+float64(own)*logOdds)
	}
	return float64(newer.failed)*logOdds - logMean
}

func logChoose(n, k uint64) float64 { return logFactorial(n) - logFactorial(k) - logFactorial(n-k) }

func logFactorial(n uint64) float64 {
	value, _ := math.Lgamma(float64(n) + 1)
	return value
}

func logSum(a, b float64) float64 { return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b))) }
