package image

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
)

// Removed is what Remove or Prune took out of the store.
type Removed struct {
	Names []string
	Bytes int64
}

// InUse reports whether a container of any cluster is made from the image.
func InUse(img Image) bool {
	if len(img.Layers) == 0 {
		return false
	}
	lock, err := lockDir(filepath.Dir(img.Layers[len(img.Layers)-1]), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		lock.Close()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

// Remove removes images by name or by ID: all of them, or none.
// It refuses an image in use unless forced, and even then keeps the layers until the container has gone.
func (s *Store) Remove(ctx context.Context, refs []string, force bool) (Removed, error) {
	return s.remove(ctx, func(all []Image) ([]Image, error) {
		var doomed []Image
		for _, ref := range refs {
			found, err := match(all, ref)
			if err != nil {
				return nil, err
			}
			if !force && slices.ContainsFunc(found, InUse) {
				return nil,
					fmt.Errorf("image %q is in use by a container; delete its pods first, "+
						"or remove just the name with --force", ref)
			}
			doomed = append(doomed, found...)
		}
		return doomed, nil
	})
}

// Prune removes images that no container uses: those without a tag, or all of them.
func (s *Store) Prune(ctx context.Context, tagsToo bool) (Removed, error) {
	return s.remove(ctx, func(all []Image) ([]Image, error) {
		tagged := taggedDigests(all)
		return slices.DeleteFunc(slices.Clone(all), func(img Image) bool {
			keptForTag := tagged[img.RepoDigest] && !tagsToo
			return keptForTag || InUse(img)
		}), nil
	})
}

// shortestID keeps a short name such as "db" from being taken for an ID.
const shortestID = 6

func match(all []Image, ref string) ([]Image, error) {
	var byName, byID []Image
	name, nameErr := ParseName(ref)
	id := strings.TrimPrefix(ref, "sha256:")
	for _, img := range all {
		if nameErr == nil && slices.Contains([]string{img.Name, img.RepoDigest}, name.String()) {
			byName = append(byName, img)
		}
		if len(id) >= shortestID && strings.HasPrefix(img.ID, "sha256:"+id) {
			byID = append(byID, img)
		}
	}
	switch {
	case byName != nil:
		return byName, nil
	case byID == nil:
		return nil, fmt.Errorf("no image %q in the store; see `evenkeel image list`", ref)
	case slices.ContainsFunc(byID, func(img Image) bool { return img.ID != byID[0].ID }):
		return nil, fmt.Errorf("several images have an ID that starts with %s; give more of it", id)
	}
	return byID, nil
}

// remove deletes the records that choose picks, and then every layer that nothing needs.
func (s *Store) remove(ctx context.Context, choose func(all []Image) ([]Image, error)) (Removed, error) {
	if _, err := os.Stat(filepath.Join(s.dir, "layers")); errors.Is(err, fs.ErrNotExist) {
		_, err := choose(nil)
		return Removed{}, err
	}
	removed, err := s.discard(ctx, choose)
	return removed, errors.Join(err, s.sweep()) // the slow part needs no lock
}

func (s *Store) discard(ctx context.Context, choose func(all []Image) ([]Image, error)) (removed Removed, err error) {
	lock, err := s.lock(ctx, recordsLock)
	if err != nil {
		return removed, err
	}
	defer lock.Close()
	all, err := s.records()
	if err != nil {
		return removed, err
	}
	doomed, err := choose(all)
	if err != nil {
		return removed, err
	}
	isDoomed := func(img Image) bool {
		return slices.ContainsFunc(doomed, func(d Image) bool { return d.Name == img.Name })
	}
	taggedBefore, taggedAfter := taggedDigests(all), taggedDigests(slices.DeleteFunc(slices.Clone(all), isDoomed))
	needed := map[string]bool{}
	for _, img := range all {
		lostLastTag := taggedBefore[img.Name] && !taggedAfter[img.Name]
		if !isDoomed(img) && !lostLastTag {
			for _, layer := range img.Layers {
				needed[layerKey(layer)] = true
			}
			continue
		}
		if err := os.Remove(s.recordPath(img.Name)); err != nil {
			return removed, err
		}
		if !taggedBefore[img.Name] {
			removed.Names = append(removed.Names, img.Name)
		}
	}
	// Sync first: after a power cut, a deleted record must not reappear without its layers.
	if err := files.SyncDir(filepath.Join(s.dir, "names")); err != nil {
		return removed, err
	}
	removed.Bytes, err = s.discardLayers(needed)
	return removed, err
}

// discardLayers moves to tmp each layer that is not needed, not held, and not below a held one.
func (s *Store) discardLayers(needed map[string]bool) (freed int64, err error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, "layers"))
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		key := entry.Name()
		if needed[key] {
			continue
		}
		if lock, err := lockDir(s.layerDir(key), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			defer lock.Close()
			continue
		}
		for key != "" {
			needed[key] = true
			info, err := s.readLayerInfo(key)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
			key = info.Parent
		}
	}
	for _, entry := range entries {
		if key := entry.Name(); !needed[key] {
			info, _ := s.readLayerInfo(key) // a damaged layer must still be removable
			if err := os.Rename(s.layerDir(key), filepath.Join(s.dir, "tmp", rand.Text())); err != nil {
				return freed, err
			}
			freed += info.Size
		}
	}
	return freed, nil
}
