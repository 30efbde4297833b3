package trace

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Log is a Service's deliveries, oldest first.
type Log []timeline.Delivery

// joinMargin allows for the load's clock and the proxy's being read in different places.
const joinMargin = 50 * time.Millisecond

// key names what was delivered: a request by its id, or else a connection by its client's address.
type key struct {
	id     string
	client netip.AddrPort
}

func keyOf(d timeline.Delivery) key {
	if d.RequestID != "" {
		return key{id: d.RequestID}
	}
	return key{client: d.Client}
}

// joiner finds deliveries by their place in the log.
type joiner struct {
	log   Log
	byKey map[key][]int
	// lost marks the deliveries that a loss has been matched with.
	lost map[int]bool
}

// Join returns the tally with the pod of each loss and ending filled in.
// It also returns when each pod was given a connection or request that did not fail.
func (log Log) Join(tally load.Tally) (_ load.Tally, answered map[types.UID][]time.Time) {
	j := &joiner{log: log, byKey: map[key][]int{}, lost: map[int]bool{}}
	for i, delivery := range log {
		j.byKey[keyOf(delivery)] = append(j.byKey[keyOf(delivery)], i)
	}
	tally.Losses, tally.Endings = slices.Clone(tally.Losses), slices.Clone(tally.Endings)
	var unmatched []*load.Loss
	for i := range tally.Losses {
		if loss := &tally.Losses[i]; !j.match(loss) {
			unmatched = append(unmatched, loss)
		}
	}
	for _, loss := range unmatched {
		j.matchByTime(loss)
	}
	for i := range tally.Endings {
		ending := &tally.Endings[i]
		ending.Pod = ""
		if found := j.ofSocket(ending.Socket, ending.Found); len(found) > 0 {
			delivery := log[found[len(found)-1]]
			ending.Pod, ending.PodUID = delivery.Pod, string(delivery.UID)
		}
	}
	return tally, j.answered()
}

// ofSocket returns a connection's deliveries. Its port may have been used for others before and after.
func (j *joiner) ofSocket(socket load.Socket, until time.Time) []int {
	return slices.DeleteFunc(slices.Clone(j.byKey[key{client: socket.Client}]), func(i int) bool {
		return j.log[i].Time.Before(socket.Opened.Add(-joinMargin)) || j.log[i].Time.After(until)
	})
}

// match gives a loss the last of its deliveries, which is the one that the proxy did not retry.
func (j *joiner) match(loss *load.Loss) bool {
	found := j.byKey[key{id: loss.ID}]
	loss.PerRequest = len(found) > 0
	if !loss.PerRequest {
		// A kept connection got its pod long ago, and once it is reset its port can go to the very next one.
		until := loss.Ended
		if !loss.Reused {
			until = until.Add(joinMargin)
		}
		found = j.ofSocket(loss.Socket, until)
	}
	if len(found) == 0 {
		return false
	}
	if loss.PerRequest || !loss.Reused {
		for _, i := range found {
			j.lost[i] = true
		}
	}
	delivery := j.log[found[len(found)-1]]
	if loss.PerRequest && loss.Failure == load.TimedOut {
		delivery = j.longestTry(found, loss.Ended)
	}
	loss.Pod, loss.PodUID, loss.Delivery = delivery.Pod, string(delivery.UID), delivery.Failure
	loss.Pooled, loss.Overdue = delivery.Pooled, delivery.Overdue
	return true
}

// longestTry returns how the try ended that used most of a request's time. The pod of a retry that came
// too late is not the one that lost it.
func (j *joiner) longestTry(found []int, ended time.Time) timeline.Delivery {
	longest := j.log[found[len(found)-1]]
	var most time.Duration
	for at, i := range found {
		try, end := j.log[i], ended
		if try.Failure != "" {
			continue
		}
		began := try.Time
		if at+1 < len(found) {
			next := j.log[found[at+1]]
			end = next.Time
			if next.Failure != "" {
				try = next
			}
		}
		if took := end.Sub(began); took > most {
			longest, most = try, took
		}
	}
	return longest
}

// matchByTime covers a connection that was reset before the load could learn its own address.
// One that the proxy never saw was refused by a Service with no endpoint.
func (j *joiner) matchByTime(loss *load.Loss) {
	unconnected := loss.Failure == load.NoConnection || loss.Failure == load.Closed
	if loss.Reused || !unconnected {
		return
	}
	loss.Delivery = timeline.NoPod
	if loss.Socket.Client.IsValid() {
		return
	}
	from, _ := slices.BinarySearchFunc(j.log, loss.Sent, func(d timeline.Delivery, t time.Time) int {
		return d.Time.Compare(t)
	})
	for i := from; i < len(j.log) && !j.log[i].Time.After(loss.Ended.Add(joinMargin)); i++ {
		delivery := j.log[i]
		if delivery.Failure != "" && !delivery.PerRequest && !j.lost[i] && !j.beganBefore(i, loss.Sent) {
			j.lost[i] = true
			loss.Pod, loss.PodUID, loss.Delivery = delivery.Pod, string(delivery.UID), delivery.Failure
			return
		}
	}
}

// beganBefore reports whether a failure is that of a connection which was given to its pod before t.
// A silent pod's failure is recorded long after.
func (j *joiner) beganBefore(failure int, t time.Time) bool {
	same := j.byKey[keyOf(j.log[failure])]
	at, _ := slices.BinarySearch(same, failure)
	if at == 0 {
		return false
	}
	try := j.log[same[at-1]]
	return try.Failure == "" && try.UID == j.log[failure].UID && try.Time.Before(t.Add(-joinMargin))
}

func (j *joiner) answered() map[types.UID][]time.Time {
	answered := map[types.UID][]time.Time{}
	for i, delivery := range j.log {
		same := j.byKey[keyOf(delivery)]
		next, _ := slices.BinarySearch(same, i+1)
		failed := next < len(same) && j.log[same[next]].Failure != "" && j.log[same[next]].UID == delivery.UID
		if delivery.Failure == "" && !failed && !j.lost[i] {
			answered[delivery.UID] = append(answered[delivery.UID], delivery.Time)
		}
	}
	return answered
}
