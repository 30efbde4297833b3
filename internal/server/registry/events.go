package registry

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
)

// maxWaitingEvents bounds memory while the disk is stalled; later events are dropped.
const maxWaitingEvents = 4096

// maxEventMessage is in bytes. A message can quote a container's output.
const maxEventMessage = 4 << 10

// Recorder writes events in the name of one source. Its methods never block.
type Recorder struct {
	source corev1.EventSource
	writer *eventWriter
}

// Recorder returns the recorder for a component, such as "kubelet".
func (r *Registry) Recorder(component string) Recorder {
	return Recorder{corev1.EventSource{Component: component}, r.events}
}

// OnHost returns a recorder whose events also name a node.
func (r Recorder) OnHost(node string) Recorder {
	r.source.Host = node
	return r
}

// Event records an event about an object; eventType is Normal or Warning.
func (r Recorder) Event(about Object, eventType, reason, message string) {
	r.FieldEvent(about, "", eventType, reason, message)
}

// FieldEvent records an event about part of an object, such as spec.containers{app}.
func (r Recorder) FieldEvent(about Object, fieldPath, eventType, reason, message string) {
	gvk := about.GetObjectKind().GroupVersionKind()
	if kind := builtInKindOf(about); kind != nil {
		gvk = kind.GroupVersionKind
	}
	if len(message) > maxEventMessage {
		message = message[:maxEventMessage] + "…"
	}
	now := metav1.Now()
	r.writer.enqueue(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(about.GetNamespace(), metav1.NamespaceDefault)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: gvk.GroupVersion().String(),
			Kind:       gvk.Kind,
			Namespace:  about.GetNamespace(),
			Name:       about.GetName(),
			UID:        about.GetUID(), ResourceVersion: about.GetResourceVersion(), FieldPath: fieldPath,
		},
		Type: eventType, Reason: reason, Message: strings.ToValidUTF8(message, "\uFFFD"),
		Source: r.source, ReportingController: r.source.Component, ReportingInstance: r.source.Host,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}

// eventWriter stores events in order, off the caller's goroutine. client-go's
// correlator counts repeats and limits floods as Kubernetes does (EVENT-2, EVENT-3).
type eventWriter struct {
	events     Objects[*corev1.Event]
	logger     *slog.Logger
	correlator *record.EventCorrelator

	mu       sync.Mutex
	waiting  []*corev1.Event
	serial   int64 // makes names unique and ordered within one tick of the clock
	draining bool
	closed   bool
	drainer  sync.WaitGroup
}

func newEventWriter(events Objects[*corev1.Event], logger *slog.Logger) *eventWriter {
	return &eventWriter{events: events, logger: logger, correlator: record.NewEventCorrelator(clock.RealClock{})}
}

func (w *eventWriter) enqueue(event *corev1.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.waiting) >= maxWaitingEvents {
		return
	}
	w.serial = max(w.serial+1, event.FirstTimestamp.UnixNano())
	event.Name = fmt.Sprintf("%.236s.%x", event.InvolvedObject.Name, w.serial)
	w.waiting = append(w.waiting, event)
	if !w.draining {
		w.draining = true
		w.drainer.Go(w.drain)
	}
}

func (w *eventWriter) drain() {
	for {
		w.mu.Lock()
		events := w.waiting
		w.waiting, w.draining = nil, len(events) > 0
		w.mu.Unlock()
		if len(events) == 0 {
			return
		}
		for _, event := range events {
			// A namespace that is gone or going takes no events.
			if err := w.write(event); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
				w.logger.Warn("an event was not stored", "reason", event.Reason, "error", err)
			}
		}
	}
}

func (w *eventWriter) write(event *corev1.Event) error {
	result, err := w.correlator.EventCorrelate(event)
	if err != nil || result.Skip {
		return err
	}
	event = result.Event
	stored, err := w.events.Update(event.Namespace, event.Name, func(earlier *corev1.Event) error {
		earlier.Count, earlier.LastTimestamp, earlier.Message = event.Count, event.LastTimestamp, event.Message
		return nil
	})
	if apierrors.IsNotFound(err) {
		event.ResourceVersion = ""
		stored, err = w.events.Create(event)
	}
	if err == nil {
		w.correlator.UpdateState(stored)
	}
	return err
}

func (w *eventWriter) close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.drainer.Wait()
}
