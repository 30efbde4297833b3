package traffic

import (
	"bufio"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// trial is a careless workload under GETs and POSTs through every way in.
type trial struct {
	*workload
	generators map[string]*load.Generator
	started    time.Time

	following sync.WaitGroup
	followed  map[string]bool
	mu        sync.Mutex
	arrivals  map[string]int // by request id, as the pods logged them
}

func startTrial(t testing.TB, c *testenv.Cluster, replicas int, rate float64, timeout time.Duration) *trial {
	r := &trial{
		workload:   deploy(t, c, replicas),
		generators: map[string]*load.Generator{},
		followed:   map[string]bool{},
		arrivals:   map[string]int{},
	}
	r.followLogs()
	r.started = time.Now()
	ways := map[string]string{"Ingress": r.ingress, "appProtocol": r.http, "plain": r.plain}
	for way, address := range ways {
		for method, body := range map[string]string{http.MethodGet: "", http.MethodPost: "an order"} {
			// Half of a generator's requests go on connections that it keeps, if the server lets it.
			plan := load.Plan{Protocol: load.HTTP1, Address: address,
				Host: r.host, Method: method, Path: "/", Body: []byte(body),
				Header: http.Header{}, Rate: rate / float64(2*len(ways)), Timeout: timeout, Connections: 4}
			if way == "plain" {
				plan.Header.Set("Connection", "close")
			}
			r.generators[way+" "+method] = load.Start(t.Context(), plan, c.Dial)
		}
	}
	return r
}

// followLogs reads each pod's log to its end. It is called between steps, since a deleted pod has none.
func (r *trial) followLogs() {
	for _, pod := range r.pods() {
		if r.followed[pod.Name] {
			continue
		}
		r.followed[pod.Name] = true
		log := must(r.Client.CoreV1().Pods(r.namespace).GetLogs(pod.Name,
			&corev1.PodLogOptions{Follow: true}).Stream(r.t.Context()))
		r.following.Go(func() {
			defer log.Close()
			for lines := bufio.NewScanner(log); lines.Scan(); {
				if id, ok := strings.CutPrefix(lines.Text(), "arrived "); ok && id != "" {
					r.mu.Lock()
					r.arrivals[id]++
					r.mu.Unlock()
				}
			}
		})
	}
}

func (r *trial) rollOut() {
	r.startRollout()
	r.settle()
	r.followLogs()
}

func (r *trial) drainANode() {
	node := r.pods()[0].Spec.NodeName
	r.Kubectl(r.t, "drain", node, "--pod-selector=app=web")
	r.settle()
	r.Kubectl(r.t, "uncordon", node)
	r.followLogs()
}

type outcome struct {
	sent, lost, twice int
	rate              float64
	lines             []string
}

// finish checks each generator's account against the ids in the pods' logs.
func (r *trial) finish() (o outcome) {
	tallies := map[string]load.Tally{}
	for name, generator := range r.generators {
		tallies[name] = generator.Stop()
	}
	elapsed := time.Since(r.started)
	r.Kubectl(r.t, "delete", "--namespace", r.namespace, "deployment/web")
	r.following.Wait()

	answered := 0
	for _, name := range slices.Sorted(maps.Keys(tallies)) {
		tally := tallies[name]
		line := fmt.Sprintf("%-16s sent %6d, lost %5d, p99 %v",
			name, tally.Sent(), len(tally.Losses), tally.Latency.Quantile(0.99).Round(time.Millisecond))
		if len(tally.Losses) > 0 {
			line += "; the first: " + tally.Losses[0].Detail
		}
		o.sent, o.lost, o.lines = o.sent+tally.Sent(), o.lost+len(tally.Losses), append(o.lines, line)
		answered += tally.Sent() - len(tally.Losses)
	}
	// No request at all should arrive twice here, which covers the POSTs.
	for _, count := range r.arrivals {
		o.twice += count - 1
	}
	if answered == 0 || len(r.arrivals) < answered {
		r.t.Errorf("%d requests were answered, and the pods logged %d ids", answered, len(r.arrivals))
	}
	o.rate = float64(o.sent) / elapsed.Seconds()
	return o
}

func TestSafeModeLosesNothingInRolloutsAndADrain(t *testing.T) {
	t.Parallel()
	// A drain moves other tests' pods too, so this one has its own cluster.
	c := testenv.Start(t, "--runtime", "process", "--nodes", "3", "--allow-egress=false")
	r := startTrial(t, c, 3, 180, testenv.Patience)
	r.rollOut()
	r.drainANode()
	r.rollOut()
	if o := r.finish(); o.lost > 0 || o.twice > 0 {
		t.Errorf("%d lost and %d delivered twice:\n%s", o.lost, o.twice, strings.Join(o.lines, "\n"))
	}
}

// BenchmarkRollouts does 20 rolling updates and 5 drains under 1,200 requests a second. Run it with -benchtime 1x.
func BenchmarkRollouts(b *testing.B) {
	for _, mode := range []string{"safe", "kubernetes"} {
		b.Run(mode, func(b *testing.B) {
			c := testenv.Start(b, "--runtime", "process", "--traffic", mode, "--nodes", "3", "--allow-egress=false")
			r := startTrial(b, c, 4, 1200, 5*time.Second)
			for b.Loop() {
				for range 5 {
					for range 4 {
						r.rollOut()
					}
					r.drainANode()
				}
			}
			o := r.finish()
			b.Log("\n" + strings.Join(o.lines, "\n"))
			for unit, value := range map[string]float64{
				"req/s": o.rate, "sent": float64(o.sent), "lost": float64(o.lost), "twice": float64(o.twice),
			} {
				b.ReportMetric(value, unit)
			}
			if o.rate < 1000 || o.twice > 0 || (o.lost == 0) != (mode == "safe") {
				b.Errorf("%.0f requests a second, %d lost, %d delivered twice", o.rate, o.lost, o.twice)
			}
		})
	}
}
