//go:build linux

package parity

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const asTable = "application/json;as=Table;v=v1;g=meta.k8s.io"

// Change is one watch event, and when it arrived.
type Change[T any] struct {
	At     time.Time
	Type   watch.EventType
	Object T
}

// History is every change to one resource in the namespace.
type History[T any] struct {
	space   *Space
	mu      sync.Mutex
	changes []Change[T]
}

// Watch records changes from now on, as in Watch[appsv1.ReplicaSet](s, s.Client.AppsV1().RESTClient(), "replicasets").
func Watch[T any](s *Space, client rest.Interface, resource string) *History[T] {
	s.Helper()
	return watchAs[T](s, client, resource, "application/json")
}

func watchAs[T any](s *Space, client rest.Interface, resource, mediaType string) *History[T] {
	s.Helper()
	request := func() *rest.Request {
		return client.Get().Namespace(s.Namespace).Resource(resource).SetHeader("Accept",
			mediaType).Param("includeObject", "Object")
	}
	body, err := request().DoRaw(s.ctx)
	s.Must(err)
	var list metav1.List
	s.Must(json.Unmarshal(body, &list))
	stream, err := request().Param("watch", "true").Param("resourceVersion", list.ResourceVersion).Stream(s.ctx)
	s.Must(err)

	history := &History[T]{space: s}
	s.Go(func() {
		defer stream.Close()
		for decoder := json.NewDecoder(stream); ; {
			var change Change[T]
			if err := decoder.Decode(&change); err != nil || change.Type == watch.Error {
				if s.ctx.Err() == nil {
					s.Errorf("the watch of %s ended: %v", resource, err)
				}
				return
			}
			change.At = time.Now()
			history.mu.Lock()
			history.changes = append(history.changes, change)
			history.mu.Unlock()
		}
	})
	return history
}

// All returns the changes so far.
func (h *History[T]) All() []Change[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.changes)
}

// Await returns the first change, past or to come, that is wanted.
func (h *History[T]) Await(what string, wanted func(Change[T]) bool) (first Change[T]) {
	h.space.Helper()
	h.space.await(what, func() bool {
		all := h.All()
		at := slices.IndexFunc(all, wanted)
		if at >= 0 {
			first = all[at]
		}
		return at >= 0
	})
	return first
}
