package report

import (
	_ "embed" // for go:embed
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/lanes"
)

//go:embed report.html
var markup string

// WriteHTML writes one self-contained page, with each pod's states and the lost requests on a shared time axis.
func WriteHTML(w io.Writer, r *Report) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"style":    lanes.Style,
		"legend":   lanes.Legend,
		"evidence": evidence,
		"title":    func(s Scenario) string { return r.PartOf(s).Title(s) },
		"label":    func(s Scenario) string { return r.Label(s.Target, s.Namespace) },
		"beside":   beside,
		"inert":    textsafe.Line,
		"draw":     func(s Scenario) (template.HTML, error) { return lanes.Draw(drawing(r.PartOf(s), s)) },
		"offset":   func(t, zero time.Time) string { return fmt.Sprintf("%+.3f s", t.Sub(zero).Seconds()) },
	}).Parse(markup)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

func drawing(r *Report, s Scenario) lanes.Drawing {
	d := lanes.Drawing{
		Title:   "Timeline of " + s.Name,
		From:    s.Began,
		To:      s.Ended,
		Zero:    s.Disrupted,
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
