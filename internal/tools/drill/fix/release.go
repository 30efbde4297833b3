package fix

import (
	"fmt"
	"os"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// inRelease restates the trial as one of another version of the same objects.
func (t *Trial) inRelease(release *manifest.Set) (*Trial, error) {
	released := Begin(release)
	for _, e := range t.edits {
		if e.document < 0 {
			continue // a new object outlasts the release, which deletes nothing
		}
		edited := &t.Files.Documents[e.document]
		for i := range release.Documents {
			if !sameObject(&release.Documents[i], edited) {
				continue
			}
			e.document = i
			if err := released.add(e); err != nil {
				return nil, err
			}
		}
	}
	return released, nil
}

// editAllFiles edits the files given with -f and those given with --to, since both were changed for the drill.
func (t *Trial) editAllFiles(facts Facts) ([]changedFile, error) {
	files, err := t.editFiles(os.ReadFile)
	if err != nil || facts.To == nil {
		return files, err
	}
	released, err := t.inRelease(facts.To)
	if err != nil {
		return nil, err
	}
	ofRelease, err := released.editFiles(os.ReadFile)
	if err != nil {
		return nil, fmt.Errorf("of the files given with --to, %w", err)
	}
	for _, file := range ofRelease {
		at := slices.IndexFunc(files, file.isSameFile)
		if at < 0 {
			files = append(files, file)
		} else if files[at].after != file.after {
			return nil, fmt.Errorf("%s is given with both -f and --to, which need different changes", file.path)
		}
	}
	return files, nil
}

func (f changedFile) isSameFile(other changedFile) bool {
	first, firstErr := os.Stat(f.path)
	second, secondErr := os.Stat(other.path)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// allPatches adds the patches for the files given with --to, where those differ.
func (t *Trial) allPatches(facts Facts) (string, error) {
	patches, err := t.patches()
	if err != nil || facts.To == nil {
		return patches, err
	}
	released, err := t.inRelease(facts.To)
	if err != nil {
		return "", err
	}
	ofRelease, err := released.patches()
	if ofRelease == "" || ofRelease == patches {
		return patches, err
	}
	return patches + "---\n# For the files given with --to\n" + ofRelease, err
}

// LeaveToUser keeps Write from making a change that is only part of what was drilled.
func (o *Outcome) LeaveToUser() {
	o.files = nil
	o.advise("%s", bothVersions)
}

const bothVersions = "This was drilled with the change made in the files given with --to as well. " +
	"Make it in both versions; --write does not."
