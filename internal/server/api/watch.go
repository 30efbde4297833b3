package api

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const (
	bookmarkPeriod = time.Minute
	// A watch with no timeout lasts between this and twice as long, so that clients do not all come back together.
	watchLifetime = 30 * time.Minute
	watchChunk    = 64 << 10
)

// watch streams changes until the client, the server or the time ends it (API-7, API-8).
func (s *Server) watch(c *call) error {
	f, err := c.negotiate()
	if err != nil {
		return err
	}
	options, err := c.listOptions()
	if err != nil {
		return err
	}
	position, err := s.registry.Watch(c.resource.stored, c.namespace, options)
	if err != nil {
		return err
	}
	contentType := f.mediaType
	if contentType == runtime.ContentTypeProtobuf {
		contentType += ";stream=watch"
	}
	out, err := c.stream(contentType)
	if err != nil {
		return nil // the client has gone
	}
	w := &watcher{server: s, call: c, format: f, position: position, out: out}
	if err := w.follow(options); err != nil {
		w.append(watch.Error, statusOf(err))
	}
	w.flush()
	return nil
}

// watcher writes the events of one watch.
type watcher struct {
	server   *Server
	call     *call
	format   format
	position *registry.Watch
	out      streamWriter

	pending     []byte
	sentColumns bool
	broken      bool
}

func (w *watcher) follow(options metav1.ListOptions) error {
	lifetime := watchLifetime + rand.N(watchLifetime)
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		lifetime = time.Duration(min(*seconds, 1<<31)) * time.Second
	}
	end := time.After(lifetime)
	var bookmarks <-chan time.Time
	if options.AllowWatchBookmarks {
		bookmarks = time.Tick(bookmarkPeriod)
	}

	w.changes(w.position.Initial)
	w.position.Initial = nil
	if options.AllowWatchBookmarks && options.SendInitialEvents != nil && *options.SendInitialEvents {
		w.bookmark(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	for bookmarkDue, last := false, false; ; {
		events, more, err := w.position.Next()
		if err != nil {
			return err
		}
		w.changes(events)
		if bookmarkDue {
			w.bookmark(nil)
		}
		w.flush()
		if w.broken || last || w.definitionGone() {
			return nil
		}
		select {
		case <-more:
			bookmarkDue = false
		case <-bookmarks:
			bookmarkDue = true
		case <-end:
			bookmarkDue, last = options.AllowWatchBookmarks, true
		case <-w.call.request.Context().Done():
			return nil
		}
	}
}

func (w *watcher) definitionGone() bool {
	r := w.call.resource
	return r.defined != nil && w.server.registry.Lookup(r.GroupVersion().WithResource(r.Plural)) == nil
}

func (w *watcher) changes(events []watch.Event) {
	for _, event := range events {
		if w.broken {
			return
		}
		shown := w.server.present(w.call, event.Object.(object), w.format)
		if table, ok := shown.(*metav1.Table); ok {
			if w.sentColumns {
				table.ColumnDefinitions = nil
			}
			w.sentColumns = true
		}
		w.append(event.Type, shown)
		if len(w.pending) >= watchChunk {
			w.flush()
		}
	}
}

func (w *watcher) bookmark(annotations map[string]string) {
	marker := w.call.resource.New()
	marker.SetResourceVersion(w.position.ResourceVersion())
	marker.SetAnnotations(annotations)
	switch w.format.as {
	case "":
		w.append(watch.Bookmark, marker)
	case asTable:
		w.append(watch.Bookmark, &metav1.Table{
			TypeMeta: metav1.TypeMeta{APIVersion: w.format.asVersion, Kind: asTable},
			ListMeta: metav1.ListMeta{ResourceVersion: marker.GetResourceVersion()},
			Rows:     []metav1.TableRow{},
		})
	default:
		w.append(watch.Bookmark, metadataOf(marker, w.format))
	}
}

// append frames one event. An event that cannot be encoded ends the watch, since none may be skipped.
func (w *watcher) append(eventType watch.EventType, value runtime.Object) {
	encoded, err := encode(value, w.format.mediaType)
	if err == nil && w.format.mediaType == runtime.ContentTypeProtobuf {
		encoded, err = (&metav1.WatchEvent{
			Type: string(eventType), Object: runtime.RawExtension{Raw: encoded},
		}).Marshal()
		w.pending = append(binary.BigEndian.AppendUint32(w.pending, uint32(len(encoded))), encoded...)
	} else if err == nil {
		w.pending = fmt.Appendf(w.pending, "{\"type\":%q,\"object\":%s}\n", eventType, encoded)
	}
	if err != nil {
		w.server.config.Logger.Error("cannot encode a watch event", "path", w.call.request.URL.Path, "error", err)
		w.broken = true
	}
}

func (w *watcher) flush() {
	if len(w.pending) > 0 && !w.broken {
		_, err := w.out.Write(w.pending)
		w.broken = err != nil
	}
	w.pending = nil // an idle watch keeps no buffer
}
