package cgroup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"time"
)

const scopePrefix = "evenkeel-"

// scopeRequest returns the arguments with which busctl asks systemd to move a
// process from the cgroup from to a delegated scope, or nil if it should stay.
//
// A login session or a terminal is a scope that the shell shares and that only
// root can write to. A service is never left: its owner chose its limits, and
// expects all of it to stop together.
func scopeRequest(from string, pid int, root bool) []string {
	slice, unit := path.Base(path.Dir(from)), path.Base(from)
	if !strings.HasSuffix(unit, ".scope") || !strings.HasSuffix(slice, ".slice") ||
		strings.HasPrefix(unit, scopePrefix) {
		return nil
	}
	properties := [][]string{
		{"PIDs", "au", "1", strconv.Itoa(pid)},
		{"Delegate", "b", "true"},
		{"Description", "s", "evenkeel"},
		{"CollectMode", "s", "inactive-or-failed"},
	}
	// The scope stays in the slice, and so within its limits, if the manager asked is the slice's own.
	// The slices of the system's manager enclose a user's manager anyway.
	manager, usersSlice := "--user", strings.Contains(from, ".service/")
	if root {
		manager = "--system"
	}
	if root != usersSlice {
		properties = append(properties, []string{"Slice", "s", slice})
	}
	args := []string{
		manager, "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit",
		"ssa(sv)a(sa(sv))", fmt.Sprintf("%s%d.scope", scopePrefix, pid), "fail", strconv.Itoa(len(properties)),
	}
	for _, property := range properties {
		args = append(args, property...)
	}
	return append(args, "0")
}

// limited reports whether somebody has capped the v2 cgroup in dir. Leaving it would undo that.
func limited(dir string) bool {
	for _, file := range []string{"memory.max", "memory.high", "cpu.max"} {
		if limit, err := read(dir, file); err == nil && !strings.HasPrefix(limit, "max") {
			return true
		}
	}
	return false
}

// enterScope does what `systemd-run --scope -p Delegate=yes` would have done.
// If it cannot, the caller stays where it is, and the missing limits are reported when they matter.
func enterScope(own Group) {
	args := scopeRequest(own.OCIPath, os.Getpid(), os.Geteuid() == 0)
	if args == nil || limited(own.Dirs[Freezer]) {
		return
	}
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if exec.CommandContext(ctx, "busctl", args...).Run() != nil {
		return
	}
	// systemd answers when it has queued the move.
	for ctx.Err() == nil && current().OCIPath == own.OCIPath {
		time.Sleep(time.Millisecond)
	}
}
