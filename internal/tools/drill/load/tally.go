package load

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/delivery"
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
	// Status is that of the HTTP answer, if one began.
	Status int `json:"status,omitempty"`
	// Path is set in a mix of paths. It leaves out the query, which may hold a credential.
	Path string `json:"path,omitempty"`
	// Method is set in a mix whose requests each have their own.
	Method string `json:"method,omitempty"`
	// Pod is the one that got the request, by the proxy's trace or else by the answer's X-Pod header.
	Pod string `json:"pod,omitempty"`
	// Delivery is set if the proxy's trace shows that it could not deliver the request.
	Delivery delivery.Failure `json:"delivery,omitempty"`

	PodUID string `json:"-"`
	// PerRequest is set if the proxy chose a pod for this request, and not for its connection.
	PerRequest bool `json:"-"`
	// Pooled is set if it broke on a connection that a modelled proxy had used before.
	Pooled bool `json:"-"`
	// Overdue is set if the time ran out while a modelled proxy waited for a pod whose address was there.
	Overdue bool `json:"-"`
	// PathIndex is the path's place in Tally.Paths.
	PathIndex int    `json:"-"`
	Socket    Socket `json:"-"`
}

// Socket tells one of the load's connections from the others, as the proxy sees them.
type Socket struct {
	// Client is the load's own address. It is not valid if no connection was made.
	Client netip.AddrPort
	// Opened is when the load began to connect.
	Opened time.Time
}

// Ending is a kept connection that the server ended.
type Ending struct {
	Socket Socket
	// Found is when the load saw it, which for an idle connection is at its next turn.
	Found time.Time
	// Announced is set if the server gave notice: "Connection: close", GOAWAY or a close frame.
	Announced bool
	// Idle is set if no request was under way on it.
	Idle bool
	// Pod is known in the same ways as a Loss's.
	Pod    string
	PodUID string
}

// PathTally accounts for one path of a mix.
type PathTally struct {
	// Method is set for one of a plan's Requests, in HTTP. Path leaves out the query.
	Method, Path string
	Weight       int
	Sent, Lost   int
	// Statuses counts the HTTP answers, good and bad, by their status.
	Statuses map[int]int
	Latency  Histogram
}

// Name tells the request from the others of its mix.
func (p *PathTally) Name() string { return strings.TrimSpace(p.Method + " " + p.Path) }

// Rarity is n if the rarest request of a mix is one in n.
func Rarity(mix []PathTally) int {
	total, least := 0, MaxWeight
	for i := range mix {
		weight := max(mix[i].Weight, 1)
		total, least = total+weight, min(least, weight)
	}
	return max((total+least-1)/least, 1)
}

// SliceWidth is the time that one Slice covers.
const SliceWidth = 100 * time.Millisecond

// Slice counts the requests that were due in one SliceWidth of time.
type Slice struct {
	Sent, Lost, Pending int
	// Late counts those that left more than a quarter of a second after they were due.
	Late int
	// Slowest is the longest latency among those that were answered.
	Slowest time.Duration
}

// Span is when the first and the last of some requests were sent, counted from Tally.Start.
type Span struct{ First, Last time.Duration }

// Tally accounts for a load so far. Its size grows with time and losses, not with the rate.
type Tally struct {
	Start  time.Time
	Slices []Slice
	Losses []Loss
	// Answers counts good answers by their X-Pod header, and Versions by X-Version.
	Answers, Versions map[string]int
	// Reached says, by X-Pod header, when new connections went to each pod.
	Reached map[string]Span
	Latency Histogram
	// Statuses counts the HTTP answers, good and bad, by their status. gRPC, WebSocket and TCP have none.
	Statuses map[int]int
	// Paths has an entry for each of the plan's paths. Its counts leave out requests in flight.
	Paths   []PathTally
	Endings []Ending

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
		at := t.Start.Add(time.Duration(i) * SliceWidth)
		if !at.Before(from) && at.Before(to) {
			sum.Sent += slice.Sent
			sum.Lost += slice.Lost
			sum.Pending += slice.Pending
			sum.Late += slice.Late
			sum.Slowest = max(sum.Slowest, slice.Slowest)
		}
	}
	return sum
}

// Behind reports whether the generator missed its schedule by enough to have hidden a fault.
// A busy machine makes a few requests late; that hides nothing.
func (t Tally) Behind() bool { return t.Unsent > 0 || t.Late*5 > t.Sent() }

func (t Tally) clone() Tally {
	t.Slices = slices.Clone(t.Slices)
	t.Losses, t.Endings = slices.Clip(t.Losses), slices.Clip(t.Endings) // only ever appended to
	t.Reached = maps.Clone(t.Reached)
	t.Answers, t.Versions = maps.Clone(t.Answers), maps.Clone(t.Versions)
	t.Statuses, t.Paths = maps.Clone(t.Statuses), slices.Clone(t.Paths)
	for i := range t.Paths {
		t.Paths[i].Statuses = maps.Clone(t.Paths[i].Statuses)
	}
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
		seen += count
		if count > 0 && float64(seen) >= q*float64(total) {
			return min(time.Duration(math.Pow(growth, float64(i))*float64(time.Microsecond)), h.Max)
		}
	}
	return 0
}
