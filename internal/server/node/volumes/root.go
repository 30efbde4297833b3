// Package volumes keeps the files of pods: their volumes, and the few files
// that the node gives every container. Whatever may hold a Secret is on tmpfs.
package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/exitfile"
)

// Root holds the files of all pods.
type Root struct {
	disk, memory string
	mounts       bool
}

// Open makes dir ready. With mounts it mounts tmpfs, in the caller's mount
// namespace, unless an earlier call did; without, all files are on disk.
func Open(dir string, mounts bool) (*Root, error) {
	r := &Root{disk: filepath.Join(dir, "pods"), memory: filepath.Join(dir, "memory"), mounts: mounts}
	if err := errors.Join(os.MkdirAll(r.disk, 0o700), os.MkdirAll(r.memory, 0o700)); err != nil {
		return nil, err
	}
	if err := r.mountTmpfs(r.memory, "mode=0700"); err != nil {
		return nil, fmt.Errorf("keep Secrets in memory: %w", err)
	}
	return r, nil
}

// Pods lists the pods that have files.
func (r *Root) Pods() ([]types.UID, error) {
	onDisk, diskErr := os.ReadDir(r.disk)
	inMemory, memoryErr := os.ReadDir(r.memory)
	var uids []types.UID
	for _, entry := range slices.Concat(onDisk, inMemory) {
		uids = append(uids, types.UID(entry.Name()))
	}
	slices.Sort(uids)
	return slices.Compact(uids), errors.Join(diskErr, memoryErr)
}

// Of returns one pod's files, which need not exist yet.
func (r *Root) Of(uid types.UID) *Set {
	return &Set{root: r, disk: filepath.Join(r.disk, string(uid)), memory: filepath.Join(r.memory, string(uid))}
}

// Path is where WriteFile puts a file.
func (s *Set) Path(name string) string { return filepath.Join(s.memory, name) }

// WriteFile atomically writes a small file that lasts as long as the mount namespace.
func (s *Set) WriteFile(name string, data []byte) error {
	draft := s.Path(name + ".new")
	err := writeFile(draft, data, 0o644)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(os.MkdirAll(s.memory, 0o700), writeFile(draft, data, 0o644))
	}
	if err != nil {
		return err
	}
	return os.Rename(draft, s.Path(name))
}

// TerminationLog is the path of the file in which a container may leave its termination message.
// It is on disk, so that a huge message takes no memory.
func (s *Set) TerminationLog(container string, attempt int32) string {
	return filepath.Join(s.disk, fmt.Sprintf("%s.%d.termination", container, attempt))
}

// CreateTerminationLog creates that file, for any user to write, and keeps what it may hold.
func (s *Set) CreateTerminationLog(container string, attempt int32) error {
	if err := os.MkdirAll(s.disk, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(s.TerminationLog(container, attempt), os.O_CREATE|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(0o666), file.Close())
}

// ExitFile is the path of the file in which the keeper records a container's exit.
func (s *Set) ExitFile(container string, attempt int32) string {
	return filepath.Join(s.disk, fmt.Sprintf("%s.%d.exit", container, attempt))
}

// ReserveExitFile creates that file, and keeps what it may hold.
func (s *Set) ReserveExitFile(container string, attempt int32) error {
	if err := os.MkdirAll(s.disk, 0o700); err != nil {
		return err
	}
	return exitfile.Reserve(s.ExitFile(container, attempt))
}

// LastExit returns the latest of a container's recorded exits.
func (s *Set) LastExit(container string) (attempt int32, exit exitfile.Exit, found bool) {
	entries, _ := os.ReadDir(s.disk) // a pod with no directory has recorded nothing
	for _, entry := range entries {
		var number int32
		if _, err := fmt.Sscanf(entry.Name(), container+".%d.exit", &number); err != nil || number < attempt {
			continue
		}
		if recorded, ok := exitfile.Read(s.ExitFile(container, number)); ok {
			attempt, exit, found = number, recorded, true
		}
	}
	return attempt, exit, found
}

// SyncNames makes the existence of the pod's files on disk survive a power failure.
func (s *Set) SyncNames() error {
	for _, path := range []string{s.disk, s.root.disk} {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the pod's files. Claims and host paths are not among them.
func (s *Set) Remove() error {
	mounted, _ := os.ReadDir(filepath.Join(s.memory, memoryDirs))
	var errs []error
	for _, entry := range mounted {
		errs = append(errs, s.root.unmount(filepath.Join(s.memory, memoryDirs, entry.Name())))
	}
	return errors.Join(append(errs, os.RemoveAll(s.memory), os.RemoveAll(s.disk))...)
}

// writeFile is os.WriteFile, whatever the umask.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Chmod(mode), file.Close())
}

// makeDir is os.MkdirAll, with exactly that mode for the last directory if it is new.
func makeDir(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
