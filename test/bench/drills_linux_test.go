package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// BenchmarkDrills gives the time to a verdict, as ratios. Every drill must pass.
func BenchmarkDrills(b *testing.B) {
	binary, web := testenv.Binary(b), filepath.Join(testenv.Root(b), "examples", "web.yaml")
	b.Setenv("EVENKEEL_IMAGE_DIR", b.TempDir())
	seconds := func(path string, scenarios ...string) float64 {
		args := append([]string{"drill", "--runtime=process", "-f", path}, scenarios...)
		return timed(func() { run(b, binary, args...) }) / 1000
	}
	b.Run("Workloads", func(b *testing.B) {
		one, eight := seconds(copiesOf(b, web, 1)), seconds(copiesOf(b, web, 8))
		heading("Seconds to a verdict", "One workload", "Eight", "Times as long")
		row("rollout and evict", figure(one), figure(eight), figure(eight/one))
	})
	b.Run("Scenarios", func(*testing.B) {
		longest := 0.0
		for _, scenario := range []string{"rollout", "evict", "pause", "hang", "startup", "bad-release"} {
			longest = max(longest, seconds(web, scenario))
		}
		all := seconds(web, "all")
		heading("Seconds to a verdict", "Longest scenario", "All", "Times as long")
		row("examples/web.yaml", figure(longest), figure(all), figure(all/longest))
	})
}

// copiesOf writes a release that has the example's workload several times, each under a name of its own.
func copiesOf(b *testing.B, example string, count int) string {
	text, name := string(must(os.ReadFile(example))), regexp.MustCompile(`\bweb\b`)
	var documents []string
	for i := range count {
		documents = append(documents, name.ReplaceAllString(text, fmt.Sprintf("web%d", i)))
	}
	path := filepath.Join(b.TempDir(), "release.yaml")
	check(os.WriteFile(path, []byte(strings.Join(documents, "---\n")), 0o644))
	return path
}
