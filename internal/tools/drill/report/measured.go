package report

import (
	"fmt"
	"strings"
	"time"
)

// MeasuredPath is how late a real cluster's traffic path was seen to be. A figure that was not seen is absent.
type MeasuredPath struct {
	// Behind is the path that the cluster's objects show, or that the user named.
	Behind         string  `json:"behind,omitempty"`
	DropLagAtLeast Seconds `json:"dropLagAtLeastSeconds,omitempty"`
	AddLagAtMost   Seconds `json:"addLagAtMostSeconds,omitempty"`
	// Settings holds the lines of evenkeel.yaml that make a local drill use the figures.
	Settings string `json:"settings"`
}

// Headline introduces Settings.
func (m *MeasuredPath) Headline() string {
	return "Measured on this cluster. These lines of evenkeel.yaml make local drills use the figures:"
}

// MeasurePath takes the slowest that the scenarios saw, or returns nil if they saw nothing.
// A lower bound is no reason to assume less, so a drop lag under assumedDrop is only a comment.
func MeasurePath(behind string, assumedDrop time.Duration, scenarios []Scenario) *MeasuredPath {
	var drop, add time.Duration
	for _, s := range scenarios {
		drop, add = max(drop, s.Lag.DropAtLeast), max(add, s.Lag.AddAtMost)
	}
	// Each is rounded away from the truth, so that it stays a bound.
	const step = 10 * time.Millisecond
	drop, add = drop.Truncate(step), (add + step - 1).Truncate(step)
	if drop == 0 && add == 0 {
		return nil
	}
	var lines strings.Builder
	if behind != "" {
		fmt.Fprintf(&lines, "behind: [%s]\n", behind)
	}
	raisesDrop := drop > assumedDrop
	if drop > 0 && !raisesDrop {
		fmt.Fprintf(&lines, "# drop-lag is at least %s, which does not show that the assumed %s is too long\n",
			drop, assumedDrop)
	}
	if raisesDrop || add > 0 {
		lines.WriteString("assume:\n")
	}
	if raisesDrop {
		fmt.Fprintf(&lines, "  drop-lag: %s  # at least: a deleted pod still got a new connection this late\n", drop)
	}
	if add > 0 {
		fmt.Fprintf(&lines, "  add-lag: %s  # at most: each new pod that answered had done so this soon\n", add)
	}
	return &MeasuredPath{
		Behind: behind, DropLagAtLeast: *SecondsOf(&drop), AddLagAtMost: *SecondsOf(&add), Settings: lines.String(),
	}
}
