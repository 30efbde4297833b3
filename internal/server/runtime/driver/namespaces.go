package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// namespaceKinds are those of a sandbox, in the order in which the keeper holds them.
var namespaceKinds = []string{"net", "ipc", "uts"}

// onSpareThread runs work on a thread that is then discarded.
func onSpareThread(work func() error) error {
	result := make(chan error)
	go func() {
		goruntime.LockOSThread()
		if unix.Gettid() == unix.Getpid() { // the main thread cannot be discarded
			defer goruntime.UnlockOSThread()
			result <- onSpareThread(work)
			return
		}
		result <- work()
	}()
	return <-result
}

// newNamespaces makes a sandbox's namespaces. The server's network is the nodes'.
func newNamespaces(spec runtime.SandboxSpec) (namespaces []*os.File, err error) {
	err = onSpareThread(func() error {
		flags := unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
		if !spec.HostNetwork {
			flags |= unix.CLONE_NEWNET
		}
		if err := unix.Unshare(flags); err != nil {
			return fmt.Errorf("create the pod's namespaces: %w", err)
		}
		if err := unix.Sethostname([]byte(spec.Hostname)); err != nil {
			return fmt.Errorf("set the hostname %q: %w", spec.Hostname, err)
		}
		if !spec.HostNetwork {
			// Images count on low ports being open to any user; the namespace is the pod's alone.
			_ = setSysctl("net.ipv4.ip_unprivileged_port_start", "0", false)
		}
		for name, value := range spec.Sysctls {
			if err := setSysctl(name, value, spec.HostNetwork); err != nil {
				return fmt.Errorf("securityContext.sysctls: %s: %w", name, err)
			}
		}
		for _, kind := range namespaceKinds {
			file, err := os.Open("/proc/thread-self/ns/" + kind)
			if err != nil {
				return err
			}
			namespaces = append(namespaces, file)
		}
		return nil
	})
	return namespaces, err
}

// setSysctl refuses any setting that would reach beyond the pod.
func setSysctl(name, value string, hostNetwork bool) error {
	path := name
	if !strings.Contains(name, "/") {
		path = strings.ReplaceAll(name, ".", "/")
	}
	under := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
	switch {
	case under("net/") && hostNetwork:
		return errors.New("not allowed with hostNetwork")
	case strings.Contains(path, ".."), strings.Contains(path, "nf_conntrack_max"),
		!slices.ContainsFunc([]string{"net/", "kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"}, under):
		return errors.New("not a setting of the pod's own, and evenkeel never changes the host's")
	}
	file, err := os.OpenFile("/proc/sys/"+path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// DialPod implements runtime.Runtime.
func (d *Driver) DialPod(ctx context.Context, podUID string, port int) (conn net.Conn, err error) {
	namespace, err := d.openNetwork(podUID)
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	err = onSpareThread(func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter the pod's network: %w", err)
		}
		var dialer net.Dialer
		var err, err6 error
		if conn, err = dialer.DialContext(ctx, "tcp4", "127.0.0.1:"+strconv.Itoa(port)); err != nil {
			if conn, err6 = dialer.DialContext(ctx, "tcp6", "[::1]:"+strconv.Itoa(port)); err6 != nil {
				return err
			}
		}
		return nil
	})
	return conn, err
}

// openNetwork holds the lock under which a sandbox's paths are valid.
func (d *Driver) openNetwork(podUID string) (*os.File, error) {
	defer d.lockPod(podUID)()
	s, err := d.sandbox(podUID)
	if err != nil {
		return nil, err
	}
	return os.Open(s.namespaces.Net)
}
