package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Path accounts for one path of a mix.
type Path struct {
	// Method is set if each request of the mix has its own.
	Method   string      `json:"method,omitempty"`
	Path     string      `json:"path"`
	Sent     int         `json:"sent"`
	Lost     int         `json:"lost"`
	Statuses map[int]int `json:"statuses,omitempty"`
	Latency  *Latency    `json:"latency,omitempty"`
}

// Count fills in what the load counted. The losses that it lists have no cause yet.
func (s *Scenario) Count(tally load.Tally) {
	s.Sent, s.Lost, s.Slices = tally.Sent(), len(tally.Losses), tally.Slices
	s.Statuses, s.Latency = tally.Statuses, latencyOf(&tally.Latency)
	s.Losses, s.Paths = nil, nil
	for _, loss := range tally.Losses[:min(s.Lost, MaxLosses)] {
		s.Losses = append(s.Losses, diagnose.Loss{Loss: loss})
	}
	if len(tally.Paths) == 1 {
		return
	}
	for _, path := range tally.Paths {
		s.Paths = append(s.Paths, Path{
			Method:   path.Method,
			Path:     path.Path,
			Sent:     path.Sent,
			Lost:     path.Lost,
			Statuses: path.Statuses,
			Latency:  latencyOf(&path.Latency),
		})
	}
}

// latencyOf returns nil if no request was answered.
func latencyOf(latency *load.Histogram) *Latency {
	if latency.Max == 0 {
		return nil
	}
	return &Latency{
		Median: *SecondsOf(new(latency.Quantile(0.5))),
		P99:    *SecondsOf(new(latency.Quantile(0.99))),
		Max:    *SecondsOf(&latency.Max),
	}
}

// describeStatuses writes counts as "200 (410), 503 (12)".
func describeStatuses(counts map[int]int) string {
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d (%d)", status, counts[status]))
	}
	return strings.Join(parts, ", ")
}
