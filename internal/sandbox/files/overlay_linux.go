package files

import "golang.org/x/sys/unix"

// OnOverlay reports whether a path is on overlayfs, as the root of a container usually is.
func OnOverlay(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Type == unix.OVERLAYFS_SUPER_MAGIC
}
