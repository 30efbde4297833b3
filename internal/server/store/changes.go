package store

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
)

var (
	// ErrExpired means that the changes since a revision are no longer kept.
	ErrExpired = errors.New("too old resource version")
	// ErrFuture means that the store has not reached a revision.
	ErrFuture = errors.New("too large resource version")
)

// Change is one committed write. Old is nil for a creation and New for a deletion.
type Change struct {
	Revision uint64
	Key      Key
	Old, New Object
	// Last is a deleted object's final state.
	Last Object
	// Bytes is the memory that only the history holds: that of Old and Last.
	Bytes int
}

// Tail is the changes of one resource up to a revision.
type Tail struct {
	Changes  []Change
	Revision uint64
	// More closes at the resource's next change.
	More <-chan struct{}
}

// Since returns a resource's changes after a revision. A watch is a loop over
// Since, so the store holds nothing for a slow reader and never waits for one.
func (s *Store) Since(resource string, revision uint64) (Tail, error) {
	s.ensure(resource)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.since(resource, revision)
}

func (s *Store) since(resource string, revision uint64) (Tail, error) {
	h := &s.resources[resource].history
	switch {
	case revision < h.horizon:
		return Tail{}, ErrExpired
	case revision > s.revision:
		return Tail{}, ErrFuture
	}
	first, _ := slices.BinarySearchFunc(h.changes, revision+1, func(c Change, r uint64) int {
		return cmp.Compare(c.Revision, r)
	})
	return Tail{Changes: slices.Clip(h.changes[first:]), Revision: s.revision, More: h.changed}, nil
}

// Snapshot lists objects as they were at a revision (0 for now), and returns that revision.
func (s *Store) Snapshot(resource, namespace string, revision uint64) ([]Object, uint64, error) {
	s.ensure(resource)
	s.mu.RLock()
	revision = cmp.Or(revision, s.revision)
	tail, err := s.since(resource, revision)
	objects := s.list(resource, namespace)
	s.mu.RUnlock()
	if err != nil {
		return nil, 0, err
	}
	earlier := map[Key]Object{}
	for _, change := range slices.Backward(tail.Changes) {
		earlier[change.Key] = change.Old
	}
	return overlay(objects, resource, namespace, earlier), revision, nil
}

func (s *Store) ensure(resource string) {
	s.mu.RLock()
	known := s.resources[resource] != nil
	s.mu.RUnlock()
	if !known {
		s.mu.Lock()
		s.resource(resource)
		s.mu.Unlock()
	}
}

type subscriber struct {
	resource  string
	handle    func(Change)
	cancelled atomic.Bool
}

func (s *subscriber) deliver(change Change) {
	wanted := s.resource == "" || s.resource == change.Key.Resource
	if wanted && !s.cancelled.Load() {
		s.handle(change)
	}
}

// Subscribe calls handle with each object of a resource ("" for all) as a
// creation, then with every change in order, before the write returns.
// handle may read, but must not block, write or subscribe.
func (s *Store) Subscribe(resource string, handle func(Change)) (cancel func()) {
	added := &subscriber{resource: resource, handle: handle}
	s.committing.Lock()
	defer s.committing.Unlock()

	var existing []Entry
	s.mu.Lock()
	for name := range s.resources {
		if resource == "" || resource == name {
			for _, object := range s.list(name, "") {
				existing = append(existing, Entry{Key{name, object.GetNamespace(), object.GetName()}, object})
			}
		}
	}
	s.subscribers = append(slices.Clip(s.subscribers), added)
	s.mu.Unlock()
	for _, entry := range sortEntries(existing) {
		handle(Change{Key: entry.Key, New: entry.Object})
	}

	return func() {
		added.cancelled.Store(true)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.subscribers = slices.DeleteFunc(slices.Clone(s.subscribers), func(other *subscriber) bool {
			return other == added
		})
	}
}
