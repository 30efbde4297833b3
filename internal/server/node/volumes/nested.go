package volumes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// makeMountPoints gives mounts inside a projected volume something to be mounted on.
// The runtime cannot: by then the volume is read-only.
func (s *Set) makeMountPoints(mounts []runtime.Mount) error {
	for _, outer := range mounts {
		if filepath.Dir(outer.Source) != filepath.Join(s.memory, projected) {
			continue
		}
		for _, inner := range mounts {
			if below, nested := strings.CutPrefix(inner.Destination, outer.Destination+"/"); nested {
				if err := makeMountPoint(outer.Source, filepath.Join(outer.SubPath, below), inner); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func makeMountPoint(volume, path string, mount runtime.Mount) error {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A subPath that is not there yet will be a directory.
	if source, err := os.Stat(filepath.Join(mount.Source, mount.SubPath)); err != nil || source.IsDir() {
		return root.MkdirAll(path, 0o755)
	}
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return root.WriteFile(path, nil, 0o644)
}
