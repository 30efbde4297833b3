package feed

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
)

// Feed holds what carriers need, and sends each change to all of them. It is safe for concurrent use.
// The methods that take no context do not block.
type Feed struct {
	onNews    func(News)
	heartbeat time.Duration
	// complete is closed once every carrier that was running before this server has a link.
	complete chan struct{}
	current  atomic.Pointer[Link]
	traces   atomic.Int32
	handles  atomic.Uint64

	mu    sync.Mutex
	state map[Kind]map[Key]*Change
	pods  map[types.UID]bool
	links []*Link
}

// New returns an empty Feed. onNews may not block.
func New(onNews func(News)) *Feed {
	return &Feed{
		onNews: onNews, heartbeat: heartbeat, complete: make(chan struct{}),
		state: map[Kind]map[Key]*Change{}, pods: map[types.UID]bool{},
	}
}

// Follow returns a handler for the changes to one kind of object.
func Follow[T interface {
	comparable
	kube.Object
}](f *Feed, kind Kind) func(old, current T) {
	return func(old, current T) {
		var absent T
		if current == absent {
			f.setObject(KeyOf(kind, old), nil)
		} else {
			f.setObject(KeyOf(kind, current), current)
		}
	}
}

func (f *Feed) setObject(key Key, object kube.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if key.Kind == Pods {
		f.trackPod(f.state[Pods][key], object)
	}
	f.put(&Change{Key: key, Object: object})
}

// trackPod lets a pod's state go with the pod.
func (f *Feed) trackPod(before *Change, pod kube.Object) {
	if pod != nil {
		f.pods[pod.GetUID()] = true
	}
	if before == nil {
		return
	}
	uid := before.Object.GetUID()
	if pod == nil || pod.GetUID() != uid {
		delete(f.pods, uid)
		delete(f.state[PodStates], stateKey(uid))
	}
}

func stateKey(uid types.UID) Key { return Key{Kind: PodStates, Name: string(uid)} }

// SetFrontDoor replaces the objects that the Ingress and the Gateways are compiled from.
// They come into force together, so no route is ever without its access rule.
func (f *Feed) SetFrontDoor(objects map[Key]kube.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var changes []*Change
	for key, object := range objects {
		if before := f.state[key.Kind][key]; before == nil || before.Object != object {
			changes = append(changes, &Change{Key: key, Object: object})
		}
	}
	for _, kind := range frontDoorKinds {
		for key := range f.state[kind] {
			if objects[key] == nil {
				changes = append(changes, &Change{Key: key})
			}
		}
	}
	f.put(changes...)
}

// SetListener reports whether the listener is new or has changed.
func (f *Feed) SetListener(listener Listener) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := listenerKey(listener.Socket)
	if before := f.state[Listeners][key]; before != nil && reflect.DeepEqual(*before.Listener, listener) {
		return false
	}
	f.put(&Change{Key: key, Listener: &listener})
	return true
}

// DeleteListener makes the carriers close their copies of a socket.
func (f *Feed) DeleteListener(socket keeper.Socket) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.put(&Change{Key: listenerKey(socket)})
}

// EditPod changes a pod's state. It returns the new state, and whether that is another than before.
func (f *Feed) EditPod(uid types.UID, edit func(*PodState)) (state PodState, changed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := stateKey(uid)
	if held := f.state[PodStates][key]; held != nil {
		state = *held.State
	}
	before := state
	edit(&state)
	if state == before {
		return state, false
	}
	if state.Address != before.Address {
		f.takeAddress(state.Address)
	}
	f.put(&Change{Key: key, State: new(state)})
	// A pod that was deleted by force is still drained, but a carrier that starts later has no use for its state.
	if !f.pods[uid] {
		delete(f.state[PodStates], key)
	}
	return state, true
}

// takeAddress keeps a snapshot from giving an address to two pods.
func (f *Feed) takeAddress(address netip.Addr) {
	for key, held := range f.state[PodStates] {
		if held.State.Address == address {
			f.state[PodStates][key] = &Change{Key: key, State: &PodState{PodState: held.State.PodState}}
		}
	}
}

// put needs the lock. Each link sends the changes in one piece.
func (f *Feed) put(changes ...*Change) {
	for _, change := range changes {
		switch {
		case change.isDeletion():
			delete(f.state[change.Kind], change.Key)
		case f.state[change.Kind] == nil:
			f.state[change.Kind] = map[Key]*Change{change.Key: change}
		default:
			f.state[change.Kind][change.Key] = change
		}
	}
	for _, link := range f.links {
		link.queueChanges(changes)
	}
}

// snapshot needs the lock. Pods come before their states and slices before Services,
// so that a withdrawn pod is never routed to and no Service is taken for empty.
func (f *Feed) snapshot() (changes []*Change) {
	live := []Kind{Pods, PodStates, EndpointSlices, Services, Namespaces, NetworkPolicies, Challenges, Listeners}
	for _, kind := range slices.Concat(live, frontDoorKinds) {
		changes = slices.AppendSeq(changes, maps.Values(f.state[kind]))
	}
	return changes
}

// Complete says that every carrier that was running before this server has been attached.
func (f *Feed) Complete() { close(f.complete) }

// SetCurrent names the carrier that takes new connections.
func (f *Feed) SetCurrent(link *Link) { f.current.Store(link) }

// allLinks returns nil if ctx ends before the feed is complete.
func (f *Feed) allLinks(ctx context.Context) []*Link {
	select {
	case <-f.complete:
	case <-ctx.Done():
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.links)
}

// Sync returns once every change so far is in force in every carrier, or ctx has ended.
// A carrier that does not answer is killed, so the wait has an end. One that starts later has the changes too.
func (f *Feed) Sync(ctx context.Context) {
	for _, link := range f.allLinks(ctx) {
		if link.isBehind() {
			_, _ = link.Call(ctx, Call{Operation: Commit}) // a carrier that has gone applies no old rule
		}
	}
}
