package timeskip

import (
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

func at(seconds float64) time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

func TestStretchedLoadKeepsItsCountsAndEachRequestsLength(t *testing.T) {
	log := Log{{At: at(1), By: 100 * time.Second}, {At: at(2), By: 10 * time.Second}}
	tally := load.Tally{Start: at(0), Losses: []load.Loss{
		{Sent: at(0.2), Ended: at(0.4)},
		{Sent: at(0.5), Ended: at(2.5)},
		{Sent: at(1.5), Ended: at(2.5), Failure: load.TimedOut},
	}}
	for range 30 {
		tally.Slices = append(tally.Slices, load.Slice{Sent: 1})
	}
	got := log.Tally(tally)
	for _, want := range []struct {
		from, to float64
		sent     int
	}{{0, 1, 10}, {1, 101, 0}, {101, 102, 10}, {102, 112, 0}, {112, 113, 10}} {
		if sent := got.Between(at(want.from), at(want.to)).Sent; sent != want.sent {
			t.Errorf("%+v: %d were sent", want, sent)
		}
	}
	if early := got.Losses[0]; !early.Sent.Equal(at(0.2)) || !early.Ended.Equal(at(0.4)) {
		t.Errorf("a loss before every skip moved: %+v", early)
	}
	if late := got.Losses[1]; !late.Sent.Equal(at(110.5)) || !late.Ended.Equal(at(112.5)) {
		t.Errorf("a loss across the skips must keep its length, and end when it did: %+v", late)
	}
	if hung := got.Losses[2]; !hung.Sent.Equal(at(101.5)) || !hung.Ended.Equal(at(102.5)) {
		t.Errorf("a request that hung must stay where it was routed: %+v", hung)
	}
	if !tally.Losses[1].Sent.Equal(at(0.5)) {
		t.Error("the original was changed")
	}
}
