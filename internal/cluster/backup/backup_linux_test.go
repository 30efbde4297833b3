package backup

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// Restore refuses an archive that has no store, so none may be made.
func TestABackupNeedsTheStore(t *testing.T) {
	dir := t.TempDir()
	create := func(name string) {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte("{}"), 0o600))
	}
	create(cluster.SettingsFile)
	if err := Write(t.Context(), io.Discard, cluster.Dir(dir), true, func(string) {}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no store: got %v", err)
	}
	create(cluster.StoreFile)
	if err := Write(t.Context(), io.Discard, cluster.Dir(dir), true, func(string) {}); err != nil {
		t.Errorf("with a store and no claims: got %v", err)
	}
}
