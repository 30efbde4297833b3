//go:build linux

package parity

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"testing"
	"text/tabwriter"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// results are the outcomes of one run on one cluster.
type results struct {
	Cluster  string
	Outcomes []outcome
	mu       sync.Mutex
}

type outcome struct {
	Group         string
	Needs         Need
	Passed, Again bool
}

func (r *results) add(c Case, t *testing.T, attempts int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Outcomes = append(r.Outcomes, outcome{c.group, c.Needs, !t.Failed() && !t.Skipped(), attempts > 1})
}

// publish adds the run to those in a file, and prints them side by side.
func (r *results) publish(t *testing.T, path string) {
	var runs []*results
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &runs)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	runs = append(runs, r)
	data, _ = json.Marshal(runs) // strings and booleans
	testenv.Must(t, os.WriteFile(path, data, 0o644))
	printTable(os.Stdout, runs)
}

func printTable(w io.Writer, runs []*results) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	defer table.Flush()
	row := func(name string, within func(outcome) bool, counted func(outcome) bool) {
		fmt.Fprint(table, name)
		for _, run := range runs {
			count, total := 0, 0
			for _, o := range run.Outcomes {
				if within(o) {
					total++
					if counted(o) {
						count++
					}
				}
			}
			fmt.Fprintf(table, "\t%d of %d", count, total)
		}
		fmt.Fprintln(table)
	}
	passed := func(o outcome) bool { return o.Passed }

	fmt.Fprint(table, "\nPASSED")
	var groups []string
	for _, run := range runs {
		fmt.Fprint(table, "\t", run.Cluster)
		for _, o := range run.Outcomes {
			if o.Needs == "" {
				groups = append(groups, o.Group)
			}
		}
	}
	fmt.Fprintln(table)
	slices.Sort(groups)
	for _, name := range slices.Compact(groups) {
		row(name, func(o outcome) bool { return o.Group == name && o.Needs == "" }, passed)
	}
	row("all that both can run", func(o outcome) bool { return o.Needs == "" }, passed)
	row("apart: the reference cannot run them", func(o outcome) bool { return o.Needs != "" }, passed)
	row("started over for timing", func(outcome) bool { return true }, func(o outcome) bool { return o.Again })
}
