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
	"os"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

// Warn is told of each thing that a backup or a restore leaves out. The message may hold a workload's text.
type Warn func(message string)

// Write archives a cluster, running or not. The objects are those of one
// instant; claims are read file by file while their pods run.
func Write(ctx context.Context, w io.Writer, dir cluster.Dir, claims bool, warn Warn) error {
	if !dir.Exists() {
		return fmt.Errorf("there is no cluster in %s", dir)
	}
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return err
	}
	defer root.Close()
	storeFile, err := readStore(ctx, dir)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	warnOfOmittedStorage(storeFile, dir, claims, warn)

	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	files := &treeWriter{archive: archive, root: root, warn: warn, firstNames: map[inode]string{}}
	if err := files.addTree(cluster.SettingsFile); err != nil {
		return err
	}
	if err := addStore(archive, storeFile); err != nil {
		return err
	}
	if err := files.addTree(cluster.KeysDir); err != nil {
		return err
	}
	if claims {
		if err := files.addTree(cluster.VolumesDir); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func readStore(ctx context.Context, dir cluster.Dir) ([]byte, error) {
	running, err := cluster.Find(dir)
	if errors.Is(err, cluster.ErrNotRunning) {
		return os.ReadFile(dir.Store())
	}
	if err != nil {
		return nil, err
	}
	return running.Client.CoreV1().RESTClient().Get().AbsPath(cluster.BackupPath).DoRaw(ctx)
}

func addStore(archive *tar.Writer, content []byte) error {
	header := &tar.Header{
		Name: cluster.StoreFile, Mode: 0o600, Size: int64(len(content)), Uid: os.Getuid(), Gid: os.Getgid(),
		ModTime: time.Now(),
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}
