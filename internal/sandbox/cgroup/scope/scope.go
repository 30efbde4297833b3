// Package scope asks systemd for a cgroup that a cluster can divide. It is apart from package cgroup
// because importing D-Bus there would delay the helpers that are entered from init.
package scope

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
)

const prefix = "evenkeel-"

// Enter moves this process out of a login session's cgroup, if it is in one. Call it before keeper.Launch.
var Enter = sync.OnceFunc(func() {
	if from, shared := cgroup.Shared(); shared {
		if err := request(from, os.Getpid(), os.Geteuid() == 0); err != nil {
			fmt.Fprintf(os.Stderr, "evenkeel: systemd gave no cgroup, so limits may not be enforced: %v\n", err)
		}
	}
})

// request moves a process from the cgroup from to a scope of its own, as
// `systemd-run --scope -p Delegate=yes` would have done.
//
// It leaves only a login session or a terminal: a scope that the shell shares and that only root can
// write to. A service is never left, since its owner chose its limits and expects all of it to stop together.
func request(from string, pid int, root bool) error {
	slice, unit := path.Base(path.Dir(from)), path.Base(from)
	inSession := strings.HasSuffix(unit, ".scope") && strings.HasSuffix(slice, ".slice")
	if !inSession || strings.HasPrefix(unit, prefix) {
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
	name, done := fmt.Sprintf("%s%d.scope", prefix, pid), make(chan string, 1)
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
