package testimage

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// WithHostFiles is base with a layer of this machine's files and directories, given as glob
// patterns, each at its own path. Programs and libraries bring the libraries that they need.
func WithHostFiles(t testing.TB, base v1.Image, patterns ...string) v1.Image {
	t.Helper()
	var entries []Entry
	add := func(path string, _ fs.DirEntry, err error) error {
		info, statErr := os.Stat(path)
		if err != nil || statErr != nil || info.IsDir() {
			return err // a link may dangle
		}
		found := []Entry{hostFile(t, path[1:], path)}
		if strings.HasPrefix(found[0].Content, "\x7fELF") {
			found = program(t, path[1:], path)
		}
		for _, entry := range found {
			if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == entry.Name }) {
				entries = append(entries, entry)
			}
		}
		return nil
	}
	for _, pattern := range patterns {
		roots, err := filepath.Glob(pattern)
		check(t, err)
		if len(roots) == 0 {
			t.Fatalf("test image: nothing matches %s", pattern)
		}
		for _, root := range roots {
			check(t, filepath.WalkDir(root, add))
		}
	}
	return WithLayer(t, base, entries...)
}
