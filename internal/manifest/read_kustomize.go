package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func isKustomizationFile(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// kustomization is one directory's build, and the file system that the build
// sees: one that notes what is read and refuses what is remote.
type kustomization struct {
	filesys.FileSystem
	dir, absoluteDir string
	file             string // the kustomization file itself
	files            []string
	parsed           map[string][]parsedDocument
	problems         Problems
	output           resmap.ResMap
	err              error
}

// readKustomizations builds each directory that is not a part, such as a base, of another one.
func (r *reader) readKustomizations(dirs []string) {
	var builds []*kustomization
	for _, dir := range dirs {
		k := &kustomization{
			FileSystem:  filesys.MakeFsOnDisk(),
			dir:         dir,
			absoluteDir: absolute(dir),
			parsed:      map[string][]parsedDocument{},
		}
		k.output, k.err = krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(k, dir)
		if k.err == nil {
			_, k.err = k.output.AsYaml() // some faults, such as a duplicate key, show only now
		}
		builds = append(builds, k)
	}
	for _, k := range builds {
		isPart := slices.ContainsFunc(builds, func(other *kustomization) bool {
			return other != k && other.err == nil && slices.Contains(other.files, k.file)
		})
		if isPart || r.seen[k.absoluteDir] {
			continue
		}
		r.seen[k.absoluteDir] = true
		for _, file := range k.files {
			r.seen[file] = true
			r.set.Inputs = append(r.set.Inputs, k.display(file))
		}
		if k.err != nil {
			r.problems = append(r.problems, k.explainFailure()...)
			continue
		}
		r.readKustomizeOutput(k)
	}
}

// display spells an absolute path the way the user spelt the directory.
func (k *kustomization) display(path string) string {
	relative, err := filepath.Rel(k.absoluteDir, path)
	if err != nil || path == "" {
		return cmp.Or(path, k.dir)
	}
	return filepath.Join(k.dir, relative)
}

func (k *kustomization) ReadFile(path string) ([]byte, error) {
	data, err := k.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	k.files = append(k.files, path)
	text, undecodable := decodeText(data)
	if undecodable != nil {
		return data, nil // a generator may take any file
	}
	if hasManifestExtension(path) && !strings.HasPrefix(text, string(data[:min(1, len(data))])) {
		data = []byte(text) // it has a byte-order mark
	}
	if problem := checkSize(text); problem != nil && hasManifestExtension(path) {
		return nil, k.refuse(path, *problem)
	}
	documents := parseDocuments(text)
	k.parsed[path] = documents
	budget := expansionBudget(text)
	for _, document := range documents {
		if document.root == nil {
			continue
		}
		c := converter{budget: &budget}
		c.convertObject(document.root, nil, typeName{})
		if c.tooDeep || budget < 0 || len(c.problems) >= maxProblems {
			return nil, k.refuse(path, c.problems[0])
		}
		if isKustomizationFile(path) || scalarAt(document.root, "apiVersion") == "builtin" {
			if remote := findRemote(document.root); remote != nil {
				return nil, k.refuse(path, Problem{Line: remote.Line, Message: fmt.Sprintf(
					"%.100q is remote, and only local files are read; use `kubectl kustomize %s | evenkeel ... -`",
					remote.Value, k.dir)})
			}
		}
	}
	if isKustomizationFile(path) && k.file == "" {
		k.file = path
		return withOrigins(data), nil
	}
	return data, nil
}

func (k *kustomization) refuse(path string, problem Problem) error {
	problem.File = k.display(path)
	k.problems = append(k.problems, problem)
	return errors.New(problem.Message)
}

var (
	remotePath = regexp.MustCompile(`(?i)^([^=\s]+=)?(git::|[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+[:/]|github\.com[:/])`)
	pathFields = []string{
		"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
		"patchesStrategicMerge", "path", "paths", "files", "envs", "env", "targetFilePath",
	}
)

// findRemote returns the first path in a kustomization that kustomize would download or clone.
func findRemote(node *yaml.Node) *yaml.Node {
	node = followAlias(node)
	for i, inner := range node.Content {
		inner = followAlias(inner)
		if node.Kind == yaml.MappingNode && i%2 == 1 && slices.ContainsFunc(pathFields, func(name string) bool {
			return strings.EqualFold(name, followAlias(node.Content[i-1]).Value)
		}) {
			for _, entry := range mergeSources(inner) {
				entry = followAlias(entry)
				inlinePlugin := strings.Contains(entry.Value, "builtin") && strings.Contains(entry.Value, "://")
				if remotePath.MatchString(entry.Value) || inlinePlugin {
					return entry
				}
			}
		}
		if remote := findRemote(inner); remote != nil {
			return remote
		}
	}
	return nil
}

// withOrigins asks kustomize to say which file each object came from.
func withOrigins(data []byte) []byte {
	var config types.Kustomization
	if config.Unmarshal(data) != nil || slices.Contains(config.BuildMetadata, types.OriginAnnotations) {
		return data
	}
	config.BuildMetadata = append(config.BuildMetadata, types.OriginAnnotations)
	changed, err := json.Marshal(config)
	if err != nil {
		return data
	}
	return changed
}

// explainFailure prefers a fault with a line to kustomize's own error.
func (k *kustomization) explainFailure() Problems {
	if len(k.problems) > 0 {
		return k.problems[:1]
	}
	for _, file := range k.files {
		for i, document := range k.parsed[file] {
			if !hasManifestExtension(file) {
				break
			}
			var found []Problem
			if document.problem != nil {
				found = []Problem{*document.problem}
			} else {
				c := converter{budget: new(maxFileSize)}
				c.convertObject(document.root, nil, typeName{})
				found = c.problems
			}
			for _, problem := range found {
				problem.File, problem.Document = k.display(file), i+1
				k.problems = append(k.problems, problem)
			}
		}
	}
	if len(k.problems) > 0 {
		return k.problems
	}
	return Problems{{File: k.display(k.file), Message: "kustomize cannot build it: " + k.err.Error()}}
}

func (r *reader) readKustomizeOutput(k *kustomization) {
	for i, built := range k.output.Resources() {
		doc := Document{File: k.display(k.file), Index: i + 1, Line: 1, Rendered: true, node: &yaml.Node{}}
		if origin, err := built.GetOrigin(); err == nil && origin != nil && origin.Path != "" {
			k.findSource(&doc, filepath.Join(k.absoluteDir, origin.Path), built.GetKind(), built.GetName())
		}
		var data []byte
		err := built.SetOrigin(nil)
		if err == nil {
			data, err = built.MarshalJSON()
		}
		if err != nil {
			r.refuse(doc.problemAt(doc.Line, "", "kustomize cannot build it: "+err.Error()))
			continue
		}
		for _, parsed := range parseDocuments(string(data)) {
			if parsed.root != nil {
				r.readObjects(parsed.root, doc, typeName{}, new(expansionBudget(string(data))), 0)
			}
		}
	}
}

// findSource points doc at the document of file that became the named object, which may have gained a prefix or suffix.
func (k *kustomization) findSource(doc *Document, file, kind, name string) {
	longest := 0
	for i, source := range k.parsed[absolute(file)] {
		if source.root == nil || scalarAt(source.root, "kind") != kind {
			continue
		}
		original := scalarAt(source.root, "metadata", "name")
		if len(original) > longest && strings.Contains(name, original) {
			longest = len(original)
			doc.File, doc.Index, doc.Line, doc.node = k.display(file), i+1, source.root.Line, source.root
		}
	}
}
