package nodetest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/node"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Config returns the configuration of one logical node on a new simulated runtime. Its pods need
// a command and no image, and wait for the ConfigMap kube-root-ca.crt if they mount a token.
func Config(t testing.TB, reg *registry.Registry) (node.Config, *Runtime) {
	sim := NewRuntime()
	return node.Config{
		Registry: node.InProcess(reg), Runtime: sim, Tokens: tokens{},
		DataDir: quickDir(t), NoMounts: true, DefaultRuntime: runtime.Process,
	}, sim
}

// quickDir prefers memory to the disk, since the node saves its state at every step.
func quickDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "evenkeel-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Start runs a node until the test ends or stop is called. Like a crash, that leaves containers running.
func Start(t testing.TB, config node.Config) (n *node.Node, stop func()) {
	t.Helper()
	n, err := node.New(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- n.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return n, stop
}

// tokens issues tokens that say when they expire.
type tokens struct{}

func (tokens) PodToken(pod *corev1.Pod, _ []string, lifetime time.Duration) (string, error) {
	return fmt.Sprintf("%s until %d", pod.Name, time.Now().Add(lifetime).Unix()), nil
}
