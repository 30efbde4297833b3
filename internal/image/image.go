// Package image is the per-user store of container images that all clusters share.
//
// It pulls and loads images, verifies them and unpacks their layers for overlay.
// When to pull, and what to tell the user about it, is the node's business.
// Reading the store works on every platform; changing it needs Linux.
package image

import (
	_ "crypto/sha256" // digests in names parse only when their hash is linked in
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/distribution/reference"
)

// Image is a stored image under one of its names. Its JSON is the store's record format.
type Image struct {
	Name       string    `json:"name"`       // in full, with a tag or a digest
	ID         string    `json:"id"`         // digest of the configuration
	Digest     string    `json:"digest"`     // digest of the manifest or index that the name led to
	RepoDigest string    `json:"repoDigest"` // repository@digest, a pod status's imageID
	Size       int64     `json:"size"`       // bytes of unpacked layers
	Stored     time.Time `json:"stored"`

	Architecture string   `json:"architecture,omitempty"`
	Entrypoint   []string `json:"entrypoint,omitempty"`
	Cmd          []string `json:"cmd,omitempty"`
	Env          []string `json:"env,omitempty"`
	User         string   `json:"user,omitempty"`
	WorkingDir   string   `json:"workingDir,omitempty"`
	StopSignal   string   `json:"stopSignal,omitempty"`
	// Volumes is nil only in a record from before they were kept.
	Volumes []string `json:"volumes"`

	// Layers are directories for overlay, lowest first. Records hold them relative to the store.
	Layers []string `json:"layers"`
}

// Name is a parsed image name.
type Name struct {
	Registry string // docker.io when the name has none
	Path     string // library/nginx
	Tag      string // latest when the name has neither tag nor digest
	Digest   string
}

// ParseName reads a name as Kubernetes does. An error means InvalidImageName.
func ParseName(ref string) (Name, error) {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return Name{}, fmt.Errorf("couldn't parse image name %q: %w", ref, err)
	}
	named = reference.TagNameOnly(named)
	name := Name{Registry: reference.Domain(named), Path: reference.Path(named)}
	if tagged, ok := named.(reference.Tagged); ok {
		name.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		name.Digest = digested.Digest().String()
	}
	return name, nil
}

// Repository is the name without its tag and digest.
func (n Name) Repository() string { return n.Registry + "/" + n.Path }

// String is the full name. A digest decides what the image is, so it displaces the tag.
func (n Name) String() string {
	if n.Digest != "" {
		return n.Repository() + "@" + n.Digest
	}
	return n.Repository() + ":" + n.Tag
}

// Tagged reports whether the image's name is a tag rather than a digest.
func (i Image) Tagged() bool { return !strings.Contains(i.Name, "@") }

// ArchitectureWarning is empty if the image is for this machine. Another may still run, under an emulator.
func (i Image) ArchitectureWarning() string {
	if i.Architecture == "" || i.Architecture == runtime.GOARCH {
		return ""
	}
	return fmt.Sprintf("image %s is for %s and this machine is %s, so without an emulator it fails with "+
		`"exec format error"; build it with --platform linux/%[3]s`, i.Name, i.Architecture, runtime.GOARCH)
}

// ShortID is the start of the ID, which is enough to name the image to Remove.
func (i Image) ShortID() string { return fmt.Sprintf("%.12s", strings.TrimPrefix(i.ID, "sha256:")) }
