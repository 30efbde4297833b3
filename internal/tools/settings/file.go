package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

const maxFileSize = 1 << 20

// ErrManifest means that a file holds Kubernetes objects, and not settings.
var ErrManifest = errors.New("is a Kubernetes manifest, not a settings file")

// File is a settings file that has been read.
type File struct {
	Settings
	// Path is the file's, as the user gave it.
	Path string
	// lines has the line of each key and item, by a name such as standIns[0].hosts.
	lines map[string]int
}

// Read loads a settings file, and checks all that can be checked without the manifests and the environment.
func Read(path string) (*File, error) {
	data, err := readAtMost(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return data, err
}

func parse(path string, data []byte) (*File, error) {
	roots, err := manifest.ParsePlain(path, data)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(roots, isObject) {
		return nil, fmt.Errorf("%s %w", path, ErrManifest)
	}
	f := &File{Path: path, lines: map[string]int{}}
	d := decoder{File: f, budget: decodingBudget}
	if len(roots) > 0 {
		d.decode(roots[0], reflect.ValueOf(&f.Settings).Elem(), "")
	}
	if d.budget < 0 {
		return nil, fmt.Errorf("%s has too many values, counting each use of an alias", path)
	}
	if len(roots) > 1 {
		d.refuse(roots[1], "", "a second document begins here; settings are one document, so take out the ---")
	}
	if len(d.problems) == 0 {
		d.problems = f.check()
	}
	if len(d.problems) > 0 {
		return nil, d.problems.err()
	}
	return f, nil
}

func isObject(root *yaml.Node) bool {
	if root.Kind != yaml.MappingNode {
		return false
	}
	keys := map[string]bool{}
	for pair := range slices.Chunk(root.Content, 2) {
		keys[pair[0].Value] = true
	}
	return keys["apiVersion"] && keys["kind"]
}

// check covers what no single value shows.
func (f *File) check() (found problems) {
	refuse := func(wrong bool, at, message string) {
		if wrong {
			found = append(found, f.problem(at, message))
		}
	}
	refuse(f.Namespace != "" && len(validation.IsDNS1123Label(f.Namespace)) > 0,
		"namespace", "use at most 63 lower-case letters, digits and hyphens")
	for i, set := range f.Set {
		refuse(!strings.Contains(set, "="), itemAt("set", i), "write it as KEY=VALUE, such as image.tag=ci")
	}
	for i, standIn := range f.StandIns {
		refuse(len(standIn.Manifests) == 0, keyAt(itemAt("standIns", i), "manifests"), "name at least one file")
	}
	found = append(found, f.checkFigures(f.Conditions, "")...)
	for _, name := range f.workloadNames() {
		w, at := f.Workloads[name], keyAt("workloads", name)
		found = append(found, f.checkFigures(w.Conditions, at)...)
		refuse(len(w.Requests) > load.MaxRequests, keyAt(at, "requests"),
			fmt.Sprintf("give at most %d requests", load.MaxRequests))
		refuse(w.hasNoLoad() && len(w.Requests) > 0, keyAt(at, "load"), "is false, so the requests would not be sent")
		refuse(slices.Contains(w.Dependencies, name), keyAt(at, "dependencies"), "a workload cannot depend on itself")
		for i, request := range w.Requests {
			refuse(request.Body != "" && request.BodyFile != "",
				itemAt(keyAt(at, "requests"), i), "give body or bodyFile, not both")
		}
		if w.Jobs != nil {
			if err := w.Jobs.plan().Validate(); err != nil {
				found = append(found, f.problem(keyAt(at, "jobs"), strings.ReplaceAll(err.Error(), "\n", "; ")))
			}
		}
	}
	return found
}

func (f *File) checkFigures(c Conditions, at string) (found problems) {
	for name, value := range c.Assume {
		if _, err := trafficpath.ParseOverrides([]string{string(name) + "=" + value}); err != nil {
			found = append(found, f.problem(keyAt(keyAt(at, "assume"), name), errors.Unwrap(err).Error()))
		}
	}
	return found
}

func (f *File) workloadNames() []workloadName { return slices.Sorted(maps.Keys(f.Workloads)) }

func (w Workload) hasNoLoad() bool { return w.Load != nil && !*w.Load }

// locate turns a path in the file into one from the working directory.
func (f *File) locate(path filePath) string {
	if path == "" || filepath.IsAbs(string(path)) {
		return string(path)
	}
	return filepath.Join(filepath.Dir(f.Path), string(path))
}

// locateAll also checks that each path is there.
func (f *File) locateAll(paths []filePath, at string) (located []string, _ error) {
	var found problems
	for i, path := range paths {
		located = append(located, f.locate(path))
		if _, err := os.Stat(f.locate(path)); errors.Is(err, os.ErrNotExist) {
			found = append(found, f.problem(itemAt(at, i), missingFile(f.locate(path))))
		}
	}
	return located, found.err()
}

func missingFile(path string) string {
	entries, _ := os.ReadDir(filepath.Dir(path)) // with no directory there is nothing to suggest
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if nearest := manifest.Closest(filepath.Base(path), names); nearest != "" {
		return path + " does not exist; did you mean " + nearest + "?"
	}
	return path + " does not exist; paths are relative to the settings file"
}

// Source says what to read. What flags has wins: paths, values files and names replace the file's, and each
// --set comes after the file's.
func (f *File) Source(flags manifest.Source) (manifest.Source, error) {
	var pathsErr, valuesErr error
	source := flags
	source.Namespace = cmp.Or(flags.Namespace, f.Namespace)
	if len(source.Paths) == 0 {
		if len(f.Manifests) == 0 {
			return source, fmt.Errorf("%s names no manifests; add a line such as `manifests: [chart]`", f.Path)
		}
		source.Paths, pathsErr = f.locateAll(f.Manifests, "manifests")
	}
	if pathsErr != nil {
		return source, pathsErr
	}
	if !source.HasChart() {
		if len(flags.Paths) > 0 {
			return source, nil // the chart's settings are for the manifests that these replace
		}
		return source, f.refuseChartKeys()
	}
	if len(source.Values) == 0 {
		source.Values, valuesErr = f.locateAll(f.Values, "values")
	}
	source.Sets, source.ReleaseName = slices.Concat(f.Set, flags.Sets), cmp.Or(flags.ReleaseName, f.ReleaseName)
	return source, valuesErr
}

func (f *File) refuseChartKeys() error {
	var found problems
	for key, given := range map[string]bool{
		"values": len(f.Values) > 0, "set": len(f.Set) > 0, "releaseName": f.ReleaseName != "",
	} {
		if given {
			found = append(found, f.problem(key, "is for a Helm chart, and none of the manifests is one"))
		}
	}
	return found.err()
}

func (f *File) problem(at, message string) manifest.Problem {
	return manifest.Problem{File: f.Path, Line: f.lines[at], Field: at, Message: message}
}

type problems []manifest.Problem

// err gives the problems in the file's order, one to a line. It is nil if there are none.
func (all problems) err() error {
	const mostShown = 50
	slices.SortStableFunc(all, func(a, b manifest.Problem) int { return cmp.Compare(a.Line, b.Line) })
	var lines []error
	for _, problem := range all[:min(len(all), mostShown)] {
		lines = append(lines, errors.New(problem.String()))
	}
	if len(all) > mostShown {
		lines = append(lines, fmt.Errorf("and %d more", len(all)-mostShown))
	}
	return errors.Join(lines...)
}
