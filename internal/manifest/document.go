// Package manifest reads Kubernetes objects from files, and says where in a file each problem is.
package manifest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Set is what a user's files hold.
type Set struct {
	// Documents are in the order to apply them in: pre-install hooks,
	// then the rest with namespaces and definitions first, then post-install hooks.
	Documents []Document
	// Warnings say what was skipped.
	Warnings []string
	// Inputs are the files and directories that were read, for a caller that watches them.
	Inputs []string
	// Charts are those that were rendered.
	Charts []*Chart

	// What For and WithValues start from: all that came from no chart, with the hooks of every operation.
	plain         []Document
	plainWarnings []string
	operation     Operation
}

// Document is one object and where it came from.
type Document struct {
	// Object is typed for the built-in kinds, in the stored version, and
	// Unstructured for the others. It is not defaulted, and its namespace may be empty.
	Object kube.Object
	// JSON is the object as written.
	JSON []byte
	// File is the path as the user gave it, or StdinName. For a chart it is the template, or the archive that holds it.
	File string
	// Index counts the file's non-empty documents from 1.
	Index int
	// Line is where the object starts, or 0 if a chart's template does not show that.
	Line int
	// Rendered is set for the output of kustomize or Helm, where editing File is not the way to change the object.
	Rendered bool
	// Template is the chart's file that Helm rendered the object from, if it said so.
	Template string
	// Chart is nil unless the object was rendered here, from a chart.
	Chart *Chart
	// Hook is nil unless the object is a Helm hook.
	Hook *Hook
	// Rollout is nil unless the object is an Argo Rollout.
	Rollout *Rollout
	// LendsTemplate is set for a Deployment whose pods a Rollout runs in its place.
	LendsTemplate bool

	node *yaml.Node
}

// StdinName is the File of documents from standard input.
const StdinName = "<stdin>"

// Hook describes a Helm hook. A Job or Pod among them must finish before the next document is applied.
type Hook struct {
	// Post is set for a hook that runs after the ordinary objects.
	Post   bool
	Weight int
	// Helm's delete policies. With none given, DeleteBefore is set.
	DeleteBefore, DeleteOnSuccess, DeleteOnFailure bool
}

// Name is "Kind/name".
func (d *Document) Name() string {
	name := d.Object.GetName()
	if name == "" {
		name = d.Object.GetGenerateName()
	}
	return d.Object.GetObjectKind().GroupVersionKind().Kind + "/" + name
}

// Where names the document for a message: "app.yaml:12: document 2 (Deployment/web)".
func (d *Document) Where() string {
	return fmt.Sprintf("%s: document %d (%s)", d.Place(), d.Index, d.Name())
}

// Place is the object's file with its line, or with its template if the file does not show it.
func (d *Document) Place() string {
	switch {
	case d.Line > 0:
		return fmt.Sprintf("%s:%d", d.File, d.Line)
	case d.HiddenTemplate() != "":
		return fmt.Sprintf("%s (%s)", d.File, d.Template)
	}
	return d.File
}

// HiddenTemplate returns Template if File is not that template, but the archive or the chart that brings it in.
func (d *Document) HiddenTemplate() string {
	if d.Chart == nil || filepath.Base(d.File) == filepath.Base(d.Template) {
		return ""
	}
	return d.Template
}

func (d *Document) problemAt(line int, field, message string) Problem {
	return Problem{File: d.File, Line: line, Document: d.Index, Field: field, Message: message}
}

// LineOf finds the line of a field such as "spec.containers[0].image" or
// "metadata.labels[app]". For a field that is not written it gives the line of
// the nearest enclosing one.
func (d *Document) LineOf(fieldPath string) int {
	line, node := d.Line, d.node
	for rest := fieldPath; rest != "" && node != nil; {
		var step string
		step, rest = nextStep(rest)
		var at *yaml.Node
		at, node = child(node, step)
		if at != nil {
			line = at.Line
		}
	}
	return line
}

func nextStep(path string) (step, rest string) {
	path = strings.TrimPrefix(path, ".")
	if inner, ok := strings.CutPrefix(path, "["); ok {
		step, rest, _ = strings.Cut(inner, "]")
		return step, rest
	}
	if end := strings.IndexAny(path, ".["); end >= 0 {
		return path[:end], path[end:]
	}
	return path, ""
}

// child returns the node that marks a step's place (a mapping's key, or the item itself) and its value.
func child(node *yaml.Node, step string) (at, value *yaml.Node) {
	node = followAlias(node)
	switch node.Kind {
	case yaml.SequenceNode:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i]
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Value == step {
				return pair[0], followAlias(pair[1])
			}
		}
	}
	return nil, nil
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
