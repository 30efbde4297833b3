package jobs

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// world is a queue with workers, in virtual time.
type world struct {
	mu                   sync.Mutex
	queued, hidden, done []string
	deepest              int
	// fate, if set, deals with the next job that is finished, in place of recording it.
	fate func(id string)
	// broken makes a command fail, and format changes how a finished job is printed.
	broken, format string
	stalled        bool
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) work(ctx context.Context, takes time.Duration) {
	for ctx.Err() == nil {
		var id string
		w.locked(func() {
			if len(w.queued) > 0 && !w.stalled {
				id, w.queued = w.queued[0], w.queued[1:]
			}
		})
		if id == "" {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		time.Sleep(takes)
		w.locked(func() {
			if w.fate == nil {
				w.done = append(w.done, w.format+id)
				return
			}
			w.fate(id)
			w.fate = nil
		})
	}
}

func (w *world) Run(_ context.Context, command []string) (output string, err error) {
	time.Sleep(20 * time.Millisecond)
	w.locked(func() {
		switch command[0] {
		case w.broken:
			err = errors.New("exit code 1")
		case "enqueue":
			w.queued = append(w.queued, command[1])
			w.deepest = max(w.deepest, len(w.queued))
		case "done":
			output = strings.Join(w.done, "\r\n")
		case "waiting":
			output = `{"ids":["` + strings.Join(slices.Concat(w.queued, w.hidden), `","`) + `"]}`
		}
	})
	return output, err
}

func (*world) Undisturbed(context.Context) error { return nil }
func (*world) Hide(text string) string           { return text }
func (*world) Close(context.Context) error       { return nil }

// redeliver hides a job, and puts it back later.
func (w *world) redeliver(after time.Duration) func(string) {
	return func(id string) {
		w.hidden = append(w.hidden, id)
		time.AfterFunc(after, func() { w.locked(func() { w.queued, w.hidden = append(w.queued, id), nil }) })
	}
}

type trial struct {
	takes time.Duration
	// hands is how many jobs the two workers do at once.
	hands   int
	waiting bool
	before  func(*world)
	disrupt func(*world)
}

// run returns the ledger, the time of the disruption and the longest queue.
func (tr trial) run(t *testing.T) (ledger *Ledger, stopped time.Time, deepest int, err error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		defer workers.Wait()
		defer cancel()
		w := &world{}
		if tr.before != nil {
			tr.before(w)
		}
		for range max(tr.hands, 2) {
			workers.Go(func() { w.work(ctx, tr.takes) })
		}
		plan := &Plan{Enqueue: []string{"enqueue", IDVariable}, Done: []string{"done"}}
		if tr.waiting {
			plan.Waiting = []string{"waiting"}
		}
		var feeder *Feeder
		feeder, err = Start(ctx, plan, w, 2, 2*time.Minute)
		if err != nil {
			return
		}
		time.Sleep(3 * time.Second)
		stopped = time.Now()
		if tr.disrupt != nil {
			w.locked(func() { tr.disrupt(w) })
		}
		time.Sleep(3 * time.Second)
		ledger = feeder.Finish(ctx)
		w.locked(func() { deepest = w.deepest })
	})
	return ledger, stopped, deepest, err
}

func TestWorkersAreKeptBusyWithABoundedBacklog(t *testing.T) {
	for name, tr := range map[string]trial{
		"quick jobs":   {takes: 100 * time.Millisecond},
		"slow jobs":    {takes: 90 * time.Second},
		"many at once": {takes: 2 * time.Second, hands: 50},
	} {
		t.Run(name, func(t *testing.T) {
			ledger, stopped, deepest, err := tr.run(t)
			if err != nil {
				t.Fatal(err)
			}
			if counts := ledger.Count(); counts.Done != counts.Enqueued || ledger.Doubt != "" {
				t.Errorf("got %+v and the doubt %q", counts, ledger.Doubt)
			}
			if !ledger.BusyAt(stopped) {
				t.Error("the workers were not busy")
			}
			if ledger.BusyAt(ledger.Jobs[len(ledger.Jobs)-1].Done) {
				t.Error("the workers count as busy after the last job")
			}
			if limit := 16 * max(tr.hands, 2); deepest > limit {
				t.Errorf("%d jobs were queued at once, want %d at most", deepest, limit)
			}
		})
	}
}

func TestEveryJobIsAccountedFor(t *testing.T) {
	drop := func(w *world) { w.fate = func(string) {} }
	for name, test := range map[string]struct {
		trial
		want  Counts
		doubt string
	}{
		"dropped":                  {trial: trial{disrupt: drop}, want: Counts{Lost: 1}},
		"dropped, and not waiting": {trial: trial{disrupt: drop, waiting: true}, want: Counts{Lost: 1}},
		"redelivered after 30 s":   {trial: trial{disrupt: func(w *world) { w.fate = w.redeliver(30 * time.Second) }}},
		"due in an hour": {
			trial: trial{waiting: true, disrupt: func(w *world) {
				w.fate = func(id string) { w.hidden = []string{id} }
			}},
			want: Counts{Waiting: 1},
		},
		"done twice": {
			trial: trial{disrupt: func(w *world) {
				w.fate = func(id string) { w.done, w.queued = append(w.done, id), append(w.queued, id) }
			}},
			want: Counts{DoneTwice: 1},
		},
		"the workers stall": {trial: trial{disrupt: func(w *world) { w.stalled = true }}, doubt: "waiting or lost"},
		"enqueue fails":     {trial: trial{disrupt: func(w *world) { w.broken = "enqueue" }}, doubt: "enqueue failed"},
		"done fails":        {trial: trial{disrupt: func(w *world) { w.broken = "done" }}, doubt: "jobs.done failed"},
	} {
		t.Run(name, func(t *testing.T) {
			test.takes = time.Second
			ledger, _, _, err := test.run(t)
			if err != nil {
				t.Fatal(err)
			}
			got := ledger.Count()
			doubted := test.doubt != ""
			if (got.Unknown > 0) != doubted || (ledger.Doubt != "") != doubted ||
				!strings.Contains(ledger.Doubt, test.doubt) {
				t.Errorf("got %+v and the doubt %q, want %q", got, ledger.Doubt, test.doubt)
			}
			got.Enqueued, got.Done, got.Unknown = 0, 0, 0
			if got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestABaselineThatProvesNothingSaysWhy(t *testing.T) {
	for want, tr := range map[string]trial{
		"no job finished":     {before: func(w *world) { w.stalled = true }},
		"1 of 2 jobs":         {before: func(w *world) { w.fate = func(string) {} }},
		"alone on a line":     {before: func(w *world) { w.format = "started " }},
		"jobs.enqueue failed": {before: func(w *world) { w.broken = "enqueue" }},
		"lists a job twice": {before: func(w *world) {
			w.fate = func(id string) { w.done = append(w.done, id, id) }
		}},
		"cannot be kept busy": {takes: time.Millisecond},
	} {
		t.Run(want, func(t *testing.T) {
			if _, _, _, err := tr.run(t); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestCommandsDoNotRunInAPodThatIsDisrupted(t *testing.T) {
	set := &appsv1.StatefulSet{}
	set.Name, set.Namespace = "worker", "shop"
	set.Spec.Template.Labels = map[string]string{"app": "worker"}
	set.Spec.Template.Spec.Containers = []corev1.Container{
		{Name: "other"},
		{Name: "app", Args: []string{"work"}, VolumeMounts: []corev1.VolumeMount{{Name: "claim"}}},
	}
	worker := workload.Of(set)
	plan := Plan{In: workload.Ref{Kind: workload.StatefulSet, Name: "worker"}}
	if plan.CheckPlace(worker.Ref) == nil {
		t.Error("the worker's own pods were accepted")
	}
	pod := podLike(worker, "app")
	c := pod.Spec.Containers[0]
	idle := len(pod.Spec.Containers) == 1 && c.Command[0] == "sleep" && c.Args == nil
	if !idle || pod.Labels["app"] != "" || pod.Spec.Volumes[0].EmptyDir == nil {
		t.Errorf("got %+v", pod)
	}
}

func TestOutputIsCapped(t *testing.T) {
	output := &capped{limit: 4}
	for _, part := range []string{"abc", "def", "g"} {
		if n, err := output.Write([]byte(part)); n != len(part) || err != nil {
			t.Fatal(n, err)
		}
	}
	if output.text.String() != "abcd" || !output.overran {
		t.Errorf("got %q, overran: %t", output.text.String(), output.overran)
	}
}
