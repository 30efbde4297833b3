package api

import (
	"maps"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
)

// warnAbout sends the warnings about fields that have no effect, Pod Security's, and lint's errors.
func (w *write) warnAbout(stored object, unsupported []string) {
	w.warn(unsupported...)
	w.warn(w.server.registry.PodSecurityWarnings(stored)...)
	w.warn(w.lint(stored)...)
}

// warnAboutChange warns of all that a client's write brings in. The fields that have no effect are
// named on every write of the object itself. Lint's errors are not repeated when only a label changes.
func (w *write) warnAboutChange(old, stored object, unsupported []string) {
	sameAnnotations := maps.Equal(old.GetAnnotations(), stored.GetAnnotations())
	if w.action.Subresource != "" {
		// A write of the status can change annotations too.
		if !sameAnnotations {
			w.warn(added(support.Warnings(old), support.Warnings(stored))...)
		}
		return
	}
	sameSpec := old.GetGeneration() != 0 && old.GetGeneration() == stored.GetGeneration()
	if w.applying || !sameSpec || !sameAnnotations {
		w.warnAbout(stored, unsupported)
		return
	}
	w.warn(unsupported...)
	if !maps.Equal(old.GetLabels(), stored.GetLabels()) {
		w.warn(added(w.lint(old), w.lint(stored))...)
	}
}

func (w *write) lint(stored object) []string {
	if w.server.config.Lint == nil {
		return nil
	}
	return w.server.config.Lint(stored)
}

// added returns the warnings of after that are not in before.
func added(before, after []string) []string {
	return slices.DeleteFunc(after, func(warning string) bool { return slices.Contains(before, warning) })
}
