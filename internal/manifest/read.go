package manifest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Limits on input, set far above real use.
const (
	maxFileSize = 64 << 20
	maxNesting  = 200
	// A parsed key or value takes some 200 bytes, however short it is.
	maxValues = 1_000_000
	maxLines  = 2_000_000
	// Reading stops after this many problems.
	maxProblems = 1000
	// Aliases may grow a file to expansionFactor times its size, plus expansionAllowance.
	expansionFactor    = 4
	expansionAllowance = 4 << 20
)

// Read loads files, directories (with all below them), kustomizations, charts with their default values and,
// for the path "-", stdin. On failure the error is Problems, and the Set still
// holds every document that could be read.
func Read(paths []string, stdin io.Reader) (*Set, error) {
	return Source{Paths: paths}.Read(context.Background(), stdin)
}

// ReadUpgrade is Read for files that replace a running release: it keeps Helm's upgrade hooks, not its install hooks.
func ReadUpgrade(paths []string, stdin io.Reader) (*Set, error) {
	return Source{Paths: paths}.ReadUpgrade(context.Background(), stdin)
}

func newReader(operation Operation) *reader {
	return &reader{operation: operation, set: Set{operation: operation}, seen: map[string]bool{}}
}

// finish orders what was read from paths, and completes the list of its problems.
func (r *reader) finish(paths []string) (*Set, error) {
	r.order()
	r.set.LinkRollouts()
	if len(r.set.Documents)+len(r.problems) == 0 && len(paths) > 0 {
		message := "holds no Kubernetes objects; expected YAML or JSON documents with apiVersion and kind"
		r.refuse(Problem{
			File:    strings.Join(displayNames(paths), ", "),
			Message: strings.Join(append([]string{message}, r.set.Warnings...), "\n  "),
		})
	}
	r.warnOfRepeats()
	if r.gaveUp() {
		r.refuse(Problem{
			File: r.problems[len(r.problems)-1].File, Message: "reading stopped here, after too many problems",
		})
	} else if len(r.problems) > 0 {
		r.addValidation()
	}
	return &r.set, r.problems.orNil()
}

type reader struct {
	operation Operation
	set       Set
	problems  Problems
	damaged   []Document      // read in part: validated, but not in the set
	seen      map[string]bool // absolute paths, so that naming a file twice reads it once
}

func (r *reader) refuse(problem Problem) { r.problems = append(r.problems, problem) }
func (r *reader) warn(problem Problem)   { r.set.Warnings = append(r.set.Warnings, problem.String()) }

func (r *reader) gaveUp() bool { return len(r.problems) >= maxProblems }

func displayNames(paths []string) []string {
	names := slices.Clone(paths)
	if i := slices.Index(names, "-"); i >= 0 {
		names[i] = StdinName
	}
	return names
}

func (r *reader) readPath(path string, stdin io.Reader) {
	if path == "-" {
		if stdin == nil {
			r.refuse(Problem{File: StdinName, Message: "standard input cannot be read here; name a file"})
			return
		}
		r.readStream(StdinName, stdin, false)
		return
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(path, "://"):
		r.refuse(Problem{
			File: path, Message: "only local files are read; download it first, or pipe it in with the path -",
		})
	case err != nil:
		r.refuseFile(path, err)
	case info.IsDir():
		r.readDirectory(path)
	case isKustomizationFile(path):
		r.readKustomizations([]string{filepath.Dir(path)})
	default:
		r.readFile(path, false)
	}
}

func (r *reader) refuseFile(path string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	r.refuse(Problem{File: path, Message: "cannot be read: " + err.Error()})
}

func (r *reader) readDirectory(root string) {
	var kustomizations []string
	var files []string
	var walk func(dir string)
	walk = func(dir string) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			r.refuseFile(dir, err)
			return
		}
		r.set.Inputs = append(r.set.Inputs, dir)
		holds := func(match func(string) bool) bool {
			return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return match(entry.Name()) })
		}
		if holds(isKustomizationFile) {
			kustomizations = append(kustomizations, dir)
			return
		}
		if holds(func(name string) bool { return name == "Chart.yaml" }) &&
			holds(func(name string) bool { return name == "templates" }) {
			r.warn(Problem{File: dir, Message: "skipped: a Helm chart, which is rendered only if it is named itself"})
			return
		}
		for _, entry := range entries {
			switch name := entry.Name(); {
			case strings.HasPrefix(name, ".") || name == "node_modules":
			case entry.IsDir():
				walk(filepath.Join(dir, name))
			case hasManifestExtension(name):
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	walk(root)
	r.readKustomizations(kustomizations)
	for _, file := range files {
		// A pipe or device with a manifest's name would block for ever.
		if info, err := os.Stat(file); err != nil || info.Mode().IsRegular() {
			r.readFile(file, true)
		}
	}
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func absolute(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	full, _ := filepath.Abs(path)
	return cmp.Or(full, path)
}

func (r *reader) readFile(path string, foundInDirectory bool) {
	full := absolute(path)
	if r.seen[full] {
		return
	}
	r.seen[full] = true
	file, err := os.Open(path)
	if err != nil {
		r.refuseFile(path, err)
		return
	}
	defer file.Close()
	r.set.Inputs = append(r.set.Inputs, path)
	r.readStream(path, file, foundInDirectory)
}

// manifestKey tells a manifest, even a broken one, from the other YAML and JSON files of a directory.
var manifestKey = regexp.MustCompile(`(?m)^[-\s]{0,2}(apiVersion|kind)\s*:|(?s:"apiVersion"\s*:.*"kind"\s*:|"kind"\s*:.*"apiVersion"\s*:)|\bapiVersion\s*:`)

func (r *reader) readStream(name string, stream io.Reader, foundInDirectory bool) {
	data, err := io.ReadAll(io.LimitReader(stream, maxFileSize+1))
	if err != nil {
		r.refuseFile(name, err)
		return
	}
	text, problem := decodeText(data)
	if foundInDirectory && !manifestKey.MatchString(strings.ReplaceAll(text, "\x00", "")) {
		if strings.TrimSpace(text) != "" {
			r.warn(Problem{File: name, Message: "skipped: not a Kubernetes manifest"})
		}
		return
	}
	if problem != nil {
		problem.File = name
		r.refuse(*problem)
		return
	}
	budget := expansionBudget(text)
	for i, parsed := range parseDocuments(text) {
		place := Document{File: name, Index: i + 1, Template: parsed.template, Rendered: parsed.template != ""}
		switch {
		case parsed.problem != nil:
			parsed.problem.File, parsed.problem.Document = name, place.Index
			r.refuse(*parsed.problem)
		case foundInDirectory && !mayHoldObjects(parsed.root):
			r.warn(place.problemAt(parsed.root.Line, "", "skipped: not a Kubernetes object"))
		default:
			r.readObjects(parsed.root, place, typeName{}, &budget, 0)
		}
		if budget < 0 || r.gaveUp() {
			return
		}
	}
}

func expansionBudget(text string) int { return expansionFactor*len(text) + expansionAllowance }
