package load

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// BenchmarkGenerator runs the real program's generator in a process of its own, for its peak memory,
// at 5,000 requests a second against the demo server. Each iteration is one second.
func BenchmarkGenerator(b *testing.B) {
	server := exec.Command(testenv.Binary(b), "demo-server", "--host=127.0.0.1", "--port=0")
	output, err := server.StdoutPipe()
	must(b, err)
	must(b, server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	greeting, err := bufio.NewReader(output).ReadString('\n')
	must(b, err)
	_, address, _ := strings.Cut(strings.TrimSpace(greeting), "listening on ")

	agent := exec.Command(testenv.Binary(b), "load-agent")
	requests, err := agent.StdinPipe()
	must(b, err)
	replies, err := agent.StdoutPipe()
	must(b, err)
	must(b, agent.Start())
	remote, err := Attach(b.Context(), struct {
		io.Reader
		io.WriteCloser
	}{replies, requests})
	must(b, err)
	defer func() { _, _ = remote.Close(), agent.Wait() }()

	must(b, remote.Start(b.Context(), Plan{
		Protocol: HTTP1, Address: address, Rate: 5000, Timeout: 5 * time.Second, Connections: 9,
	}))
	for b.Loop() {
		time.Sleep(time.Second)
	}
	tally, err := remote.Stop(b.Context())
	must(b, err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.Process.Pid))
	must(b, err)
	var peakKB float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &peakKB)
	must(b, err)

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(tally.Sent())/b.Elapsed().Seconds(), "requests/s")
	b.ReportMetric(float64(len(tally.Losses)), "lost")
	b.ReportMetric(float64(tally.Late+tally.Unsent), "late")
	b.ReportMetric(tally.Latency.Quantile(0.99).Seconds()*1000, "p99-ms")
	b.ReportMetric(peakKB/1000, "peak-MB")
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
