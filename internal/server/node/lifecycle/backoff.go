package lifecycle

import "time"

// The delays between restarts and between pulls (RESTART-2, RESTART-3, IMAGE-2).
const (
	firstDelay   = 10 * time.Second
	longestDelay = 300 * time.Second
	forgetAfter  = 600 * time.Second
)

// Backoff is a delay that doubles. Its zero value delays nothing.
type Backoff struct {
	Delay time.Duration `json:"delayNanos"`
	// Raised is when the delay last grew.
	Raised time.Time `json:"raised"`
}

// until returns the earliest time to try again after a failure at the given time.
func (b Backoff) until(failure time.Time) time.Time {
	if b.forgotten(failure) {
		return failure
	}
	return failure.Add(b.Delay)
}

// raise lengthens the delay on account of a failure at the given time.
func (b *Backoff) raise(failure, now time.Time) {
	if b.forgotten(failure) {
		b.Delay = firstDelay
	} else {
		b.Delay = min(2*b.Delay, longestDelay)
	}
	b.Raised = now
}

func (b Backoff) forgotten(failure time.Time) bool {
	return b.Delay == 0 || failure.Sub(b.Raised) > forgetAfter
}
