package settings

import (
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// LintOptions adds the settings to the options that the flags gave.
func (f *File) LintOptions(flags lint.Options) lint.Options {
	options := flags
	options.Severities = map[string]cause.Severity{}
	for id, severity := range f.Lint.Severities {
		options.Severities[string(id)] = cause.Severity(severity)
	}
	for _, w := range f.Lint.Waivers {
		options.Waivers = append(options.Waivers,
			lint.Waiver{ID: string(w.ID), Object: objectName(w.Object), Reason: string(w.Reason)})
	}
	options.PathsFor = func(object string) ([]string, trafficpath.Overrides) {
		own := f.Workloads[workloadName(objectName(object))]
		return f.Conditions.with(own.Conditions).paths(flags.Behind, flags.Assume)
	}
	return options
}

// LintBaseline is the path of the baseline, or "".
func (f *File) LintBaseline() string { return f.locate(f.Lint.Baseline) }
