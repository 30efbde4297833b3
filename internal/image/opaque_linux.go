package image

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Overlay keeps its marks in trusted attributes, or in user ones when mounted in a user namespace.
const trustedOverlay, userOverlay = "trusted.overlay.", "user.overlay."

// markOpaque makes a directory hide what lower layers hold in it.
func markOpaque(dir string) error {
	err := unix.Lsetxattr(dir, trustedOverlay+"opaque", []byte("y"), 0)
	if errors.Is(err, unix.EPERM) {
		err = unix.Lsetxattr(dir, userOverlay+"opaque", []byte("y"), 0)
	}
	if errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("the image store's file system has no extended attributes; set %s to a directory on ext4, "+
			"xfs or btrfs: %w", DirVariable, err)
	}
	return err
}

func isOpaque(dir string) bool {
	for _, prefix := range []string{trustedOverlay, userOverlay} {
		if _, err := unix.Lgetxattr(dir, prefix+"opaque", nil); err == nil {
			return true
		}
	}
	return false
}
