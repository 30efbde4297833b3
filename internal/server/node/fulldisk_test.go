package node_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/node"
)

// fullDisk refuses pods' statuses while it is full.
type fullDisk struct {
	node.Writable[*corev1.Pod]
	full atomic.Bool
}

func (d *fullDisk) UpdateStatus(namespace, name string, change func(*corev1.Pod) error) (*corev1.Pod, error) {
	if d.full.Load() {
		return nil, syscall.ENOSPC
	}
	return d.Writable.UpdateStatus(namespace, name, change)
}

func (t *traffic) OverrideReadiness(_ types.UID, ready *bool) {
	if ready == nil {
		t.note("status")
	} else {
		t.note(fmt.Sprint("ready=", *ready))
	}
}

func TestRoutesFollowAPodWhoseStatusCannotBeWritten(t *testing.T) {
	disk, routes := &fullDisk{}, &traffic{}
	simulate(t, func(h *harness) {
		disk.full.Store(true)
		h.create("p",
			`containers: [{name: app, command: [after=5s], readinessProbe: {exec: {command: [up=2s]}, periodSeconds: 1}}]`)
		h.at(8.5)
		disk.full.Store(false)
		h.at(9.9)
		var told []string
		for _, call := range routes.calls {
			if _, what, _ := strings.Cut(call, " "); what == "status" || strings.HasPrefix(what, "ready=") {
				told = append(told, what)
			}
		}
		h.want("the routes were told",
			slices.Compact(told), "[ready=false ready=true ready=false ready=true status]")
	}, func(h *harness) {
		disk.Writable, routes.harness = h.config.Registry.Pods, h
		h.config.Registry.Pods, h.config.Traffic = disk, routes
	})
}
