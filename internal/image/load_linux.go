package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The annotations under which an OCI archive names its images.
const (
	fullNameAnnotation = "io.containerd.image.name"
	refNameAnnotation  = "org.opencontainers.image.ref.name"
)

// archived is one image of an archive.
type archived struct {
	manifest []byte
	names    []string
}

// Load adds the images of a Docker or OCI archive, which may be compressed with gzip, zstd or bzip2.
// If name is not empty, the archive must hold one image, which gets that name in place of its own.
func (s *Store) Load(ctx context.Context, r io.Reader, name string) ([]Image, error) {
	var loaded []Image
	err := s.change(ctx, func(w *workDir, c config) error {
		a, err := openArchive(ctx, r, w.path, c.maxImageSize())
		if err != nil {
			return err
		}
		defer a.close()
		images, err := a.images(ctx)
		if err != nil {
			return err
		}
		if name != "" {
			if len(images) != 1 {
				return fmt.Errorf("the archive holds %d images, and one name cannot serve them all", len(images))
			}
			images[0].names = []string{name}
		}
		for _, img := range images {
			added, err := s.loadImage(ctx, w, c, a, img)
			if err != nil {
				return err
			}
			loaded = append(loaded, added...)
		}
		return nil
	})
	return loaded, err
}

func (s *Store) loadImage(ctx context.Context, w *workDir, c config, a *archive, img archived) ([]Image, error) {
	if len(img.names) == 0 {
		return nil, errors.New(
			"an image of the archive has no name; give it one with `evenkeel image load --name NAME`")
	}
	digest := digestOf(img.manifest)
	var names []Name
	for _, ref := range img.names {
		name, err := ParseName(ref)
		if err != nil {
			return nil, err
		}
		if name.Digest != "" && name.Digest != digest.String() {
			return nil, fmt.Errorf("the image cannot be named %s: its digest is %s", name, digest)
		}
		names = append(names, name)
	}
	p, err := planImage(ctx, a, img.manifest)
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", names[0], err)
	}
	added, err := s.add(ctx, w, c, p, digest, names, func([]int) func(int) (io.ReadCloser, error) {
		return func(i int) (io.ReadCloser, error) { return a.blob(ctx, p.layers[i].Digest) }
	})
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", names[0], err)
	}
	return added, nil
}

// images prefers the OCI index, whose digests are the registry's, unless only Docker's list has names.
func (a *archive) images(ctx context.Context) (images []archived, err error) {
	hasOCI, hasDocker := a.has("index.json"), a.has("manifest.json")
	if !hasOCI && !hasDocker {
		return nil, errors.New(
			"it is not an image archive: it has neither manifest.json nor index.json; make one with `docker save`")
	}
	if hasOCI {
		images, err = a.ociImages(ctx)
	}
	incomplete := len(images) == 0 || slices.ContainsFunc(images, func(i archived) bool { return len(i.names) == 0 })
	if hasDocker && incomplete {
		images, err = a.dockerImages(ctx)
	}
	if err == nil && len(images) == 0 {
		err = errors.New("the archive holds no image")
	}
	return images, err
}

func (a *archive) ociImages(ctx context.Context) ([]archived, error) {
	var index v1.IndexManifest
	raw, err := a.read("index.json")
	if err == nil {
		err = json.Unmarshal(raw, &index)
	}
	if err != nil {
		return nil, fmt.Errorf("index.json: %w", err)
	}
	var images []archived
	for _, m := range index.Manifests {
		name := m.Annotations[fullNameAnnotation]
		if ref := m.Annotations[refNameAnnotation]; strings.ContainsAny(ref, "/:") { // else a bare tag
			name = cmp.Or(name, ref)
		}
		if name == "" && len(index.Manifests) > 1 {
			continue
		}
		manifest, err := readVerified(ctx, a.manifest, m.Digest)
		if err != nil {
			return nil, fmt.Errorf("manifest %s: %w", m.Digest, err)
		}
		images = append(images, archived{manifest, strings.Fields(name)})
	}
	if images == nil && index.Manifests != nil {
		return []archived{{manifest: raw}}, nil // the index is itself one image's list of platforms
	}
	return images, nil
}

// dockerImages writes the manifests that Docker's older archives lack, so that every image has a digest.
func (a *archive) dockerImages(ctx context.Context) ([]archived, error) {
	var entries []struct {
		Config   string
		RepoTags []string
		Layers   []string
	}
	raw, err := a.read("manifest.json")
	if err == nil {
		err = json.Unmarshal(raw, &entries)
	}
	if err != nil {
		return nil, fmt.Errorf("manifest.json: %w", err)
	}
	var images []archived
	for _, entry := range entries {
		manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.DockerManifestSchema2}
		if manifest.Config, err = a.describe(ctx, entry.Config, types.DockerConfigJSON); err != nil {
			return nil, err
		}
		for _, file := range entry.Layers {
			layer, err := a.describe(ctx, file, types.DockerUncompressedLayer)
			if err != nil {
				return nil, err
			}
			manifest.Layers = append(manifest.Layers, layer)
		}
		raw, err := json.Marshal(manifest)
		if err != nil {
			return nil, err
		}
		images = append(images, archived{raw, entry.RepoTags})
	}
	return images, nil
}
