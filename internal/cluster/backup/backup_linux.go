// Package backup copies a data directory to an archive and back.
//
// An archive is a gzipped tar of the directory's own files: cluster.json (which
// carries the format version), store.db, pki/ and, on request, volumes/.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

// Write archives a cluster, running or not. The objects are those of one
// instant; claims are read file by file while their pods run.
func Write(ctx context.Context, w io.Writer, dir cluster.Dir, claims bool) error {
	if !dir.Exists() {
		return fmt.Errorf("there is no cluster in %s", dir)
	}
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return err
	}
	defer root.Close()
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	if err := addTree(archive, root, cluster.SettingsFile); err != nil {
		return err
	}
	if err := addStore(ctx, archive, root, dir); err != nil {
		return err
	}
	if err := addTree(archive, root, cluster.KeysDir); err != nil {
		return err
	}
	if claims {
		if err := addTree(archive, root, cluster.VolumesDir); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func addStore(ctx context.Context, archive *tar.Writer, root *os.Root, dir cluster.Dir) error {
	running, err := cluster.Find(dir)
	if errors.Is(err, cluster.ErrNotRunning) {
		return addEntry(archive, root, cluster.StoreFile) // addTree would pass over a missing one
	}
	if err != nil {
		return err
	}
	data, err := running.Client.CoreV1().RESTClient().Get().AbsPath(cluster.BackupPath).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	header := &tar.Header{
		Name: cluster.StoreFile, Mode: 0o600, Size: int64(len(data)), Uid: os.Getuid(), Gid: os.Getgid(),
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}

// addTree passes over sockets, pipes and devices, and over what is deleted while it walks.
func addTree(archive *tar.Writer, root *os.Root, top string) error {
	return fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 {
			err = addEntry(archive, root, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func addEntry(archive *tar.Writer, root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	var target string
	var content *os.File
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err = root.Readlink(name)
	} else if info.Mode().IsRegular() {
		if content, err = root.Open(name); err == nil {
			defer content.Close()
		}
	}
	if err != nil {
		return err
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name, header.Uname, header.Gname = name, "", ""
	if err := archive.WriteHeader(header); err != nil || content == nil {
		return err
	}
	if _, err := io.CopyN(archive, content, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was being copied; stop the pod that writes it, or try again",
			filepath.Join(root.Name(), name))
	} else if err != nil {
		return err
	}
	return nil
}
