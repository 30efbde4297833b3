package boot

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// mountKernelFiles mounts /proc, /sys and /dev.
func (in Input) mountKernelFiles(root string) error {
	if err := mount("proc", root+"/proc", "proc", inert, ""); err != nil {
		return err
	}
	// Without root, a new sysfs is refused if the host hides parts of its own.
	if mount("sysfs", root+"/sys", "sysfs", inert|unix.MS_RDONLY, "") != nil {
		if err := bindReadOnly("/sys", root+"/sys"); err != nil {
			return err
		}
	}
	if err := errors.Join(in.showCgroup(root+"/sys/fs/cgroup"), in.mountDevices(root+"/dev")); err != nil ||
		in.Privileged {
		return err
	}
	for _, path := range confine.ReadOnlyPaths {
		if err := bindReadOnly(root+path, root+path); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	for _, path := range confine.MaskedPaths {
		if err := cover(root + path); err != nil {
			return err
		}
	}
	return nil
}

// showCgroup lets programs that size themselves by their limits read them.
func (in Input) showCgroup(dir string) error {
	switch {
	case len(in.Cgroup.Dirs) == 0:
		return nil
	case in.Cgroup.V2:
		return bindReadOnly(in.Cgroup.Dirs[cgroup.Freezer], dir)
	}
	if err := mount("cgroup", dir, "tmpfs", inert, "mode=755"); err != nil {
		return err
	}
	for controller, source := range in.Cgroup.Dirs {
		target := dir + "/" + string(controller)
		if err := errors.Join(os.Mkdir(target, 0o755), bind(source, target)); err != nil {
			return err
		}
	}
	return setAttributes(dir, unix.AT_RECURSIVE, unix.MOUNT_ATTR_RDONLY)
}

func (in Input) mountDevices(dev string) error {
	if err := mount("dev", dev, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755,size=64m"); err != nil {
		return err
	}
	errs := []error{
		os.Mkdir(dev+"/pts", 0o755),
		mount("devpts", dev+"/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"),
		os.Mkdir(dev+"/mqueue", 0o755),
	}
	_ = mount("mqueue", dev+"/mqueue", "mqueue", inert, "") // a kernel may lack it
	for name, target := range map[string]string{
		"ptmx":   "pts/ptmx",
		"fd":     "/proc/self/fd",
		"stdin":  "/proc/self/fd/0",
		"stdout": "/proc/self/fd/1",
		"stderr": "/proc/self/fd/2",
	} {
		errs = append(errs, os.Symlink(target, dev+"/"+name))
	}
	for _, name := range in.devices() {
		point := mountPoint{path: "/" + name, isDir: name == "net"}
		// A read-only mount stops chmod from changing the host's device node. Writes still work.
		errs = append(errs, point.create(dev), bindReadOnly("/dev/"+name, dev+point.path))
	}
	return errors.Join(errs...)
}

// devices lists what the container gets of the host's /dev.
func (in Input) devices() []string {
	if !in.Privileged {
		return []string{"null", "zero", "full", "random", "urandom", "tty"}
	}
	var names []string
	entries, _ := os.ReadDir("/dev")
	for _, entry := range entries {
		name := entry.Name()
		shared := entry.Type()&os.ModeDevice != 0 && name != "ptmx" && name != "console"
		if shared || name == "net" {
			names = append(names, name)
		}
	}
	return names
}
