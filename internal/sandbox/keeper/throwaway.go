package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const throwawayPrefix = "evenkeel-throwaway-"

// ThrowawayDir is a temporary data directory. It holds keys and Secrets, so it must not outlive its owner.
// If the owner is killed, a keeper launched with Config.Throwaway deletes it. If both are killed, the next
// NewThrowawayDir does: it takes a directory whose lock is free for one without an owner.
type ThrowawayDir struct {
	Path string
	lock *os.File
}

// NewThrowawayDir makes a directory in TMPDIR, and deletes those of this user that have no owner.
func NewThrowawayDir() (*ThrowawayDir, error) {
	removeOwnerlessDirs()
	for {
		path, err := os.MkdirTemp("", throwawayPrefix)
		if err != nil {
			return nil, fmt.Errorf("%w; point TMPDIR at a directory that you can write to", err)
		}
		dir, err := lockThrowawayDir(path, unix.LOCK_EX)
		if !errors.Is(err, fs.ErrNotExist) { // otherwise another process deleted it before it was locked
			return dir, err
		}
	}
}

// Remove deletes the directory, whose keeper must have ended.
func (d *ThrowawayDir) Remove() error {
	defer d.lock.Close()
	err := Clean(d.Path)
	if errors.Is(err, ErrAlreadyRunning) {
		return err
	}
	return errors.Join(err, RemoveAll(d.Path))
}

func lockThrowawayDir(path string, how int) (*ThrowawayDir, error) {
	lock, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var info unix.Stat_t
	err = unix.Fstat(int(lock.Fd()), &info)
	if err == nil && int(info.Uid) != os.Geteuid() {
		err = fmt.Errorf("%s belongs to another user", path)
	}
	if err == nil {
		err = unix.Flock(int(lock.Fd()), how)
	}
	if err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return &ThrowawayDir{Path: path, lock: lock}, nil
}

// removeOwnerlessDirs leaves what it cannot delete to the next call.
func removeOwnerlessDirs() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), throwawayPrefix) {
			continue
		}
		dir, err := lockThrowawayDir(filepath.Join(os.TempDir(), entry.Name()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			_ = dir.Remove()
		}
	}
}
