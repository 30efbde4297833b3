package image

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
)

// flatSuffix ends the key of a layer that was unpacked without subordinate ids, so that all its
// files have one owner. Such a layer is never mistaken for the real thing once the ids are there.
const flatSuffix = "-flat"

// layerInfo is a layer's layer.json.
type layerInfo struct {
	Parent string `json:"parent,omitempty"`
	Size   int64  `json:"size"`
}

// layerOpener starts to fetch the layers with the given positions, and returns a function that yields each.
type layerOpener func(missing []int) func(position int) (io.ReadCloser, error)

// add unpacks the layers that the store lacks and then records the image under each name.
func (s *Store) add(
	ctx context.Context, w *workDir, c config, p plan, digest v1.Hash, names []Name, fetch layerOpener,
) ([]Image, error) {
	// Replicas start together. The first unpacks, and the others find the layers there.
	turn, err := s.lock(ctx, p.id.String())
	if err != nil {
		return nil, err
	}
	defer turn.Close()

	layers := layersOf(p, w.canChown(), files.OnOverlay(w.path))
	var missing []int
	for _, layer := range layers {
		hold, err := lockDir(s.layerDir(layer.key), unix.LOCK_SH)
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, layer.positions()...)
			continue
		}
		if err != nil {
			return nil, err
		}
		defer hold.Close()
	}

	img := newImage(p, digest)
	open := fetch(missing)
	var lower Rootfs
	for _, layer := range layers {
		key := layer.key
		if slices.Contains(missing, layer.archives[0].position) {
			layer.lower, layer.limit = lower, c.maxImageSize()-img.Size
			hold, err := s.addLayer(ctx, w, layer, open)
			if err != nil {
				return nil, err
			}
			defer hold.Close()
		}
		info, err := s.readLayerInfo(key)
		if err != nil {
			return nil, err
		}
		img.Size += info.Size
		img.Layers = append(img.Layers, filepath.Join("layers", key, "fs"))
		lower = append(lower, filepath.Join(s.layerDir(key), "fs"))
	}
	return s.record(ctx, w, img, names)
}

func newImage(p plan, digest v1.Hash) Image {
	c := p.config.Config
	return Image{
		ID:           p.id.String(),
		Digest:       digest.String(),
		Stored:       time.Now().UTC().Truncate(time.Second),
		Architecture: p.config.Architecture,
		Entrypoint:   c.Entrypoint,
		Cmd:          c.Cmd,
		Env:          c.Env,
		User:         c.User,
		WorkingDir:   c.WorkingDir,
		StopSignal:   c.StopSignal,
		Volumes:      append([]string{}, slices.Sorted(maps.Keys(c.Volumes))...),
	}
}

// layerKeys are chain ids: how a layer unpacks depends on those below it.
func layerKeys(diffIDs []v1.Hash, owners bool) []string {
	var keys []string
	var chain v1.Hash
	for i, diffID := range diffIDs {
		if i == 0 {
			chain = diffID
		} else {
			chain = digestOf([]byte(chain.String() + " " + diffID.String()))
		}
		key := chain.Hex
		if !owners {
			key += flatSuffix
		}
		keys = append(keys, key)
	}
	return keys
}

// canChown is true for root, and in a user namespace that maps subordinate ids.
func (w *workDir) canChown() bool {
	probe := filepath.Join(w.path, "owner")
	defer os.Remove(probe)
	return os.WriteFile(probe, nil, 0o600) == nil && os.Chown(probe, 1, 1) == nil
}

func (s *Store) layerDir(key string) string { return filepath.Join(s.dir, "layers", key) }

func (s *Store) readLayerInfo(key string) (info layerInfo, err error) {
	data, err := os.ReadFile(filepath.Join(s.layerDir(key), "layer.json"))
	if err != nil {
		return info, err
	}
	return info, json.Unmarshal(data, &info)
}

// newLayer is a directory of the store. It is made from one archive, or from all of an image's if they are merged.
type newLayer struct {
	key      string
	archives []layerArchive
	merged   bool
	lower    Rootfs
	owners   bool
	limit    int64
}

// layerArchive is one layer as the image has it.
type layerArchive struct {
	position       int
	digest, diffID v1.Hash
}

func layersOf(p plan, owners, merged bool) (layers []newLayer) {
	var archives []layerArchive
	for i, key := range layerKeys(p.config.RootFS.DiffIDs, owners) {
		archives = append(archives, layerArchive{i, p.layers[i].Digest, p.config.RootFS.DiffIDs[i]})
		if merged {
			layers = []newLayer{{key: key + mergedSuffix, archives: archives, merged: true, owners: owners}}
		} else {
			layers = append(layers, newLayer{key: key, archives: archives[i:], owners: owners})
		}
	}
	return layers
}

func (l newLayer) positions() (positions []int) {
	for _, archive := range l.archives {
		positions = append(positions, archive.position)
	}
	return positions
}

// addLayer unpacks and verifies a layer in a work directory, moves it into place and returns its lock.
func (s *Store) addLayer(
	ctx context.Context, w *workDir, layer newLayer, open func(position int) (io.ReadCloser, error),
) (*os.File, error) {
	dir := filepath.Join(w.path, layer.key)
	// A mirror's attempt at this layer may have left files that failed verification.
	if err := files.RemoveTree(dir); err != nil {
		return nil, err
	}
	if err := layer.fill(ctx, dir, open); err != nil {
		return nil, err
	}
	hold, err := lockDir(dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	// After a power cut, a layer that is in place must be whole.
	if err = unix.Syncfs(int(hold.Fd())); err == nil {
		err = unix.Rename(dir, s.layerDir(layer.key))
	}
	if err == nil {
		return hold, nil
	}
	hold.Close()
	if errors.Is(err, fs.ErrExist) { // another image brought the same layer meanwhile
		return lockDir(s.layerDir(layer.key), unix.LOCK_SH)
	}
	return nil, err
}

func (l newLayer) fill(ctx context.Context, dir string, open func(position int) (io.ReadCloser, error)) error {
	root := filepath.Join(dir, "fs")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	var info layerInfo
	for _, archive := range l.archives {
		var size int64
		blob, err := open(archive.position)
		if err == nil {
			size, err = l.unpackInto(root, cancelable{ctx, blob}, archive.diffID)
			blob.Close()
		}
		if err != nil {
			return fmt.Errorf("layer %s: %w", archive.digest, err)
		}
		info.Size += size
		l.limit -= size
	}
	if len(l.lower) > 0 {
		info.Parent = layerKey(l.lower[len(l.lower)-1])
	}
	data, err := json.Marshal(info)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "layer.json"), data, 0o600)
}

func (l newLayer) unpackInto(root string, blob io.Reader, diffID v1.Hash) (size int64, _ error) {
	archive, err := decompress(blob)
	if err != nil {
		return 0, err
	}
	defer archive.Close()
	hash, err := v1.Hasher(diffID.Algorithm)
	if err != nil {
		return 0, err
	}
	// Headers and padding take no disk space, but are limited too, so that unpacking ends.
	bounded := &io.LimitedReader{R: archive, N: l.limit + maxMetadataSize}
	content := io.TeeReader(bounded, hash)
	if l.merged {
		size, err = unpackOver(content, root, l.owners, l.limit)
	} else {
		size, err = unpack(content, root, l.lower, l.owners, l.limit)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	if bounded.N == 0 {
		return 0, errTooLarge
	}
	if err != nil {
		return 0, err
	}
	if got := (v1.Hash{Algorithm: diffID.Algorithm, Hex: fmt.Sprintf("%x", hash.Sum(nil))}); got != diffID {
		return 0, fmt.Errorf("%w, and the configuration expects %s", corrupt(got), diffID)
	}
	return size, nil
}

func layerKey(layer string) string { return filepath.Base(filepath.Dir(layer)) }

// record writes each name, and its digest as a name too.
func (s *Store) record(ctx context.Context, w *workDir, img Image, names []Name) ([]Image, error) {
	lock, err := s.lock(ctx, recordsLock)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	var recorded []Image
	for _, name := range names {
		img.RepoDigest = name.Repository() + "@" + img.Digest
		var stored Image
		for _, img.Name = range []string{img.RepoDigest, name.String()} {
			if stored, err = s.writeRecord(w, img); err != nil {
				return nil, err
			}
		}
		recorded = append(recorded, stored)
	}
	return recorded, nil
}

// writeRecord writes nothing if nothing is new, which is the usual end of pull policy Always.
func (s *Store) writeRecord(w *workDir, img Image) (Image, error) {
	file := s.recordPath(img.Name)
	if old, err := s.readRecord(file); err == nil && old.Digest == img.Digest && old.Volumes != nil &&
		slices.EqualFunc(old.Layers, img.Layers, func(a, b string) bool { return layerKey(a) == layerKey(b) }) {
		return old, nil
	}
	data, err := json.Marshal(img)
	if err != nil {
		return Image{}, err
	}
	if err := files.Replace(file, data, w.path); err != nil {
		return Image{}, err
	}
	return s.readRecord(file)
}

// decompress detects the format from the content, since media types and file names are often wrong.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 128<<10)
	magic, _ := buffered.Peek(10) // a short or failed read shows again when the content is read
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(256<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")):
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ")):
		return nil, errors.New("xz compression is not supported; pass it through `xz -dc` first")
	}
	return io.NopCloser(buffered), nil
}

// cancelable stops a long copy from a local file.
type cancelable struct {
	ctx context.Context
	io.Reader
}

func (c cancelable) Read(p []byte) (int, error) {
	if err := context.Cause(c.ctx); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
