package driver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// finalMounts resolves subpaths, adds what the pod shares, and puts parents first.
func finalMounts(requested []runtime.Mount, podDir, containerDir string) ([]runtime.Mount, error) {
	final := slices.Clone(requested)
	for i := range final {
		mount := &final[i]
		mount.Destination = filepath.Join("/", mount.Destination)
		if mount.SubPath == "" {
			continue
		}
		pinned := filepath.Join(containerDir, "subpath-"+strconv.Itoa(i))
		if err := pinSubPath(mount.Source, mount.SubPath, pinned); err != nil {
			return nil, fmt.Errorf("subPath %q of the volume at %s: %w", mount.SubPath, mount.Destination, err)
		}
		mount.Source, mount.SubPath = pinned, ""
	}
	for destination, name := range map[string]string{"/dev/shm": sharedMemoryName, "/etc/hostname": hostnameName} {
		if !slices.ContainsFunc(final, func(m runtime.Mount) bool { return m.Destination == destination }) {
			final = append(final, runtime.Mount{Source: filepath.Join(podDir, name), Destination: destination})
		}
	}
	slices.SortStableFunc(final, func(a, b runtime.Mount) int { return strings.Compare(a.Destination, b.Destination) })
	return final, nil
}

// pinSubPath mounts a path inside a volume at pinned. It goes by descriptors,
// so a container that swaps a symlink meanwhile gains nothing.
func pinSubPath(volume, subPath, pinned string) error {
	root, err := os.Open(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	place, err := openBelow(root, subPath, unix.RESOLVE_BENEATH)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeSubPath(root, subPath); err == nil {
			place, err = openBelow(root, subPath, unix.RESOLVE_BENEATH)
		}
	}
	if errors.Is(err, unix.EXDEV) {
		return errors.New("it leads out of the volume")
	} else if err != nil {
		return err
	}
	defer place.Close()
	info, err := place.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(pinned, 0o700)
	} else {
		err = os.WriteFile(pinned, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(descriptorPath(place), pinned, "", unix.MS_BIND|unix.MS_REC, ""))
}

// makeSubPath creates missing directories with the mode of the volume.
func makeSubPath(root *os.File, subPath string) error {
	var volume unix.Stat_t
	if err := unix.Fstat(int(root.Fd()), &volume); err != nil {
		return err
	}
	path := "."
	for name := range strings.SplitSeq(filepath.Clean(subPath), "/") {
		parent, err := openBelow(root, path, unix.RESOLVE_BENEATH)
		if err != nil {
			return err
		}
		err = unix.Mkdirat(int(parent.Fd()), name, 0o700)
		parent.Close()
		path += "/" + name
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		created, err := openBelow(root, path, unix.RESOLVE_BENEATH)
		if err != nil {
			return err
		}
		err = unix.Chmod(descriptorPath(created), volume.Mode&0o7777)
		created.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// openBelow resolves a path without leaving root, and without opening the file itself.
func openBelow(root *os.File, path string, resolve uint64) (*os.File, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_NO_MAGICLINKS}
	for tries := 0; ; tries++ {
		fd, err := unix.Openat2(int(root.Fd()), path, &how)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		// A rename or mount anywhere on the machine can interrupt the walk.
		if !errors.Is(err, unix.EAGAIN) || tries == 100 {
			return nil, err
		}
	}
}

func descriptorPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }
