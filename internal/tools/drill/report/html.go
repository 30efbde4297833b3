package report

import (
	_ "embed" // for go:embed
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/lanes"
)

var (
	//go:embed report.html
	markup string
	//go:embed report.css
	ownStyle string
)

// WriteHTML writes one self-contained page. It opens with the answer, and then tells of each scenario.
func WriteHTML(w io.Writer, r *Report) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"style":    func() template.CSS { return lanes.Style() + template.CSS(ownStyle) },
		"legend":   lanes.Legend,
		"inert":    textsafe.Line,
		"lines":    textsafe.Block,
		"join":     strings.Join,
		"diff":     diffLines,
		"describe": describe,
		"statuses": describeStatuses,
		"titleOf":  titleOf,
		"meaning":  func(figure string) string { return figureMeanings[figure] },
		"failure":  func(failure load.Failure) string { return failureWords[failure] },
		"offset":   func(t, zero time.Time) string { return fmt.Sprintf("%+.3f s", t.Sub(zero).Seconds()) },
		"percent":  percent,
	}).Parse(markup)
	if err != nil {
		return err
	}
	return page.Execute(w, htmlPageOf(r))
}

func percent(part, whole int) string {
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(whole, 1)))
}

type diffLine struct{ Class, Text string }

func diffLines(diff string) (lines []diffLine) {
	for line := range strings.Lines(strings.ReplaceAll(diff, "\r\n", "\n")) {
		class := map[byte]string{'+': "added", '-': "removed"}[line[0]]
		lines = append(lines, diffLine{class, textsafe.Block(line)})
	}
	return lines
}

func drawing(r *Report, s Scenario) lanes.Drawing {
	d := lanes.Drawing{
		Title:   "Timeline of " + s.Name,
		From:    s.Began,
		To:      s.Ended,
		Zero:    s.Disrupted,
		Axis:    "seconds from the disruption's start",
		Pods:    s.Pods,
		Service: r.Service,
	}
	const mostBars = 400
	at := s.Began
	for group := range slices.Chunk(s.Slices, len(s.Slices)/mostBars+1) {
		bar := lanes.Requests{
			Interval: timeline.Interval{From: at, To: at.Add(time.Duration(len(group)) * load.SliceWidth)},
		}
		for _, slice := range group {
			bar.Sent += slice.Sent
			bar.Lost += slice.Lost
		}
		d.Traffic, at = append(d.Traffic, bar), bar.To
	}
	return d
}
