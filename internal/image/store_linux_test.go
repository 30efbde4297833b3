package image_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/klauspost/compress/zstd"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

func ociArchive(t *testing.T, annotations map[string]string) []byte {
	root := t.TempDir()
	path, err := layout.Write(root, empty.Index)
	must(t, err)
	platforms := index(map[string]v1.Image{"linux/mips": says(t, "mips"), "linux/" + runtime.GOARCH: says(t, "word")})
	must(t, path.AppendIndex(platforms, layout.WithAnnotations(annotations)))
	var entries layer
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if data, err := os.ReadFile(filepath.Join(root, name)); err == nil {
			entries = append(entries, file("./"+name, 0o644, string(data)))
		}
		return err
	}))
	return testimage.Tar(t, entries...)
}

func TestLoadFormats(t *testing.T) {
	docker, err := os.ReadFile(testimage.Archive(t, "app:1", says(t, "word")))
	must(t, err)
	var gzipped bytes.Buffer
	w := gzip.NewWriter(&gzipped)
	_, err = w.Write(docker)
	must(t, errors.Join(err, w.Close()))
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	bareTag := ociArchive(t, map[string]string{"org.opencontainers.image.ref.name": "1"})
	config := `{"os":"linux","rootfs":{"diff_ids":["sha256:` + strings.Repeat("0", 64) + `"]}}`
	wrongLayer := testimage.Tar(t, file("c", 0o644, config),
		file("l", 0o644, string(testimage.Tar(t))), symlink("d/layer.tar", "../l"),
		file("manifest.json", 0o644, `[{"Config":"c","RepoTags":["app:1"],"Layers":["d/layer.tar"]}]`))

	for name, tt := range map[string]struct {
		archive       []byte
		name, refusal string
	}{
		"docker": {archive: docker},
		"gzip":   {archive: gzipped.Bytes()},
		"zstd":   {archive: encoder.EncodeAll(docker, nil)},
		"oci": {
			archive: ociArchive(t, map[string]string{"io.containerd.image.name": "docker.io/library/app:1"}),
		},
		"oci, given a name": {archive: bareTag, name: "app:1"},
		"oci, with no name": {archive: bareTag, refusal: "--name"},
		"cut short":         {archive: docker[:700], refusal: "not a whole tar archive"},
		"another tar": {
			archive: testimage.Tar(t, file("bin/sh", 0o755, "")), refusal: "not an image archive",
		},
		"nothing":               {refusal: "not an image archive"},
		"not the layer it says": {archive: wrongLayer, refusal: "it is corrupt"},
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(t, "")
			_, err := store.Load(t.Context(), bytes.NewReader(tt.archive), tt.name)
			if tt.refusal != "" {
				wantError(t, err, tt.refusal)
				wantEmpty(t, store)
				return
			}
			must(t, err)
			if img, _, err := store.Get("app:1"); content(img, "word") != "word" {
				t.Errorf("got %+v, %v", img, err)
			}
		})
	}
}

func wantNames(t *testing.T, store *image.Store, layers int, want ...string) {
	t.Helper()
	images, err := store.List()
	must(t, err)
	var got []string
	for _, img := range images {
		got = append(got, strings.TrimPrefix(img.Name, "docker.io/library/"))
	}
	if stored := count(t, store, "layers"); !slices.Equal(got, want) || stored != layers {
		t.Errorf("the store has %v in %d layers, want %v in %d", got, stored, want, layers)
	}
}

func TestRemoveKeepsWhatIsShared(t *testing.T) {
	store := newStore(t, "")
	base, top := layer{file("base", 0o644, "b")}, layer{file("top", 0o644, "t")}
	load(t, store, "app:1", base, top)
	load(t, store, "app:stable", base, top)
	kept := load(t, store, "base:1", base)
	remove := func(refs ...string) error {
		_, err := store.Remove(t.Context(), refs, false)
		return err
	}
	wantError(t, remove("app:1", "absent:1"), `no image "absent:1"`)
	wantNames(t, store, 2, "app:1", "app:stable", "base:1")
	must(t, remove("app:1"))
	wantNames(t, store, 2, "app:stable", "base:1")
	must(t, remove("app:stable"))
	wantNames(t, store, 1, "base:1")
	must(t, remove(kept.ShortID()))
	wantEmpty(t, store)
}

func TestPruneSparesTagsAndContainers(t *testing.T) {
	store := newStore(t, "")
	old := load(t, store, "app:1", layer{file("old", 0o644, "")})
	used := load(t, store, "app:1", layer{file("base", 0o644, "b")}, layer{file("top", 0o644, "t")})
	load(t, store, "idle:1", layer{file("idle", 0o644, "")})
	hold, err := image.Hold(used.Layers)
	must(t, err)
	prune := func(all bool) {
		_, err := store.Prune(t.Context(), all)
		must(t, err)
	}
	wantNames(t, store, 4, "app:1", "app@"+old.Digest, "idle:1")
	prune(false)
	wantNames(t, store, 3, "app:1", "idle:1")
	prune(true)
	wantNames(t, store, 2, "app:1")

	_, err = store.Remove(t.Context(), []string{"app:1"}, false)
	wantError(t, err, "in use")
	_, err = store.Remove(t.Context(), []string{"app:1"}, true)
	must(t, err)
	wantNames(t, store, 2)

	must(t, hold.Close())
	prune(false)
	wantEmpty(t, store)
	_, err = image.Hold(used.Layers)
	wantError(t, err, "has been removed")
}

func TestPruneDuringPullsBreaksNoImage(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	base := says(t, "base")
	var pulls sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		ref, _ := registry.Push(t, name+":1", testimage.WithLayer(t, base, file(name, 0o644, name)))
		pulls.Go(func() {
			for range 3 {
				img, err := store.Pull(t.Context(), ref, nil, nil)
				if err != nil || content(img, "word") != "base" || content(img, name) != name {
					t.Errorf("%s is not whole: %v", ref, err)
				}
				if _, err := store.Remove(t.Context(), []string{ref}, true); err != nil {
					t.Error(err)
				}
			}
		})
	}
	pulls.Wait()
}

func TestWorkOfADeadProcessIsSwept(t *testing.T) {
	store := newStore(t, "")
	must(t, os.MkdirAll(filepath.Join(store.Dir(), "tmp", "123", "layer", "fs"), 0o700))
	load(t, store, "app:1", layer{file("a", 0o644, "")})
	if n := count(t, store, "tmp"); n != 0 {
		t.Errorf("%d directories are left", n)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(filepath.Join(root, "format"), []byte("2\n"), 0o600))
	_, err := image.Open(root, image.Options{})
	wantError(t, err, `has format "2"`, "upgrade evenkeel")
}
