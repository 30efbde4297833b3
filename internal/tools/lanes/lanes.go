// Package lanes draws pods' timelines as lanes on a shared time axis, in SVG that
// needs no script and no outside asset. Drill's report and the dashboard both use it.
package lanes

import (
	_ "embed" // for go:embed
	"fmt"
	"html/template"
	"math"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

var (
	//go:embed lanes.css
	style string
	//go:embed lanes.html
	markup string
	page   = template.Must(template.New("lanes").Parse(markup))
)

// Style is the style sheet for drawings and the legend, light and dark. It also
// sets the variables --ink, --muted, --paper, --rule, --good, --warn and --bad for the page.
func Style() template.CSS { return template.CSS(style) }

// Drawing is what to draw.
type Drawing struct {
	Title    string // for screen readers
	From, To time.Time
	// Zero is the time that the axis counts from. If it is not set, the axis shows the time of day.
	Zero time.Time
	Pods []timeline.Pod
	// Service chooses whose routes are drawn; empty means any.
	Service string
	// Traffic, if any, is drawn above the pods.
	Traffic []Requests
	// Notes go under the pods' names.
	Notes map[types.UID]string
	// Buttons makes each lane a button that the keyboard can reach, for a page that has a script.
	Buttons bool
}

// Requests counts those sent in a slice of time.
type Requests struct {
	timeline.Interval
	Sent, Lost int
}

// The layout, in the SVG's own units.
const (
	width         = 1000
	labelWidth    = 210
	plotWidth     = width - labelWidth - 20
	axisHeight    = 24
	laneHeight    = 34
	trafficHeight = 44
	labelRunes    = 28
)

type box struct {
	X, Y, Width, Height float64
	Class, Tip          string
}

type mark struct {
	X                 float64
	Glyph, Class, Tip string
}

type lane struct {
	Y           float64
	Label, Name string
	UID         types.UID
	Note        string
	Boxes       []box
	Marks       []mark
}

type tick struct {
	X     float64
	Label string
}

type layout struct {
	Title         string
	Buttons       bool
	Width, Height float64
	Ticks         []tick
	Lanes         []lane
}

// Draw returns an svg element. Text from pods is escaped.
func Draw(d Drawing) (template.HTML, error) {
	if !d.To.After(d.From) {
		d.To = d.From.Add(time.Second)
	}
	l := layout{Title: d.Title, Buttons: d.Buttons, Width: width, Height: axisHeight, Ticks: d.ticks()}
	if len(d.Traffic) > 0 {
		l.Lanes = append(l.Lanes, lane{Y: l.Height, Label: "requests", Name: "requests", Boxes: d.trafficBars()})
		l.Height += trafficHeight + 8
	}
	for _, pod := range d.Pods {
		row := d.podLane(pod)
		row.Y = l.Height
		l.Lanes = append(l.Lanes, row)
		l.Height += laneHeight
	}
	return render("drawing", l)
}

// Legend returns the key to a drawing's colours and marks.
func Legend() (template.HTML, error) { return render("legend", layout{}) }

func render(name string, l layout) (template.HTML, error) {
	var out strings.Builder
	err := page.ExecuteTemplate(&out, name, l)
	return template.HTML(out.String()), err
}

func (d Drawing) x(t time.Time) float64 {
	share := min(max(t.Sub(d.From).Seconds()/d.To.Sub(d.From).Seconds(), 0), 1)
	return tenths(labelWidth + share*plotWidth)
}

func tenths(v float64) float64 { return math.Round(v*10) / 10 }

func (d Drawing) box(i timeline.Interval, y, height float64, class, tip string) []box {
	if i.To.IsZero() {
		i.To = d.To
	}
	if i.To.Before(d.From) || i.From.After(d.To) {
		return nil
	}
	x := d.x(i.From)
	return []box{
		{X: x, Y: tenths(y), Width: tenths(max(d.x(i.To)-x, 1)), Height: tenths(height), Class: class, Tip: tip},
	}
}

func (d Drawing) label(t time.Time) string {
	if d.Zero.IsZero() {
		return t.Local().Format("15:04:05.000")
	}
	return fmt.Sprintf("%+.3f s", t.Sub(d.Zero).Seconds())
}

func (d Drawing) ticks() []tick {
	const most = 12
	step := time.Second
	for _, seconds := range []int{2, 5, 10, 15, 30, 60, 120, 300, 600, 1800} {
		if d.To.Sub(d.From)/step > most {
			step = time.Duration(seconds) * time.Second
		}
	}
	for d.To.Sub(d.From)/step > most {
		step *= 2
	}
	first := d.From.Truncate(step)
	if !d.Zero.IsZero() {
		first = d.Zero.Add(d.From.Sub(d.Zero).Truncate(step))
	}
	var ticks []tick
	for t := first; !t.After(d.To); t = t.Add(step) {
		switch {
		case t.Before(d.From):
		case d.Zero.IsZero():
			ticks = append(ticks, tick{X: d.x(t), Label: t.Local().Format(time.TimeOnly)})
		default:
			ticks = append(ticks, tick{X: d.x(t), Label: fmt.Sprintf("%.0f s", t.Sub(d.Zero).Seconds())})
		}
	}
	return ticks
}

func (d Drawing) trafficBars() []box {
	peak := 1
	for _, slice := range d.Traffic {
		peak = max(peak, slice.Sent)
	}
	var bars []box
	for _, slice := range d.Traffic {
		tip := fmt.Sprintf("%s: %d sent, %d lost", d.label(slice.From), slice.Sent, slice.Lost)
		bar := func(count int, class string) {
			if count > 0 {
				// One lost request among thousands must still show.
				height := max(float64(count)/float64(peak)*trafficHeight, 4)
				bars = append(bars, d.box(slice.Interval, trafficHeight-height, height, class, tip)...)
			}
		}
		bar(slice.Sent, "sent")
		bar(slice.Lost, "lost")
	}
	return bars
}

func (d Drawing) podLane(pod timeline.Pod) lane {
	row := lane{Name: pod.Name, Label: pod.Name, UID: pod.UID, Note: d.Notes[pod.UID]}
	if runes := []rune(pod.Name); len(runes) > labelRunes {
		row.Label = "…" + string(runes[len(runes)-labelRunes+1:])
	}
	for _, span := range pod.Spans() {
		row.Boxes = append(row.Boxes,
			d.box(span.Interval, 4, 18, string(span.State), string(span.State)+" from "+d.label(span.From))...)
	}
	for _, route := range pod.Routes(d.Service) {
		row.Boxes = append(row.Boxes,
			d.box(route, 24, 4, "routed", "gets new connections from "+d.label(route.From))...)
	}
	for _, record := range pod.Records {
		glyph, class := markOf(record)
		if glyph == "" || record.Time.Before(d.From) || record.Time.After(d.To) {
			continue
		}
		tip := d.label(record.Time) + " " + record.Describe()
		if record.Inferred {
			tip, class = tip+" (inferred)", class+" inferred"
		}
		row.Marks = append(row.Marks, mark{X: d.x(record.Time), Glyph: glyph, Class: class, Tip: tip})
	}
	return row
}

func markOf(r timeline.Record) (glyph, class string) {
	switch {
	case r.Kind == timeline.ProbeFailed || r.Kind == timeline.ProbeErrored:
		return "dot", "bad"
	case r.Kind == timeline.HookStarted:
		return "diamond", "plain"
	case r.Kind == timeline.HookFailed:
		return "diamond", "bad"
	case r.Kind == timeline.SignalSent && r.Reason == "SIGKILL":
		return "wedge", "bad"
	case r.Kind == timeline.SignalSent:
		return "wedge", "plain"
	case r.Kind == timeline.ContainerExited && r.ExitCode != 0:
		return "bar", "bad"
	case r.Kind == timeline.ContainerExited:
		return "bar", "plain"
	case r.Kind == timeline.ContainerStarted && r.Attempt > 0:
		return "arrow", "plain"
	case r.Kind == timeline.FaultSet || r.Kind == timeline.FaultCleared:
		return "square", "plain"
	default:
		return "", ""
	}
}
