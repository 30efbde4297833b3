package registry

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// maxWatchPageBytes bounds the old objects that a slow reader can keep in memory.
const maxWatchPageBytes = 2 << 20

// Watch is a position in one kind's changes. It holds no goroutine and no
// queue, so it needs no closing, and a reader that stalls costs nothing.
type Watch struct {
	// Initial has an ADDED event for each existing object, if the options asked for those.
	Initial []watch.Event

	registry *Registry
	kind     *kube.Kind
	matches  func(Object) bool
	revision uint64
}

// Watch honours the options' selectors, resourceVersion and sendInitialEvents.
func (r *Registry) Watch(kind *kube.Kind, namespace string, options metav1.ListOptions) (*Watch, error) {
	matches, err := newFilter(kind, namespace, options)
	if err != nil {
		return nil, err
	}
	revision, err := r.reachedRevision(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	w := &Watch{registry: r, kind: kind, matches: matches, revision: revision}
	sendInitial := revision == 0
	if options.SendInitialEvents != nil {
		sendInitial = *options.SendInitialEvents
	}
	if !sendInitial {
		if revision == 0 {
			w.revision = r.store.Revision()
		}
		return w, nil
	}
	var objects []store.Object
	if objects, w.revision, err = r.store.Snapshot(resourceOf(kind), namespace, 0); err != nil {
		return nil, err
	}
	for _, object := range objects {
		if matches(object) {
			w.Initial = append(w.Initial, watch.Event{Type: watch.Added, Object: inVersion(kind, object)})
		}
	}
	return w, nil
}

// ResourceVersion is how far the watch has read: the value for a bookmark.
func (w *Watch) ResourceVersion() string { return strconv.FormatUint(w.revision, 10) }

// Next returns, without waiting, the events since the last call and a channel
// that closes when there may be more. A watch that fell too far behind gets a 410.
func (w *Watch) Next() ([]watch.Event, <-chan struct{}, error) {
	tail, err := w.registry.store.Since(resourceOf(w.kind), w.revision)
	if err != nil {
		return nil, nil, w.registry.revisionError(err, w.revision)
	}
	var events []watch.Event
	bytes := 0
	for _, change := range tail.Changes {
		if bytes > maxWatchPageBytes {
			more := make(chan struct{})
			close(more)
			return events, more, nil
		}
		w.revision = change.Revision
		bytes += change.Bytes
		if eventType, object := w.see(change); object != nil {
			events = append(events, watch.Event{Type: eventType, Object: inVersion(w.kind, object)})
		}
	}
	w.revision = tail.Revision
	return events, tail.More, nil
}

// see shows a change through the selectors: entering them is ADDED and leaving them DELETED.
func (w *Watch) see(change store.Change) (watch.EventType, Object) {
	was, is := change.Old != nil && w.matches(change.Old), change.New != nil && w.matches(change.New)
	switch {
	case was && is:
		return watch.Modified, change.New
	case is:
		return watch.Added, change.New
	case was && change.New == nil:
		return watch.Deleted, change.Last
	case was:
		left := clone(change.Old)
		left.SetResourceVersion(change.New.GetResourceVersion())
		return watch.Deleted, left
	}
	return "", nil
}
