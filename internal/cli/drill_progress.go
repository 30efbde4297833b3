package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/term"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// drillProgress prints a drill's steps. On a terminal it keeps a line below them up to date.
type drillProgress struct {
	out   io.Writer
	width int // 0 unless out is a terminal
	// shows chooses the records that get a line of their own.
	shows func(timeline.Record) bool

	counts, latest string
	drawn          bool
}

func newDrillProgress(out io.Writer, verbose bool) *drillProgress {
	p := &drillProgress{out: out, shows: func(timeline.Record) bool { return verbose }}
	if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		p.width, _, _ = term.GetSize(int(file.Fd())) // fails for what is not a terminal
	}
	return p
}

func (p *drillProgress) clear() {
	if p.drawn {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.drawn = false
	}
}

func (p *drillProgress) Step(text string) {
	p.clear()
	p.counts, p.latest = "", ""
	fmt.Fprintln(p.out, textsafe.Line(text))
}

func (p *drillProgress) Happened(after time.Duration, pod string, record timeline.Record) {
	line := textsafe.Line(fmt.Sprintf("%5.1f s  %s  %s", after.Seconds(), pod, record.Describe()))
	if p.shows(record) {
		p.clear()
		fmt.Fprintln(p.out, " "+line)
	} else {
		p.latest = line
	}
	p.draw()
}

func (p *drillProgress) Counted(tally *load.Tally) {
	p.counts = fmt.Sprintf("  sent %d, lost %d", tally.Sent(), len(tally.Losses)) + describeVersions(tally.Versions)
	p.draw()
}

func describeVersions(answers map[string]int) string {
	text := ""
	for _, version := range slices.Sorted(maps.Keys(answers)) {
		text += fmt.Sprintf(", %d from %s", answers[version], textsafe.Line(version))
	}
	return text
}

func (p *drillProgress) draw() {
	if p.width < 2 {
		return
	}
	line := []rune(p.counts + "  " + p.latest)
	fmt.Fprint(p.out, "\r\x1b[K", string(line[:min(len(line), p.width-1)]))
	p.drawn = true
}
