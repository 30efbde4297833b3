package crash

import (
	"errors"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// span is a stretch of time: a request, or a kill from the signal to the death.
type span struct{ from, to time.Time }

func (s span) overlaps(other span) bool { return !s.to.Before(other.from) && !other.to.Before(s.from) }

// killProcess returns when the process is dead.
func killProcess(pid int) (kill span) {
	handle := must(unix.PidfdOpen(pid, 0))
	defer unix.Close(handle)
	kill.from = time.Now()
	check(unix.PidfdSendSignal(handle, unix.SIGKILL, nil, 0))
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(handle), Events: unix.POLLIN}}, -1)
		if !errors.Is(err, unix.EINTR) {
			break
		}
	}
	kill.to = time.Now()
	return kill
}

// killServer returns when the server is dead and the keeper has started the next.
func (s site) killServer() span {
	s.t.Helper()
	pid := s.processes().ServerPID
	kill := killProcess(pid)
	testenv.Eventually(s.t, "the next server", func() error {
		if next := s.processes().ServerPID; next == pid || next == 0 {
			return errors.New("none has started")
		}
		return nil
	})
	return kill
}

func TestKillingTheServerLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("steady", 2)+web("rolling", 2))
	s.settle("steady")
	s.settle("rolling")
	untouched := s.watchUntouched("steady")
	everyLine := s.chatter()
	counter, traffic, stops := s.newCounter(), newTraffic(s.address("rolling", 80), false), s.newStops()
	state, short := s.newStateful(), s.newShortConnections("steady")

	work := newChores(t)
	work.repeat("jobs", time.Second, state.runJob)
	work.repeat("rollouts", time.Second, func(n int) error { return s.roll("rolling", n) })
	work.repeat("exits", 500*time.Millisecond, s.exitOnce)
	work.repeat("terminations", time.Second, stops.once)
	work.repeat("watches", time.Millisecond, func(int) error { return counter.follow(work.over) })
	for writer := range 4 {
		work.repeat("writes", 20*time.Millisecond, func(int) error { return counter.increment(writer) })
		work.repeat("requests", 40*time.Millisecond, traffic.send)
		work.repeat("short connections", shortConnectionPace, short.send)
	}

	var deaths []span
	moments := random(0)
	for kill := range *kills {
		// One kill in four comes while the server is still starting.
		life := 400*time.Millisecond + time.Duration(moments.Int64N(int64(1600*time.Millisecond)))
		if moments.IntN(4) == 0 {
			life = time.Duration(moments.Int64N(int64(150 * time.Millisecond)))
		} else if err := state.change(1 + kill%2); err != nil {
			t.Fatal(err)
		}
		<-time.After(life)
		deaths = append(deaths, s.killServer())
	}
	work.stop()

	untouched()
	lines := everyLine()
	counter.verify()
	state.verify()
	if err := errors.Join(traffic.failures(), short.failures()); err != nil {
		t.Errorf("requests failed: %v", err)
	}
	t.Logf("%d kills, during %d writes, %d rollouts, %d exits, %d terminations and %d log lines", len(deaths),
		work.done("writes"), work.done("rollouts"), work.done("exits"), work.done("terminations"), lines)
	t.Logf("the watch saw %d changes and ended with 410 %d times", counter.delivered, counter.expiries)
	t.Logf("%d Jobs ran once each, and the StatefulSet took %d changes", work.done("jobs"), state.changes)
	t.Logf("%d requests and %d short connections", len(traffic.requests), len(short.requests))
	t.Logf("from a death to the next answer: %s", spread(traffic.waits(deaths)))
	t.Logf("SIGKILL after its deadline: %s", spread(stops.lateness))
}

// waits returns how long each death kept requests waiting, where the next did not come first.
func (tr *traffic) waits(deaths []span) (waits []time.Duration) {
	for i, death := range deaths {
		var first time.Time
		for _, request := range tr.requests {
			sooner := first.IsZero() || request.to.Before(first)
			if request.err == nil && request.from.After(death.to) && sooner {
				first = request.to
			}
		}
		beforeNextDeath := i+1 == len(deaths) || first.Before(deaths[i+1].from)
		if !first.IsZero() && beforeNextDeath {
			waits = append(waits, first.Sub(death.to))
		}
	}
	return waits
}

func spread(times []time.Duration) string {
	if len(times) == 0 {
		return "no sample"
	}
	slices.Sort(times)
	return "median " + times[len(times)/2].Round(time.Millisecond).String() +
		", longest " + times[len(times)-1].Round(time.Millisecond).String()
}
