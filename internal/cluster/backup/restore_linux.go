package backup

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

// Restore unpacks an archive into a new or empty directory. If it fails, the directory is empty.
func Restore(r io.Reader, dir cluster.Dir) error {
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
	err = unpack(r, root)
	if err == nil {
		_, err = dir.Options()
	}
	if err != nil {
		for _, name := range members {
			err = errors.Join(err, root.RemoveAll(name))
		}
	}
	return err
}

var members = []string{cluster.SettingsFile, cluster.StoreFile, cluster.KeysDir, cluster.VolumesDir}

func unpack(r io.Reader, root *os.Root) error {
	compressed, err := gzip.NewReader(r)
	if err != nil {
		return fmt.Errorf("this is not a backup: %w", err)
	}
	archive := tar.NewReader(compressed)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = unpackEntry(root, header, archive)
		}
		if err != nil {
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

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) (err error) {
	name := filepath.Clean(header.Name)
	if !belongs(name) {
		return fmt.Errorf("%q is not part of a cluster", header.Name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		err = root.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		if err := root.Symlink(header.Linkname, name); err != nil {
			return err
		}
		return root.Lchown(name, header.Uid, header.Gid)
	case tar.TypeReg:
		err = writeFile(root, name, content)
	default:
		err = fmt.Errorf("%q is not a file, a directory or a link", header.Name)
	}
	if err != nil {
		return err
	}
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
	return errors.Join(root.Lchown(name, header.Uid, header.Gid),
		root.Chmod(name, mode), root.Chtimes(name, header.ModTime, header.ModTime))
}

func belongs(name string) bool {
	for _, member := range members {
		if relative, err := filepath.Rel(member, name); err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}

func writeFile(root *os.Root, name string, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
