// Package mounts removes directories that hold mounts.
package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Within reports whether the clean, absolute path is dir or lies below it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// RemoveAll detaches every mount under dir and then deletes dir. If a mount
// stays it deletes nothing, since that mount may show a user's files.
func RemoveAll(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// A table read while it changes can miss a line, so read until it shows none.
	for {
		table, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
		if err != nil {
			return err
		}
		if len(table) == 0 {
			return os.RemoveAll(dir)
		}
		if err := detach(table); err != nil {
			return err
		}
	}
}

// detach fails only if it can detach nothing: one mount takes those below it along.
func detach(table []*mountinfo.Info) (err error) {
	progress := false
	for _, m := range table {
		if cause := unix.Unmount(m.Mountpoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); cause != nil {
			err = fmt.Errorf("unmount %s: %w", m.Mountpoint, cause)
		} else {
			progress = true
		}
	}
	if progress {
		return nil
	}
	return err
}
