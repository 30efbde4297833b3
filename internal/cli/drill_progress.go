package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

// drillProgress prints the steps of drills. On a terminal it keeps a line for each running drill up to date.
// It is itself the Progress of a drill that runs alone.
type drillProgress struct {
	*drillLine
	out io.Writer
	// size is that of the terminal, and 0 for anything else.
	size func() (width, height int)
	// shows chooses the records that get a line of their own.
	shows func(timeline.Record) bool

	mu    sync.Mutex
	lines []*drillLine
	drawn int
	// warned has the warnings so far, which each cluster would repeat.
	warned map[string]bool
}

// drillLine is the progress of one drill. The names are empty for one that runs alone.
type drillLine struct {
	board           *drillProgress
	drill, scenario string
	counts, latest  string
}

func newDrillProgress(out io.Writer, verbose bool) *drillProgress {
	p := &drillProgress{out: out, shows: func(timeline.Record) bool { return verbose }, warned: map[string]bool{}}
	p.size = func() (width, height int) {
		if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
			width, height, _ = term.GetSize(int(file.Fd())) // fails for what is not a terminal
		}
		return width, height
	}
	p.drillLine = &drillLine{board: p}
	p.lines = []*drillLine{p.drillLine}
	return p
}

// watch adds the line of a drill that runs beside others.
func (p *drillProgress) watch(drill, scenarioName string) (_ scenario.Progress, done func()) {
	line := &drillLine{board: p, drill: drill, scenario: scenarioName, latest: "starting"}
	p.update(func() { p.lines = append(p.lines, line) })
	return line, func() {
		p.update(func() { p.lines = slices.DeleteFunc(p.lines, func(other *drillLine) bool { return other == line }) })
	}
}

// clear makes room for the report.
func (p *drillProgress) clear() {
	p.update(func() { p.counts, p.latest = "", "" })
}

// update takes the live lines away, lets change print or edit, and draws them again.
func (p *drillProgress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn > 0 {
		fmt.Fprintf(p.out, "\r\x1b[%dA\x1b[J", p.drawn)
	}
	change()
	p.draw()
}

func (p *drillProgress) draw() {
	p.drawn = 0
	if !p.isTerminal() {
		return
	}
	var rows []string
	for _, line := range p.lines {
		if line.counts+line.latest != "" {
			rows = append(rows, line.prefix()+line.counts+line.latest)
		}
	}
	// The cursor cannot go back to a row that has scrolled away or has wrapped.
	width, height := p.size()
	if room := max(height-2, 1); len(rows) > room+1 {
		rows = append(rows[:room], fmt.Sprintf("and %d more", len(rows)-room))
	}
	var text strings.Builder
	for _, row := range rows {
		text.WriteString(ansi.Truncate("  "+row, width-1, "") + "\n")
	}
	fmt.Fprint(p.out, text.String())
	p.drawn = len(rows)
}

func (p *drillProgress) isTerminal() bool {
	width, _ := p.size()
	return width > 1
}

func (l *drillLine) prefix() string {
	if l.drill == "" {
		return ""
	}
	return textsafe.Line(l.drill + ", " + l.scenario + ": ")
}

func (l *drillLine) Step(text string) {
	p := l.board
	p.update(func() {
		text = textsafe.Line(text)
		switch {
		case strings.HasPrefix(text, "warning: "):
			if !p.warned[text] {
				fmt.Fprintln(p.out, text)
			}
			p.warned[text] = true
		case l.drill == "":
			l.counts, l.latest = "", ""
			fmt.Fprintln(p.out, text)
		default:
			l.latest = strings.TrimPrefix(text, l.scenario+": ")
			if !p.isTerminal() {
				fmt.Fprintln(p.out, l.prefix()+l.latest)
			}
		}
	})
}

func (l *drillLine) Happened(after time.Duration, pod string, record timeline.Record) {
	text := textsafe.Line(fmt.Sprintf("%5.1f s  %s  %s", after.Seconds(), pod, record.Describe()))
	l.board.update(func() {
		if l.board.shows(record) {
			fmt.Fprintln(l.board.out, l.prefix()+" "+text)
		} else {
			l.latest = text
		}
	})
}

func (l *drillLine) Counted(tally *load.Tally) {
	counts := fmt.Sprintf("sent %d, lost %d%s  ", tally.Sent(), len(tally.Losses), describeVersions(tally.Versions))
	l.board.update(func() { l.counts = counts })
}

func describeVersions(answers map[string]int) string {
	text := ""
	for _, version := range slices.Sorted(maps.Keys(answers)) {
		text += fmt.Sprintf(", %d from %s", answers[version], textsafe.Line(version))
	}
	return text
}
