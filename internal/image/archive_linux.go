package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	maxArchiveEntries = 100_000
	maxArchiveLinks   = 8
)

// archive is a source backed by a tar file. Its entries are read in place and never extracted.
type archive struct {
	file    *os.File
	spooled bool
	entries map[string]archiveEntry
	blobs   map[v1.Hash]string // files whose names do not give their digests
}

type archiveEntry struct {
	offset, size int64
	link         string
}

// openArchive copies a pipe or a compressed file into dir first, since manifests come last.
func openArchive(ctx context.Context, r io.Reader, dir string, limit int64) (*archive, error) {
	a := &archive{entries: map[string]archiveEntry{}, blobs: map[v1.Hash]string{}}
	if file, ok := r.(*os.File); ok && isPlainTar(file) {
		a.file = file
	} else if err := a.spool(cancelable{ctx, r}, dir, limit); err != nil {
		a.close()
		return nil, err
	}
	if err := a.scan(); err != nil {
		a.close()
		return nil, fmt.Errorf("it is not a whole tar archive; make one with `docker save`: %w", err)
	}
	return a, nil
}

func isPlainTar(file *os.File) bool {
	const magic, magicOffset = "ustar", 257
	found := make([]byte, len(magic))
	_, err := file.ReadAt(found, magicOffset)
	return err == nil && string(found) == magic
}

func (a *archive) spool(r io.Reader, dir string, limit int64) error {
	content, err := decompress(r)
	if err != nil {
		return err
	}
	defer content.Close()
	if a.file, err = unnamedFile(dir); err != nil {
		return err
	}
	a.spooled = true
	size, err := io.Copy(a.file, io.LimitReader(content, limit+1))
	if size > limit {
		return errTooLarge
	}
	return withoutPath(err)
}

func (a *archive) close() {
	if a.spooled {
		a.file.Close()
	}
}

func (a *archive) scan() error {
	info, err := a.file.Stat()
	if err != nil {
		return err
	}
	content := io.NewSectionReader(a.file, 0, info.Size())
	entries := tar.NewReader(content)
	for range maxArchiveEntries {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		name := path.Join("/", header.Name)
		switch header.Typeflag {
		case tar.TypeReg:
			offset, err := content.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			a.entries[name] = archiveEntry{offset: offset, size: header.Size}
		case tar.TypeSymlink: // how `docker save` writes a layer that it has written already
			a.entries[name] = archiveEntry{link: path.Join(path.Dir(name), header.Linkname)}
		case tar.TypeLink:
			a.entries[name] = archiveEntry{link: header.Linkname}
		}
	}
	return fmt.Errorf("it has more than %d entries", maxArchiveEntries)
}

func (a *archive) has(name string) bool {
	_, err := a.open(name)
	return err == nil
}

func (a *archive) open(name string) (io.ReadCloser, error) {
	target := name
	for range maxArchiveLinks {
		entry, ok := a.entries[path.Join("/", target)]
		if !ok {
			break
		}
		target = entry.link
		if target == "" {
			return io.NopCloser(io.NewSectionReader(a.file, entry.offset, entry.size)), nil
		}
	}
	return nil, fmt.Errorf("the archive lacks %q", name)
}

func (a *archive) read(name string) ([]byte, error) {
	r, err := a.open(name)
	if err != nil {
		return nil, err
	}
	return readMetadata(r)
}

// describe gives a file a digest, by which blob finds it from then on.
func (a *archive) describe(ctx context.Context, name string, mediaType types.MediaType) (v1.Descriptor, error) {
	r, err := a.open(name)
	if err != nil {
		return v1.Descriptor{}, err
	}
	digest, size, err := v1.SHA256(cancelable{ctx, r})
	a.blobs[digest] = name
	return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: size}, err
}

func (a *archive) blob(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
	if name, ok := a.blobs[digest]; ok {
		return a.open(name)
	}
	return a.open(path.Join("blobs", digest.Algorithm, digest.Hex))
}

func (a *archive) manifest(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return a.blob(ctx, digest)
}
