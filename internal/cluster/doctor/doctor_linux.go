// Package doctor finds out what this machine lets evenkeel do, by trying it in
// a throwaway keeper.
package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup/scope"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/oci"
)

// Status says how much a check's outcome matters.
type Status string

// The outcomes of a check.
const (
	OK Status = "ok"
	// Limited means that a cluster runs, without some of its features.
	Limited Status = "limited"
	// Broken means that no cluster can run.
	Broken Status = "broken"
)

// Check is one thing that evenkeel needs.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Effect says what stops working, and Remedy how to get it, if Detail does not.
	Effect string `json:"effect,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

// outcome is c as written if err is not nil, and otherwise a success that says fine.
func (c Check) outcome(fine string, err error) Check {
	if err == nil {
		return Check{Name: c.Name, Status: OK, Detail: fine}
	}
	c.Detail = err.Error()
	return c
}

// Examine runs every check. With insideArgs this binary must call Inside.
func Examine(ctx context.Context, insideArgs []string) []Check {
	privilege := "running as root"
	if os.Geteuid() != 0 {
		privilege = "user namespaces are allowed"
	}
	inside, err := examineInside(ctx, insideArgs)
	namespaces := Check{Name: "namespaces", Status: Broken, Effect: "no cluster can start"}
	if os.Geteuid() == 0 && !hasSystemd() {
		namespaces.Remedy = containerRemedy
	}
	checks := []Check{namespaces.outcome(privilege, err)}
	if os.Geteuid() == 0 {
		checks = append(checks, checkCapabilities())
	} else {
		users, _, err := keeper.SubordinateIDs()
		checks = append(checks, Check{
			Name: "subordinate-ids", Status: Limited,
			Effect: "containers can only be root: runAsUser, fsGroup and images that switch user (nginx, postgres) fail",
		}.outcome(fmt.Sprintf("%d ids from %d", users.Count, users.First), err))
	}
	launcher, err := oci.FindLauncher()
	return append(append(checks, inside...),
		Check{Name: "oci-runtime", Status: Limited, Effect: "images cannot run"}.outcome(launcher.Version, err))
}

func examineInside(ctx context.Context, args []string) (checks []Check, err error) {
	dir, err := keeper.NewThrowawayDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Remove() }()
	report, err := os.Create(filepath.Join(dir.Path, "report.json"))
	if err != nil {
		return nil, err
	}
	defer report.Close()
	scope.Enter()
	process, err := keeper.Launch(ctx, keeper.Config{
		DataDir: dir.Path, ServerArgs: args, Stdout: report, Stderr: os.Stderr,
		DieWithLauncher: true, Throwaway: true,
	})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, process.Stop)()
	if err := process.Wait(); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(report.Name())
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &checks)
	return checks, err
}
