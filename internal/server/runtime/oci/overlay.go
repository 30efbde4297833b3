package oci

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
)

// MountRoot mounts the layers beneath a fresh writable one, all in dir.
func MountRoot(dir string, layers []string) (rootfs string, err error) {
	writable := dir
	if files.OnOverlay(dir) {
		// The kernel takes no writable layer that is itself on an overlay, so this one is kept in memory.
		writable = filepath.Join(dir, "memory")
		if err := os.Mkdir(writable, 0o700); err != nil {
			return "", err
		}
		if err := unix.Mount("tmpfs", writable, "tmpfs", 0, "mode=700"); err != nil {
			return "", fmt.Errorf("mount a tmpfs for the container's writable layer: %w", err)
		}
		// The overlay keeps it for as long as it is mounted itself.
		defer func() { _ = unix.Unmount(writable, unix.MNT_DETACH) }()
	}
	rootfs = filepath.Join(dir, "rootfs")
	upper, work := filepath.Join(writable, "upper"), filepath.Join(writable, "work")
	for _, sub := range []string{rootfs, upper, work} {
		if err := os.Mkdir(sub, 0o700); err != nil {
			return "", err
		}
	}
	// The container's / takes this mode, whatever the umask.
	if err := os.Chmod(upper, 0o755); err != nil {
		return "", err
	}

	// Naming directories by descriptor fits many layers into the one page of
	// options, and keeps a comma or colon in a path from being read as syntax.
	var names []string
	for _, path := range slices.Concat(layers, []string{upper, work}) {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", fmt.Errorf("open the image's layer %s: %w", path, err)
		}
		defer unix.Close(fd)
		names = append(names, fmt.Sprintf("/proc/self/fd/%d", fd))
	}
	slices.Reverse(names)
	options := fmt.Sprintf("workdir=%s,upperdir=%s,lowerdir=%s,index=off",
		names[0], names[1], strings.Join(names[2:], ":"))
	if inUserNamespace() {
		options += ",userxattr"
	}

	// The writable layer dies with its container, so it need never reach the disk.
	// Without volatile (Linux 5.10), each unmount would sync the whole file system.
	if err = unix.Mount("overlay", rootfs, "overlay", 0, options+",volatile"); errors.Is(err, unix.EINVAL) {
		err = unix.Mount("overlay", rootfs, "overlay", 0, options)
	}
	switch {
	case errors.Is(err, unix.EINVAL):
		return "",
			fmt.Errorf("mount the image with overlay: %w; the data directory (for a drill, TMPDIR) and the image "+
				"store must be on a local file system such as ext4, xfs or btrfs, not on NFS", err)
	case errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENODEV):
		return "",
			fmt.Errorf("mount the image with overlay: %w; that needs the kernel's overlay module and, without root, "+
				"Linux 5.11 or later", err)
	case err != nil:
		return "", fmt.Errorf("mount the image with overlay: %w", err)
	}
	return rootfs, nil
}
