// Package driver implements runtime.Runtime on the keeper. Sandboxes, cgroups,
// logs, exec and adoption are the same for every kind of container; a Backend
// supplies the root file system and the first process.
//
// What must survive the server is kept as notes on the keeper's tasks and
// descriptors. The driver may not know the store.
package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Network gives pods their addresses.
type Network interface {
	Attach(podNetNS *os.File) (netip.Addr, error)
	Reserve(netip.Addr)
	Release(netip.Addr)
}

// Config holds what a Driver needs.
type Config struct {
	Keeper   *keeper.Client
	DataDir  string
	Network  Network
	Backends map[runtime.Kind]Backend
	Logger   *slog.Logger
	// WatchSignals traces a stopping container's processes, to fill in Exit.Unsignalled.
	WatchSignals bool
}

// Driver is the runtime.Runtime of a server.
type Driver struct {
	config Config
	keeper *keeper.Client
	info   keeper.Info
	turns  turns

	mu         sync.Mutex
	sandboxes  map[string]*sandbox
	containers map[runtime.ContainerID]*container
	podLocks   map[string]*podLock
}

var _ runtime.Runtime = (*Driver)(nil)

// New adopts the sandboxes and containers that the keeper holds.
func New(ctx context.Context, config Config) (*Driver, error) {
	d := &Driver{
		config: config, keeper: config.Keeper, info: config.Keeper.Info(), turns: newTurns(),
		sandboxes:  map[string]*sandbox{},
		containers: map[runtime.ContainerID]*container{},
		podLocks:   map[string]*podLock{},
	}
	held, err := d.keeper.Held(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range held {
		if strings.HasPrefix(entry.Name, sandboxPrefix) {
			s, err := decodeSandbox(entry)
			if err != nil {
				return nil, err
			}
			if !s.HostNetwork {
				config.Network.Reserve(s.IP)
			}
			d.sandboxes[s.PodUID] = s
		}
	}
	tasks, err := d.keeper.Tasks(ctx)
	if err != nil {
		return nil, err
	}
	for _, task := range tasks {
		if strings.HasPrefix(task.ID, containerPrefix) {
			c := &container{pid: task.PID, startedAt: task.StartedAt}
			if err := json.Unmarshal(task.Note, &c.containerNote); err != nil {
				return nil, fmt.Errorf("adopt %s: %w", task.ID, err)
			}
			c.cgroup = d.cgroupOf(c.ID)
			c.adoptFreeze()
			d.containers[c.ID] = c
		}
	}
	return d, nil
}

// podLock orders the changes to one pod.
type podLock struct {
	sync.Mutex
	users int
}

func (d *Driver) lockPod(uid string) (unlock func()) {
	d.mu.Lock()
	lock := d.podLocks[uid]
	if lock == nil {
		lock = &podLock{}
		d.podLocks[uid] = lock
	}
	lock.users++
	d.mu.Unlock()
	lock.Lock()
	return func() {
		lock.Unlock()
		d.mu.Lock()
		defer d.mu.Unlock()
		if lock.users--; lock.users == 0 {
			delete(d.podLocks, uid)
		}
	}
}

// checkNames guards the paths that are built from UIDs and container names.
func checkNames(names ...string) error {
	for _, name := range names {
		if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
			return fmt.Errorf("%q cannot name a pod or container: %w", name, runtime.ErrNotFound)
		}
	}
	return nil
}

func (d *Driver) podsDir() string { return filepath.Join(keeper.RunDir(d.config.DataDir), "pods") }

func (d *Driver) podDir(uid string) string { return filepath.Join(d.podsDir(), uid) }

func (d *Driver) containersDir(uid string) string { return filepath.Join(d.podDir(uid), "containers") }

func (d *Driver) containerDir(id runtime.ContainerID) string {
	return filepath.Join(d.containersDir(id.PodUID), id.String())
}

func (d *Driver) logsDir() string { return filepath.Join(d.config.DataDir, "logs") }

func (d *Driver) logDir(id runtime.ContainerID) string {
	return filepath.Join(d.logsDir(), id.PodUID, id.Name+"."+strconv.Itoa(id.Attempt))
}
