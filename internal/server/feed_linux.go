package server

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// feedLength is how far a reader may fall behind before it misses items.
const feedLength = 512

var (
	// These events would repeat a timeline record or another line of the feed.
	duplicateReasons = []string{
		"Scheduled", "Pulled", "Created", "Started", "Killing", "Unhealthy", "BackOff", "Failed",
		"FailedPreStopHook", "FailedPostStartHook", "SuccessfulCreate", "SuccessfulDelete",
	}
	warningKinds = []timeline.Kind{timeline.ProbeFailed, timeline.ProbeErrored, timeline.HookFailed}
)

// feed lists what happens in the cluster, for `up` in the foreground. Timeline records pass through it to the journal.
type feed struct {
	journal timeline.Recorder

	mu      sync.Mutex
	recent  []cluster.FeedItem
	total   int
	closed  bool
	changed chan struct{}
}

func newFeed(journal timeline.Recorder, objects *registry.Registry) *feed {
	f := &feed{journal: journal, changed: make(chan struct{})}
	started := time.Now()
	objects.Events.OnChange(func(old, event *corev1.Event) {
		if old == nil && !event.CreationTimestamp.Time.Before(started) &&
			!slices.Contains(duplicateReasons, event.Reason) {
			about := event.InvolvedObject
			f.add(cluster.FeedItem{
				Time:      event.CreationTimestamp.Time,
				Namespace: about.Namespace,
				Subject:   subject(about.Kind, about.Name),
				Text:      event.Message, Warning: event.Type == corev1.EventTypeWarning,
			})
		}
	})
	objects.Services.OnChange(func(old, service *corev1.Service) {
		if old == nil {
			for _, exposure := range inClusterExposures(service) {
				f.addExposure(exposure)
			}
		}
	})
	return f
}

func subject(kind, name string) string { return strings.ToLower(kind) + "/" + name }

// Record implements timeline.Recorder.
func (f *feed) Record(pod timeline.PodRef, record timeline.Record) {
	f.journal.Record(pod, record)
	if record.Kind != timeline.Connected {
		f.add(cluster.FeedItem{
			Time: record.Time, Namespace: pod.Namespace, Subject: subject("pod", pod.Name), Text: record.Describe(),
			Warning: slices.Contains(warningKinds, record.Kind) || record.ExitCode != 0,
		})
	}
}

func (f *feed) exposed(exposure network.Exposure) { f.addExposure(hostExposure(exposure)) }

func (f *feed) addExposure(exposure cluster.Exposure) {
	f.add(cluster.FeedItem{
		Time:      time.Now(),
		Namespace: exposure.Namespace,
		Subject:   subject(exposure.Kind, exposure.Name),
		Text:      exposure.Describe(),
	})
}

func (f *feed) add(item cluster.FeedItem) {
	f.update(func() {
		f.recent = append(f.recent[max(0, len(f.recent)-feedLength+1):], item)
		f.total++
	})
}

// close ends each stream once it has every item.
func (f *feed) close() { f.update(func() { f.closed = true }) }

func (f *feed) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}

// since returns the items after the first seen, the new total, and a channel for more, which is nil at the end.
func (f *feed) since(seen int) ([]cluster.FeedItem, int, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	items := f.recent[max(0, len(f.recent)-(f.total-seen)):]
	if f.closed {
		return items, f.total, nil
	}
	return items, f.total, f.changed
}

func (f *feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	encoder := json.NewEncoder(w)
	for seen := 0; ; {
		items, total, more := f.since(seen)
		for _, item := range items {
			if encoder.Encode(item) != nil {
				return
			}
		}
		seen = total
		if http.NewResponseController(w).Flush() != nil || more == nil {
			return
		}
		select {
		case <-more:
		case <-r.Context().Done():
			return
		}
	}
}
