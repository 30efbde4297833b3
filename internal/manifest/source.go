package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Source says what to read, and how to render the Helm charts among it.
type Source struct {
	// Paths are files, directories, kustomizations, charts, and "-" for standard input.
	Paths []string
	// Values are paths of values files, and Sets are arguments of Helm's --set. Every chart gets them all.
	Values, Sets []string
	// ReleaseName is the chart's own name unless it is set.
	ReleaseName string
	// Namespace is the release's. It is created, and gets the chart's objects that name no other.
	Namespace string
}

// Operation is what Helm is doing with a release. It decides which hooks run.
type Operation string

// The operations.
const (
	Install  Operation = "install"
	Upgrade  Operation = "upgrade"
	Rollback Operation = "rollback"
)

// HasChart reports whether one of the paths is a Helm chart.
func (s Source) HasChart() bool { return slices.ContainsFunc(s.Paths, IsChart) }

// WithPaths returns the source of another version of the same release.
func (s Source) WithPaths(paths []string) Source {
	s.Paths = paths
	if !s.HasChart() {
		return Source{Paths: paths}
	}
	return s
}

// Validate refuses the settings that would have no effect, by their flags.
func (s Source) Validate() error {
	var given []string
	if len(s.Values) > 0 {
		given = append(given, "--values")
	}
	if len(s.Sets) > 0 {
		given = append(given, "--set")
	}
	if s.ReleaseName != "" {
		given = append(given, "--release-name")
	}
	if len(given) > 0 && !s.HasChart() {
		return fmt.Errorf("%s: none of the paths is a Helm chart; name a directory that holds Chart.yaml, or a .tgz",
			strings.Join(given, ", "))
	}
	if s.Namespace != "" && len(validation.IsDNS1123Label(s.Namespace)) > 0 {
		return fmt.Errorf("--namespace %q: use at most 63 lower-case letters, digits and hyphens", s.Namespace)
	}
	return nil
}

// Read loads the source for an installation. After an error the Set still holds every document that could be read.
func (s Source) Read(ctx context.Context, stdin io.Reader) (*Set, error) {
	return s.read(ctx, stdin, Install)
}

func (s Source) read(ctx context.Context, stdin io.Reader, operation Operation) (*Set, error) {
	if err := s.Validate(); err != nil {
		return &Set{}, err
	}
	r := newReader(operation)
	values := r.readValuesFiles(s.Values)
	if len(r.problems) > 0 {
		return &r.set, r.problems
	}
	for _, path := range s.Paths {
		if IsChart(path) {
			r.openChart(path, s, values)
		} else {
			r.readPath(path, stdin)
		}
	}
	r.set.plain, r.set.plainWarnings = slices.Clone(r.set.Documents), slices.Clone(r.set.Warnings)
	for _, chart := range r.set.Charts {
		r.readChart(ctx, chart)
	}
	return r.finish(s.Paths)
}

// ReadUpgrade is Read for files that replace a running release.
func (s Source) ReadUpgrade(ctx context.Context, stdin io.Reader) (*Set, error) {
	return s.read(ctx, stdin, Upgrade)
}

// For returns the set as it was read, for another operation: with that one's hooks, and its charts rendered again.
func (s *Set) For(ctx context.Context, operation Operation) (*Set, error) {
	return s.render(ctx, operation, s.Charts)
}

// WithValues returns the set as it was read, with its charts rendered with one more values file.
// That comes after the user's files and before --set.
func (s *Set) WithValues(ctx context.Context, values string) (*Set, error) {
	if len(s.Charts) == 0 {
		return nil, errors.New("there is no chart to give values to")
	}
	var charts []*Chart
	for _, chart := range s.Charts {
		changed := *chart
		changed.Values = append(slices.Clone(chart.Values), ValuesFile{Path: "the added values", Text: values})
		charts = append(charts, &changed)
	}
	return s.render(ctx, s.operation, charts)
}

func (s *Set) render(ctx context.Context, operation Operation, charts []*Chart) (*Set, error) {
	r := newReader(operation)
	r.set.Documents, r.set.Warnings = slices.Clone(s.plain), slices.Clone(s.plainWarnings)
	r.set.Inputs, r.set.Charts = s.Inputs, charts
	r.set.plain, r.set.plainWarnings = s.plain, s.plainWarnings
	for _, chart := range charts {
		r.readChart(ctx, chart)
	}
	return r.finish(nil)
}
