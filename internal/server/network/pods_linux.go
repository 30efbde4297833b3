package network

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// notePrefix begins the name under which the keeper holds a withdrawn pod's state.
	notePrefix = "withdrawn/"
	// patience is how long the node waits for the keeper or a carrier, where it is safe to go on without them.
	patience = 2 * time.Second
)

// Notes is the keeper, which holds small notes for as long as the pods last.
type Notes interface {
	Hold(ctx context.Context, name string, note json.RawMessage, files ...*os.File) (keeper.Held, error)
	Drop(ctx context.Context, name string) error
	Held(ctx context.Context) ([]keeper.Held, error)
}

// Withdraw removes a pod's routes now, except from a Service that has no other ready endpoint.
func (n *Network) Withdraw(uid types.UID) {
	if n.config.Mode == route.Safe {
		n.editAndSync(uid, func(state *feed.PodState) { state.Withdrawn = true })
	}
}

// Restore lets a pod's routes follow its readiness again.
func (n *Network) Restore(uid types.UID) {
	n.editAndSync(uid, func(state *feed.PodState) { state.Withdrawn, state.Draining = false, false })
}

// Drain removes any route that a pod still has, and returns when no carrier has anything in flight to it, or ctx ends.
func (n *Network) Drain(ctx context.Context, uid types.UID) {
	if n.config.Mode != route.Safe {
		return
	}
	n.editPod(uid, func(state *feed.PodState) { state.Withdrawn = true })
	// No flow passes through this table, so it only waits for the pod's successor to be routed to.
	// If the server dies meanwhile, the carriers keep the last pod's route until the next one has done so.
	n.table.Drain(ctx, uid)
	if ctx.Err() != nil {
		return
	}
	n.editPod(uid, func(state *feed.PodState) { state.Draining = state.Withdrawn })
	n.AwaitFlows(ctx, uid)
}

// DelayAnswers makes a pod's answers late. Zero ends that.
func (n *Network) DelayAnswers(uid types.UID, length time.Duration) {
	n.editAndSync(uid, func(state *feed.PodState) { state.Delay = length })
}

// OverrideReadiness routes by ready in place of the pod's status, which could not be written.
// nil returns to the status.
func (n *Network) OverrideReadiness(uid types.UID, ready *bool) {
	n.editAndSync(uid, func(state *feed.PodState) { state.Ready = ready })
}

func (n *Network) editAndSync(uid types.UID, edit func(*feed.PodState)) {
	if n.editPod(uid, edit) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		n.Sync(ctx)
	}
}

func (n *Network) editPod(uid types.UID, edit func(*feed.PodState)) (changed bool) {
	n.editing.Lock()
	defer n.editing.Unlock()
	state, changed := n.EditPod(uid, edit)
	if changed {
		n.table.SetPodState(uid, state.PodState)
		n.note(uid, route.PodState{Withdrawn: state.Withdrawn, Draining: state.Draining})
	}
	return changed
}

// note tells the next server of a withdrawal, so that its first snapshot does not bring the routes back.
// It needs the editing lock.
func (n *Network) note(uid types.UID, state route.PodState) {
	if n.config.Notes == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	switch _, exists := n.config.Registry.ByUID(uid); {
	case state.Withdrawn && exists:
		n.noted[uid] = true
		note, _ := json.Marshal(state) // it has only flags
		_, err = n.config.Notes.Hold(ctx, notePrefix+string(uid), note)
	case n.noted[uid]:
		delete(n.noted, uid)
		err = n.config.Notes.Drop(ctx, notePrefix+string(uid))
	}
	if err != nil {
		n.config.Logger.Warn("cannot tell the keeper of a pod's routes", "pod", uid, "error", err)
	}
}

// forgetNote takes in a change to a pod.
func (n *Network) forgetNote(old, current *corev1.Pod) {
	if current == nil && n.config.Notes != nil {
		go func() {
			n.editing.Lock()
			defer n.editing.Unlock()
			n.note(old.UID, route.PodState{})
		}()
	}
}

// recallWithdrawals takes over the last server's. The node restores any that no longer hold.
func (n *Network) recallWithdrawals(ctx context.Context) error {
	if n.config.Notes == nil {
		return nil
	}
	held, err := n.config.Notes.Held(ctx)
	for _, entry := range held {
		name, isOurs := strings.CutPrefix(entry.Name, notePrefix)
		var recalled route.PodState
		if isOurs && json.Unmarshal(entry.Note, &recalled) == nil {
			n.noted[types.UID(name)] = true
			n.editPod(types.UID(name), func(state *feed.PodState) { state.PodState = recalled })
		}
	}
	return err
}
