package backup

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// treeWriter archives files of a data directory, and warns of each that it cannot copy faithfully.
type treeWriter struct {
	archive *tar.Writer
	root    *os.Root
	warn    Warn
	// firstNames has the name under which each file with several hard links was archived.
	firstNames map[inode]string
}

type inode struct{ device, number uint64 }

// addTree archives name, if it exists, and all below it.
func (w *treeWriter) addTree(name string) error {
	if _, err := w.root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return w.add(name)
}

func (w *treeWriter) add(name string) error {
	err := w.addEntry(name)
	if errors.Is(err, fs.ErrNotExist) {
		w.warn(fmt.Sprintf("%s is not in the backup: it was deleted or renamed meanwhile", w.fullPath(name)))
		return nil
	}
	return err
}

func (w *treeWriter) fullPath(name string) string { return filepath.Join(w.root.Name(), name) }

func (w *treeWriter) addEntry(name string) error {
	info, err := w.root.Lstat(name)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case 0, fs.ModeDir:
		return w.addOpened(name)
	case fs.ModeNamedPipe:
		return w.writeHeader(name, info, "", nil)
	case fs.ModeSymlink:
		target, err := w.root.Readlink(name)
		if err != nil {
			return err
		}
		// Within a volume, a link belongs to the workload. Above that, it stands in for a directory that was moved.
		if path.Dir(path.Dir(name)) == "." {
			w.warn(fmt.Sprintf("%s is a symbolic link, and the backup holds only the link; copy %s yourself",
				w.fullPath(name), target))
		}
		return w.writeHeader(name, info, target, nil)
	}
	w.warn(fmt.Sprintf("%s is not in the backup: it is a socket or a device", w.fullPath(name)))
	return nil
}

// addOpened archives a directory or a regular file.
func (w *treeWriter) addOpened(name string) error {
	// A pod may have put a named pipe in its place, which would block the open.
	file, err := w.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("read %s: %w", w.fullPath(name), err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if stat := info.Sys().(*syscall.Stat_t); info.Mode().IsRegular() && stat.Nlink > 1 {
		id := inode{stat.Dev, stat.Ino}
		if first, seen := w.firstNames[id]; seen {
			return w.archive.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: first})
		}
		w.firstNames[id] = name
	}
	attributes, err := readAttributes(file)
	if err != nil {
		return fmt.Errorf("read the extended attributes of %s: %w", w.fullPath(name), err)
	}
	if err := w.writeHeader(name, info, "", attributes); err != nil {
		return err
	}
	if info.IsDir() {
		return w.addChildren(name, file)
	}
	return w.addContent(name, file, info)
}

func (w *treeWriter) writeHeader(name string, info fs.FileInfo, linkTarget string, records map[string]string) error {
	header, err := tar.FileInfoHeader(info, linkTarget)
	if err != nil {
		return err
	}
	header.Name, header.Uname, header.Gname, header.PAXRecords = name, "", "", records
	if err := w.archive.WriteHeader(header); err != nil {
		return fmt.Errorf("archive %s: %w", w.fullPath(name), err)
	}
	return nil
}

func (w *treeWriter) addChildren(name string, dir *os.File) error {
	children, err := dir.Readdirnames(-1)
	if err != nil {
		return err
	}
	slices.Sort(children)
	for _, child := range children {
		if err := w.add(path.Join(name, child)); err != nil {
			return err
		}
	}
	return nil
}

func (w *treeWriter) addContent(name string, file *os.File, before fs.FileInfo) error {
	_, err := io.CopyN(w.archive, file, before.Size())
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was being copied; stop the pod that writes it, or try again",
			w.fullPath(name))
	}
	if err != nil {
		return err
	}
	after, err := file.Stat()
	if err != nil {
		return err
	}
	if after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		w.warn(fmt.Sprintf("%s changed while it was being copied, so its copy may be inconsistent", w.fullPath(name)))
	}
	return nil
}
