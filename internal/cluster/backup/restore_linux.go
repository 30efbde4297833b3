package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

// Restore unpacks an archive into a new or empty directory. If it fails, the directory is empty.
func Restore(r io.Reader, dir cluster.Dir, warn Warn) error {
	if dir.Exists() {
		return fmt.Errorf("%s already holds a cluster; restore into a new or empty --data-dir", dir)
	}
	if err := dir.Claim(); err != nil {
		return err
	}
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return err
	}
	defer root.Close()
	err = unpack(r, root, warn)
	if err == nil {
		_, err = dir.Options()
	}
	if err != nil {
		for _, name := range members {
			err = errors.Join(err, root.RemoveAll(name))
		}
		return err
	}
	warnOfMissingStorage(dir, warn)
	return nil
}

var members = []string{cluster.SettingsFile, cluster.StoreFile, cluster.KeysDir, cluster.VolumesDir}

func unpack(r io.Reader, root *os.Root, warn Warn) error {
	compressed, err := gzip.NewReader(r)
	if err != nil {
		return fmt.Errorf("this is not a backup: %w", err)
	}
	archive := tar.NewReader(compressed)
	var dirs []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = unpackEntry(root, header, archive)
		}
		switch {
		case err != nil:
		case header.Typeflag == tar.TypeDir:
			dirs = append(dirs, header)
		case header.Typeflag != tar.TypeLink:
			err = restoreMetadata(root, header, warn)
		}
		if err != nil {
			return fmt.Errorf("unpack the backup: %w", err)
		}
	}
	// Directories come last, since filling one changes its time, and its default ACL would pass to its files.
	for _, header := range slices.Backward(dirs) {
		if err := restoreMetadata(root, header, warn); err != nil {
			return fmt.Errorf("unpack the backup: %w", err)
		}
	}
	// gzip's checksum comes after tar's end.
	if _, err := io.Copy(io.Discard, compressed); err != nil {
		return fmt.Errorf("the backup is damaged: %w", err)
	}
	if _, err := root.Stat(cluster.StoreFile); err != nil {
		return fmt.Errorf("this is not a backup: it has no %s", cluster.StoreFile)
	}
	top, err := root.Open(".")
	if err != nil {
		return err
	}
	defer top.Close()
	return unix.Syncfs(int(top.Fd()))
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := filepath.Clean(header.Name)
	if !belongs(name) {
		return fmt.Errorf("%q is not part of a cluster", header.Name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeFifo:
		return makePipe(root, name)
	case tar.TypeReg:
		return writeFile(root, name, content, header.Size)
	}
	return fmt.Errorf("%q is not a file, a directory, a link or a named pipe", header.Name)
}

func restoreMetadata(root *os.Root, header *tar.Header, warn Warn) error {
	name := filepath.Clean(header.Name)
	// A change of owner clears set-id bits and capabilities, so it comes first.
	if err := root.Lchown(name, header.Uid, header.Gid); err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	if err := writeAttributes(root, name, header.PAXRecords); err != nil {
		warn(fmt.Sprintf("%s lost extended attributes: %v", filepath.Join(root.Name(), name), err))
	}
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
	return errors.Join(root.Chmod(name, mode), root.Chtimes(name, header.ModTime, header.ModTime))
}

func makePipe(root *os.Root, name string) error {
	parent, err := root.OpenFile(filepath.Dir(name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := unix.Mkfifoat(int(parent.Fd()), filepath.Base(name), 0o600); err != nil {
		return &os.PathError{Op: "mkfifo", Path: name, Err: err}
	}
	return nil
}

func belongs(name string) bool {
	for _, member := range members {
		if relative, err := filepath.Rel(member, name); err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}

func writeFile(root *os.Root, name string, content io.Reader, size int64) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(copySparsely(file, content, size), file.Close())
}

// copySparsely leaves a hole for each block of zeros. The archive does not say where the original's holes were.
func copySparsely(file *os.File, content io.Reader, size int64) error {
	var block, zeros [4096]byte
	for offset := int64(0); offset < size; offset += int64(len(block)) {
		data := block[:min(int64(len(block)), size-offset)]
		if _, err := io.ReadFull(content, data); err != nil {
			return err
		}
		if bytes.Equal(data, zeros[:len(data)]) {
			continue
		}
		if _, err := file.WriteAt(data, offset); err != nil {
			return err
		}
	}
	return file.Truncate(size)
}
