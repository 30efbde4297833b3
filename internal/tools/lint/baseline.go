package lint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const (
	baselineVersion = 1
	maxBaselineSize = 16 << 20
)

// Baseline lists the findings that are known, so that only new ones fail.
type Baseline struct {
	Version  int            `json:"version"`
	Findings []KnownFinding `json:"findings"`
}

// KnownFinding has no file, line or message, since those change while the fault stays the same.
type KnownFinding struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace,omitempty"`
	Object    string `json:"object"`
	// Field names a container by its name, and has no other place in a list.
	Field    string         `json:"field"`
	Severity cause.Severity `json:"severity"`
}

var listIndex = regexp.MustCompile(`(\w*)\[(\d+)\]`)

func (f Finding) known() KnownFinding {
	pod, _ := kube.PodSpec(f.involves[0].Object)
	field := listIndex.ReplaceAllStringFunc(f.Field, func(step string) string {
		parts := listIndex.FindStringSubmatch(step)
		list, name := parts[1], ""
		i, _ := strconv.Atoi(parts[2]) // it is all digits
		switch {
		case pod == nil:
		case list == "containers" && i < len(pod.Containers):
			name = pod.Containers[i].Name
		case list == "initContainers" && i < len(pod.InitContainers):
			name = pod.InitContainers[i].Name
		}
		return list + "[" + name + "]"
	})
	return KnownFinding{ID: f.ID, Namespace: f.Namespace, Object: f.Object, Field: field, Severity: f.Severity}
}

// Baseline lists the report's findings, in an order that does not depend on the files.
func (r *Report) Baseline() Baseline {
	baseline := Baseline{Version: baselineVersion, Findings: []KnownFinding{}}
	for _, f := range r.Findings {
		baseline.Findings = append(baseline.Findings, f.known())
	}
	slices.SortFunc(baseline.Findings, func(a, b KnownFinding) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Object, b.Object),
			cmp.Compare(a.ID, b.ID), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Severity, b.Severity))
	})
	return baseline
}

// LeaveOut takes the known findings out of the report. Each entry covers one finding, unless that has become graver.
func (r *Report) LeaveOut(baseline Baseline) {
	unmatched := map[KnownFinding]int{}
	for _, known := range baseline.Findings {
		unmatched[known]++
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool {
		known := f.known()
		for _, severity := range slices.Backward(Severities[:slices.Index(Severities, f.Severity)+1]) {
			known.Severity = severity
			if unmatched[known] > 0 {
				unmatched[known]--
				r.Known++
				return true
			}
		}
		return false
	})
	if gone := len(baseline.Findings) - r.Known; gone > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf(
			"The baseline lists %s that lint did not find; --write-baseline renews it.", text.Count(gone, "finding")))
	}
}

// ReadBaseline reads a file that holds a Baseline as JSON.
func ReadBaseline(path string) (baseline Baseline, _ error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return baseline, fmt.Errorf("the baseline %s does not exist; write it with --write-baseline", path)
	}
	if err != nil {
		return baseline, err
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, maxBaselineSize+1))
	if err != nil {
		return baseline, err
	}
	if len(data) > maxBaselineSize {
		return baseline, fmt.Errorf("the baseline %s is larger than the limit of %d MiB", path, maxBaselineSize>>20)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&baseline)
	if err == nil && baseline.Version != baselineVersion {
		err = fmt.Errorf("its version is not %d", baselineVersion)
	}
	if err != nil {
		return baseline, fmt.Errorf("%s is not a baseline that --write-baseline wrote: %w", path, err)
	}
	return baseline, nil
}
