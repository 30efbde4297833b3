package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/node/volumes"
)

const (
	checkpointFile    = "state.json"
	checkpointVersion = 1
)

// checkpoint is what the next server needs to carry on with a pod. It is kept on
// tmpfs in the keeper's mount namespace: it lasts exactly as long as the
// containers do, costs no sync, and can be written when the disk is full.
type checkpoint struct {
	Version int              `json:"version"`
	State   *lifecycle.State `json:"state"`
	Faults  timeline.Faults  `json:"faults,omitzero"`
	// RemovedPod stands in for an object that went before its containers (TERM-6).
	RemovedPod *corev1.Pod `json:"removedPod,omitempty"`
}

// saveCheckpoint writes the state if it has changed, and reports whether the file is up to date.
func (l *podLoop) saveCheckpoint(ctx context.Context) bool {
	c := checkpoint{Version: checkpointVersion, State: l.state, Faults: l.currentFaults()}
	if l.seen.removed && !l.state.Stopped() {
		c.RemovedPod = l.seen.pod
	}
	data, err := json.Marshal(c)
	if err == nil && !bytes.Equal(data, l.saved) {
		if err = l.files.WriteFile(checkpointFile, data); err == nil {
			l.saved = data
		}
	}
	l.logFailure(ctx, "save the pod's state, so its containers wait to start", err)
	return err == nil
}

// loadCheckpoint returns nil, with no error, if the pod has no checkpoint.
func loadCheckpoint(files *volumes.Set) (*checkpoint, error) {
	data, err := os.ReadFile(files.Path(checkpointFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var c checkpoint
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	switch {
	case err != nil:
		return nil, err
	case c.Version != checkpointVersion:
		return nil, fmt.Errorf("it has version %d, and this evenkeel reads version %d", c.Version, checkpointVersion)
	case c.State == nil || len(c.State.Containers) == 0:
		return nil, errors.New("it lists no container")
	}
	return &c, nil
}

// resume returns the checkpoint to carry on from, or nil if the pod's status has to do.
// In that case nothing of the pod is left running, or a container would run beside its replacement.
func (w *worker) resume(ctx context.Context, sandboxRuns bool) *checkpoint {
	saved, err := loadCheckpoint(w.files)
	w.logFailure(ctx, "read the pod's saved state", err)
	switch {
	case saved == nil && sandboxRuns:
		w.event(lifecycle.WholePod, corev1.EventTypeWarning, "SandboxChanged",
			"The pod's saved state was lost, so its containers are killed and its restartPolicy decides what follows")
		w.stopSandbox(ctx)
	case saved != nil && saved.State.Sandbox.Ready && !sandboxRuns:
		return nil
	}
	return saved
}

func removeCheckpoint(files *volumes.Set) { _ = os.Remove(files.Path(checkpointFile)) }
