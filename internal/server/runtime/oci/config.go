package oci

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
)

const (
	// specVersion is the oldest that has all we use. Older crun refuses versions that it does not know.
	specVersion = "1.0.2"
	// maxOpenFiles caps RLIMIT_NOFILE, since some programs loop over every possible descriptor.
	maxOpenFiles = 1 << 20
)

// newConfig is a bundle's config.json. It sets no limits: the driver has put them on the cgroup.
func newConfig(plan driver.Plan, process confine.Process, rootfs string) (config specs.Spec, err error) {
	security := plan.Spec.Security
	linux := &specs.Linux{Namespaces: namespaces(plan), CgroupsPath: plan.Cgroup.OCIPath}
	if plan.Cgroup.OCIPath != "" && !inUserNamespace() { // a user namespace can neither make devices nor filter them
		linux.Resources = &specs.LinuxResources{
			Devices: []specs.LinuxDeviceCgroup{{Allow: security.Privileged, Access: "rwm"}},
		}
	}
	if security.Privileged {
		linux.Devices = hostDevices()
	} else {
		linux.MaskedPaths, linux.ReadonlyPaths = confine.MaskedPaths, confine.ReadOnlyPaths
	}
	if process.Seccomp {
		linux.Seccomp, err = confine.RuntimeDefault(process.Capabilities)
	}
	return specs.Spec{
		Version: specVersion,
		Root:    &specs.Root{Path: rootfs, Readonly: security.ReadOnlyRoot},
		Process: newProcess(process, plan.Spec.TTY),
		Mounts:  mounts(plan),
		Linux:   linux,
	}, err
}

func newProcess(process confine.Process, terminal bool) *specs.Process {
	granted := process.Capabilities
	config := &specs.Process{
		Terminal: terminal, Args: process.Argv, Env: process.Env, Cwd: filepath.Join("/", process.Dir),
		User:            specs.User{UID: process.UID, GID: process.GID, AdditionalGids: process.Groups},
		Capabilities:    &specs.LinuxCapabilities{Bounding: granted, Effective: granted, Permitted: granted},
		NoNewPrivileges: process.NoNewPrivileges,
	}
	if hasSingleID() {
		config.User.AdditionalGids = nil // setgroups is forbidden there
	}
	// Servers expect more than a login shell's 1024.
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		limit := min(files.Max, maxOpenFiles)
		config.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: limit, Hard: limit}}
	}
	return config
}

func namespaces(plan driver.Plan) []specs.LinuxNamespace {
	list := []specs.LinuxNamespace{
		{Type: specs.MountNamespace},
		{Type: specs.PIDNamespace, Path: plan.Namespaces.PID},
		{Type: specs.NetworkNamespace, Path: plan.Namespaces.Net},
		{Type: specs.IPCNamespace, Path: plan.Namespaces.IPC},
		{Type: specs.UTSNamespace, Path: plan.Namespaces.UTS},
	}
	// In v2 this is how a program finds its own limits at /sys/fs/cgroup.
	if plan.Cgroup.V2 {
		list = append(list, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	return list
}

func mounts(plan driver.Plan) []specs.Mount {
	kernel := func(destination, kind, options string) specs.Mount {
		return specs.Mount{Destination: destination, Type: kind, Source: kind, Options: strings.Split(options, ",")}
	}
	access, terminals := "ro", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620"
	if plan.Spec.Security.Privileged {
		access = "rw"
	}
	if !hasSingleID() {
		terminals += ",gid=5"
	}
	list := []specs.Mount{
		kernel("/proc", "proc", "nosuid,noexec,nodev"),
		kernel("/dev", "tmpfs", "nosuid,strictatime,mode=755,size=65536k"),
		kernel("/dev/pts", "devpts", terminals),
		kernel("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"),
		kernel("/sys", "sysfs", "nosuid,noexec,nodev,"+access),
	}
	if plan.Cgroup.OCIPath != "" {
		list = append(list, kernel("/sys/fs/cgroup", "cgroup", "nosuid,noexec,nodev,relatime,"+access))
	}
	// A volume at /dev or /sys takes the place of ours, and of those below it.
	list = slices.DeleteFunc(list, func(m specs.Mount) bool {
		return slices.ContainsFunc(plan.Mounts, func(volume runtime.Mount) bool {
			return strings.HasPrefix(m.Destination+"/", volume.Destination+"/")
		})
	})
	for _, volume := range plan.Mounts {
		options := []string{"rbind", "rprivate"}
		if volume.ReadOnly {
			options = append(options, "ro")
		}
		if volume.Source == plan.SharedMemory {
			options = append(options, "nosuid", "nodev", "noexec") // crun drops those of the source
		}
		list = append(list, specs.Mount{
			Destination: volume.Destination, Type: "bind", Source: volume.Source, Options: options,
		})
	}
	return list
}

// hostDevices lists what a privileged container gets, less what each container has its own of.
func hostDevices() (devices []specs.LinuxDevice) {
	own := []string{"/dev/pts", "/dev/ptmx", "/dev/shm", "/dev/mqueue", "/dev/console"}
	_ = filepath.WalkDir("/dev", func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		switch {
		case err != nil: // out of this user's reach
		case slices.Contains(own, path):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.Type()&fs.ModeDevice != 0 && unix.Lstat(path, &stat) == nil:
			device := specs.LinuxDevice{
				Path: path, Type: "b", Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev)),
				FileMode: new(fs.FileMode(stat.Mode).Perm()), UID: &stat.Uid, GID: &stat.Gid,
			}
			if entry.Type()&fs.ModeCharDevice != 0 {
				device.Type = "c"
			}
			devices = append(devices, device)
		}
		return nil
	})
	return devices
}
