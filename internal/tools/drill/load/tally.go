package load

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Failure is how a request was lost.
type Failure string

// The ways to lose a request.
const (
	NoConnection Failure = "connect"  // no connection could be made
	Closed       Failure = "closed"   // the connection broke before an answer began
	TimedOut     Failure = "timeout"  // connected, but no whole answer in time
	CutBody      Failure = "cut-body" // the answer began and did not end
	BadStatus    Failure = "status"
)

// Loss is one lost request.
type Loss struct {
	ID      string    `json:"id"`
	Sent    time.Time `json:"sent"`
	Ended   time.Time `json:"ended"`
	Failure Failure   `json:"failure"`
	Detail  string    `json:"detail"`
	// Reused is set if the connection had already served a request.
	Reused bool `json:"reused"`
	// Pod is the X-Pod header of an answer with a bad status.
	Pod string `json:"pod,omitempty"`
}

// SliceWidth is the time that one Slice covers.
const SliceWidth = 100 * time.Millisecond

// Slice counts the requests that were due in one SliceWidth of time.
type Slice struct{ Sent, Lost, Pending int }

// Tally accounts for a load so far. Its size grows with time and losses, not with the rate.
type Tally struct {
	Start  time.Time
	Slices []Slice
	Losses []Loss
	// Answers counts good answers by their X-Pod header, and Versions by X-Version.
	Answers, Versions map[string]int
	Latency           Histogram
	// IdleClosed holds when kept connections were found closed, with no notice, between two requests.
	IdleClosed []time.Time

	// Late counts requests that left more than a quarter of a second after they were due.
	Late int
	// Unsent counts requests that were due and never left, through the generator's own fault.
	Unsent int
}

// Sent counts the requests that have left.
func (t Tally) Sent() int {
	sent := 0
	for _, slice := range t.Slices {
		sent += slice.Sent
	}
	return sent
}

// Between sums the slices that begin in [from, to).
func (t Tally) Between(from, to time.Time) Slice {
	var sum Slice
	for i, slice := range t.Slices {
		if at := t.Start.Add(time.Duration(i) * SliceWidth); !at.Before(from) && at.Before(to) {
			sum = Slice{sum.Sent + slice.Sent, sum.Lost + slice.Lost, sum.Pending + slice.Pending}
		}
	}
	return sum
}

// Behind reports whether the generator missed its schedule by enough to have hidden a fault.
// A busy machine makes a few requests late; that hides nothing.
func (t Tally) Behind() bool { return t.Unsent > 0 || t.Late*5 > t.Sent() }

func (t Tally) clone() Tally {
	t.Slices = slices.Clone(t.Slices)
	t.Losses, t.IdleClosed = slices.Clip(t.Losses), slices.Clip(t.IdleClosed) // only ever appended to
	t.Answers, t.Versions = maps.Clone(t.Answers), maps.Clone(t.Versions)
	return t
}

// Histogram holds durations to within 5%.
type Histogram struct {
	Counts [420]int // bucket i ends at growth^i microseconds
	Max    time.Duration
}

const growth = 1.05

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	bucket := math.Ceil(math.Log(float64(max(d.Microseconds(), 1))) / math.Log(growth))
	h.Counts[min(int(bucket), len(h.Counts)-1)]++
	h.Max = max(h.Max, d)
}

// Quantile returns the duration that a share q of those counted do not exceed.
func (h *Histogram) Quantile(q float64) time.Duration {
	total := 0
	for _, count := range h.Counts {
		total += count
	}
	seen := 0
	for i, count := range h.Counts {
		if seen += count; count > 0 && float64(seen) >= q*float64(total) {
			return min(time.Duration(math.Pow(growth, float64(i))*float64(time.Microsecond)), h.Max)
		}
	}
	return 0
}
