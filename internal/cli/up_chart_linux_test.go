package cli

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

func TestAChartKeepsItsFlagsAtANewPath(t *testing.T) {
	chart := func(name string) []string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("name: "+name), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{dir}
	}
	dir, sets := cluster.Dir(t.TempDir()), []string{"replicas=9"}
	first := &upCommand{source: manifest.Source{Paths: chart("shop"), Sets: sets}}
	if err := first.saveChartFlags(dir); err != nil {
		t.Fatal(err)
	}
	for name, tt := range map[string]struct {
		source manifest.Source
		want   []string
	}{
		"its next version":  {manifest.Source{Paths: chart("shop")}, sets},
		"another chart":     {manifest.Source{Paths: chart("blog")}, nil},
		"another release":   {manifest.Source{Paths: chart("shop"), ReleaseName: "canary"}, nil},
		"another namespace": {manifest.Source{Paths: chart("shop"), Namespace: "staging"}, nil},
	} {
		up := &upCommand{source: tt.source, err: io.Discard}
		err := up.recallChartFlags(dir, func(string) bool { return false })
		if err != nil || !slices.Equal(up.source.Sets, tt.want) {
			t.Errorf("%s: got %q (%v), want %q", name, up.source.Sets, err, tt.want)
		}
	}
}
