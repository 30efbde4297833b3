package trace

import (
	"net/netip"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

func at(second int64) time.Time { return time.Unix(1000+second, 0) }

func client(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, 1}), port)
}

func delivery(second int64, port uint16, id, pod string, failure timeline.DeliveryFailure) timeline.Delivery {
	return timeline.Delivery{
		Time: at(second), Client: client(port), RequestID: id, PerRequest: id != "",
		Pod: pod, UID: types.UID(pod), Failure: failure,
	}
}

var example = Log{
	delivery(1, 1, "", "a", ""),
	delivery(2, 2, "", "b", ""), delivery(2, 2, "", "b", timeline.Refused),
	delivery(3, 3, "r1", "a", ""), delivery(3, 3, "r2", "b", ""), delivery(3, 3, "r2", "b", timeline.NoAnswer),
	delivery(4, 4, "", "b", ""), delivery(4, 4, "", "b", timeline.Refused), delivery(4, 4, "", "a", ""),
	delivery(9, 1, "", "c", ""),                                               // the port of the first, used again
	delivery(10, 5, "", "d", ""), delivery(130, 5, "", "d", timeline.Refused), // a silent pod
	delivery(140, 6, "r3", "d", ""), delivery(145, 6, "r3", "d", timeline.Refused), delivery(145, 6, "r3", "e", ""),
}

func TestJoinFindsEachLossesPod(t *testing.T) {
	lost := func(id string, port uint16, opened, ended int64, failure load.Failure) load.Loss {
		loss := load.Loss{ID: id, Sent: at(ended), Ended: at(ended), Failure: failure, Reused: opened < ended}
		if loss.Socket.Opened = at(opened); port != 0 {
			loss.Socket.Client = client(port)
		}
		return loss
	}
	for name, tt := range map[string]struct {
		loss    load.Loss
		pod     string
		failure timeline.DeliveryFailure
	}{
		"a kept connection":           {lost("x", 1, 1, 5, load.Closed), "a", ""},
		"a later one from its port":   {lost("x", 1, 9, 9, load.BadStatus), "c", ""},
		"a refused connection":        {lost("x", 2, 2, 2, load.Closed), "b", timeline.Refused},
		"reset before it had a port":  {lost("x", 0, 2, 2, load.NoConnection), "b", timeline.Refused},
		"a request":                   {lost("r1", 3, 2, 3, load.BadStatus), "a", ""},
		"a request with no answer":    {lost("r2", 3, 2, 3, load.BadStatus), "b", timeline.NoAnswer},
		"a retry that came too late":  {lost("r3", 6, 140, 145, load.TimedOut), "d", timeline.Refused},
		"a connection that was moved": {lost("x", 4, 4, 4, load.Closed), "a", ""},
		"a Service with no endpoint":  {lost("x", 0, 7, 7, load.NoConnection), "", timeline.NoPod},
		"beside an old one's failure": {lost("x", 0, 130, 130, load.NoConnection), "", timeline.NoPod},
		"the Ingress's own 404":       {lost("x", 8, 7, 7, load.BadStatus), "", ""},
	} {
		tally, _ := example.Join(load.Tally{Losses: []load.Loss{tt.loss}})
		if got := tally.Losses[0]; got.Pod != tt.pod || got.Delivery != tt.failure {
			t.Errorf("%s: got pod %q and failure %q, want %q and %q", name, got.Pod, got.Delivery, tt.pod, tt.failure)
		}
	}
}

func TestJoinIgnoresTheNextConnectionFromAPort(t *testing.T) {
	ended := at(9).Add(-time.Millisecond)
	socket := load.Socket{Client: client(1), Opened: at(1)}
	tally, _ := example.Join(load.Tally{
		Losses:  []load.Loss{{ID: "x", Sent: at(8), Ended: ended, Failure: load.Closed, Reused: true, Socket: socket}},
		Endings: []load.Ending{{Socket: socket, Found: ended}},
	})
	if tally.Losses[0].Pod != "a" || tally.Endings[0].Pod != "a" {
		t.Errorf("the loss went to pod %q and the ending to %q, not to a", tally.Losses[0].Pod, tally.Endings[0].Pod)
	}
}

func TestJoinCountsOnlyGoodAnswers(t *testing.T) {
	tally, answered := example.Join(load.Tally{
		Losses:  []load.Loss{{ID: "r1", Failure: load.BadStatus}},
		Endings: []load.Ending{{Socket: load.Socket{Client: client(1), Opened: at(1)}, Found: at(5)}},
	})
	if len(answered["a"]) != 2 || len(answered["b"]) != 0 || len(answered["c"]) != 1 || tally.Endings[0].Pod != "a" {
		t.Errorf("got the answers %v and the ending %+v", answered, tally.Endings[0])
	}
}
