package lint

import (
	"net/url"
	"path/filepath"
	"slices"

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
		} `json:"region,omitzero"`
	} `json:"physicalLocation,omitzero"`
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
		described := sarifRule{ID: rule.Lint, ShortDescription: sarifText{rule.Title}}
		described.Default.Level = sarifLevels[rule.Severity]
		driver.Rules = append(driver.Rules, described)
	}
	for _, f := range r.Findings {
		location := sarifLocation{Logical: []sarifName{{f.Namespace + "/" + f.Object + "/" + f.Field}}}
		if f.File != "" {
			location.Physical.Artifact.URI, location.Physical.Region.StartLine = fileURI(f.File), f.Line
		}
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

func fileURI(file string) string {
	if file == manifest.StdinName {
		return "stdin"
	}
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}
