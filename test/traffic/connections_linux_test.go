package traffic

import (
	"bufio"
	"flag"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var (
	shortDuration = flag.Duration("short-duration", 5*time.Minute, "how long BenchmarkShortConnections sends")
	shortRate     = flag.Int("short-rate", 2000, "new connections a second in BenchmarkShortConnections")
)

// shortTimeout is how long a connection may take before it counts as lost.
const shortTimeout = 5 * time.Second

// BenchmarkShortConnections opens a connection for each request to a Service with no appProtocol, and closes it
// first, as curl does. It fails if one is lost. Run it with -benchtime 1x.
//
// It reports the carrier's CPU time in the last fifth of the run against the first: a minute each, by default.
func BenchmarkShortConnections(b *testing.B) {
	for _, pods := range []int{1, 3} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			w := deploy(b, testenv.Start(b, "--runtime", "process", "--allow-egress=false"), pods)
			nodePort := hostaddr.Parse(w.service("plain").Annotations[hostaddr.Annotation])[0].Address.String()
			process := must(procfs.NewProc(must(carrier.List(w.DataDir))[0].PID))
			var cpu [5]float64
			var load shortLoad
			for b.Loop() {
				for part := range cpu {
					before := must(process.Stat()).CPUTime()
					load.send(nodePort, *shortDuration/time.Duration(len(cpu)))
					cpu[part] = must(process.Stat()).CPUTime() - before
				}
				load.running.Wait()
			}
			b.Logf("the carrier's CPU seconds in each fifth: %.1f", cpu)
			b.ReportMetric(float64(load.sent)/b.Elapsed().Seconds(), "conn/s")
			b.ReportMetric(float64(load.lost.Load()), "lost")
			b.ReportMetric(cpu[len(cpu)-1]/cpu[0], "cpu-last/first")
			if load.firstLoss != nil {
				b.Errorf("%d of %d were lost, the first to: %v", load.lost.Load(), load.sent, load.firstLoss)
			}
		})
	}
}

type shortLoad struct {
	running   sync.WaitGroup
	sent      int
	lost      atomic.Int64
	firstLoss error
}

// send keeps to its schedule however slow the answers are.
func (l *shortLoad) send(address string, duration time.Duration) {
	start, interval := time.Now(), time.Second/time.Duration(*shortRate)
	for due := time.Duration(0); due < duration; due += interval {
		time.Sleep(time.Until(start.Add(due)))
		l.sent++
		l.running.Go(func() {
			if err := askOnce(address); err != nil && l.lost.Add(1) == 1 {
				l.firstLoss = err
			}
		})
	}
}

func askOnce(address string) error {
	conn, err := net.DialTimeout("tcp", address, shortTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(shortTimeout)); err != nil {
		return err
	}
	_, err = (&client{conn, bufio.NewReader(conn), "web"}).post("/?time=0s")
	return err
}
