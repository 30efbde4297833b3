package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup/scope"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// ErrNotAnswering means that a cluster's keeper is frozen or stuck. Only Abort ends it.
var ErrNotAnswering = keeper.ErrNotAnswering

// Start runs a cluster that ends with this process, and returns once its API
// answers. With no DataDir it is a throwaway one, in a temporary directory.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if options.DataDir != "" {
		return launch(ctx, options, keeper.Config{DieWithLauncher: true})
	}
	dir, err := keeper.NewThrowawayDir()
	if err != nil {
		return nil, err
	}
	options.DataDir, options.AnyHostPorts = Dir(dir.Path), true
	cluster, err := launch(ctx, options, keeper.Config{DieWithLauncher: true, Throwaway: true})
	if err != nil {
		return nil, errors.Join(err, dir.Remove())
	}
	cluster.removeDir = dir.Remove
	return cluster, nil
}

// StartDetached is Start for a cluster that outlives this process.
func StartDetached(ctx context.Context, options Options) (*Cluster, error) {
	return launch(ctx, options, keeper.Config{})
}

// launch starts a keeper whose lifetime config describes.
func launch(ctx context.Context, options Options, config keeper.Config) (*Cluster, error) {
	dir := options.DataDir
	if err := options.Validate(); err != nil {
		return nil, err
	}
	alreadyRunning := fmt.Errorf(
		"a cluster is already running in %s; stop it with `evenkeel down`, or choose another --data-dir", dir)
	if _, err := keeper.Find(string(dir)); err == nil {
		return nil, alreadyRunning
	} else if errors.Is(err, ErrNotAnswering) {
		return nil, err
	}
	previous, err := dir.Options()
	if err != nil {
		return nil, err
	}
	if err := dir.Claim(); err != nil {
		return nil, err
	}
	if err := options.Save(); err != nil {
		return nil, err
	}
	process, err := startKeeper(ctx, dir, config)
	if errors.Is(err, keeper.ErrAlreadyRunning) {
		err = alreadyRunning
	}
	if err != nil {
		// Flags that did not work are not remembered.
		return nil, errors.Join(err, previous.Save())
	}
	cluster, err := Find(dir)
	if err != nil {
		process.Stop()
		return nil, errors.Join(err, process.Wait())
	}
	cluster.processes.(*keeperHold).reap(process)
	return cluster, nil
}

// startKeeper returns once the server is ready, or else with what the server said.
func startKeeper(ctx context.Context, dir Dir, config keeper.Config) (*keeper.Process, error) {
	log, err := os.OpenFile(dir.Log(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	start, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	config.DataDir, config.ServerArgs = string(dir), []string{ServerCommand, "--data-dir", string(dir)}
	config.Stdout, config.Stderr = log, log
	scope.Enter()
	process, err := keeper.Launch(ctx, config)
	if err == nil {
		if err = process.Ready(ctx); err == nil {
			return process, nil
		}
		process.Stop()
		_ = process.Wait() // the failure to start says more
	}
	const mostBytes = 4096
	if said, _ := io.ReadAll(io.NewSectionReader(log, start, mostBytes)); len(said) > 0 && ctx.Err() == nil {
		return nil, errors.New(strings.TrimPrefix(strings.TrimSpace(string(said)), "evenkeel: "))
	}
	return nil, err
}

// Find returns the cluster that runs in dir, or ErrNotRunning.
func Find(dir Dir) (*Cluster, error) {
	running, err := keeper.Find(string(dir))
	if errors.Is(err, keeper.ErrNotRunning) {
		return nil, fmt.Errorf("%w in %s; start one with `evenkeel up`", ErrNotRunning, dir)
	}
	if err != nil {
		return nil, err
	}
	config, err := dir.RESTConfig()
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{
		Dir: dir, Config: config, Client: client, KeeperPID: running.KeeperPID, ServerPID: running.ServerPID,
		processes: &keeperHold{running: running, dialer: keeper.DialCluster(string(dir))},
	}, nil
}

// Tidy clears what a killed keeper left behind.
func Tidy(dir Dir) error { return keeper.Clean(string(dir)) }

// Abort kills a cluster's keeper, and with it the server and every pod.
func Abort(dir Dir) error { return keeper.Kill(string(dir)) }

// Purge deletes a stopped cluster's directory, claims included.
func Purge(dir Dir) error {
	if _, err := os.Stat(string(dir)); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if !dir.Exists() {
		return fmt.Errorf("%s is not a data directory, so nothing was deleted", dir)
	}
	return keeper.RemoveAll(string(dir))
}

type keeperHold struct {
	running *keeper.Running
	dialer  *keeper.Dialer
	// For a keeper that this process started: closed when it has exited, with exit set.
	exited chan struct{}
	exit   error
}

func (h *keeperHold) reap(process *keeper.Process) {
	h.exited = make(chan struct{})
	go func() {
		h.exit = process.Wait()
		close(h.exited)
	}()
}

func (h *keeperHold) stop() { h.running.Stop() }

func (h *keeperHold) wait(ctx context.Context) error {
	if h.exited == nil {
		return h.running.Wait(ctx)
	}
	select {
	case <-h.exited:
		h.dialer.Close()
		return h.exit
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *keeperHold) restart(ctx context.Context) error {
	// A keeper enforces the limit itself, unless it is of the first release.
	ctx, cancel := context.WithTimeout(ctx, keeper.DefaultHandoverLimit+5*time.Second)
	defer cancel()
	err := h.running.Restart(ctx, wire.Self)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the new server was not ready after %s", keeper.DefaultHandoverLimit)
	}
	return err
}

func (h *keeperHold) resumeServers() { h.running.Servers().Signal(syscall.SIGCONT) }

func (h *keeperHold) killServers() { h.running.Servers().Signal(syscall.SIGKILL) }

func (h *keeperHold) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return h.dialer.DialContext(ctx, network, address)
}
