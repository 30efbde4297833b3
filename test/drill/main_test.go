//go:build linux

// Package drill_test runs `evenkeel drill` and `evenkeel demo` as a user would.
package drill_test

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/headroom"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// Drills mostly wait, so more run at once than there are cores, each at a low rate.
const rate = "--rate=30"

// The tests run side by side themselves.
const oneAtATime = "--parallel=1"

var atOnce = flag.Int("at-once", 0, "run this many drills side by side (default: 3, and up to 12 while CPU is spare)")

var slots = sync.OnceValue(func() chan struct{} { return make(chan struct{}, cmp.Or(*atOnce, 12)) })

var admitting sync.Mutex

// admit takes a slot. Beyond the first few it waits for spare CPU, since drills that starve each other prove nothing.
func admit() {
	const always = 3
	admitting.Lock()
	defer admitting.Unlock()
	for *atOnce == 0 && len(slots()) >= always {
		if hasSpareCPU() {
			break
		}
	}
	slots() <- struct{}{}
}

func hasSpareCPU() bool {
	const enough, sample = 0.3, 500 * time.Millisecond
	before := headroom.Read()
	time.Sleep(sample)
	return headroom.Read().SpareSince(before) >= enough
}

// group runs subtests side by side, beyond the limit of -parallel.
type group struct {
	t       *testing.T
	running sync.WaitGroup
}

func (g *group) run(name string, test func(*testing.T)) {
	admit()
	g.running.Go(func() {
		defer func() { <-slots() }()
		g.t.Run(name, test)
	})
}

func together(t *testing.T, add func(*group)) {
	t.Parallel()
	testenv.Binary(t)
	g := &group{t: t}
	add(g)
	g.running.Wait()
}

type outcome struct {
	code           int
	stdout, stderr string
}

func (o outcome) String() string {
	return "exit " + strconv.Itoa(o.code) + "\n" + o.stderr + o.stdout
}

// command has a temporary directory and an image store of its own, and checks that nothing is left in the former.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	temporary, err := os.MkdirTemp("", "drill")
	if err == nil {
		err = os.Chmod(temporary, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.Remove(temporary); err != nil {
			t.Errorf("something was left behind: %v", err)
		}
	})
	cmd := exec.Command(testenv.Binary(t), args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "TMPDIR="+temporary, "EVENKEEL_IMAGE_DIR="+t.TempDir())
	return cmd
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// finishAfter is finish, and acts on the process once it has printed a cue.
func finishAfter(t *testing.T, cmd *exec.Cmd, cue string, act func(*os.Process)) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	progress, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	once := sync.OnceFunc(func() { act(cmd.Process) })
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		stderr.WriteString(lines.Text() + "\n")
		if strings.Contains(lines.Text(), cue) {
			once()
		}
	}
	_ = cmd.Wait() // the caller reads the exit code
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func interrupt(process *os.Process) { _ = process.Signal(os.Interrupt) }

// result is a drill's outcome with its report read.
type result struct {
	outcome
	report.Report
}

func (r result) String() string {
	var text strings.Builder
	_ = report.WriteText(&text, &r.Report) // a Builder takes everything
	return outcome{r.code, text.String(), r.stderr}.String()
}

func read(t *testing.T, o outcome) result {
	t.Helper()
	r := result{outcome: o}
	if err := json.Unmarshal([]byte(o.stdout), &r.Report); err != nil {
		t.Fatalf("no report: %v\n%s", err, o)
	}
	for _, s := range r.Scenarios {
		accounted := s.LostToFault
		for _, finding := range s.Findings {
			accounted += finding.Lost
		}
		if accounted != s.Lost && s.Verdict != report.Inconclusive {
			t.Errorf("%s lost %d requests and accounts for %d", s.Name, s.Lost, accounted)
		}
	}
	return r
}

func drillCommand(t *testing.T, path string, args ...string) *exec.Cmd {
	t.Helper()
	common := []string{"drill", "-f", path, "-o", "json", "--runtime=process", "--timeout=10s", "-v", rate, oneAtATime}
	return command(t, append(common, args...)...)
}

// patiently repeats a drill that was inconclusive because the machine was busy. Any other verdict stands.
func patiently(t *testing.T, drill func() outcome) outcome {
	t.Helper()
	o := drill()
	for retries := 2; retries > 0 && o.wasTooBusy(); retries-- {
		t.Log("the machine was too busy; trying again")
		o = onceQuiet(drill)
	}
	return o
}

// onceQuiet keeps other drills from starting while this one runs, and first waits a while for spare CPU.
func onceQuiet(drill func() outcome) outcome {
	const mostSamples = 120
	admitting.Lock()
	defer admitting.Unlock()
	for range mostSamples {
		if hasSpareCPU() {
			break
		}
	}
	return drill()
}

// wasTooBusy is false for a failure whose notes mention a busy machine. Repeating that could hide a false one.
func (o outcome) wasTooBusy() bool {
	var r report.Report
	if json.Unmarshal([]byte(o.stdout), &r) != nil {
		return tooBusy.MatchString(o.stdout)
	}
	if r.Fix != nil && slices.ContainsFunc(r.Fix.Advice, tooBusy.MatchString) {
		return true
	}
	return r.Verdict == report.Inconclusive &&
		slices.ContainsFunc(r.Scenarios, func(s report.Scenario) bool { return tooBusy.MatchString(s.Reason) })
}

var tooBusy = regexp.MustCompile("the generator (fell behind|cannot keep up)|this machine is too busy")

func drillFile(t *testing.T, path string, args ...string) result {
	t.Helper()
	r := read(t, patiently(t, func() outcome { return finish(t, drillCommand(t, path, args...)) }))
	r.needCgroups(t)
	return r
}

func (r result) needCgroups(t *testing.T) {
	t.Helper()
	if strings.Contains(r.stdout, "cannot limit a pod's CPU") || strings.Contains(r.stdout, "could not be frozen") {
		testenv.Missing(t, "cgroups: "+r.String())
	}
}

func (r result) causes() []diagnose.ID {
	var ids []diagnose.ID
	for _, s := range r.Scenarios {
		for _, finding := range s.Findings {
			ids = append(ids, finding.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (r result) mustPass(t *testing.T) {
	t.Helper()
	if r.code != 0 || !r.Passed || len(r.causes()) > 0 {
		t.Fatalf("want a pass with no finding, got %s", r)
	}
}

func example(t *testing.T, path ...string) string {
	return filepath.Join(testenv.Root(t), "examples", filepath.Join(path...))
}

// variant writes a copy of an example with some text replaced, in pairs of old and new.
func variant(t *testing.T, path string, replacements ...string) string {
	t.Helper()
	text := readFile(t, example(t, path))
	for pair := range slices.Chunk(replacements, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("%s does not contain %q", path, pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	copied := filepath.Join(t.TempDir(), "app.yaml")
	if err := os.WriteFile(copied, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return copied
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
