//go:build linux

package parity

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Sight is a pod as one line of `kubectl get pods -w` shows it, with the whole object.
type Sight struct {
	*corev1.Pod
	At time.Time
	// Columns holds READY and STATUS, as in "0/1 Running".
	Columns  string
	Restarts string
	Gone     bool
}

// Shown is the STATUS column.
func (p Sight) Shown() string { return p.Columns[strings.Index(p.Columns, " ")+1:] }

// Condition returns a condition, or an empty one.
func (p Sight) Condition(kind corev1.PodConditionType) corev1.PodCondition {
	return kube.PodCondition(p.Pod, kind)
}

// IsReady reports the Ready condition.
func (p Sight) IsReady() bool { return p.Condition(corev1.PodReady).Status == corev1.ConditionTrue }

// Container returns the status of a container or init container, or an empty one.
func (p Sight) Container(name string) corev1.ContainerStatus {
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// podHistory keeps the rows that have been decoded.
type podHistory struct {
	mu     sync.Mutex
	sights []Sight
}

// Sights returns every state of a pod so far, or of all pods for "".
func (s *Space) Sights(pod string) []Sight {
	s.seen.mu.Lock()
	defer s.seen.mu.Unlock()
	for _, change := range s.rows.All()[len(s.seen.sights):] {
		row := change.Object.Rows[0]
		sight := Sight{
			At: change.At, Gone: change.Type == watch.Deleted,
			Columns: fmt.Sprint(row.Cells[1], " ", row.Cells[2]), Restarts: fmt.Sprint(row.Cells[3]),
		}
		s.Must(json.Unmarshal(row.Object.Raw, &sight.Pod))
		s.seen.sights = append(s.seen.sights, sight)
	}
	return slices.DeleteFunc(slices.Clone(s.seen.sights), func(p Sight) bool { return pod != "" && p.Name != pod })
}

// Latest returns a pod's last known state.
func (s *Space) Latest(pod string) (last Sight) {
	s.Helper()
	s.await(pod+" to exist", func() bool {
		for _, last = range s.Sights(pod) {
		}
		return last.Pod != nil
	})
	return last
}

// Await returns the first state of a pod, past or to come, that is wanted.
func (s *Space) Await(pod, what string, wanted func(Sight) bool) Sight {
	s.Helper()
	return s.AwaitSince(time.Time{}, pod, what, wanted)
}

// AwaitSince is Await for states seen after a moment.
func (s *Space) AwaitSince(since time.Time, pod, what string, wanted func(Sight) bool) (first Sight) {
	s.Helper()
	s.await(pod+" to be "+what, func() bool {
		for _, first = range s.Sights(pod) {
			if first.At.After(since) && wanted(first) {
				return true
			}
		}
		return false
	})
	return first
}

// AwaitReady returns the first state in which a pod is Ready.
func (s *Space) AwaitReady(pod string) Sight {
	s.Helper()
	return s.Await(pod, "ready", Sight.IsReady)
}

// AwaitShown returns the first state with a STATUS.
func (s *Space) AwaitShown(pod, status string) Sight {
	s.Helper()
	return s.Await(pod, status, func(p Sight) bool { return p.Shown() == status })
}

// AwaitGone returns the state in which a pod left the API.
func (s *Space) AwaitGone(pod string) Sight {
	s.Helper()
	return s.Await(pod, "gone", func(p Sight) bool { return p.Gone })
}

// Sequence returns the values that something about a pod has taken, without repeats in a row.
func (s *Space) Sequence(pod string, of func(Sight) string) (values []string) {
	for _, sight := range s.Sights(pod) {
		values = append(values, of(sight))
	}
	return slices.Compact(values)
}

// Events returns the latest form of each event about an object, or about all for "", in order of creation.
func (s *Space) Events(object string) (events []corev1.Event) {
	for _, change := range s.events.All() {
		event := change.Object
		if at := slices.IndexFunc(events, func(e corev1.Event) bool { return e.Name == event.Name }); at >= 0 {
			events[at] = event
		} else if object == "" || event.InvolvedObject.Name == object {
			events = append(events, event)
		}
	}
	return events
}

// eventLine is what patterns match, as in "Warning Unhealthy: Liveness probe failed: …".
func eventLine(e corev1.Event) string { return e.Type + " " + e.Reason + ": " + e.Message }

// AwaitEvent returns the first event about an object whose eventLine matches.
func (s *Space) AwaitEvent(object, pattern string) Change[corev1.Event] {
	s.Helper()
	return s.events.Await(fmt.Sprintf("an event of %s like %q", object, pattern), func(c Change[corev1.Event]) bool {
		about := object == "" || c.Object.InvolvedObject.Name == object
		return about && matches(eventLine(c.Object), pattern)
	})
}

// NoEvent fails the case if an event about an object has matched so far.
func (s *Space) NoEvent(object, pattern string) {
	s.Helper()
	for _, event := range s.Events(object) {
		if matches(eventLine(event), pattern) {
			s.Errorf("%s has the event %q", event.InvolvedObject.Name, eventLine(event))
		}
	}
}

// story is the end of all that the case has seen, for a failure's report.
func (s *Space) story() string {
	var lines []string
	note := func(at time.Time, format string, args ...any) {
		lines = append(lines, at.Local().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
	}
	shown := map[string]string{}
	for _, p := range s.Sights("") {
		line := fmt.Sprintf("%s %.1s %s ready=%v gone=%v", p.Columns, p.Restarts, p.Status.Phase, p.IsReady(), p.Gone)
		if shown[p.Name] != line {
			note(p.At, "%s  %s", p.Name, line)
		}
		shown[p.Name] = line
	}
	for _, c := range s.events.All() {
		if c.Object.Count < 4 {
			note(c.At, "%s  event %.220q", c.Object.InvolvedObject.Name, eventLine(c.Object))
		}
	}
	for _, log := range s.logs {
		for _, line := range log.Lines("") {
			note(line.At, "%s  log %.120s", log.name, line.Text)
		}
	}
	slices.Sort(lines)
	return "what the case saw:\n" + strings.Join(lines[max(0, len(lines)-40):], "\n")
}
