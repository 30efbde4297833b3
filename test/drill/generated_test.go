//go:build linux

package drill_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

var (
	workloads = flag.Uint64("workloads", 8, "how many generated workloads to drill")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first generated workload; the others follow it")
	keep      = flag.String("keep", "", "keep each generated workload's manifests, journal and report in this `directory`")
)

// leastShare is the share of losses that drill must give to their true cause.
const leastShare = 0.98

// TestGeneratedWorkloads drills workloads whose faults are known, and scores drill against that truth.
func TestGeneratedWorkloads(t *testing.T) {
	var (
		mu       sync.Mutex
		total    score
		repeated int
	)
	together(t, func(g *group) {
		for seed := *firstSeed; seed < *firstSeed+*workloads; seed++ {
			g.run(fmt.Sprint(seed), func(t *testing.T) {
				w := generate(seed)
				got, seen, attempts := w.drill(t)
				s, misses := w.grade(got, seen)
				mu.Lock()
				defer mu.Unlock()
				total.add(s)
				repeated += attempts - 1
				if len(misses) > 0 {
					fmt.Printf("seed %d: %s\n  %s\n  go test ./test/drill -run GeneratedWorkloads -workloads 1 "+
						"-seed %[1]d -keep DIRECTORY\n", seed, w, strings.Join(misses, "\n  "))
				}
			})
		}
	})
	fmt.Printf("%d workloads: %d false passes, %d false failures, %d with a wrong or missing finding, "+
		"%d inconclusive, %d drills repeated on a busy machine; %d of %d losses (%.1f%%) given to the right cause\n",
		total.workloads, total.falsePasses, total.falseFailures, total.misnamed,
		total.inconclusive, repeated, total.rightlyBlamed, total.judged, 100*total.share())
	if total.falsePasses+total.falseFailures > 0 || total.share() < leastShare {
		t.Error("drill was wrong")
	}
	// One wrongly blamed request can add a finding, so a few are allowed, as are a few drills without a verdict.
	if allowed := 1 + total.workloads/20; total.misnamed > allowed || total.inconclusive > allowed {
		t.Errorf("more than %d drills had a wrong finding, or no verdict", allowed)
	}
}

func (w *workload) drill(t *testing.T) (_ scenarioResult, _ journal, attempts int) {
	dir := t.TempDir()
	if *keep != "" {
		var err error
		dir, err = filepath.Abs(filepath.Join(*keep, fmt.Sprint(w.seed)))
		must(t, err)
		must(t, os.MkdirAll(dir, 0o755))
	}
	o := patiently(t, func() outcome {
		attempts++
		return finish(t, drillCommand(t, filepath.Join(dir, "v1.yaml"), w.write(t, dir)...))
	})
	must(t, os.WriteFile(filepath.Join(dir, "report.json"), []byte(o.stdout), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "progress.txt"), []byte(o.stderr), 0o644))
	if o.stdout == "" {
		lines := strings.Split(strings.TrimSpace(o.stderr), "\n")
		return scenarioResult{Verdict: report.Inconclusive, Reason: lines[len(lines)-1]}, nil, attempts
	}
	read(t, o).needCgroups(t)
	var whole struct{ Scenarios []scenarioResult }
	must(t, json.Unmarshal([]byte(o.stdout), &whole))
	text, _ := os.ReadFile(filepath.Join(dir, "journal", "requests")) // it is missing if no server ever listened
	return whole.Scenarios[0], readJournal(t, string(text)), attempts
}

func TestGeneratorIsRepeatableAndUsesEveryFault(t *testing.T) {
	t.Parallel()
	used, byCount := map[*fault]bool{}, map[int]int{}
	dir := t.TempDir()
	for seed := range uint64(300) {
		w := generate(seed)
		w.write(t, dir)
		first := readFile(t, filepath.Join(dir, "v2.yaml"))
		generate(seed).write(t, dir)
		if readFile(t, filepath.Join(dir, "v2.yaml")) != first {
			t.Errorf("seed %d gave two different workloads", seed)
		}
		files, err := manifest.Read([]string{"-"}, strings.NewReader(first))
		if err == nil {
			err = files.Validate()
		}
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, first)
		}
		byCount[len(w.faults)]++
		for _, f := range w.faults {
			used[f] = true
		}
	}
	if len(used) != len(faults) || min(byCount[0], byCount[1], byCount[2]) < 30 {
		t.Errorf("used %d of %d faults; workloads by number of faults: %v", len(used), len(faults), byCount)
	}
}
