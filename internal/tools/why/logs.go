package why

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Rules take only facts from these lines, such as a port or a status code. What is shown goes through podtext.go.

const scannedLines = 200

type logName struct {
	container string
	which     logChoice
}

type logLine struct {
	time time.Time
	text string
}

func (c *Cluster) readLogs(ctx context.Context, p *pod) {
	p.logs = map[logName][]logLine{}
	for _, container := range p.containers() {
		if container.oneShot() {
			continue
		}
		if state := container.status.State; state.Running != nil || state.Terminated != nil {
			c.scanLog(ctx, p, logName{container.Name, currentLog})
		}
		if container.status.LastTerminationState.Terminated != nil {
			c.scanLog(ctx, p, logName{container.Name, previousLog})
		}
	}
}

func (c *Cluster) scanLog(ctx context.Context, p *pod, name logName) {
	log, err := c.client.CoreV1().Pods(p.Namespace).GetLogs(p.Name, &corev1.PodLogOptions{
		Container: name.container, Previous: name.which == previousLog, Timestamps: true,
		TailLines: new(int64(scannedLines)), LimitBytes: new(int64(4 * logBytes)),
	}).DoRaw(ctx)
	if err != nil { // the rules then have less to go on, and say less
		return
	}
	for line := range strings.Lines(string(log)) {
		stamp, rest, _ := strings.Cut(line, " ")
		if written, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			p.logs[name] = append(p.logs[name], logLine{written, rest})
		}
	}
}

var (
	announcesPort = regexp.MustCompile(`(?i)\b(listen(ing|s)?|serving|running|started|bound)\b.*\b(on|at|to|port)\b`)
	deniesPort    = regexp.MustCompile(`(?i)\b(not|cannot|unable|fail\w*|error|will|waiting|connect\w*)\b`)
)

// saidItListens is when a log first said that the container listens on a port.
func (c *container) saidItListens(which logChoice, port int) (time.Time, bool) {
	number := regexp.MustCompile(fmt.Sprintf(`\b%d\b`, port))
	for _, line := range c.pod.logs[logName{c.Name, which}] {
		if announcesPort.MatchString(line.text) && number.MatchString(line.text) && !deniesPort.MatchString(line.text) {
			return line.time, true
		}
	}
	return time.Time{}, false
}

var (
	announcedPort = regexp.MustCompile(`(?i)(?:\bport(?:\(s\))?\W{1,3}|\blisten\w* (?:on|at) :?|` +
		`(?:0\.0\.0\.0|127\.0\.0\.1|localhost|\]|::|\*):)(\d{2,5})(?:[^\w.:-]|\.?\s|\.?$)`)
	// Servers often open such a port long before the one that they serve on.
	sidePort = regexp.MustCompile(`(?i)metric|prometheus|debug|dt_socket|pprof|jmx|admin|management`)
)

// firstPortAnnounced is the first port that a log said the container serves on, and when. It is 0 if there is none.
func (c *container) firstPortAnnounced(which logChoice) (int, time.Time) {
	for _, line := range c.pod.logs[logName{c.Name, which}] {
		if !announcesPort.MatchString(line.text) || deniesPort.MatchString(line.text) ||
			sidePort.MatchString(line.text) {
			continue
		}
		if match := announcedPort.FindStringSubmatch(line.text); match != nil {
			port, _ := strconv.Atoi(match[1]) // the pattern takes only digits
			return port, line.time
		}
	}
	return 0, time.Time{}
}
