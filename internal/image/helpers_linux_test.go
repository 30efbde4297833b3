package image_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

var (
	file, dir         = testimage.File, testimage.Dir
	symlink, hardLink = testimage.Symlink, testimage.HardLink
)

type layer = []testimage.Entry

var must = testkit.Must

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// newStore opens an empty store that sees none of the user's configuration.
func newStore(t *testing.T, config string) *image.Store {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("NO_PROXY", "*")
	t.Setenv("DOCKER_CONFIG", home)
	configFile := filepath.Join(home, "images.yaml")
	must(t, os.WriteFile(configFile, []byte(config), 0o600))
	store, err := image.Open(filepath.Join(home, "store"), image.Options{ConfigFile: configFile})
	must(t, err)
	t.Cleanup(func() {
		_, err := store.Prune(context.Background(), true) // it copes with read-only directories
		must(t, err)
	})
	return store
}

func build(t testing.TB, layers ...layer) v1.Image {
	img := testimage.Scratch(t)
	for _, entries := range layers {
		img = testimage.WithLayer(t, img, entries...)
	}
	return img
}

func tryLoad(t *testing.T, store *image.Store, ref string, img v1.Image) ([]image.Image, error) {
	t.Helper()
	archive, err := os.Open(testimage.Archive(t, ref, img))
	must(t, err)
	defer archive.Close()
	return store.Load(t.Context(), archive, "")
}

func load(t *testing.T, store *image.Store, ref string, layers ...layer) image.Image {
	t.Helper()
	loaded, err := tryLoad(t, store, ref, build(t, layers...))
	must(t, err)
	return loaded[0]
}

// content is a file of the image, or "" if it is absent.
func content(img image.Image, name string) string {
	data, _ := image.Rootfs(img.Layers).ReadFile(name, 1<<20)
	return string(data)
}

func count(t *testing.T, store *image.Store, sub string) int {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(store.Dir(), sub))
	must(t, err)
	return len(entries)
}

func wantEmpty(t *testing.T, store *image.Store) {
	t.Helper()
	for _, sub := range []string{"names", "layers", "tmp"} {
		if n := count(t, store, sub); n != 0 {
			t.Errorf("%d entries are left in %s", n, sub)
		}
	}
}

func layerDigest(t *testing.T, img v1.Image, position int) string {
	manifest, err := img.Manifest()
	must(t, err)
	return manifest.Layers[position].Digest.String()
}
