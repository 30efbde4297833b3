package fix

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

type changedFile struct{ path, before, after string }

// present is the outcome that offers the trial.
func (t *Trial) present(facts Facts) (*Outcome, error) {
	outcome := &Outcome{Fix: report.Fix{Changes: t.Changes}}
	err := outcome.show(t, facts)
	outcome.onHowToApply = len(outcome.Advice)
	return outcome, err
}

// show writes a trial as a diff of the user's files or, where they cannot be edited, as patches.
func (o *Outcome) show(t *Trial, facts Facts) (err error) {
	o.trial = t
	files, why := t.editAllFiles(facts)
	if why == nil {
		o.files = files
		o.Diff, err = t.diffOf(files)
		return err
	}
	o.Patch, err = t.allPatches(facts)
	if facts.To != nil {
		o.LeaveToUser()
	}
	if !o.TouchesChart() {
		o.advise("This is a patch and not a diff, since %v. Make the change in the source.", why)
	}
	for _, e := range t.edits {
		if e.toInit != "" {
			o.advise("Put %s after any other init containers.", e.toInit)
		}
	}
	return err
}

// editFiles makes the trial's changes in the text of the files that read returns.
func (t *Trial) editFiles(read func(path string) ([]byte, error)) ([]changedFile, error) {
	var files []changedFile
	for _, e := range t.edits {
		at := e.document
		if at < 0 || at >= len(t.original.Documents) {
			at = e.beside
		}
		home := &t.Files.Documents[at]
		if home.Rendered || home.File == manifest.StdinName {
			return nil, errors.New("the input was rendered or piped in")
		}
		at = slices.IndexFunc(files, func(file changedFile) bool { return file.path == home.File })
		if at < 0 {
			text, err := read(home.File)
			if err != nil {
				return nil, err
			}
			at = len(files)
			files = append(files, changedFile{home.File, string(text), string(text)})
		}
		var err error
		files[at].after, err = e.applyToText(files[at].after, t.Files.Documents)
		if err != nil {
			return nil, fmt.Errorf("%s %w", home.File, err)
		}
	}
	for _, file := range files {
		if !t.matches(file) {
			return nil, fmt.Errorf("%s has changed, or has a layout that cannot be edited safely", file.path)
		}
	}
	return files, nil
}

// matches checks that an edited file says exactly what was drilled.
func (t *Trial) matches(file changedFile) bool {
	edited, err := manifest.Read([]string{"-"}, strings.NewReader(file.after))
	if err != nil {
		return false
	}
	for _, document := range edited.Documents {
		if !slices.ContainsFunc(t.Files.Documents, func(drilled manifest.Document) bool {
			return sameJSON(drilled.JSON, document.JSON)
		}) {
			return false
		}
	}
	return true
}

// identify writes a document's metadata as far as a patch needs it.
func identify(document *manifest.Document) (string, error) {
	text, err := yaml.Marshal(struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace,omitempty"`
	}{document.Object.GetName(), document.Object.GetNamespace()})
	return nest(string(text), "metadata"), err
}

// elementOrder is a directive that kubectl can do without and kustomize does not know.
var elementOrder = regexp.MustCompile(`"\$setElementOrder/\w+":\[[^\]]*\],`)

func (t *Trial) patches() (string, error) {
	var documents []string
	for i := range t.Files.Documents {
		document := &t.Files.Documents[i]
		body, head := document.JSON, ""
		if i < len(t.original.Documents) {
			if bytes.Equal(t.original.Documents[i].JSON, body) {
				continue
			}
			identity, err := identify(document)
			if err != nil {
				return "", err
			}
			before := t.original.Documents[i].JSON
			body, err = strategicpatch.CreateTwoWayMergePatch(before, body, document.PatchSchema())
			if err != nil {
				return "", err
			}
			kind := document.Object.GetObjectKind().GroupVersionKind()
			head = fmt.Sprintf("apiVersion: %s\nkind: %s\n%s", kind.GroupVersion(), kind.Kind, identity)
			body = elementOrder.ReplaceAll(body, nil)
		}
		text, err := yaml.JSONToYAML(body)
		if err != nil {
			return "", err
		}
		documents = append(documents, head+string(text))
	}
	return strings.Join(documents, "---\n"), nil
}

// Write makes the change in the user's files.
func (o *Outcome) Write() error {
	for _, file := range o.files {
		if err := file.write(); err != nil {
			return fmt.Errorf("write %s: %w", file.path, err)
		}
		o.Written = append(o.Written, file.path)
	}
	return nil
}

// write replaces the file in one step, keeping its mode and any link to it.
func (f changedFile) write() error {
	path, err := filepath.EvalSymlinks(f.path)
	if errors.Is(err, os.ErrNotExist) && f.before == "" {
		return os.WriteFile(f.path, []byte(f.after), 0o644) // a chart's first values
	}
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".evenkeel-fix-")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.WriteString(f.after)
	if err := errors.Join(err, temporary.Chmod(info.Mode().Perm()), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
