package crash

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const crashLoop = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: crashing}
spec:
  replicas: 2
  selector: {matchLabels: {app: crashing}}
  template:
    metadata: {labels: {app: crashing}}
    spec: {containers: [{name: app, image: sh, command: [sh, -c, "echo oh no; exit 3"]}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: rolling}
spec: {minAvailable: 1, selector: {matchLabels: {app: rolling}}}
`

// Memory and the store fill their bounded histories first, which takes some minutes of churn.
const warmedUpAfter = 5 * time.Minute

type gauge struct {
	name string
	// A gauge must end where it was half way, give or take slack for pools. A size may also grow by a tenth.
	isSize bool
	slack  float64
	read   func() float64
}

func (s site) gauges() []gauge {
	local := s.processes()
	carrier, _ := s.carriers()
	metric := func(name string) func() float64 {
		return func() float64 {
			text := must(s.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(s.t.Context()))
			return must(strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindSubmatch(text)[1]),
				64))
		}
	}
	files := func(pattern string) func() float64 {
		return func() float64 { return float64(len(must(filepath.Glob(pattern)))) }
	}
	megabytes := func(pid int) func() float64 {
		return func() float64 { return float64(testenv.ProcValue(pid, "status", "RssAnon")) / 1000 }
	}
	return []gauge{
		{name: "server memory, MB", isSize: true, slack: 10, read: megabytes(local.ServerPID)},
		{name: "carrier memory, MB", isSize: true, slack: 10, read: megabytes(carrier.PID)},
		{name: "keeper memory, MB", isSize: true, slack: 2, read: megabytes(local.KeeperPID)},
		{
			name:   "store, MB",
			isSize: true,
			slack:  1,
			read:   func() float64 { return float64(must(os.Stat(cluster.Dir(s.DataDir).Store())).Size()) / 1e6 },
		},
		{name: "goroutines", slack: 16, read: metric("go_goroutines")},
		{name: "server descriptors", slack: 24, read: files(fmt.Sprintf("/proc/%d/fd/*", local.ServerPID))},
		{name: "carrier descriptors", slack: 24, read: files(fmt.Sprintf("/proc/%d/fd/*", carrier.PID))},
		{name: "keeper descriptors", slack: 16, read: files(fmt.Sprintf("/proc/%d/fd/*", local.KeeperPID))},
		{name: "mounts", read: func() float64 {
			return float64(strings.Count(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", local.KeeperPID)))),
				"\n"))
		}},
		{name: "cgroups", read: func() float64 {
			for _, trace := range testenv.Traces(local.KeeperPID) {
				if strings.HasPrefix(trace, "/sys/") {
					return files(filepath.Join(filepath.Dir(trace), "*", "cgroup.procs"))()
				}
			}
			return 0
		}},
	}
}

// churn rolls out, crashes and drains under traffic, and then lets the cluster come to rest.
func (s site) churn(length time.Duration, firstRelease int, state *stateful) map[string]int {
	s.Apply(s.t, crashLoop)
	work := newChores(s.t)
	client := newTraffic(s.address("rolling", 81), true)
	work.repeat("requests", 20*time.Millisecond, client.send)
	work.repeat("rollouts", time.Second, func(n int) error { return s.roll("rolling", firstRelease+n) })
	work.repeat("exits", 500*time.Millisecond, s.exitOnce)
	work.repeat("jobs", time.Second, func(n int) error { return state.runJob(firstRelease + n) })
	work.repeat("changes", 3*time.Second, func(n int) error { return state.change(2 - n%2) })
	short := s.newShortConnections("rolling")
	for range 4 {
		work.repeat("short connections", shortConnectionPace, short.send)
	}
	// A drain also replaces the crashing pods, so their back-off starts afresh.
	work.repeat("drains", 3*time.Second, func(n int) error {
		node := fmt.Sprint("node-", 1+n%3)
		for _, args := range [][]string{{"drain", node, "--pod-selector=app", "--timeout=90s"}, {"uncordon", node}} {
			if out, err := s.Command(append([]string{"kubectl"}, args...)...).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
		}
		return nil
	})
	<-time.After(length)
	work.stop()
	client.client.CloseIdleConnections()
	if err := errors.Join(client.failures(), short.failures()); err != nil {
		s.t.Errorf("requests were lost: %v", err)
	}
	s.Kubectl(s.t, "delete", "deployment/crashing", "--cascade=foreground")
	s.settle("rolling")
	state.verify()
	testenv.Eventually(s.t, "the old pods to go", func() error {
		const lasting = 5 // three replicas, the StatefulSet's and the Job's
		if pods := strings.Fields(s.Kubectl(s.t, "get", "pods", "-o", "name")); len(pods) != lasting {
			return fmt.Errorf("there are %v", pods)
		}
		return nil
	})
	return work.rounds
}

func TestSoakEndsLevel(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--nodes", "3")
	s.Apply(t, web("rolling", 3))
	s.settle("rolling")
	state := s.newStateful()
	// One server runs all the stretches, so that a leak can show. It has read these objects from the disk.
	s.Evenkeel(t, "restart")
	gauges := s.gauges()
	const stretches = 4
	var rests [][]float64
	for stretch := range stretches {
		t.Log(s.churn(*soak/stretches, stretch*1e6, state))
		var rest []float64
		for _, g := range gauges {
			rest = append(rest, g.read())
		}
		rests = append(rests, rest)
	}
	for i, g := range gauges {
		readings := make([]float64, stretches)
		for stretch, rest := range rests {
			readings[stretch] = rest[i]
		}
		t.Logf("%-20s %.0f", g.name, readings)
		limit := slices.Max(readings[:2]) + g.slack
		if g.isSize {
			if *soak/2 < warmedUpAfter {
				continue
			}
			limit *= 1.1
		}
		testenv.Eventually(t, g.name+" to be level", func() error {
			if now := g.read(); now > limit {
				return fmt.Errorf("%.0f, after %.0f", now, readings)
			}
			return nil
		})
	}

	s.killServer()
	state.verify()
	s.Down(t)
	s.Up(t)
	state.verify()
	if err := state.awaitSuccess("migration"); err != nil {
		t.Errorf("the Job exited with 0 during the shutdown: %v", err)
	}
}
