package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
)

// startReserveBytes is room for the directories and small files that a keeper and a server make as they start.
const startReserveBytes = 256 << 10

func startReserve(dataDir string) string { return filepath.Join(dataDir, "start.reserve") }

// reserveRoomToStart holds the room that the run directory gave up, or as much as there is. If another
// program took it, the cluster could not start, and so nothing could be deleted from a full disk.
func reserveRoomToStart(dataDir string) {
	_ = os.WriteFile(startReserve(dataDir), make([]byte, startReserveBytes), 0o600)
}

// makeRunDir replaces what the last keeper left, and records the cgroup that this one is about to make.
func makeRunDir(dataDir string, group cgroup.Group) error {
	if err := clearRunDir(dataDir); err != nil {
		return fmt.Errorf("clear what the last keeper left: %w", err)
	}
	_ = os.Remove(startReserve(dataDir)) // there is none after a keeper was killed
	if err := os.Mkdir(RunDir(dataDir), 0o700); err != nil {
		return err
	}
	// Recorded first, and whole, since the next keeper may start in another cgroup.
	record, err := json.Marshal(group)
	if err != nil {
		return err
	}
	err = os.WriteFile(cgroupRecord(dataDir), record, 0o600)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		// The cluster can do without the record. The last keeper may have done so too, and left its cgroups.
		return group.Remove()
	}
	return err
}

func cgroupRecord(dataDir string) string { return filepath.Join(RunDir(dataDir), "cgroup.json") }

func removeCgroups(dataDir string) error {
	var group cgroup.Group
	if record, err := os.ReadFile(cgroupRecord(dataDir)); err != nil || json.Unmarshal(record, &group) != nil {
		return nil // no cgroup is made before the record is complete
	}
	return group.Remove()
}

func clearRunDir(dataDir string) error {
	if err := removeCgroups(dataDir); err != nil {
		return err
	}
	return mounts.RemoveAll(RunDir(dataDir))
}
