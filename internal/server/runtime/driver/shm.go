package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A pod's /dev/shm is a tmpfs that its containers share. Every launch copies and reads the whole mount table, so the
// keeper holds it as a detached mount, which is in the table only during a launch. Linux before 6.15 cannot
// bind such a mount, and there it stays in the table.

const sharedMemoryMode, sharedMemorySize = "1777", "64m"

// bindsDetachedMounts is set once the kernel has done so.
var bindsDetachedMounts atomic.Bool

func (d *Driver) sharedMemoryDir(uid string) string {
	return filepath.Join(d.podDir(uid), sharedMemoryName)
}

// createSharedMemory returns the detached mount, or nil if it has mounted the tmpfs on dir.
func createSharedMemory(dir string) (*os.File, error) {
	_ = unix.Unmount(dir, unix.MNT_DETACH) // a failed attempt's, so that retries do not pile up
	if detached, err := newDetachedTmpfs(); err == nil {
		return detached, nil
	}
	err := unix.Mount("shm", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC,
		"mode="+sharedMemoryMode+",size="+sharedMemorySize)
	if err != nil {
		return nil, fmt.Errorf("mount the pod's /dev/shm: %w", err)
	}
	return nil, nil
}

// newDetachedTmpfs fails on a kernel that could not bind the result.
func newDetachedTmpfs() (*os.File, error) {
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	err = errors.Join(
		unix.FsconfigSetString(config, "source", "shm"),
		unix.FsconfigSetString(config, "mode", sharedMemoryMode),
		unix.FsconfigSetString(config, "size", sharedMemorySize),
		unix.FsconfigCreate(config),
	)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC,
		unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return nil, err
	}
	detached := os.NewFile(uintptr(fd), sharedMemoryName)
	if !bindsDetachedMounts.Load() {
		trial, err := cloneMount(descriptorPath(detached))
		if err != nil {
			return nil, errors.Join(err, detached.Close())
		}
		unix.Close(trial)
		bindsDetachedMounts.Store(true)
	}
	return detached, nil
}

func cloneMount(path string) (int, error) {
	return unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
}

// showSharedMemory mounts the pod's /dev/shm in its directory until hide is called. It needs the pod's lock.
func (d *Driver) showSharedMemory(s *sandbox) (hide func(), err error) {
	if s.sharedMemory == "" {
		return func() {}, nil
	}
	dir := d.sharedMemoryDir(s.PodUID)
	clone, err := cloneMount(s.sharedMemory)
	if err == nil {
		defer unix.Close(clone)
		err = unix.MoveMount(clone, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return nil, fmt.Errorf("mount the pod's /dev/shm: %w", err)
	}
	return func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }, nil // or else it goes with the pod
}
