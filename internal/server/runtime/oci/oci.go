// Package oci runs images through runc or crun.
//
// The launcher only creates the container and then exits. Signals, execs, limits and
// removal are the driver's, so nothing of runc stays running or is ever run a second time.
package oci

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
)

// Backend is the driver.Backend for images.
type Backend struct {
	mu       sync.Mutex
	launcher Launcher
}

// New returns a backend. It looks for runc or crun when the first container needs one.
func New() *Backend { return &Backend{} }

// Prepare implements driver.Backend.
func (b *Backend) Prepare(plan driver.Plan) (driver.Launch, error) {
	launcher, err := b.findLauncher()
	if err != nil {
		return driver.Launch{}, err
	}
	hold, err := image.Hold(plan.Spec.Layers)
	if err != nil {
		return driver.Launch{}, err
	}
	launch, err := prepareBundle(plan, launcher)
	if err != nil {
		return driver.Launch{}, errors.Join(err, hold.Close())
	}
	launch.Hold = hold
	return launch, nil
}

// findLauncher remembers only success, so that installing runc needs no restart.
func (b *Backend) findLauncher() (launcher Launcher, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.launcher.Path == "" {
		b.launcher, err = FindLauncher()
	}
	return b.launcher, err
}

func prepareBundle(plan driver.Plan, launcher Launcher) (driver.Launch, error) {
	rootfs, err := MountRoot(plan.Dir, plan.Spec.Layers)
	if err != nil {
		return driver.Launch{}, err
	}
	process, err := plan.Process(rootfs)
	if err != nil {
		return driver.Launch{}, err
	}
	volumes, err := imageVolumes(plan, rootfs)
	if err != nil {
		return driver.Launch{}, err
	}
	plan.Mounts = append(volumes, plan.Mounts...)
	spec, err := newConfig(plan, process, rootfs)
	if err != nil {
		return driver.Launch{}, err
	}
	config, err := json.Marshal(spec)
	if err != nil {
		return driver.Launch{}, err
	}
	if err := os.WriteFile(filepath.Join(plan.Dir, "config.json"), config, 0o600); err != nil {
		return driver.Launch{}, err
	}
	launch := driver.Launch{Process: process, Command: launcher.command(plan), Root: rootfs}
	launch.Explain = func(stderr string) string { return explain(launcher.messages(plan, stderr), process.Argv[0]) }
	if plan.Rootless && hasSingleID() {
		launch.Warnings = []string{singleIDWarning}
	}
	return launch, nil
}

const singleIDWarning = "evenkeel runs without root and without subordinate ids, so a program that switches user, " +
	"as nginx does, will fail; " +
	"install the package uidmap, give this user ranges in /etc/subuid and /etc/subgid, " +
	"then run `evenkeel down` and `evenkeel up`"

// idMap is this process's user id mapping, three numbers for each range.
var idMap = sync.OnceValue(func() []string {
	text, _ := os.ReadFile("/proc/self/uid_map") // absent from a kernel without user namespaces
	return strings.Fields(string(text))
})

func hasSingleID() bool { return len(idMap()) == 3 && idMap()[2] == "1" }

// inUserNamespace is also true for root in a rootless container.
func inUserNamespace() bool { return len(idMap()) >= 3 && idMap()[2] != "4294967295" }
