// Package testmanifest lets a test write its objects as YAML.
package testmanifest

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// ReadOne reads text that must hold exactly one object.
func ReadOne(t testing.TB, text string) *manifest.Document {
	t.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader(text))
	if err != nil || len(set.Documents) != 1 {
		t.Fatalf("got %d documents and %v from\n%s", len(set.Documents), err, text)
	}
	return &set.Documents[0]
}

// PodWith is a pod whose container has more fields, from line 8 on.
func PodWith(fields ...string) string {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n  - name: app\n    image: app:1"
	return pod + "\n    " + strings.Join(fields, "\n    ") + "\n"
}
