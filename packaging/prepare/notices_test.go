package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoticesAreThoseOfTheLinkedCode(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":                "module app\ngo 1.26\nrequire lib.example v1.0.0\nreplace lib.example => ./lib\n",
		"cmd/app/main.go":       "package main\nimport _ \"lib.example/copied\"\nfunc main() {}\n",
		"lib/go.mod":            "module lib.example\n",
		"lib/LICENSE.md":        "the library's terms",
		"lib/NOTICE":            "the library's notice",
		"lib/copied/copied.go":  "package copied\n",
		"lib/copied/license.go": "package copied // source\n",
		"lib/copied/COPYING":    "the copy's terms",
		"lib/unused/LICENSE":    "unused terms",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := notices(dir, shipped[:1])
	for part, want := range map[string]bool{
		"lib.example v1.0.0: LICENSE.md": true, "library's terms": true, "library's notice": true,
		"copy's terms": true, "The Go Authors": true, "unused terms": false, "// source": false,
	} {
		if err != nil || strings.Contains(string(text), part) != want {
			t.Errorf("%q: want %t in these (%v):\n%s", part, want, err, text)
		}
	}

	for _, name := range []string{"LICENSE.md", "NOTICE", "copied/COPYING"} {
		os.Remove(filepath.Join(dir, "lib", name))
	}
	if _, err := notices(dir, shipped[:1]); err == nil || !strings.Contains(err.Error(), "lib.example v1.0.0 has no") {
		t.Errorf("a module with no terms gave %v", err)
	}
}
