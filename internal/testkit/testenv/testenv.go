// Package testenv is what tests share: the built binary, running clusters, and waiting on conditions.
package testenv

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// Patience is how long a test waits for anything. It is generous because only a failing test uses it up.
const Patience = 90 * time.Second

// These are testkit's, so that a test of a cluster needs one import.
var Need, Missing, Must = testkit.Need, testkit.Missing, testkit.Must

// Eventually retries check until it returns nil, and fails the test with its last error after Patience.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	if err := Await(check); err != nil {
		t.Fatalf("waited %s for %s: %v", Patience, what, err)
	}
}

// Await is Eventually for a goroutine that may not end the test: it returns the last error.
func Await(check func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// MustFail runs a command that must end with an exit code, having said each of texts.
func MustFail(t testing.TB, command *exec.Cmd, code int, texts ...string) {
	t.Helper()
	out, err := command.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != code {
		t.Fatalf("%v: got %v, want exit %d\n%s", command.Args[1:], err, code, out)
	}
	for _, text := range texts {
		if !strings.Contains(string(out), text) {
			t.Errorf("%v does not say %q:\n%s", command.Args[1:], text, out)
		}
	}
}

// Root is the directory of the module.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	Must(t, err)
	return root
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
})

// Binary is the path of evenkeel, built from this checkout. EVENKEEL_TEST_BINARY names another.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	Must(t, err)
	return path
}

// build keeps one binary for each checkout, so that only the first test package pays for the link.
var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("EVENKEEL_TEST_BINARY"); path != "" {
		return path, nil
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(os.TempDir(),
		fmt.Sprintf("evenkeel-test-%d-%08x", os.Getuid(), crc32.ChecksumIEEE([]byte(root))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "lock")).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, "evenkeel")
	command := exec.Command("go", "build", "-ldflags=-w", "-o", path, "./cmd/evenkeel")
	command.Dir = root
	if out, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build evenkeel: %w\n%s", err, out)
	}
	return path, nil
})
