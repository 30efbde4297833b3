package boot

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
)

// systemView shows directories of the host read-only, with mount points added.
type systemView struct {
	root       string
	hostMounts []string
	// layer is a scratch directory that holds the mount points.
	layer string
}

func mountSystemDirs(root string, dirs, hostMounts []string, points []mountPoint) error {
	view := systemView{root: root, hostMounts: hostMounts, layer: "points"}
	if err := os.Mkdir(view.layer, 0o700); err != nil {
		return err
	}
	if err := mount("points", view.layer, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	missing := slices.DeleteFunc(points, func(p mountPoint) bool {
		// A mount on one of the host's files would be lost when the host replaces it.
		info, err := os.Stat(p.path)
		inSystem := slices.ContainsFunc(dirs, func(dir string) bool { return mounts.Within(p.path, dir) })
		usable := p.isDir && err == nil && info.IsDir() && !hasLinks(p.path)
		return usable || !inSystem
	})
	for _, dir := range dirs {
		info, err := os.Lstat(dir)
		if err != nil {
			continue
		}
		if err := view.showEntry(dir, info.Mode().Type(), missing); err != nil {
			return fmt.Errorf("show the host's %s: %w", dir, err)
		}
	}
	return nil
}

func hasLinks(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return err != nil || resolved != path
}

// showEntry shows one entry of a host directory, unless a mount point replaces it.
func (v systemView) showEntry(path string, kind fs.FileMode, missing []mountPoint) error {
	missing = slices.DeleteFunc(slices.Clone(missing), func(p mountPoint) bool { return !mounts.Within(p.path, path) })
	target := v.root + path
	switch {
	case slices.ContainsFunc(missing, func(p mountPoint) bool { return p.path == path }), len(missing) > 0 &&
		!kind.IsDir():
		return nil
	case kind == fs.ModeSymlink:
		link, err := os.Readlink(path)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	}
	if err := (mountPoint{path, kind.IsDir()}).create(v.root); err != nil {
		return err
	}
	if len(missing) == 0 {
		return bindReadOnly(path, target)
	}
	// Overlay would leave out the mounts below path, or refuse because of them.
	hasMounts := slices.ContainsFunc(v.hostMounts, func(point string) bool {
		return point != path && mounts.Within(point, path)
	})
	if !hasMounts && v.overlay(path, missing) == nil {
		return nil
	}
	return v.showEntries(path, missing)
}

func (v systemView) overlay(dir string, missing []mountPoint) error {
	for _, point := range missing {
		if err := point.create(v.layer); err != nil {
			return err
		}
	}
	return mount("overlay", v.root+dir, "overlay", unix.MS_RDONLY, "lowerdir="+v.layer+dir+":"+dir)
}

func (v systemView) showEntries(dir string, missing []mountPoint) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if err := mount("system", v.root+dir, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := v.showEntry(filepath.Join(dir, entry.Name()), entry.Type(), missing); err != nil {
			return err
		}
	}
	for _, point := range missing {
		if err := point.create(v.root); err != nil {
			return err
		}
	}
	return setAttributes(v.root+dir, 0, unix.MOUNT_ATTR_RDONLY)
}
