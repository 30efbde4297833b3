package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxMetadataSize = 8 << 20
	maxIndexDepth   = 4
	maxLayers       = 200 // overlay's options must fit in one page
)

// source is a registry's repository or an archive. Nothing that it returns is trusted.
type source interface {
	manifest(context.Context, v1.Hash) (io.ReadCloser, error)
	blob(context.Context, v1.Hash) (io.ReadCloser, error)
}

// plan is one platform's image, with its manifest and configuration verified.
type plan struct {
	id     v1.Hash
	config v1.ConfigFile
	layers []v1.Descriptor
}

// planImage follows a manifest or an index to this machine's image.
func planImage(ctx context.Context, from source, raw []byte) (plan, error) {
	for range maxIndexDepth {
		var document struct {
			v1.Manifest
			Manifests []v1.Descriptor `json:"manifests"`
		}
		if err := json.Unmarshal(raw, &document); err != nil {
			return plan{}, fmt.Errorf("read the manifest: %w", err)
		}
		if document.SchemaVersion != 2 {
			return plan{},
				fmt.Errorf("the manifest has schema version %d, and only 2 is supported; build and push the image again", document.SchemaVersion)
		}
		if document.Manifests == nil {
			return planManifest(ctx, from, document.Manifest)
		}
		chosen, err := choosePlatform(document.Manifests)
		if err != nil {
			return plan{}, err
		}
		if raw, err = readVerified(ctx, from.manifest, chosen.Digest); err != nil {
			return plan{}, fmt.Errorf("manifest %s: %w", chosen.Digest, err)
		}
	}
	return plan{}, fmt.Errorf("indexes are nested more than %d deep", maxIndexDepth)
}

func planManifest(ctx context.Context, from source, manifest v1.Manifest) (plan, error) {
	if kind := manifest.Config.MediaType; !kind.IsConfig() {
		return plan{}, fmt.Errorf("it is not a container image: its configuration has type %q", kind)
	}
	p := plan{id: manifest.Config.Digest, layers: manifest.Layers}
	raw, err := readVerified(ctx, from.blob, p.id)
	if err == nil {
		err = json.Unmarshal(raw, &p.config)
	}
	switch {
	case err != nil:
		return plan{}, fmt.Errorf("configuration %s: %w", p.id, err)
	case p.config.OS != "" && p.config.OS != "linux":
		return plan{}, fmt.Errorf("it is an image for %q, not for Linux", p.config.OS)
	case len(p.layers) != len(p.config.RootFS.DiffIDs):
		return plan{}, fmt.Errorf("its manifest lists %d layers and its configuration %d",
			len(p.layers), len(p.config.RootFS.DiffIDs))
	case len(p.layers) == 0 || len(p.layers) > maxLayers:
		return plan{}, fmt.Errorf("it has %d layers, and an image needs from 1 to %d", len(p.layers), maxLayers)
	}
	return p, nil
}

// choosePlatform prefers the variant that every processor of this architecture can run.
func choosePlatform(manifests []v1.Descriptor) (v1.Descriptor, error) {
	variants := map[string][]string{
		"amd64": {"", "v1"}, "arm64": {"", "v8"}, "arm": {"v7", "v6", "v5", ""},
	}[runtime.GOARCH]
	for _, variant := range append(variants, "*") {
		for _, m := range manifests {
			p := m.Platform
			native := p != nil && p.OS == "linux" && p.Architecture == runtime.GOARCH
			if native && slices.Contains([]string{"*", p.Variant}, variant) {
				return m, nil
			}
		}
	}
	var offered []string
	for _, m := range manifests {
		if m.Platform == nil {
			return m, nil
		}
		if m.Platform.OS != "unknown" { // attestations
			offered = append(offered, m.Platform.String())
		}
	}
	return v1.Descriptor{},
		fmt.Errorf("no match for platform in manifest: this machine is linux/%s, and the image is built for [%s]",
			runtime.GOARCH, strings.Join(slices.Compact(offered), " "))
}

func readVerified(
	ctx context.Context, open func(context.Context, v1.Hash) (io.ReadCloser, error), want v1.Hash,
) ([]byte, error) {
	r, err := open(ctx, want)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	raw, err := readMetadata(r)
	if err != nil {
		return nil, err
	}
	if got := digestOf(raw); got != want {
		return nil, corrupt(got)
	}
	return raw, nil
}

func readMetadata(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxMetadataSize+1))
	if len(raw) > maxMetadataSize {
		return nil, fmt.Errorf("it is larger than %d bytes", maxMetadataSize)
	}
	return raw, err
}

var errCorrupt = errors.New("it is corrupt")

func corrupt(got v1.Hash) error {
	return fmt.Errorf("%w: its content has digest %s", errCorrupt, got)
}

func digestOf(data []byte) v1.Hash {
	digest, _, _ := v1.SHA256(bytes.NewReader(data)) // reading memory cannot fail
	return digest
}
