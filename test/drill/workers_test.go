//go:build linux

package drill_test

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

var (
	allWorkers = flag.Bool("all-workers", false, "run the slower drills of queue workers too")
	rabbitMQ   = flag.String("rabbitmq", "", "drill workers of RabbitMQ too, from this conda `directory`")
)

// consumer is a queue worker of testdata/workers. Its queue is a stand-in.
type consumer struct {
	queue, manner, jobSeconds, grace string
	// jobs is the body of the setting of that name.
	jobs string
}

const (
	redisJobs = `in: statefulset/queue, enqueue: [redis-cli, lpush, jobs, "$(JOB_ID)"], ` +
		`done: [redis-cli, lrange, done, "0", "-1"], redelivery: 2s`
	ownJobs = `enqueue: [/usr/bin/python3, /app/worker.py, enqueue, "$(JOB_ID)"], ` +
		`done: [/usr/bin/python3, /app/worker.py, done], redelivery: 5s`
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func (w consumer) drill(t *testing.T, args ...string) result {
	t.Helper()
	testkit.Need(t, "/usr/bin/python3")
	if w.queue == "redis" {
		testkit.Need(t, "redis-check-rdb")
	}
	source := func(name string) string { return readFile(t, filepath.Join("testdata", "workers", name)) }
	fill := strings.NewReplacer(
		"${MANNER}", w.manner, "${JOB_SECONDS}", cmp.Or(w.jobSeconds, "0.5"), "${GRACE}", cmp.Or(w.grace, "30"),
		"${WORKER}", strconv.Quote(source("worker.py")), "${BROKER}", strconv.Quote(source(w.queue+".py")),
		"${RABBITMQ}", *rabbitMQ,
	).Replace
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "queue.yaml"), fill(source(w.queue+".yaml")))
	settings := writeFile(t, filepath.Join(dir, "evenkeel.yaml"),
		"standIns: [{manifests: [queue.yaml], hosts: [queue.corp.invalid]}]\n"+
			"workloads: {deployment/worker: {jobs: {"+w.jobs+"}}}\n")
	app := writeFile(t, filepath.Join(dir, "app.yaml"), fill(source("worker.yaml")))
	return drillFile(t, app, append(args, "--settings", settings)...)
}

// mustAccount checks a drill's verdict and causes, and that its jobs add up.
func (r result) mustAccount(t *testing.T, verdict report.Verdict, causes ...diagnose.ID) {
	t.Helper()
	if r.Verdict != verdict || !slices.Equal(r.causes(), causes) || len(r.Caveats) > 0 {
		t.Fatalf("want %s with %v, got %s", verdict, causes, r)
	}
	for _, s := range r.Scenarios {
		dropped := slices.Contains(causes, diagnose.WorkDropped)
		repeated := slices.Contains(causes, diagnose.WorkRepeated)
		jobs := s.Jobs
		addsUp := jobs != nil && jobs.Done+jobs.Lost == jobs.Enqueued
		if !addsUp || (jobs.Lost > 0) != dropped || (jobs.DoneTwice > 0) != repeated {
			t.Errorf("the jobs do not add up: %s", r)
		}
	}
	t.Log(r)
}

func drillEachManner(g *group, w consumer, scenarios ...string) {
	in := func(manner string) consumer {
		return consumer{queue: w.queue, manner: manner, jobSeconds: w.jobSeconds, jobs: w.jobs}
	}
	g.run("drops", func(t *testing.T) {
		r := in("drops").drill(t, append(scenarios, "--fix")...)
		r.mustAccount(t, report.Failed, diagnose.WorkDropped)
		// Each of the two pods holds one job at a time.
		lost, finding := r.Scenarios[0].Jobs.Lost, r.Scenarios[0].Findings[0]
		if lost > 2 || len(finding.Jobs) != lost || len(finding.Pods) == 0 {
			t.Errorf("got %s", r)
		}
		if r.Fix.Verified || !strings.Contains(strings.Join(r.Fix.Advice, " "), "The code must change") {
			t.Errorf("want the advice to change the code, got %s", r)
		}
	})
	for _, manner := range []string{"drains", "redelivered"} {
		g.run(manner, func(t *testing.T) {
			in(manner).drill(t, scenarios...).mustAccount(t, report.Passed)
		})
	}
}

func TestWorkersOfRedis(t *testing.T) {
	together(t, func(g *group) { drillEachManner(g, consumer{queue: "redis", jobs: redisJobs}, "rollout") })
}

func TestWorkersOfRabbitMQ(t *testing.T) {
	if *rabbitMQ == "" {
		t.Skip("give -rabbitmq DIR")
	}
	// Each command starts Python, and a job must take longer than that.
	w := consumer{queue: "rabbitmq", jobSeconds: "3", jobs: ownJobs}
	together(t, func(g *group) { drillEachManner(g, w, "rollout") })
}

func TestWorkersInOtherWays(t *testing.T) {
	if !*allWorkers {
		t.Skip("give -all-workers")
	}
	together(t, func(g *group) {
		g.run("a repeat is a warning", func(t *testing.T) {
			r := consumer{queue: "redis", manner: "repeats", jobSeconds: "2", jobs: ownJobs}.drill(t, "evict")
			r.mustAccount(t, report.Passed, diagnose.WorkRepeated)
		})
		g.run("unless it is forbidden", func(t *testing.T) {
			w := consumer{queue: "redis", manner: "repeats", jobs: redisJobs + ", forbidDuplicates: true"}
			r := w.drill(t, "evict")
			r.mustAccount(t, report.Failed, diagnose.WorkRepeated)
		})
		g.run("a longer grace period", func(t *testing.T) {
			w := consumer{queue: "redis", manner: "drains", jobSeconds: "7", grace: "1", jobs: redisJobs}
			r := w.drill(t, "evict", "--fix")
			if !slices.Contains(r.causes(), diagnose.WorkDropped) || !r.Fix.Verified {
				t.Errorf("want dropped work and a fix, got %s", r)
			}
			t.Log(r)
		})
		g.run("a command fails", func(t *testing.T) {
			const jobs = `enqueue: [sh, -c, "echo no $(JOB_ID) >&2; exit 3"], done: [cat]`
			r := consumer{queue: "redis", manner: "drains", jobs: jobs}.drill(t, "evict")
			if r.code != 2 || !strings.Contains(r.Scenarios[0].Reason, "no evenkeel-") {
				t.Errorf("want the command's complaint, got %s", r)
			}
		})
	})
}
