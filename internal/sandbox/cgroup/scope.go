package cgroup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const scopePrefix = "evenkeel-"

// enterScope moves a process from the cgroup from to a scope of its own, as
// `systemd-run --scope -p Delegate=yes` would have done.
//
// It leaves only a login session or a terminal: a scope that the shell shares and that only root can
// write to. A service is never left, since its owner chose its limits and expects all of it to stop together.
func enterScope(from string, pid int, root bool) error {
	slice, unit := path.Base(path.Dir(from)), path.Base(from)
	inSession := strings.HasSuffix(unit, ".scope") && strings.HasSuffix(slice, ".slice")
	if !inSession || strings.HasPrefix(unit, scopePrefix) {
		return nil
	}
	properties := []systemd.Property{
		systemd.PropPids(uint32(pid)),
		systemd.PropDescription("evenkeel"),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}
	// The scope stays in the slice, and so within its limits, if the manager asked is the slice's own.
	// The slices of the system's manager enclose a user's manager anyway.
	if usersSlice := strings.Contains(from, ".service/"); root != usersSlice {
		properties = append(properties, systemd.PropSlice(slice))
	}

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	manager, err := systemd.NewConnection(func() (*dbus.Conn, error) { return connectBus(ctx, root) })
	if err != nil {
		return err
	}
	defer manager.Close()
	name, done := fmt.Sprintf("%s%d.scope", scopePrefix, pid), make(chan string, 1)
	if _, err := manager.StartTransientUnitContext(ctx, name, "fail", properties, done); err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("start %s: %s", name, result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func connectBus(ctx context.Context, root bool) (*dbus.Conn, error) {
	if root {
		return dbus.ConnectSystemBus(dbus.WithContext(ctx))
	}
	// ConnectSessionBus would start a daemon where there is none, and leave it running.
	address := cmp.Or(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), "unix:path="+os.Getenv("XDG_RUNTIME_DIR")+"/bus")
	return dbus.Connect(address, dbus.WithContext(ctx))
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
