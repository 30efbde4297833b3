//go:build linux

package drill_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/demoserver"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// scenarioResult is the part of drill's JSON that is scored.
type scenarioResult struct {
	Verdict  report.Verdict
	Reason   string
	Notes    []string
	Findings []diagnose.Finding
	Losses   []blamedLoss
}

// doubts reports whether drill found a cause, and said that the busy machine may be behind it.
func (r scenarioResult) doubts(id diagnose.ID) bool {
	return slices.ContainsFunc(r.Notes, func(note string) bool {
		return tooBusy.MatchString(note) && strings.Contains(note, string(id))
	})
}

// blamedLoss is a lost request. Pod and Cause are drill's claims, which the truth must not rest on.
type blamedLoss struct {
	ID, Detail string
	Reused     bool
	Pod        string
	Cause      diagnose.ID
}

// journal holds the last thing that a generated server recorded about each request.
type journal map[string]demoserver.Entry

func readJournal(t *testing.T, text string) journal {
	t.Helper()
	entries := journal{}
	for line := range strings.Lines(text) {
		var entry demoserver.Entry
		must(t, json.Unmarshal([]byte(line), &entry))
		entries[entry.Request] = entry
	}
	return entries
}

// trueCauses says why a request was lost, from the servers' journal and the faults that were injected.
// It is empty for a loss that no fault accounts for.
func (w *workload) trueCauses(loss blamedLoss, seen demoserver.Entry) ids {
	switch seen.Event {
	case demoserver.WarmingUp:
		return ids{diagnose.NotReadyWhenRouted}
	case demoserver.DependencyFailed:
		return ids{diagnose.SiblingExitedFirst}
	case demoserver.Overloaded:
		return ids{diagnose.CapacityLost}
	case demoserver.FileMissing:
		if seen.Version == "v2" {
			return ids{diagnose.NewVersionBroken}
		}
		return ids{diagnose.OldVersionBroken}
	default:
	}
	var causes ids
	for _, f := range w.faults {
		cause := f.refused
		if seen.Event != "" {
			cause = f.cut
		} else if loss.Reused && w.pinned() {
			cause = f.dropped
		}
		if cause != "" {
			causes = append(causes, cause)
		}
	}
	return causes
}

// score counts how drill did on some generated workloads.
type score struct {
	workloads, falsePasses, falseFailures, inconclusive int
	// misnamed counts the failed drills that left out a fault, made one up, or did not begin with one.
	misnamed int
	// judged losses are those that a report lists. rightlyBlamed have the true cause and no wrong pod.
	judged, rightlyBlamed int
}

func (s *score) add(other score) {
	s.workloads += other.workloads
	s.falsePasses += other.falsePasses
	s.falseFailures += other.falseFailures
	s.inconclusive += other.inconclusive
	s.misnamed += other.misnamed
	s.judged += other.judged
	s.rightlyBlamed += other.rightlyBlamed
}

func (s score) share() float64 {
	if s.judged == 0 {
		return 1
	}
	return float64(s.rightlyBlamed) / float64(s.judged)
}

// grade compares a drill's result with the truth, and describes each miss.
func (w *workload) grade(got scenarioResult, seen journal) (score, []string) {
	sound := len(w.faults) == 0
	switch {
	case got.Verdict == report.Passed && sound:
		return score{workloads: 1}, nil
	case got.Verdict == report.Passed:
		return score{workloads: 1, falsePasses: 1}, []string{"a false pass"}
	case got.Verdict != report.Failed:
		return score{workloads: 1, inconclusive: 1}, []string{"inconclusive: " + got.Reason}
	case sound:
		return score{workloads: 1, falseFailures: 1}, append([]string{"a false failure"}, w.misnamed(got)...)
	}
	s, misses := score{workloads: 1}, w.misnamed(got)
	if len(misses) > 0 {
		s.misnamed = 1
	}
	if slices.ContainsFunc(w.faults, func(f *fault) bool { return slices.ContainsFunc(f.causes, got.doubts) }) {
		s.inconclusive, misses = 1, append(misses, "inconclusive about one fault, on a busy machine")
	}
	// In the other scenarios drill's own freeze or outage costs requests, so the faults do not tell their cause.
	if !w.replacesPods() {
		return s, misses
	}
	wrong := map[string]int{}
	for _, loss := range got.Losses {
		s.judged++
		entry := seen[loss.ID]
		truth := w.trueCauses(loss, entry)
		switch {
		case !slices.Contains(truth, loss.Cause):
			wrong[fmt.Sprintf("given to %q and not %q (%s; reused %t; the server's last record is %q)",
				loss.Cause, truth, loss.Detail, loss.Reused, entry.Event)]++
		case loss.Pod != cmp.Or(entry.Pod, loss.Pod):
			wrong[fmt.Sprintf("given to pod %q and not %q", loss.Pod, entry.Pod)]++
		default:
			s.rightlyBlamed++
		}
	}
	for miss, count := range wrong {
		misses = append(misses, fmt.Sprintf("%d of %d losses %s", count, len(got.Losses), miss))
	}
	return s, misses
}

func (w *workload) misnamed(got scenarioResult) (misses []string) {
	var named, roots, possible ids
	for _, f := range w.faults {
		roots = append(roots, f.causes...)
		possible = slices.Concat(possible, f.causes, f.besides)
	}
	for _, finding := range got.Findings {
		if finding.Severity != diagnose.Error {
			continue
		}
		switch {
		case !slices.Contains(possible, finding.ID):
			misses = append(misses, fmt.Sprintf("a false finding: %s: %s", finding.ID, finding.Message))
		case len(named) == 0 && !slices.Contains(roots, finding.ID):
			misses = append(misses, fmt.Sprintf("the first finding, %s, only follows from a fault", finding.ID))
		}
		named = append(named, finding.ID)
	}
	for _, f := range w.faults {
		found := func(id diagnose.ID) bool { return slices.Contains(named, id) || got.doubts(id) }
		if !slices.ContainsFunc(f.causes, found) {
			misses = append(misses, fmt.Sprintf("no finding for the fault %q among %q", f.name, named))
		}
	}
	return misses
}

func TestGradingCatchesEachKindOfMistake(t *testing.T) {
	const stopped, notReady = "stopped-while-routed", "not-ready-when-routed"
	injected := slices.DeleteFunc(slices.Clone(faults), func(f *fault) bool {
		return f.name != "no preStop hook" && f.name != "ready before it is warm"
	})
	seen := journal{"1": {Event: demoserver.WarmingUp, Pod: "new"}}
	failed := func(findings ids, losses ...blamedLoss) scenarioResult {
		got := scenarioResult{Verdict: report.Failed, Losses: losses}
		for _, id := range findings {
			got.Findings = append(got.Findings, diagnose.Finding{ID: id, Severity: diagnose.Error})
		}
		return got
	}
	both := ids{stopped, notReady}
	inDoubt := failed(ids{stopped})
	inDoubt.Notes = []string{"It may be that this machine is too busy, which can cause " + notReady}
	hook := []*fault{{causes: ids{diagnose.PreStopFailed}, besides: ids{stopped}}}
	for name, tt := range map[string]struct {
		faults []*fault
		got    scenarioResult
		want   score
	}{
		"all right": {
			injected, failed(both, blamedLoss{ID: "1", Pod: "new", Cause: notReady}, blamedLoss{Cause: stopped}),
			score{judged: 2, rightlyBlamed: 2},
		},
		"causes swapped": {
			injected, failed(both, blamedLoss{ID: "1", Pod: "new", Cause: stopped}, blamedLoss{Cause: notReady}),
			score{judged: 2},
		},
		"the wrong pod":    {injected, failed(both, blamedLoss{ID: "1", Pod: "old", Cause: notReady}), score{judged: 1}},
		"a fault left out": {injected, failed(ids{stopped}), score{misnamed: 1}},
		"a fault made up":  {injected, failed(ids{stopped, notReady, "crashed"}), score{misnamed: 1}},
		"an effect first":  {hook, failed(ids{stopped, diagnose.PreStopFailed}), score{misnamed: 1}},
		"a fault in doubt": {injected, inDoubt, score{inconclusive: 1}},
		"a false pass":     {injected, scenarioResult{Verdict: report.Passed}, score{falsePasses: 1}},
		"a false failure":  {nil, failed(both), score{falseFailures: 1}},
		"no verdict":       {nil, scenarioResult{Verdict: report.Inconclusive}, score{inconclusive: 1}},
	} {
		w := workload{Scenario: rollout, Protocol: "http", faults: tt.faults}
		tt.want.workloads = 1
		got, misses := w.grade(tt.got, seen)
		if got != tt.want || (len(misses) == 0) != (name == "all right") {
			t.Errorf("%s: got %+v with the misses %q, want %+v", name, got, misses, tt.want)
		}
	}
}
