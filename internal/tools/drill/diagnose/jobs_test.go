package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
)

// steadyJobs has a job enqueued each second from -10 s to 9 s. Each is done after waiting, but for those in times.
func steadyJobs(takes, waits float64, times map[int]int) *jobs.Ledger {
	ledger := &jobs.Ledger{Takes: seconds(takes)}
	for second := -10; second < 10; second++ {
		enqueued := at(float64(second))
		job := jobs.Job{ID: fmt.Sprint(second), Enqueued: enqueued, Accepted: enqueued, Times: 1}
		job.Done = enqueued.Add(seconds(waits + takes))
		job.Unfinished = job.Done.Add(-seconds(0.1))
		if n, listed := times[second]; listed {
			job.Times = n
		}
		ledger.Jobs = append(ledger.Jobs, job)
	}
	return ledger
}

func TestJobsAreTiedToTheStopThatExplainsThem(t *testing.T) {
	quits := func(name string, s float64, code int32) Pod {
		return pod(name, running, deleted(s, 30), term(s), exited(s+0.01, code))
	}
	isKilled := func(grace float64) []Pod { return []Pod{pod("a", running, deleted(0, grace), term(0), killed(grace))} }
	one := []Pod{quits("a", 0, 0)}
	for name, test := range map[string]struct {
		pods   []Pod
		ledger *jobs.Ledger
		// want has each finding as "id severity pods".
		want          []string
		remedy, doubt string
	}{
		"none lost": {pods: one, ledger: steadyJobs(1, 3, nil)},
		"lost at the second stop": {
			pods: []Pod{quits("a", 0, 0), quits("b", 3, 0)}, ledger: steadyJobs(1, 3, map[int]int{-1: 0}),
			want: []string{"work-dropped error [b]"}, remedy: "exits by itself",
		},
		"one lost by each": {
			pods: []Pod{quits("a", 0, 0), quits("b", 0.1, 0)}, ledger: steadyJobs(1, 3, map[int]int{-4: 0, -3: 0}),
			want: []string{"work-dropped error [a b]"},
		},
		"too little grace": {
			pods: isKilled(2), ledger: steadyJobs(5, 10, map[int]int{-10: 0}),
			want:   []string{"grace-too-short error [a]", "work-dropped error [a]"},
			remedy: "terminationGracePeriodSeconds to 15",
		},
		"works on until it is killed": {
			pods: isKilled(8), ledger: steadyJobs(1, 3, map[int]int{4: 0}),
			want: []string{"signal-ignored error [a]", "work-dropped error [a]"}, remedy: "had the time to finish",
		},
		"lost long after the stop": {pods: one, ledger: steadyJobs(1, 3, map[int]int{5: 0}), doubt: "no pod stopped"},
		"idle":                     {pods: one, ledger: steadyJobs(1, 0, nil), doubt: "may have been idle"},
		"lucky": {
			pods: []Pod{pod("a", running, deleted(0, 3), term(0), exited(2, 0))}, ledger: steadyJobs(8, 16, nil),
			doubt: "a whole job takes",
		},
		"an error on exit that costs nothing": {
			pods: []Pod{quits("a", 0, 143)}, ledger: steadyJobs(1, 3, nil), want: []string{"unclean-exit warning [a]"},
		},
		"done twice": {
			pods: one, ledger: steadyJobs(1, 3, map[int]int{-3: 2}), want: []string{"work-repeated warning [a]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			found := Judge(Observation{
				Scenario: Rollout, Since: zero, Until: at(40), Pods: test.pods, Jobs: test.ledger,
			})
			var got []string
			var remedies string
			for _, f := range found.Findings {
				got = append(got, fmt.Sprint(f.ID, " ", f.Severity, " ", slices.Sorted(slices.Values(f.Pods))))
				remedies += f.Remedy
			}
			if !slices.Equal(got, test.want) || !strings.Contains(remedies, test.remedy) {
				t.Errorf("got %q with %q, want %q with %q", got, remedies, test.want, test.remedy)
			}
			doubts := strings.Join(found.Doubts, "; ")
			if (doubts == "") != (test.doubt == "") || !strings.Contains(doubts, test.doubt) {
				t.Errorf("got the doubts %q, want %q", doubts, test.doubt)
			}
		})
	}
}
