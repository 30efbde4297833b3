package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

const (
	sandboxPrefix = "sandbox/"
	pausePrefix   = "pause/"

	// Names in a pod's directory.
	sharedMemoryName = "shm"
	hostnameName     = "hostname"
)

// sandbox is also the note on the namespaces that the keeper holds.
type sandbox struct {
	PodUID      string     `json:"podUID"`
	Hostname    string     `json:"hostname"`
	HostNetwork bool       `json:"hostNetwork,omitempty"`
	SharePID    bool       `json:"sharePID,omitempty"`
	IP          netip.Addr `json:"ip"`
	CreatedAt   time.Time  `json:"createdAt"`

	namespaces Namespaces
	// sharedMemory is the path of the detached /dev/shm, which the keeper holds after the namespaces, if there is one.
	sharedMemory string
}

func decodeSandbox(held keeper.Held) (*sandbox, error) {
	if len(held.Paths) < len(namespaceKinds) {
		return nil, fmt.Errorf("the keeper holds %d namespaces for %s", len(held.Paths), held.Name)
	}
	s := &sandbox{namespaces: Namespaces{Net: held.Paths[0], IPC: held.Paths[1], UTS: held.Paths[2]}}
	if len(held.Paths) > len(namespaceKinds) {
		s.sharedMemory = held.Paths[len(namespaceKinds)]
	}
	return s, json.Unmarshal(held.Note, s)
}

func (s *sandbox) state() runtime.Sandbox {
	return runtime.Sandbox{PodUID: s.PodUID, Running: true, IP: s.IP}
}

func (d *Driver) sandbox(uid string) (*sandbox, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s, ok := d.sandboxes[uid]; ok {
		return s, nil
	}
	return nil, fmt.Errorf("sandbox of pod %s: %w", uid, runtime.ErrNotFound)
}

// StartSandbox implements runtime.Runtime.
func (d *Driver) StartSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	if err := checkNames(spec.PodUID); err != nil {
		return runtime.Sandbox{}, err
	}
	defer d.lockPod(spec.PodUID)()
	s, err := d.sandbox(spec.PodUID)
	if err != nil {
		if s, err = d.createSandbox(context.WithoutCancel(ctx), spec); err != nil {
			return runtime.Sandbox{}, err
		}
		d.mu.Lock()
		d.sandboxes[spec.PodUID] = s
		d.mu.Unlock()
	}
	return s.state(), nil
}

// createSandbox hands the namespaces to the keeper last, so that a crash
// leaves either a whole sandbox or only files.
func (d *Driver) createSandbox(ctx context.Context, spec runtime.SandboxSpec) (*sandbox, error) {
	if err := d.createPodFiles(spec); err != nil {
		return nil, err
	}
	namespaces, err := newNamespaces(spec)
	defer wire.CloseFiles(namespaces...)
	if err != nil {
		return nil, err
	}
	sharedMemory, err := createSharedMemory(d.sharedMemoryDir(spec.PodUID))
	if err != nil {
		return nil, err
	}
	toHold := namespaces
	if sharedMemory != nil {
		defer sharedMemory.Close()
		toHold = append(slices.Clip(namespaces), sharedMemory)
	}
	s := sandbox{
		PodUID: spec.PodUID, Hostname: spec.Hostname, HostNetwork: spec.HostNetwork, SharePID: spec.SharePID,
		IP: addressing.Gateway, CreatedAt: time.Now(),
	}
	if !spec.HostNetwork {
		if s.IP, err = d.config.Network.Attach(namespaces[0]); err != nil {
			return nil, fmt.Errorf("connect the pod to the network: %w", err)
		}
	}
	held, err := d.keeper.Hold(ctx, sandboxPrefix+spec.PodUID, encode(s), toHold...)
	if err != nil {
		d.releaseAddress(&s)
		return nil, err
	}
	return decodeSandbox(held)
}

// encode is for this package's own notes and inputs, which always marshal.
func encode[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

func (d *Driver) releaseAddress(s *sandbox) {
	if !s.HostNetwork {
		d.config.Network.Release(s.IP)
	}
}

func (d *Driver) createPodFiles(spec runtime.SandboxSpec) error {
	if err := os.MkdirAll(d.sharedMemoryDir(spec.PodUID), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(d.podDir(spec.PodUID), hostnameName), []byte(spec.Hostname+"\n"), 0o644)
}

// sharedPIDNamespace returns the task that is PID 1 of the pod, starting it if need be.
func (d *Driver) sharedPIDNamespace(ctx context.Context, s *sandbox) (keeper.Task, error) {
	pause := keeper.TaskSpec{ID: pausePrefix + s.PodUID, Command: keeper.Command{
		Helper: confine.PauseHelper,
		Input: encode(confine.Pause{
			Dir: d.podDir(s.PodUID), Namespaces: []string{s.namespaces.Net, s.namespaces.IPC, s.namespaces.UTS},
		}),
		Unshare: unix.CLONE_NEWPID | unix.CLONE_NEWNS,
	}}
	task, err := d.keeper.Spawn(ctx, pause)
	if err != nil || task.Exit == nil {
		return task, err
	}
	if err := d.keeper.Remove(ctx, pause.ID); err != nil {
		return task, err
	}
	return d.keeper.Spawn(ctx, pause)
}

// StopSandbox implements runtime.Runtime.
func (d *Driver) StopSandbox(ctx context.Context, podUID string) error {
	defer d.lockPod(podUID)()
	return d.stopSandbox(ctx, podUID)
}

func (d *Driver) stopSandbox(ctx context.Context, podUID string) error {
	s, err := d.sandbox(podUID)
	if err != nil {
		return nil
	}
	for _, c := range d.containersOf(podUID) {
		if err := d.kill(ctx, c); err != nil {
			return err
		}
		if _, err := d.keeper.Wait(ctx, taskID(c.ID)); err != nil {
			return err
		}
	}
	ctx = context.WithoutCancel(ctx)
	if s.SharePID {
		if err := d.keeper.Remove(ctx, pausePrefix+podUID); err != nil {
			return err
		}
	}
	if err := d.keeper.Drop(ctx, sandboxPrefix+podUID); err != nil {
		return err
	}
	d.mu.Lock()
	delete(d.sandboxes, podUID)
	d.mu.Unlock()
	d.releaseAddress(s)
	_ = unix.Unmount(d.sharedMemoryDir(podUID), unix.MNT_DETACH) // or else with the directory
	return nil
}

// RemoveSandbox implements runtime.Runtime.
func (d *Driver) RemoveSandbox(ctx context.Context, podUID string) error {
	if err := checkNames(podUID); err != nil {
		return err
	}
	defer d.lockPod(podUID)()
	if err := d.stopSandbox(ctx, podUID); err != nil {
		return err
	}
	for _, c := range d.containersOf(podUID) {
		if err := d.forget(ctx, c); err != nil {
			return err
		}
	}
	// The directories also show the starts that a crash cut short.
	entries, _ := os.ReadDir(d.containersDir(podUID))
	for _, entry := range entries {
		if err := d.releaseResources(ctx, entry.Name()); err != nil {
			return err
		}
	}
	return errors.Join(mounts.RemoveAll(d.podDir(podUID)), os.RemoveAll(filepath.Join(d.logsDir(), podUID)))
}

// Sandboxes implements runtime.Runtime.
func (d *Driver) Sandboxes(context.Context) ([]runtime.Sandbox, error) {
	found := map[string]runtime.Sandbox{}
	for _, dir := range []string{d.logsDir(), d.podsDir()} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			found[entry.Name()] = runtime.Sandbox{PodUID: entry.Name()}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for uid, s := range d.sandboxes {
		found[uid] = s.state()
	}
	return slices.Collect(maps.Values(found)), nil
}
