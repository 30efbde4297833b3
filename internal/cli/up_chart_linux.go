package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

// savedChartFlags are those that an up rendered its charts with. All paths are absolute.
type savedChartFlags struct {
	Charts      []string `json:"charts"`
	Names       []string `json:"names,omitempty"`
	Values      []string `json:"values,omitempty"`
	Sets        []string `json:"sets,omitempty"`
	ReleaseName string   `json:"releaseName,omitempty"`
	Namespace   string   `json:"namespace,omitempty"`
}

func chartFlagsFile(dir cluster.Dir) string { return filepath.Join(string(dir), "charts.json") }

func loadChartFlags(dir cluster.Dir) (all []savedChartFlags, _ error) {
	text, err := os.ReadFile(chartFlagsFile(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &all)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; delete it, and give the chart's flags again", chartFlagsFile(dir), err)
	}
	return all, nil
}

func absolutePaths(paths []string) (full []string) {
	for _, path := range paths {
		absolute, _ := filepath.Abs(path) // it fails only without a working directory, where no path can be read
		full = append(full, absolute)
	}
	return full
}

func (up *upCommand) charts() []string {
	isOther := func(path string) bool { return !manifest.IsChart(path) }
	return absolutePaths(slices.DeleteFunc(slices.Clone(up.source.Paths), isOther))
}

func (up *upCommand) hasSameCharts(saved savedChartFlags) bool {
	return slices.Equal(saved.Charts, up.charts())
}

func (up *upCommand) chartNames() (names []string) {
	for _, path := range up.charts() {
		names = append(names, manifest.ChartName(path))
	}
	return names
}

// findSaved returns the index of the charts' last up, or -1. A chart may have moved since, as the archive of a new
// version has. It is then known by its name, unless the flags ask for another release of it.
func (up *upCommand) findSaved(all []savedChartFlags) int {
	if at := slices.IndexFunc(all, up.hasSameCharts); at >= 0 {
		return at
	}
	names := up.chartNames()
	for at, saved := range slices.Backward(all) {
		sameRelease := cmp.Or(up.source.ReleaseName, saved.ReleaseName) == saved.ReleaseName &&
			cmp.Or(up.source.Namespace, saved.Namespace) == saved.Namespace
		if sameRelease && slices.Equal(saved.Names, names) {
			return at
		}
	}
	return -1
}

// recallChartFlags fills in the flags that the same charts were last applied with. Otherwise an up
// that left one out would put a release back to its defaults, or start a second one beside it.
func (up *upCommand) recallChartFlags(dir cluster.Dir, given func(flag string) bool) error {
	if !up.source.HasChart() && given("namespace") {
		return errors.New("--namespace applies only to a chart; other manifests name their own")
	}
	if !up.source.HasChart() || up.reset {
		return nil
	}
	all, err := loadChartFlags(dir)
	at := up.findSaved(all)
	if at < 0 {
		return err
	}
	saved, source := all[at], &up.source
	var kept []string
	keep := func(flag string, differs bool, shown string, restore func()) {
		if !given(flag) && differs {
			restore()
			kept = append(kept, "--"+flag+"="+shown)
		}
	}
	var keys []string
	for _, set := range saved.Sets {
		key, _, _ := strings.Cut(set, "=") // the value may be a password
		keys = append(keys, key+"=...")
	}
	keep("values", len(saved.Values) > 0, strings.Join(saved.Values, ","), func() { source.Values = saved.Values })
	keep("set", len(saved.Sets) > 0, strings.Join(keys, ","), func() { source.Sets = saved.Sets })
	remember(keep, "release-name", &source.ReleaseName, saved.ReleaseName)
	remember(keep, "namespace", &source.Namespace, saved.Namespace)
	if len(kept) > 0 {
		fmt.Fprintf(up.err, "Kept from the last up of this chart: %s (--reset-flags forgets them)\n",
			textsafe.Line(strings.Join(kept, " ")))
	}
	return nil
}

func (up *upCommand) saveChartFlags(dir cluster.Dir) error {
	if !up.source.HasChart() {
		return nil
	}
	all, err := loadChartFlags(dir)
	if err != nil {
		return err
	}
	names := up.chartNames()
	isReplaced := func(saved savedChartFlags) bool {
		sameRelease := saved.ReleaseName == up.source.ReleaseName && saved.Namespace == up.source.Namespace
		moved := sameRelease && slices.Equal(saved.Names, names)
		return moved || up.hasSameCharts(saved)
	}
	text, err := json.Marshal(append(slices.DeleteFunc(all, isReplaced), savedChartFlags{
		Charts: up.charts(), Names: names, Values: absolutePaths(up.source.Values), Sets: up.source.Sets,
		ReleaseName: up.source.ReleaseName, Namespace: up.source.Namespace,
	}))
	if err != nil {
		return err
	}
	temporary := chartFlagsFile(dir) + ".new"
	if err := os.WriteFile(temporary, text, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, chartFlagsFile(dir))
}
