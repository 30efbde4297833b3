package keeper

import (
	"bytes"
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Servers is a set of server processes. Signalling one that has ended does nothing.
type Servers []*os.Process

// serversOf finds a keeper's servers, other than the caller. They share its mount namespace, and containers do not.
func serversOf(keeperPID int) Servers {
	namespace, err := os.Stat("/proc/" + strconv.Itoa(keeperPID) + "/ns/mnt")
	if err != nil {
		return nil
	}
	var servers Servers
	for _, pid := range ProcessesIn(namespace) {
		name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
		if pid == os.Getpid() || strings.TrimSpace(string(name)) != serverName {
			continue
		}
		if process, err := os.FindProcess(pid); err == nil {
			servers = append(servers, process)
		}
	}
	return servers
}

// Signal sends a signal to each server, and reports whether any was still there.
func (s Servers) Signal(signal os.Signal) (reached bool) {
	for _, server := range s {
		if server.Signal(signal) == nil {
			reached = true
		}
	}
	return reached
}

// Hold reports whether any of the servers has a file open.
func (s Servers) Hold(file os.FileInfo) bool {
	for _, server := range s {
		dir := "/proc/" + strconv.Itoa(server.Pid) + "/fd/"
		entries, _ := os.ReadDir(dir) // none, if it has ended
		for _, entry := range entries {
			if open, err := os.Stat(dir + entry.Name()); err == nil && os.SameFile(open, file) {
				return true
			}
		}
	}
	return false
}

// OtherServers returns the keeper's other servers. Just after a handover, those are the caller's predecessors.
func (c *Client) OtherServers() Servers { return serversOf(1) }

// Servers returns the keeper's servers: the current one, and any that is finishing its requests.
func (r *Running) Servers() Servers { return serversOf(r.KeeperPID) }

// KeepAwake resumes the keeper whenever it is stopped, as by SIGSTOP, until ctx ends.
// A stopped keeper starts no probe and reads no output, so pods would soon block.
func (c *Client) KeepAwake(ctx context.Context, resumed func()) {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if IsStopped(1) && unix.Kill(1, unix.SIGCONT) == nil {
			resumed()
		}
	}
}

// IsStopped reports whether a process exists and is stopped, as by SIGSTOP.
func IsStopped(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	return bytes.Contains(status, []byte("\nState:\tT"))
}
