package manifest

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const chartFile = "Chart.yaml"

// Chart is a Helm chart, with all that it was rendered with.
type Chart struct {
	// Path is the directory or the archive, as the user gave it.
	Path   string
	Packed bool
	// Files holds the text of the templates and values files, by their path in the chart.
	Files map[string]string
	// Packaged holds the same for the dependencies that are archives, as if they were unpacked in charts/.
	Packaged map[string]string

	ReleaseName, Namespace string
	Values                 []ValuesFile
	Sets                   []string
}

// ValuesFile is a file given with --values. Text is UTF-8 with LF line endings.
type ValuesFile struct{ Path, Text string }

// IsChart reports whether a path names a Helm chart: its directory, its Chart.yaml or its archive.
func IsChart(name string) bool {
	if isArchive(name) || filepath.Base(name) == chartFile {
		return true
	}
	entries, _ := os.ReadDir(name) // what cannot be listed is no chart, and is reported when it is read
	isChart := false
	for _, entry := range entries {
		if isKustomizationFile(entry.Name()) {
			return false
		}
		isChart = isChart || entry.Name() == chartFile
	}
	return isChart
}

func isArchive(name string) bool {
	return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
}

func (r *reader) readValuesFiles(paths []string) (files []ValuesFile) {
	for _, name := range paths {
		data, err := readBounded(name)
		if err != nil {
			r.refuseFile(name, err)
			continue
		}
		text, problem := decodeText(data)
		if problem == nil {
			problem = checkValues(text)
		}
		if problem != nil {
			problem.File = name
			r.refuse(*problem)
			continue
		}
		r.seen[absolute(name)] = true
		r.set.Inputs = append(r.set.Inputs, name)
		files = append(files, ValuesFile{name, text})
	}
	return files
}

// checkValues finds the faults that Helm would report without a line, or would read as other values.
func checkValues(text string) *Problem {
	if problem := checkSize(text); problem != nil {
		return problem
	}
	for i, line := range strings.Split(text, "\n") {
		if strings.HasPrefix(line, "\u00a0") {
			return &Problem{Line: i + 1, Message: noBreakSpace}
		}
	}
	for _, parsed := range parseDocuments(text) {
		if parsed.problem != nil {
			return parsed.problem
		}
		if parsed.root.Kind != yaml.MappingNode {
			return &Problem{
				Line:    parsed.root.Line,
				Message: fmt.Sprintf(`expected values as "key: value", found %s`, describeNode(parsed.root)),
			}
		}
	}
	return nil
}

// readBounded returns one byte more than the limit from a file that is too large.
func readBounded(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

func (r *reader) openChart(name string, source Source, values []ValuesFile) {
	if filepath.Base(name) == chartFile {
		name = filepath.Dir(name)
	}
	if r.seen[absolute(name)] {
		return
	}
	r.seen[absolute(name)] = true
	chart := &Chart{
		Path: name, Packed: isArchive(name), Files: map[string]string{}, Packaged: map[string]string{},
		ReleaseName: source.ReleaseName, Namespace: source.Namespace, Values: values, Sets: source.Sets,
	}
	inputs, err := chart.load()
	r.set.Inputs = append(r.set.Inputs, inputs...)
	if err != nil {
		r.refuseFile(name, err)
		return
	}
	if chart.ReleaseName == "" {
		chart.ReleaseName = releaseNameFor(chart.Files[chartFile])
	}
	r.set.Charts = append(r.set.Charts, chart)
}

// ChartName is the name that the chart at a path gives itself, or "" if that cannot be read.
func ChartName(name string) string {
	if filepath.Base(name) == chartFile {
		name = filepath.Dir(name)
	}
	chart := &Chart{Path: name, Packed: isArchive(name), Files: map[string]string{}, Packaged: map[string]string{}}
	if _, err := chart.load(); err != nil {
		return ""
	}
	return describeChart(chart.Files[chartFile]).Name
}

var notInReleaseName = regexp.MustCompile(`[^a-z0-9]+`)

// releaseNameFor makes a release's name from the chart's.
func releaseNameFor(chartYAML string) string {
	const longest = 53
	name := notInReleaseName.ReplaceAllString(strings.ToLower(describeChart(chartYAML).Name), "-")
	name = strings.Trim(name[:min(len(name), longest)], "-")
	if name == "" {
		return "release"
	}
	return name
}

// fileOf finds the file that a user can open for a template that Helm names "shop/templates/web.yaml".
// text is the template's, or empty if the file is an archive that holds it.
func (c *Chart) fileOf(template string) (file, text string) {
	_, inner, _ := strings.Cut(template, "/")
	text, found := c.Files[inner]
	switch {
	case c.Packed || template == "":
		return c.Path, ""
	case found:
		return filepath.Join(c.Path, inner), text
	}
	if rest, inSubchart := strings.CutPrefix(inner, "charts/"); inSubchart {
		subchart, rest, _ := strings.Cut(rest, "/")
		for _, dependency := range describeChart(c.Files[chartFile]).Dependencies {
			if dependency.Alias == subchart {
				subchart = dependency.Name
				break
			}
		}
		if text, found := c.Files["charts/"+subchart+"/"+rest]; found {
			return filepath.Join(c.Path, "charts", subchart, rest), text
		}
		archives, _ := fs.Glob(os.DirFS(c.Path), "charts/"+subchart+"-[0-9v]*.tgz") // a bad pattern matches nothing
		if len(archives) == 1 {
			return filepath.Join(c.Path, archives[0]), ""
		}
	}
	return filepath.Join(c.Path, chartFile), ""
}

// chartDescription is what is needed of a Chart.yaml.
type chartDescription struct {
	Name         string
	Dependencies []struct{ Name, Alias string }
}

func describeChart(chartYAML string) (about chartDescription) {
	_ = yaml.Unmarshal([]byte(chartYAML), &about) // Helm reports a faulty Chart.yaml
	return about
}

// Scopes says where in the chart's values those of one of its files are: at the top, or under each name of a subchart.
func (c *Chart) Scopes(file string) [][]string {
	var scope []string
	for steps := strings.Split(file, "/"); len(steps) > 2 && steps[0] == "charts"; steps = steps[2:] {
		scope = append(scope, steps[1])
	}
	scopes := [][]string{scope}
	if len(scope) == 0 {
		return scopes
	}
	for _, dependency := range describeChart(c.Files[chartFile]).Dependencies {
		if dependency.Name == scope[0] && dependency.Alias != "" {
			scopes = append(scopes, append([]string{dependency.Alias}, scope[1:]...))
		}
	}
	return scopes
}
