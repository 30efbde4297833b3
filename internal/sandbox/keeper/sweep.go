package keeper

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// ProcessesIn lists the processes in a mount namespace, given as the result of
// a stat of /proc/PID/ns/mnt. That finds a container's without a cgroup.
func ProcessesIn(mountNamespace os.FileInfo) []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == 1 {
			continue
		}
		if other, err := os.Stat("/proc/" + entry.Name() + "/ns/mnt"); err == nil &&
			os.SameFile(other, mountNamespace) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// sweep kills what a process has left in its mount namespace.
func (s *spawned) sweep() {
	if s.mountNamespace == nil {
		return
	}
	namespace, err := s.mountNamespace.Stat()
	if err != nil {
		return
	}
	SignalAll(func() []int { return ProcessesIn(namespace) }, unix.SIGKILL)
}

// SignalAll kills or stops the processes that list returns, until it shows no new one.
func SignalAll(list func() []int, signal syscall.Signal) {
	signalled := map[int]bool{}
	for before := -1; len(signalled) > before; {
		before = len(signalled)
		for _, pid := range list() {
			signalled[pid] = true
			_ = unix.Kill(pid, signal)
		}
	}
}
