// Package netnstest gives tests network namespaces of their own, with or without root.
package netnstest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

const insideVariable = "EVENKEEL_TEST_NETNS"

// Main runs the package's tests in a fresh network namespace, where they have the privilege to
// make more. If the machine allows none, the tests that need one skip.
func Main(m *testing.M) {
	if os.Getenv(insideVariable) != "" {
		os.Exit(m.Run())
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "no network namespace for the tests:", err)
		os.Exit(m.Run())
	}
}

// Need skips a test that Main could not give a namespace. Under CI it fails instead.
func Need(t testing.TB) {
	t.Helper()
	if os.Getenv(insideVariable) == "" {
		testkit.Missing(t, "network namespaces")
	}
}

// New makes an empty namespace that lasts to the end of the test.
func New(t testing.TB) *os.File {
	t.Helper()
	Need(t)
	ns, err := netns.New()
	testkit.Must(t, err)
	t.Cleanup(func() { ns.Close() })
	return ns
}

// Listen opens a TCP listener in ns that lasts to the end of the test.
func Listen(t testing.TB, ns *os.File, address string) (listener net.Listener) {
	t.Helper()
	testkit.Must(t, netns.Do(ns, func() (err error) { listener, err = net.Listen("tcp4", address); return err }))
	t.Cleanup(func() { listener.Close() })
	return listener
}
