package scenario

import (
	"net/netip"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/trace"
)

func TestACallersLossGoesToItsDependencysPod(t *testing.T) {
	at := func(milliseconds int64) time.Time {
		return time.UnixMilli(1_000_000 + milliseconds)
	}
	call := func(when int64, port uint16, pod string, failure timeline.DeliveryFailure) timeline.Delivery {
		client := netip.AddrPortFrom(netip.IPv6Loopback(), port)
		return timeline.Delivery{Time: at(when), Client: client, Pod: pod, UID: types.UID(pod), Failure: failure}
	}
	old := timeline.Pod{PodRef: timeline.PodRef{Name: "old", UID: "old"}, Records: []timeline.Record{
		{Time: at(1000), Kind: timeline.SignalSent}, {Time: at(2000), Kind: timeline.PodFinished},
	}}
	calls := trace.Log{
		call(100, 1, "old", ""), call(1500, 2, "old", ""), call(1900, 2, "old", timeline.Refused),
		call(4000, 3, "old", ""), call(5000, 4, "new", ""),
	}
	for sent, want := range map[int64]string{
		50:   "/",           // before any pod stopped
		950:  "old/",        // under way at the signal
		1450: "old/refused", // the refusal came after the caller had given up
		3950: "old/refused", // the pod had gone, and was silent
		4950: "/",           // a call to a sound pod
	} {
		o := diagnose.Observation{Pods: []diagnose.Pod{{Pod: old}}}
		o.Tally.Losses = []load.Loss{{Sent: at(sent), Ended: at(sent + 100), Pod: "the caller"}}
		joinCalls(&o, calls)
		if got := o.Tally.Losses[0].Pod + "/" + string(o.Tally.Losses[0].Delivery); got != want || o.FailedCalls != 2 {
			t.Errorf("sent at %d ms: got %q and %d failed calls, want %q", sent, got, o.FailedCalls, want)
		}
	}
}
