package feed

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// standIn is a carrier that does only what a test makes it.
type standIn struct {
	wire.Conn
	killed chan struct{}
}

func (standIn) Resume() {}

func (s standIn) Kill() { close(s.killed) }

func attach(t *testing.T, f *Feed, version int) (*Link, standIn) {
	serverEnd, carrierEnd, err := wire.Pair()
	testkit.Must(t, err)
	carrier := standIn{wire.Conn{File: wire.Pollable(carrierEnd)}, make(chan struct{})}
	testkit.Must(t, carrier.Send(Greeting{Version: version}))
	link := f.Attach(serverEnd, carrier)
	t.Cleanup(func() {
		link.Close()
		carrier.Close()
	})
	return link, carrier
}

func (s standIn) wasKilled() bool {
	select {
	case <-s.killed:
		return true
	default:
		return false
	}
}

func newFeed(podNames ...string) *Feed {
	f := New(func(News) {})
	for _, name := range podNames {
		Follow[*corev1.Pod](f, Pods)(nil, pod(name))
	}
	f.Complete()
	return f
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(time.Unix(1, 2)),
	}}
}

func TestASnapshotHasEachPodsLatestState(t *testing.T) {
	f := newFeed("withdrawn", "gone", "successor")
	address := netip.MustParseAddr("10.0.0.2")
	f.EditPod("withdrawn", func(state *PodState) { state.Withdrawn, state.Address = true, address })
	f.EditPod("successor", func(state *PodState) { state.Address = address })
	f.EditPod("gone", func(state *PodState) { state.Withdrawn = true })
	Follow[*corev1.Pod](f, Pods)(pod("gone"), nil)
	f.EditPod("gone", func(state *PodState) { state.Draining = true })

	_, carrier := attach(t, f, Version)
	var got []string
	for {
		var message Message
		_, err := carrier.Receive(&message)
		testkit.Must(t, err)
		change := message.Change
		if change == nil {
			break
		}
		testkit.Must(t, change.Decode())
		if change.State != nil {
			got = append(got, fmt.Sprint(change.Name, " ", change.State.Withdrawn, " ", change.State.Address))
		} else {
			got = append(got, fmt.Sprint(change.Name, " made at ", change.Object.GetCreationTimestamp().UnixNano()))
		}
	}
	slices.Sort(got)
	want := []string{
		"successor false 10.0.0.2", "successor made at 1000000002",
		"withdrawn made at 1000000002", "withdrawn true invalid IP",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStuckCarrierIsKilledBeforeSyncReturns(t *testing.T) {
	f := newFeed("web")
	f.heartbeat = time.Millisecond
	link, carrier := attach(t, f, Version)
	f.Sync(t.Context())
	if !carrier.wasKilled() || !errors.Is(link.Err(), ErrStuck) {
		t.Errorf("killed is %t, and the link has the error %v", carrier.wasKilled(), link.Err())
	}
}

func TestOnlyACarrierThatCannotBeFedIsKilled(t *testing.T) {
	f := newFeed()
	link, carrier := attach(t, f, Version+1)
	<-link.Ended()
	if !carrier.wasKilled() {
		t.Error("a carrier of another protocol lives on")
	}
	link, carrier = attach(t, f, Version)
	link.Close()
	if carrier.wasKilled() {
		t.Error("the server took its carrier with it")
	}
}

func TestATraceAdmitsToTheGapThatACarriersDeathLeaves(t *testing.T) {
	f := newFeed()
	link, carrier := attach(t, f, Version)
	go func() {
		for {
			var message Message
			if _, err := carrier.Receive(&message); err != nil {
				return
			}
			_ = carrier.Send(Reply{ID: message.Call.ID}) // the next Receive fails too
		}
	}()
	take, stop, _ := f.Trace(types.NamespacedName{Name: "web"})
	defer stop()
	if dropped := take().Dropped; dropped != 0 {
		t.Errorf("%d were dropped with the carrier in good health", dropped)
	}
	carrier.Close()
	<-link.Ended()
	if take().Dropped == 0 {
		t.Error("the trace claims to be whole")
	}
}
