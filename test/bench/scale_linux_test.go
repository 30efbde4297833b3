package bench

import (
	"fmt"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// A startup probe ends when it passes, so the third probe is a second container's.
const probed = `{terminationGracePeriodSeconds: 1, containers: [
	{name: app, image: "witness:1", command: [witness, punctual],
	 readinessProbe: {httpGet: {path: /a, port: 8080}, periodSeconds: 1}, livenessProbe: {httpGet: {path: /b, port: 8080}, periodSeconds: 1, failureThreshold: 30}},
	{name: other, image: "witness:1", command: [sleep, "` + nap + `"], readinessProbe: {httpGet: {path: /c, port: 8080}, periodSeconds: 1}}]}`

func BenchmarkProbes(b *testing.B) {
	s := newEvenkeel(b)
	s.load(witnessArchive(b))
	s.start()
	s.runPods("probed", 200, probed)
	time.Sleep(10 * time.Second)
	cpu := repeat(3, func(int) float64 { return s.cpuShare(10 * time.Second) })
	off := s.testimony("probed", 30*time.Second)
	heading("200 pods, 3 HTTP probes each, every second", "evenkeel")
	row(fmt.Sprintf("ms off the period at p99, of %d probes", len(off)),
		figure(off.quantile(0.99)))
	row("CPU, % of a core", cpu.String())
}

// BenchmarkGrowth gives each job an empty cluster, three times at each size.
func BenchmarkGrowth(b *testing.B) {
	s := newEvenkeel(b)
	heading("Cost", "Small", "Ten times the work", "Times the cost")
	grow := func(small int, job func(size int) []float64, costs ...string) {
		var taken [2][]samples
		for i, size := range []int{small, 10 * small} {
			taken[i] = make([]samples, len(costs))
			for range 3 {
				s.start()
				for cost, reading := range job(size) {
					taken[i][cost] = append(taken[i][cost], reading)
				}
				s.down()
			}
		}
		for cost, name := range costs {
			row(name, taken[0][cost].String(), taken[1][cost].String(),
				figure(taken[1][cost].median()/taken[0][cost].median()))
		}
	}

	grow(20, func(pods int) []float64 {
		empty := s.memory()
		return []float64{s.runPods("crowd", pods, sleeper), s.memory() - empty}
	}, "20 and 200 pods: ms until all are Ready", "the same: MB added")

	grow(1000, func(objects int) []float64 {
		empty := s.memory()
		return []float64{s.writeMaps(objects), s.memory() - empty, timed(func() {
			must(s.client.CoreV1().ConfigMaps(namespace).List(b.Context(), metav1.ListOptions{}))
		})}
	}, "1,000 and 10,000 objects: ms to create", "the same: MB added", "the same: ms to list")

	grow(10, func(watchers int) []float64 {
		const changes = 1000
		maps := s.client.CoreV1().ConfigMaps(namespace)
		var reading sync.WaitGroup
		s.writeMaps(1)
		revision := must(maps.List(b.Context(), metav1.ListOptions{})).ResourceVersion
		for range watchers {
			stream, seen := must(maps.Watch(b.Context(), fromNow(revision, ""))), 0
			reading.Go(func() { until(stream, func(watch.Event) bool { seen++; return seen == changes }) })
		}
		before := s.cpuTime()
		s.writeMaps(changes)
		reading.Wait()
		return []float64{milliseconds(s.cpuTime() - before)}
	}, "10 and 100 watchers of 1,000 changes: ms of CPU")
}
