package node

import (
	"bytes"
	"context"
	"encoding/json"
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

func (l *podLoop) saveCheckpoint(ctx context.Context) {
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
	l.logFailure(ctx, "save the pod's state", err)
}

// loadCheckpoint returns nil if there is none that this version can use; the pod's status then has to do.
func loadCheckpoint(files *volumes.Set) *checkpoint {
	data, err := os.ReadFile(files.Path(checkpointFile))
	var c checkpoint
	if err != nil || json.Unmarshal(data, &c) != nil || c.Version != checkpointVersion || c.State == nil {
		return nil
	}
	return &c
}

func removeCheckpoint(files *volumes.Set) { _ = os.Remove(files.Path(checkpointFile)) }
