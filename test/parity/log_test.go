//go:build linux

package parity

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Line is a line of a container's log, with the node's time for it.
type Line struct {
	At   time.Time
	Text string
}

// Log follows one run of a container.
type Log struct {
	space *Space
	name  string
	mu    sync.Mutex
	lines []Line
}

// Follow waits for a container to have started, and collects its log until it ends.
func (s *Space) Follow(pod, container string) *Log {
	s.Helper()
	s.Await(pod, "running "+container, func(p Sight) bool { return p.Container(container).ContainerID != "" })
	var stream io.ReadCloser
	s.Until("the log of "+pod, func() (err error) {
		stream, err = s.Pods.GetLogs(pod,
			&corev1.PodLogOptions{Container: container, Follow: true, Timestamps: true}).Stream(s.ctx)
		return err
	})
	log := &Log{space: s, name: pod + "/" + container}
	s.logs = append(s.logs, log)
	s.Go(func() {
		defer stream.Close()
		for scanner := bufio.NewScanner(stream); scanner.Scan(); {
			stamp, text, _ := strings.Cut(scanner.Text(), " ")
			if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
				log.mu.Lock()
				log.lines = append(log.lines, Line{at, text})
				log.mu.Unlock()
			}
		}
	})
	return log
}

// Lines returns the lines so far that match a regular expression.
func (l *Log) Lines(pattern string) (lines []Line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.lines {
		if matches(line.Text, pattern) {
			lines = append(lines, line)
		}
	}
	return lines
}

// AwaitLines returns the first count lines that match.
func (l *Log) AwaitLines(pattern string, count int) []Line {
	l.space.Helper()
	l.space.await(fmt.Sprintf("%s to log %q %d times", l.name, pattern, count), func() bool {
		return len(l.Lines(pattern)) >= count
	})
	return l.Lines(pattern)[:count]
}

// Await returns the time of the first line that matches.
func (l *Log) Await(pattern string) time.Time {
	l.space.Helper()
	return l.AwaitLines(pattern, 1)[0].At
}
