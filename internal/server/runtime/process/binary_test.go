package process

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestOneCopyOfTheBinaryServesEveryRestart(t *testing.T) {
	dir := t.TempDir()
	copyOf := func(content string) os.FileInfo {
		t.Helper()
		binary := filepath.Join(t.TempDir(), "evenkeel")
		testkit.Must(t, os.WriteFile(binary, []byte(content), 0o700))
		path, err := copyBinary(binary, dir)
		testkit.Must(t, err)
		copied, _ := os.ReadFile(path)
		info, err := os.Stat(path)
		if all, _ := os.ReadDir(dir); err != nil || len(all) != 1 || string(copied) != content {
			t.Fatalf("the copy of %q holds %q (%v), among %v", content, copied, err, all)
		}
		return info
	}
	if first, second := copyOf("release 1"), copyOf("release 1"); !os.SameFile(first, second) {
		t.Error("the same program was copied again")
	}
	if mode := copyOf("release 2").Mode(); mode != 0o755 {
		t.Errorf("the copy has the mode %v", mode)
	}
}
