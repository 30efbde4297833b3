package carrier

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/evenkeel-project/evenkeel/internal/server/network/logfile"
)

// maxAccessLogBytes is for each of the access log's two files.
const maxAccessLogBytes = 32 << 20

func newAccessLog(path string, registerer prometheus.Registerer) *logfile.File {
	lost := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "evenkeel_access_log_lost_lines_total", Help: "Lines of the access log that the disk did not take.",
	})
	if registerer != nil {
		registerer.MustRegister(lost)
	}
	return logfile.New(path, maxAccessLogBytes, func(lines int) { lost.Add(float64(lines)) })
}

// writeAccessLog goes on until stop is called, which is after the last request.
func (c *Carrier) writeAccessLog() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var writing sync.WaitGroup
	if c.accessLog != nil {
		writing.Go(func() { c.accessLog.Run(ctx) })
	}
	return func() {
		cancel()
		writing.Wait()
	}
}
