package lint

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/version"
)

// SARIF is a report in the part of SARIF 2.1.0 that code scanning services read.
type SARIF struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name    string      `json:"name"`
			Version string      `json:"version"`
			Rules   []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Results []sarifResult `json:"results"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID               string    `json:"id"`
	ShortDescription sarifText `json:"shortDescription"`
	FullDescription  sarifText `json:"fullDescription"`
	Help             sarifText `json:"help"`
	Default          struct {
		Level string `json:"level"`
	} `json:"defaultConfiguration"`
}

type sarifResult struct {
	RuleID    string          `json:"ruleId"`
	RuleIndex int             `json:"ruleIndex"`
	Level     string          `json:"level"`
	Message   sarifText       `json:"message"`
	Locations []sarifLocation `json:"locations"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
	Logical []sarifName `json:"logicalLocations"`
}

type sarifName struct {
	FullyQualifiedName string `json:"fullyQualifiedName"`
}

var sarifLevels = map[cause.Severity]string{cause.Error: "error", cause.Warning: "warning", cause.Info: "note"}

// SARIF converts the findings.
func (r *Report) SARIF() SARIF {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Version = "evenkeel lint", version.Release
	rules := Rules()
	for _, rule := range rules {
		described := sarifRule{
			ID: rule.Lint, ShortDescription: sarifText{rule.Title},
			FullDescription: sarifText{rule.Explanation}, Help: sarifText{rule.Remedy},
		}
		described.Default.Level = sarifLevels[rule.Severity]
		driver.Rules = append(driver.Rules, described)
	}
	root := repositoryRoot()
	for _, f := range r.Findings {
		location := sarifLocation{Logical: []sarifName{{f.Namespace + "/" + f.Object + "/" + f.Field}}}
		location.Physical.Artifact.URI, location.Physical.Region.StartLine = sarifPlace(f, root)
		run.Results = append(run.Results, sarifResult{
			RuleID:    f.ID,
			RuleIndex: slices.IndexFunc(rules, func(rule cause.Cause) bool { return rule.Lint == f.ID }),
			Level:     sarifLevels[f.Severity],
			Message:   sarifText{f.Object + ": " + f.Message + ". " + sentence(f.Remedy) + "."},
			Locations: []sarifLocation{location},
		})
	}
	return SARIF{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}}
}

// sarifPlace gives every finding a file and a line, since GitHub rejects a whole upload for one that has none.
func sarifPlace(f Finding, root string) (uri string, line int) {
	switch {
	case f.File == "":
		return (&url.URL{Path: path.Join("cluster", f.Namespace, f.Object)}).String(), 1
	case f.File != manifest.StdinName:
		return fileURI(f.File, root), max(f.Line, 1)
	case f.source == "":
		return "stdin", max(f.Line, 1)
	}
	// Helm names the chart, and not where it lies. The line is one of its output, so it is of no use there.
	_, withinChart, _ := strings.Cut(f.source, "/")
	for _, pattern := range []string{f.source, withinChart, "*/" + f.source, "*/" + withinChart, "*/*/" + f.source} {
		if found, _ := filepath.Glob(filepath.FromSlash(pattern)); len(found) == 1 {
			return fileURI(found[0], root), 1
		}
	}
	return fileURI(f.source, ""), 1
}

// fileURI starts at root for a file below it, as code scanning expects.
func fileURI(file, root string) string {
	if absolute, err := filepath.Abs(file); err == nil && root != "" {
		if relative, err := filepath.Rel(root, absolute); err == nil && filepath.IsLocal(relative) {
			file = relative
		}
	}
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}

// repositoryRoot is that of the git repository around the working directory, or "".
func repositoryRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}
