// Package testimage makes the images that tests run, and serves them from a registry on loopback.
// Nothing is downloaded: the programs come from this machine's busybox and nginx.
package testimage

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// Entry is one member of a layer.
type Entry struct {
	tar.Header
	Content string
}

// File is a regular file that root owns.
func File(name string, mode int64, content string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content}
}

// Dir is a directory that root owns.
func Dir(name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

// Symlink is a symbolic link.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// HardLink is another name for an earlier entry.
func HardLink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

// OwnedBy gives the entry to another user.
func (e Entry) OwnedBy(uid, gid int) Entry {
	e.Uid, e.Gid = uid, gid
	return e
}

// Tar is the archive of a layer.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		check(t, w.WriteHeader(&e.Header))
		_, err := io.WriteString(w, e.Content)
		check(t, err)
	}
	check(t, w.Close())
	return archive.Bytes()
}

// Scratch is an image for this machine with no layers.
func Scratch(t testing.TB) v1.Image {
	t.Helper()
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
	})
	check(t, err)
	return img
}

// WithLayer is base with one more layer.
func WithLayer(t testing.TB, base v1.Image, entries ...Entry) v1.Image {
	t.Helper()
	archive := Tar(t, entries...)
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive)), nil
	}, tarball.WithCompressedCaching)
	check(t, err)
	img, err := mutate.AppendLayers(base, layer)
	check(t, err)
	return img
}

// WithConfig is base with a changed configuration.
func WithConfig(t testing.TB, base v1.Image, change func(*v1.Config)) v1.Image {
	t.Helper()
	file, err := base.ConfigFile()
	check(t, err)
	config := file.Config.DeepCopy()
	change(config)
	img, err := mutate.Config(base, *config)
	check(t, err)
	return img
}

// Archive writes the image as `docker save` would, and returns the file's path.
func Archive(t testing.TB, ref string, img v1.Image) string {
	t.Helper()
	tag, err := name.NewTag(ref)
	check(t, err)
	file := filepath.Join(t.TempDir(), "image.tar")
	check(t, tarball.WriteToFile(file, tag, img))
	return file
}

func hostFile(t testing.TB, name, source string) Entry {
	t.Helper()
	content, err := os.ReadFile(source)
	check(t, err)
	return File(name, 0o755, string(content))
}

var check = testkit.Must
