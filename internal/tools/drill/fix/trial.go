package fix

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// edit is a strategic merge patch to one document or, if document is negative, a new object. Both are YAML.
type edit struct {
	document int
	yaml     string
	// toInit names a container that moves to the end of initContainers before the patch is applied.
	toInit string
	// beside is the document of the workload that the edit is for, which is where a new object goes.
	beside int
	// letsSignalKill is set if the server then dies on the stop signal, where it used to ignore it.
	letsSignalKill bool

	description string
	// problem is what the edit is meant to remove.
	problem problem
}

var numberValue = regexp.MustCompile(`: \d+`)

// overwrites reports whether e only gives other numbers to the fields that an earlier edit set.
func (e edit) overwrites(earlier edit) bool {
	sameFields := numberValue.ReplaceAllString(e.yaml, "") == numberValue.ReplaceAllString(earlier.yaml, "")
	return sameFields && e.document == earlier.document && e.toInit == earlier.toInit
}

func (e edit) applyTo(document *manifest.Document) error {
	if e.toInit != "" {
		if err := moveToInit(document, e.toInit); err != nil {
			return err
		}
	}
	return Patch(document, e.yaml)
}

// applyToText makes the edit in the text of the file that holds its document.
func (e edit) applyToText(text string, documents []manifest.Document) (_ string, err error) {
	if e.document < 0 {
		return appendDocument(text, e.yaml)
	}
	if e.toInit != "" {
		text, err = moveLinesToInit(text, &documents[e.document], e.toInit)
		if err != nil {
			return "", err
		}
	}
	return mergeInto(text, &documents[e.document], e.yaml)
}

// Trial is the user's files with some changes made.
type Trial struct {
	Files *manifest.Set
	// Changes describe them in words.
	Changes []string
	// Lag is the endpoint lag that the changes claim to cover.
	Lag time.Duration

	original *manifest.Set
	edits    []edit
	// A trial of a chart's values has them here as YAML, with the trials whose edits they stand for.
	values   string
	searched []*Trial
	// The trials of one search share rejected and withheld.
	// rejected holds the edits that did not help, which are not made again.
	rejected map[edit]bool
	// withheld says, for a problem, why its usual change was not made and what to do instead.
	withheld map[problem]string
}

// Begin returns a trial with no change yet.
func Begin(files *manifest.Set) *Trial {
	return &Trial{original: files, Files: clone(files), rejected: map[edit]bool{}, withheld: map[problem]string{}}
}

// fork returns a trial that can be changed further without changing t.
func (t *Trial) fork() *Trial {
	forked := *t
	forked.Files, forked.Changes, forked.edits = clone(t.Files), slices.Clone(t.Changes), slices.Clone(t.edits)
	return &forked
}

func clone(files *manifest.Set) *manifest.Set {
	copied := *files
	copied.Documents = slices.Clone(files.Documents)
	return &copied
}

// add makes an edit, unless it was rejected or the files already say what it says.
func (t *Trial) add(e edit) error {
	if t.rejected[e] {
		return nil
	}
	if e.document < 0 {
		added, err := parse([]byte(e.yaml))
		if err != nil {
			return err
		}
		if indexOfDocument(t.Files, objectName(&added)) >= len(t.original.Documents) {
			return nil // another workload's change has added it
		}
		t.Files.Documents = append(t.Files.Documents, added)
	} else {
		document := &t.Files.Documents[e.document]
		before := document.JSON
		if err := e.applyTo(document); err != nil || sameJSON(before, document.JSON) {
			return err
		}
		t.Files.LinkRollouts()
	}
	for _, earlier := range t.edits {
		if e.overwrites(earlier) {
			t.Changes = slices.DeleteFunc(t.Changes, func(change string) bool { return change == earlier.description })
		}
	}
	t.edits = append(t.edits, e)
	t.Changes = append(t.Changes, e.description)
	return nil
}

// ApplyTo makes the trial's changes to another version of the same objects.
func (t *Trial) ApplyTo(release *manifest.Set) (_ *manifest.Set, err error) {
	if t.values == "" {
		return t.applyEdits(release)
	}
	// Another version need not have the same values.
	for _, searched := range t.searched {
		release, err = searched.applyEdits(release)
		if err != nil {
			return nil, err
		}
	}
	return release, nil
}

func (t *Trial) applyEdits(release *manifest.Set) (*manifest.Set, error) {
	released, err := t.inRelease(release)
	if err != nil {
		return nil, err
	}
	return released.Files, nil
}

func sameObject(a, b *manifest.Document) bool {
	return a.Name() == b.Name() && a.Namespace() == b.Namespace()
}

// Patch applies a strategic merge patch, written in YAML, to a document of a built-in kind or an Argo Rollout.
func Patch(document *manifest.Document, patch string) error {
	asJSON, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		asJSON, err = strategicpatch.StrategicMergePatch(document.JSON, asJSON, document.PatchSchema())
	}
	var patched manifest.Document
	if err == nil {
		patched, err = parse(asJSON)
	}
	if err != nil {
		return fmt.Errorf("%s: cannot be changed: %w", document.Where(), err)
	}
	document.JSON, document.Object = patched.JSON, patched.Object
	return nil
}

func parse(text []byte) (manifest.Document, error) {
	set, err := manifest.Read([]string{"-"}, bytes.NewReader(text))
	if err != nil {
		return manifest.Document{}, err
	}
	return set.Documents[0], nil
}

// sameJSON compares by way of YAML, which sorts keys.
func sameJSON(a, b []byte) bool {
	first, firstErr := yaml.JSONToYAML(a)
	second, secondErr := yaml.JSONToYAML(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}
