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

	owners := w.canChown()
	keys := layerKeys(p.config.RootFS.DiffIDs, owners)
	var missing []int
	for i, key := range keys {
		hold, err := lockDir(s.layerDir(key), unix.LOCK_SH)
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, i)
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
	for i, key := range keys {
		if slices.Contains(missing, i) {
			layer := newLayer{
				key:    key,
				diffID: p.config.RootFS.DiffIDs[i],
				lower:  lower,
				owners: owners,
				limit:  c.maxImageSize() - img.Size,
			}
			hold, err := s.addLayer(ctx, w, layer, func() (io.ReadCloser, error) { return open(i) })
			if err != nil {
				return nil, fmt.Errorf("layer %s: %w", p.layers[i].Digest, err)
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

type newLayer struct {
	key    string
	diffID v1.Hash
	lower  Rootfs
	owners bool
	limit  int64
}

// addLayer unpacks and verifies a layer in a work directory, moves it into place and returns its lock.
func (s *Store) addLayer(
	ctx context.Context, w *workDir, layer newLayer, open func() (io.ReadCloser, error),
) (*os.File, error) {
	blob, err := open()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	dir := filepath.Join(w.path, layer.key)
	// A mirror's attempt at this layer may have left files that failed verification.
	if err := files.RemoveTree(dir); err != nil {
		return nil, err
	}
	if err := layer.unpackInto(dir, cancelable{ctx, blob}); err != nil {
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

func (l newLayer) unpackInto(dir string, blob io.Reader) error {
	archive, err := decompress(blob)
	if err != nil {
		return err
	}
	defer archive.Close()
	root := filepath.Join(dir, "fs")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	hash, err := v1.Hasher(l.diffID.Algorithm)
	if err != nil {
		return err
	}
	// Headers and padding take no disk space, but are limited too, so that unpacking ends.
	bounded := &io.LimitedReader{R: archive, N: l.limit + maxMetadataSize}
	content := io.TeeReader(bounded, hash)
	var info layerInfo
	if info.Size, err = unpack(content, root, l.lower, l.owners, l.limit); err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	if bounded.N == 0 {
		return errTooLarge
	}
	if err != nil {
		return err
	}
	if got := (v1.Hash{Algorithm: l.diffID.Algorithm, Hex: fmt.Sprintf("%x", hash.Sum(nil))}); got != l.diffID {
		return fmt.Errorf("%w, and the configuration expects %s", corrupt(got), l.diffID)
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
	if old, err := s.readRecord(file); err == nil && old.Digest == img.Digest &&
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
