package volumes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// current is the symlink through which all of a volume's files are reached, so that one
// rename changes them together. Programs that reload their configuration watch for this name.
const current = "..data"

type file struct {
	data []byte
	mode fs.FileMode
}

// payload is a volume's files by path.
type payload map[string]file

// publish makes dir hold the payload, and does nothing if it already does.
// prepare sees the new files before any container can.
func (p payload) publish(dir string, prepare func(dir string) error) error {
	digest := p.digest()
	version, _ := os.Readlink(filepath.Join(dir, current))
	if !strings.HasSuffix(version, digest) {
		version = time.Now().UTC().Format("..2006_01_02_15_04_05.") + digest
		if err := errors.Join(makeDir(dir, 0o755), p.write(filepath.Join(dir, version))); err != nil {
			return err
		}
		draft := filepath.Join(dir, current+"_tmp")
		if err := errors.Join(prepare(dir), os.RemoveAll(draft), os.Symlink(version, draft)); err != nil {
			return err
		}
		if err := os.Rename(draft, filepath.Join(dir, current)); err != nil {
			return err
		}
	}
	return p.link(dir, version)
}

func (p payload) digest() string {
	hash := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(hash, "%q %o %d\n", path, p[path].mode, len(p[path].data))
		hash.Write(p[path].data)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

func (p payload) write(dir string) error {
	if err := errors.Join(os.RemoveAll(dir), makeDir(dir, 0o755)); err != nil {
		return err
	}
	for path, f := range p {
		if !filepath.IsLocal(path) || strings.HasPrefix(path, "..") {
			return fmt.Errorf("invalid path %q: it must stay inside the volume and not start with '..'", path)
		}
		parent := dir
		for part := range strings.SplitSeq(filepath.Dir(path), "/") {
			parent = filepath.Join(parent, part)
			if err := makeDir(parent, 0o755); err != nil {
				return err
			}
		}
		if err := writeFile(filepath.Join(dir, path), f.data, f.mode); err != nil {
			return err
		}
	}
	return nil
}

// link gives each top-level name its symlink, and clears away old names and versions.
// Anything else is a mount point of a volume nested in this one, and stays.
func (p payload) link(dir, version string) error {
	wanted := map[string]bool{current: true, version: true}
	for path := range p {
		top, _, _ := strings.Cut(path, "/")
		wanted[top] = true
	}
	entries, err := os.ReadDir(dir)
	errs := []error{err}
	for _, entry := range entries {
		name := entry.Name()
		isOurs := entry.Type() == fs.ModeSymlink || strings.HasPrefix(name, "..")
		if isOurs && !wanted[name] {
			errs = append(errs, os.RemoveAll(filepath.Join(dir, name)))
		}
		delete(wanted, name)
	}
	for name := range wanted {
		errs = append(errs, os.Symlink(filepath.Join(current, name), filepath.Join(dir, name)))
	}
	return errors.Join(errs...)
}
