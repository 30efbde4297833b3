// Package fix derives a small change to manifests from a drill's findings,
// proves it with another drill, and writes it as a diff that keeps the files' layout.
package fix

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Facts say how the drill was run.
type Facts struct {
	Target    workload.Ref
	Container string
	// Port is the container's port that the load reached, or nil if there was no load.
	Port       *intstr.IntOrString
	Plan       load.Plan
	Lag, Pause time.Duration
}

// edit is a strategic merge patch to one document or, if document is negative, a new object. Both are YAML.
type edit struct {
	document int
	yaml     string
}

// Trial is the user's files with some changes made.
type Trial struct {
	Files *manifest.Set
	// Changes describe them in words.
	Changes []string
	// Lag is the endpoint lag that the changes claim to cover.
	Lag time.Duration

	original         *manifest.Set
	edits            []edit
	triedLongerGrace bool
}

// Redrill drills a trial as the original files were drilled.
type Redrill func(context.Context, Trial) (*report.Report, error)

// Outcome is the end of a search.
type Outcome struct {
	report.Fix
	files []changedFile
}

func (o *Outcome) advise(format string, args ...any) {
	if advice := fmt.Sprintf(format, args...); !slices.Contains(o.Advice, advice) {
		o.Advice = append(o.Advice, advice)
	}
}

// maxRounds allows for a fault that shows only once another is fixed.
const maxRounds = 4

// Search changes the files and drills again until they pass, or until no finding suggests anything new.
func Search(
	ctx context.Context, files *manifest.Set, facts Facts, last *report.Report, redrill Redrill,
) (*Outcome, error) {
	trial := Begin(files)
	for range maxRounds {
		before := len(trial.edits)
		if err := trial.Answer(last, facts); err != nil {
			return nil, err
		}
		if len(trial.edits) == before {
			break
		}
		var err error
		last, err = redrill(ctx, *trial)
		if err != nil {
			return nil, fmt.Errorf("drill the changed manifests: %w", err)
		}
		if last.Passed {
			outcome, err := trial.present(facts)
			outcome.Scenarios = last.Scenarios
			return outcome, err
		}
	}
	outcome := &Outcome{}
	for _, change := range trial.Changes {
		outcome.advise("Tried, and not enough: %s.", change)
	}
	for _, scenario := range last.Scenarios {
		if scenario.Reason != "" {
			outcome.advise("%s is %s: %s.", scenario.Name, scenario.Verdict, scenario.Reason)
		}
		for _, finding := range scenario.Findings {
			if finding.Severity == diagnose.Error {
				outcome.advise("%s: %s", finding.ID, finding.Remedy)
			}
		}
	}
	return outcome, nil
}

// Begin returns a trial with no change yet.
func Begin(files *manifest.Set) *Trial {
	return &Trial{original: files, Files: clone(files)}
}

func clone(files *manifest.Set) *manifest.Set {
	copied := *files
	copied.Documents = slices.Clone(files.Documents)
	return &copied
}

func (t *Trial) add(e edit, description string) error {
	if e.document < 0 {
		added, err := parse([]byte(e.yaml))
		if err != nil {
			return err
		}
		t.Files.Documents = append(t.Files.Documents, added)
	} else {
		document := &t.Files.Documents[e.document]
		before := document.JSON
		if err := Patch(document, e.yaml); err != nil || sameJSON(before, document.JSON) {
			return err
		}
	}
	t.edits, t.Changes = append(t.edits, e), append(t.Changes, description)
	return nil
}

// ApplyTo makes the trial's changes to another version of the same objects.
func (t *Trial) ApplyTo(release *manifest.Set) (*manifest.Set, error) {
	changed := clone(release)
	for _, e := range t.edits {
		for i := range changed.Documents {
			document := &changed.Documents[i]
			if e.document >= 0 && document.Name() == t.Files.Documents[e.document].Name() {
				if err := Patch(document, e.yaml); err != nil {
					return nil, err
				}
			}
		}
	}
	return changed, nil
}

// Patch applies a strategic merge patch, written in YAML, to a document of a built-in kind.
func Patch(document *manifest.Document, patch string) error {
	asJSON, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		asJSON, err = strategicpatch.StrategicMergePatch(document.JSON, asJSON, document.Object)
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
