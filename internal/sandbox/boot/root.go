package boot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
)

const anyoneMayWrite = fs.ModeSticky | 0o777

// mountPoint is a place that a mount or the working directory needs.
type mountPoint struct {
	path  string
	isDir bool
}

// create makes the mount point below root, unless something is there.
func (p mountPoint) create(root string) error {
	path := root + p.path
	if p.isDir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	return unix.Mknod(path, unix.S_IFREG|0o644, 0)
}

// volume is a Bind whose source has been cloned, to be attached once the
// host's files are out of reach.
type volume struct {
	Bind
	mountPoint
	tree     int
	isDevice bool
}

func (in Input) enterRoot() error {
	// Paths below are relative to Dir, since overlay would read a comma or colon in Dir as syntax.
	const root = "root"
	if err := unix.Chdir(in.Dir); err != nil {
		return err
	}
	volumes, err := in.cloneVolumes()
	if err != nil {
		return err
	}
	points := []mountPoint{{in.Process.Dir, true}}
	for _, v := range volumes {
		points = append(points, v.mountPoint)
	}
	if err := in.createSkeleton(root); err != nil {
		return fmt.Errorf("create the container's root: %w", err)
	}
	if err := mountSystemDirs(root, in.SystemDirs, in.HostMounts, points); err != nil {
		return err
	}
	if err := in.mountKernelFiles(root); err != nil {
		return err
	}
	if err := confine.PivotRoot(root); err != nil {
		return err
	}

	// From here a symlink in a volume can lead nowhere but into the container.
	for _, v := range volumes {
		if err := v.attach(); err != nil {
			return fmt.Errorf("mount %s: %w", v.Destination, err)
		}
	}
	for _, path := range in.Hidden {
		if err := cover(path); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(in.Process.Dir, 0o755); err != nil {
		return fmt.Errorf("create the working directory: %w", err)
	}
	for _, v := range volumes {
		if err := v.restrict(in.Privileged); err != nil {
			return fmt.Errorf("restrict the mount at %s: %w", v.Destination, err)
		}
	}
	// With no device cgroup, nodev is what makes CAP_MKNOD harmless.
	attributes := uint64(unix.MOUNT_ATTR_NODEV)
	if in.ReadOnlyRoot {
		attributes |= unix.MOUNT_ATTR_RDONLY
	}
	return setAttributes("/", 0, attributes)
}

func (in Input) cloneVolumes() ([]volume, error) {
	var volumes []volume
	for _, bind := range in.Binds {
		tree, err := unix.OpenTree(unix.AT_FDCWD, bind.Source,
			unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		var stat unix.Stat_t
		if err == nil {
			err = unix.Fstat(tree, &stat)
		}
		if err != nil {
			return nil, fmt.Errorf("mount %s at %s: %w", bind.Source, bind.Destination, err)
		}
		kind := stat.Mode & unix.S_IFMT
		volumes = append(volumes, volume{
			Bind: bind, tree: tree,
			mountPoint: mountPoint{in.throughSystemLinks(bind.Destination), kind == unix.S_IFDIR},
			isDevice:   kind == unix.S_IFCHR || kind == unix.S_IFBLK || mounts.Within(bind.Source, "/dev"),
		})
	}
	return volumes, nil
}

// throughSystemLinks resolves a top-level link such as /lib to /usr/lib.
func (in Input) throughSystemLinks(path string) string {
	if i := slices.IndexFunc(in.SystemDirs, func(dir string) bool { return mounts.Within(path, dir) }); i >= 0 {
		if resolved, err := filepath.EvalSymlinks(in.SystemDirs[i]); err == nil {
			return resolved + path[len(in.SystemDirs[i]):]
		}
	}
	return path
}

func (v volume) attach() error {
	if err := v.create(""); err != nil {
		return err
	}
	return unix.MoveMount(v.tree, "", unix.AT_FDCWD, v.path, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
}

// restrict comes after all mounts, some of which need a mount point inside this one.
func (v volume) restrict(privileged bool) error {
	var attributes uint64
	if v.ReadOnly {
		attributes |= unix.MOUNT_ATTR_RDONLY
	}
	if !v.isDevice && !privileged {
		attributes |= unix.MOUNT_ATTR_NODEV
	}
	return unix.MountSetattr(v.tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attributes})
}

// createSkeleton makes the directories that programs take for granted.
func (in Input) createSkeleton(root string) error {
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	errs := []error{bind(root, root)}
	for _, dir := range []string{"/dev", "/proc", "/sys", "/root", "/home", "/var", "/var/log"} {
		errs = append(errs, os.Mkdir(root+dir, 0o755))
	}
	for _, dir := range append([]string{"/tmp", "/var/tmp", "/run"}, in.StateDirs...) {
		errs = append(errs, os.MkdirAll(filepath.Dir(root+dir), 0o755), os.Mkdir(root+dir, anyoneMayWrite))
	}
	errs = append(errs, os.Symlink("../run", root+"/var/run"))
	for _, err := range errs {
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s at %s: %w", source, target, err)
	}
	return nil
}

func bind(source, target string) error {
	return mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
}

func bindReadOnly(source, target string) error {
	if err := bind(source, target); err != nil {
		return err
	}
	return setAttributes(target, unix.AT_RECURSIVE, unix.MOUNT_ATTR_RDONLY)
}

func setAttributes(path string, flags uint, attributes uint64) error {
	err := unix.MountSetattr(unix.AT_FDCWD, path, flags, &unix.MountAttr{Attr_set: attributes})
	if errors.Is(err, unix.ENOSYS) {
		return errors.New("the process runtime needs Linux 5.12 or later")
	} else if err != nil {
		return fmt.Errorf("restrict the mount at %s: %w", path, err)
	}
	return nil
}

// cover hides what is at path, if anything is.
func cover(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil
	case info.IsDir():
		return mount("hidden", path, "tmpfs", unix.MS_RDONLY, "mode=755")
	}
	return bindReadOnly(os.DevNull, path)
}
