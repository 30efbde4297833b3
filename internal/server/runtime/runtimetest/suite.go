// Package runtimetest is the one test suite that every backend passes.
//
// The test binary plays the server: Run launches a keeper, which runs the
// calling test again inside the cluster's namespaces.
package runtimetest

import (
	"context"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup/scope"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// patience bounds every wait for a condition.
const patience = time.Minute

// Subject is a backend under test. Its containers must find busybox on PATH.
type Subject struct {
	Kind runtime.Kind
	// Open is called inside the keeper, as root or as a user namespace's root.
	// It returns the backend and the value for ContainerSpec.Layers.
	Open func(t testing.TB, dataDir string) (driver.Backend, []string)
	// Cases are run beside the common ones.
	Cases map[string]func(*testing.T, *Pod)
}

// Run runs the suite from a top-level test.
func Run(t *testing.T, subject Subject) {
	if !keeper.Inside() {
		_, cases, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
		t.Log(Relaunch(t, "-test.v", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$/"+cases))
		return
	}
	cluster := Open(t, subject)
	for _, cases := range []map[string]func(*testing.T, *Pod){
		containerCases, execCases, isolationCases, resourceCases, signalCases, subject.Cases,
	} {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, cluster.NewPod(t, runtime.SandboxSpec{}))
			})
		}
	}
}

// Relaunch runs the test binary with args as a keeper's server, checks that it
// passes and leaves nothing behind, and returns its output.
func Relaunch(t testing.TB, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	t.Cleanup(func() { _ = keeper.RemoveAll(dir) })
	// Longer than a socket's address can be, with what upsets mount options.
	dataDir := filepath.Join(dir, strings.Repeat("long", 30), "data, dir:1")
	output, err := os.Create(filepath.Join(dir, "output"))
	must(t, err)
	defer output.Close()
	scope.Enter()
	process, err := keeper.Launch(t.Context(), keeper.Config{
		DataDir:         dataDir,
		ServerArgs:      append(args, "-test.timeout=8m"),
		Stdout:          output,
		Stderr:          output,
		DieWithLauncher: true,
	})
	must(t, err)
	err = process.Wait()
	text, _ := os.ReadFile(output.Name())
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	if _, err := os.Stat(keeper.RunDir(dataDir)); !os.IsNotExist(err) {
		t.Errorf("the keeper left its directory: %v", err)
	}
	return string(text)
}

// Cluster is a driver inside a keeper.
type Cluster struct {
	*driver.Driver
	Info    keeper.Info
	DataDir string

	config driver.Config
	kind   runtime.Kind
	layers []string
}

// Open starts a driver. The process must be a keeper's server.
func Open(t testing.TB, subject Subject) *Cluster {
	t.Helper()
	client, err := keeper.Connect()
	must(t, err)
	network, err := podnet.Open()
	must(t, err)
	t.Cleanup(network.Close)
	backend, layers := subject.Open(t, client.DataDir())
	c := &Cluster{Info: client.Info(), DataDir: client.DataDir(), kind: subject.Kind, layers: layers,
		config: driver.Config{
			Keeper:       client,
			DataDir:      client.DataDir(),
			Network:      network,
			WatchSignals: true,
			Backends:     map[runtime.Kind]driver.Backend{subject.Kind: backend},
		}}
	c.Driver = c.successor(t)
	return c
}

// successor returns a driver that knows only what the keeper does, like the next server's.
func (c *Cluster) successor(t testing.TB) *driver.Driver {
	t.Helper()
	next, err := driver.New(t.Context(), c.config)
	must(t, err)
	return next
}

var must = testenv.Must

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t testing.TB, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want it to contain %q", what, got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func limited(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// volume returns a directory that any user may write to, holding files.
func volume(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Chmod(dir, fs.ModePerm))
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	return dir
}

// transcript is a buffer that can be read while it is written.
type transcript struct{ testenv.Buffer }

func (b *transcript) await(t testing.TB, text string) {
	t.Helper()
	eventually(t, "the output has "+text, func() bool { return strings.Contains(b.String(), text) })
}
