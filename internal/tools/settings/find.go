package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// deepestSearch is how many directories down FindManifests looks.
const deepestSearch = 4

// FindManifests finds the one release below a directory: a chart, or else a kustomization, or else plain manifests.
// It refuses to choose between several, since they are often alternatives.
func FindManifests(root string) ([]string, error) {
	var charts, kustomizations, plain []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		relative, _ := filepath.Rel(root, path) // path is below root
		tooDeep := strings.Count(relative, string(filepath.Separator)) >= deepestSearch
		switch {
		case err != nil && path == root:
			return err
		case err != nil:
		case !entry.IsDir():
			if strings.HasPrefix(strings.ToLower(entry.Name()), "kustomization.") {
				kustomizations = append(kustomizations, filepath.Dir(path))
			} else if entry.Type().IsRegular() && holdsManifests(path) {
				plain = append(plain, path)
			}
		case tooDeep, path != root && isForeign(entry.Name()):
			return fs.SkipDir
		case manifest.IsChart(path):
			charts = append(charts, path)
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, found := range [][]string{charts, kustomizations, placesOf(root, plain)} {
		if len(found) == 0 {
			continue
		}
		if len(found) == 1 || slices.Equal(found, plain) { // files side by side belong together
			return found, nil
		}
		return nil, fmt.Errorf("there are manifests in %s; name those of one release, as in `evenkeel init %s`",
			strings.Join(found, ", "), found[0])
	}
	return nil, errors.New("found no chart, kustomization or manifests here; name them, as in `evenkeel init chart`")
}

func isForeign(dir string) bool {
	return strings.HasPrefix(dir, ".") || slices.Contains([]string{"node_modules", "vendor", "testdata"}, dir)
}

func holdsManifests(path string) bool {
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	data, err := readAtMost(path, maxBodySize)
	if err != nil {
		return false
	}
	roots, err := manifest.ParsePlain(path, data)
	if err != nil {
		// A manifest that does not parse still counts, so that its fault is reported.
		return strings.Contains(string(data), "apiVersion:")
	}
	return slices.ContainsFunc(roots, isObject)
}

// placesOf gives the topmost directories that hold the files. Files in root stand for themselves.
func placesOf(root string, files []string) (places []string) {
	for _, file := range files {
		if filepath.Dir(file) == filepath.Clean(root) {
			places = append(places, file)
		} else {
			places = append(places, filepath.Dir(file))
		}
	}
	slices.Sort(places)
	all := slices.Compact(places)
	return slices.DeleteFunc(slices.Clone(all), func(place string) bool {
		return slices.ContainsFunc(all, func(other string) bool {
			return strings.HasPrefix(place, other+string(filepath.Separator))
		})
	})
}
