// Package files writes files durably, and removes trees that containers have written in.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace leaves either the old file or the whole new one, readable by its owner alone,
// even after a power cut. tempDir must be on the same file system.
func Replace(path string, data []byte, tempDir string) error {
	temp, err := os.CreateTemp(tempDir, ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the changes to a directory's entries durable.
func SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// RemoveTree also removes read-only directories, which stop a user who is not root.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // the second removal reports what still fails
		}
		return nil
	})
	return os.RemoveAll(dir)
}
