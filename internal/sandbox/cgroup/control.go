package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cpuPeriod   = 100_000 // microseconds
	minCPUQuota = 1_000
)

// SetCPULimit caps processor time; 0 lifts the cap.
func (g Group) SetCPULimit(milliCPU int64) error {
	quota := strconv.FormatInt(max(milliCPU*cpuPeriod/1000, minCPUQuota), 10)
	if g.V2 {
		if milliCPU == 0 {
			quota = "max"
		}
		return write(g.Dirs[CPU], "cpu.max", fmt.Sprint(quota, " ", cpuPeriod))
	}
	if milliCPU == 0 {
		quota = "-1"
	}
	err := write(g.Dirs[CPU], "cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) {
		// v1 refuses a quota above an ancestor's, which then is the tighter limit.
		return write(g.Dirs[CPU], "cpu.cfs_quota_us", "-1")
	}
	return err
}

// SetCPUWeight gives the group a share of a busy machine in proportion to its request.
func (g Group) SetCPUWeight(milliCPU int64) error {
	if g.V2 {
		return write(g.Dirs[CPU], "cpu.weight", strconv.FormatInt(min(max(milliCPU/10, 1), 10_000), 10))
	}
	return write(g.Dirs[CPU], "cpu.shares", strconv.FormatInt(min(max(milliCPU*1024/1000, 2), 1<<18), 10))
}

// SetMemoryLimit caps memory, and where the kernel can, allows no swap.
func (g Group) SetMemoryLimit(bytes int64) error {
	dir, limit := g.Dirs[Memory], strconv.FormatInt(bytes, 10)
	if g.V2 {
		_ = write(dir, "memory.swap.max", "0")
		_ = write(dir, "memory.oom.group", "1")
		return write(dir, "memory.max", limit)
	}
	err := write(dir, "memory.limit_in_bytes", limit)
	_ = write(dir, "memory.memsw.limit_in_bytes", limit)
	return err
}

// SetProcessLimit caps the number of processes and threads.
func (g Group) SetProcessLimit(count int) error {
	return write(g.Dirs[PIDs], "pids.max", strconv.Itoa(count))
}

// JoinFiles lists the files to which a thread writes "0" to enter the group.
// In v1 only that thread moves, which spares a wait of several milliseconds.
func (g Group) JoinFiles() []string {
	name := "tasks"
	if g.V2 {
		name = "cgroup.procs"
	}
	files := g.distinctDirs()
	for i, dir := range files {
		files[i] = filepath.Join(dir, name)
	}
	return files
}

// OOMKilled reports whether the kernel has killed a process for want of memory.
func (g Group) OOMKilled() bool {
	file := "memory.oom_control"
	if g.V2 {
		file = "memory.events"
	}
	kills, _ := number(g.Dirs[Memory], file, "oom_kill")
	return g.Has(Memory) && kills > 0
}

// CPUTime returns the processor time used. It needs Accounting.
func (g Group) CPUTime() (time.Duration, error) {
	if g.V2 {
		used, err := number(g.Dirs[Accounting], "cpu.stat", "usage_usec")
		return time.Duration(used) * time.Microsecond, err
	}
	used, err := number(g.Dirs[Accounting], "cpuacct.usage", "")
	return time.Duration(used), err
}

// WorkingSet returns the bytes in use, less file cache that is easily dropped.
func (g Group) WorkingSet() (int64, error) {
	usageFile, inactiveKey := "memory.usage_in_bytes", "total_inactive_file"
	if g.V2 {
		usageFile, inactiveKey = "memory.current", "inactive_file"
	}
	usage, err := number(g.Dirs[Memory], usageFile, "")
	if err != nil {
		return 0, err
	}
	inactive, err := number(g.Dirs[Memory], "memory.stat", inactiveKey)
	return max(usage-inactive, 0), err
}

// number reads the value of key, or the whole file if key is empty.
func number(dir, file, key string) (int64, error) {
	text, err := read(dir, file)
	if err != nil {
		return 0, err
	}
	if key != "" {
		_, text, _ = strings.Cut("\n"+text, "\n"+key+" ")
		text, _, _ = strings.Cut(text, "\n")
	}
	return strconv.ParseInt(text, 10, 64)
}

// Freeze suspends or resumes the group's processes.
func (g Group) Freeze(frozen bool) error { return freeze(g.Dirs[Freezer], g.V2, frozen) }

// Frozen reports whether the group has been told to freeze.
func (g Group) Frozen() bool {
	file := "freezer.self_freezing"
	if g.V2 {
		file = "cgroup.freeze"
	}
	frozen, _ := number(g.Dirs[Freezer], file, "")
	return g.Has(Freezer) && frozen == 1
}

func freeze(dir string, v2, frozen bool) error {
	switch {
	case v2 && frozen:
		return write(dir, "cgroup.freeze", "1")
	case v2:
		return write(dir, "cgroup.freeze", "0")
	case frozen:
		return write(dir, "freezer.state", "FROZEN")
	}
	return write(dir, "freezer.state", "THAWED")
}

// Thaw resumes the group and all below it. In v1 a frozen process cannot die.
func (g Group) Thaw() {
	if g.Has(Freezer) {
		for _, dir := range subtree(g.Dirs[Freezer]) {
			_ = freeze(dir, g.V2, false)
		}
	}
}

// subtree lists dir and the directories below it, deepest first.
func subtree(dir string) []string {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, subtree(filepath.Join(dir, entry.Name()))...)
		}
	}
	return append(dirs, dir)
}

// Remove deletes the group and all below it, killing any process still there.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g.All {
		errs = append(errs, g.removeDir(dir))
	}
	return errors.Join(errs...)
}

func (g Group) removeDir(top string) error {
	// A killed process leaves its cgroup some time later, and v1 does not say when.
	const patience = 10 * time.Second
	for pause := time.Millisecond; ; pause *= 2 {
		err := unix.Rmdir(top)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || pause > patience {
			return fmt.Errorf("remove cgroup %s: %w", top, err)
		}
		for _, dir := range subtree(top) {
			killMembers(dir)
			_ = unix.Rmdir(dir)
		}
		g.Thaw()
		if _, err := os.Stat(top); err == nil {
			time.Sleep(pause)
		}
	}
}

func killMembers(dir string) {
	members, _ := read(dir, "cgroup.procs")
	for member := range strings.FieldsSeq(members) {
		// A process of another PID namespace is listed as 0.
		if pid, _ := strconv.Atoi(member); pid > 1 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}
