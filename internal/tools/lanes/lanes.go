// Package lanes draws pods' timelines as lanes on a shared time axis, in HTML and SVG that need no script and no
// outside asset. Only the time axis stretches with the page, so text keeps its size.
// Drill's report and the dashboard both use it.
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
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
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
	// Axis says what the axis counts.
	Axis string
	Pods []timeline.Pod
	// Service chooses whose routes are drawn; empty means any.
	Service string
	// Traffic, if any, is drawn above the pods.
	Traffic []Requests
	Remarks map[types.UID]Remark
	// Buttons makes each lane a button that the keyboard can reach, for a page that has a script.
	Buttons bool
}

// Remark is what the page knows of a pod besides its records.
type Remark struct {
	// Note goes under the pod's name.
	Note string
	// Class is added to the lane's CSS classes.
	Class string
	// StatesUnknown is set if the records are too few to tell the pod's states from.
	StatesUnknown bool
}

// Requests counts those sent in a slice of time.
type Requests struct {
	timeline.Interval
	Sent, Lost int
}

// Heights are in pixels. Places along the axis are in percent.
const (
	laneHeight    = 30
	trafficHeight = 44
	thinnestBox   = 0.25
	// A label that is nearer than this to an end of the axis would stick out if it were centred.
	axisMargin = 4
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
	Remark
	Name   string
	UID    types.UID
	Height int
	Boxes  []box
	Marks  []mark
}

type tick struct {
	X     float64
	Label string
	// Minor labels are left out where there is little room.
	Minor, Zero bool
}

// Anchor keeps a tick's label within the drawing.
func (t tick) Anchor() string {
	switch {
	case t.X < axisMargin:
		return "start"
	case t.X > 100-axisMargin:
		return "end"
	}
	return "middle"
}

type layout struct {
	Title, Axis string
	Buttons     bool
	Ticks       []tick
	Lanes       []lane
}

// Draw returns one element. Text from pods is escaped.
func Draw(d Drawing) (template.HTML, error) {
	if !d.To.After(d.From) {
		d.To = d.From.Add(time.Second)
	}
	l := layout{Title: d.Title, Axis: d.Axis, Buttons: d.Buttons, Ticks: d.ticks()}
	if len(d.Traffic) > 0 {
		l.Lanes = append(l.Lanes, lane{
			Name: "requests", Remark: Remark{Note: "grey: sent, red: lost"},
			Height: trafficHeight + 6, Boxes: d.trafficBars(),
		})
	}
	for _, pod := range d.Pods {
		l.Lanes = append(l.Lanes, d.podLane(pod))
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
	return round(share * 100)
}

func round(v float64) float64 { return math.Round(v*100) / 100 }

func (d Drawing) box(i timeline.Interval, y, height float64, class, tip string) []box {
	if i.To.IsZero() {
		i.To = d.To
	}
	if i.To.Before(d.From) || i.From.After(d.To) {
		return nil
	}
	x := d.x(i.From)
	width := max(d.x(i.To)-x, thinnestBox)
	return []box{{X: x, Y: round(y), Width: round(width), Height: round(height), Class: class, Tip: tip}}
}

func (d Drawing) label(t time.Time) string {
	if d.Zero.IsZero() {
		return t.Local().Format("15:04:05.000")
	}
	return fmt.Sprintf("%+.3f s", t.Sub(d.Zero).Seconds())
}

func (d Drawing) ticks() []tick {
	const most = 7
	step := time.Second
	for _, seconds := range []int{2, 5, 10, 20, 30, 60, 120, 300, 600, 1800} {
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
		if t.Before(d.From) {
			continue
		}
		label, count := t.Local().Format(time.TimeOnly), t.Unix()/int64(step.Seconds())
		if !d.Zero.IsZero() {
			label, count = fmt.Sprintf("%.0f s", t.Sub(d.Zero).Seconds()), int64(t.Sub(d.Zero)/step)
		}
		ticks = append(ticks, tick{X: d.x(t), Label: label, Minor: count%2 != 0, Zero: t.Equal(d.Zero)})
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
	row := lane{Name: pod.Name, UID: pod.UID, Remark: d.Remarks[pod.UID], Height: laneHeight}
	for _, span := range spansOf(pod, row.StatesUnknown) {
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
		tip := d.label(record.Time) + " " + textsafe.Line(record.Describe())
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
