package image

import (
	"archive/tar"
	"io"
	"os"
	"path"
)

// A store on overlayfs cannot hold whiteouts, which that file system keeps for itself. There an image's layers
// are merged into one directory, and what a layer hides is deleted.

// mergedSuffix ends the key of such a directory.
const mergedSuffix = "-merged"

// unpackOver is unpack into a directory that already holds the layers below.
func unpackOver(archive io.Reader, dir string, owners bool, limit int64) (int64, error) {
	u := newUnpacker(dir, nil, owners, limit)
	u.written = map[string]bool{}
	return u.run(archive)
}

func (u *unpacker) isMerging() bool { return u.written != nil }

func (u *unpacker) noteWritten(header *tar.Header, name string) {
	isDevice := header.Typeflag == tar.TypeChar || header.Typeflag == tar.TypeBlock
	if u.isMerging() && !isDevice {
		u.written[name] = true
	}
}

// deleteLower deletes what the layers below put at name, and keeps what this layer did.
func (u *unpacker) deleteLower(name string) error {
	switch {
	case u.dirs[name] != nil:
		return u.deleteLowerIn(name)
	case u.written[name]:
		return nil
	default:
		return u.remove(name)
	}
}

func (u *unpacker) deleteLowerIn(dir string) error {
	entries, err := os.ReadDir(u.dir + dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := u.deleteLower(path.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}
