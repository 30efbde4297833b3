// Package store keeps objects in memory under one rising revision and commits
// them to disk in groups. A write is on disk before it is acknowledged or seen.
//
// It knows no kind: callers name resources and supply the encoding and the
// index terms. Objects are immutable once they are handed to it.
package store

import (
	"cmp"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is what the store holds.
type Object interface {
	metav1.Object
	runtime.Object
}

// Key names an object. Namespace is empty for a cluster-wide one.
type Key struct {
	Resource  string
	Namespace string
	Name      string
}

// Entry is an object with its key.
type Entry struct {
	Key    Key
	Object Object
}

// Schema is what the store needs to know about its objects.
type Schema interface {
	Encode(Object) ([]byte, error)
	Decode(resource string, data []byte) (Object, error)
	// Terms lists the index terms under which Lookup finds the object.
	Terms(Object) []string
}

// Reader reads objects. The Store gives committed ones, and a Tx the latest.
type Reader interface {
	Get(Key) (Object, bool)
	// List returns a namespace's objects (all, for ""), ordered by namespace and name.
	List(resource, namespace string) []Object
	// Lookup returns the objects that have an index term, ordered by key.
	Lookup(term string) []Entry
}

// Store is safe for concurrent use. Its locks are taken in the order
// committing, staging, mu.
type Store struct {
	schema Schema
	disk   *disk // nil in memory

	committing sync.Mutex // held while a batch is written and published

	staging  sync.Mutex
	staged   map[Key]Change // written by a Tx, not yet published
	open     *batch         // takes new changes
	newest   *batch         // the last batch with changes, perhaps sealed
	assigned uint64         // the last revision given out
	closed   bool
	// stagedBytes is the size of the records that are not yet on disk.
	stagedBytes int64

	mu          sync.RWMutex
	revision    uint64
	resources   map[string]*resource
	index       map[string]map[Key]struct{}
	subscribers []*subscriber
	// historyBytes is the sum over the resources' histories.
	historyBytes int
}

// resource holds one kind's objects, by namespace and name, and its recent changes.
type resource struct {
	objects map[string]map[string]Object
	history history
}

// InMemory returns an empty store with no file behind it.
func InMemory(schema Schema) *Store {
	// Revision 0 means "any" to Kubernetes clients, so even an empty store is past it.
	return &Store{
		schema:    schema,
		staged:    map[Key]Change{},
		assigned:  1,
		revision:  1,
		resources: map[string]*resource{},
		index:     map[string]map[Key]struct{}{},
	}
}

// Open loads the store at path, or creates it. A damaged or newer file is left untouched.
func Open(path string, schema Schema) (*Store, error) {
	s := InMemory(schema)
	disk, err := openDisk(path, s)
	if err != nil {
		return nil, err
	}
	s.disk, s.assigned = disk, s.revision
	return s, nil
}

// Close waits for writes under way and refuses later ones. Reads keep working.
func (s *Store) Close() error {
	s.staging.Lock()
	s.closed = true
	newest := s.newest
	s.staging.Unlock()
	if newest != nil {
		<-newest.done
	}
	if s.disk == nil {
		return nil
	}
	return s.disk.db.Close()
}

// Revision is that of the last committed change.
func (s *Store) Revision() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revision
}

// Get implements Reader.
func (s *Store) Get(key Key) (Object, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.get(key)
}

func (s *Store) get(key Key) (Object, bool) {
	r := s.resources[key.Resource]
	if r == nil {
		return nil, false
	}
	object, ok := r.objects[key.Namespace][key.Name]
	return object, ok
}

// List implements Reader.
func (s *Store) List(resource, namespace string) []Object {
	s.mu.RLock()
	objects := s.list(resource, namespace)
	s.mu.RUnlock()
	return sortObjects(objects)
}

func (s *Store) list(resource, namespace string) []Object {
	r := s.resources[resource]
	if r == nil {
		return nil
	}
	spaces := r.objects
	if namespace != "" {
		spaces = map[string]map[string]Object{namespace: r.objects[namespace]}
	}
	var objects []Object
	for _, byName := range spaces {
		objects = slices.Grow(objects, len(byName))
		for _, object := range byName {
			objects = append(objects, object)
		}
	}
	return objects
}

// Lookup implements Reader.
func (s *Store) Lookup(term string) []Entry {
	s.mu.RLock()
	entries := make([]Entry, 0, len(s.index[term]))
	for key := range s.index[term] {
		object, _ := s.get(key)
		entries = append(entries, Entry{key, object})
	}
	s.mu.RUnlock()
	return sortEntries(entries)
}

// Count is the number of objects that have an index term.
func (s *Store) Count(term string) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.index[term])
}

func (s *Store) resource(name string) *resource {
	r := s.resources[name]
	if r == nil {
		r = &resource{objects: map[string]map[string]Object{}, history: history{changed: make(chan struct{})}}
		s.resources[name] = r
	}
	return r
}

// apply changes the objects and the index. The caller holds mu.
func (s *Store) apply(change Change) {
	key, r := change.Key, s.resource(change.Key.Resource)
	if change.Old != nil {
		for _, term := range s.schema.Terms(change.Old) {
			removeNested(s.index, term, key)
		}
	}
	if change.New == nil {
		removeNested(r.objects, key.Namespace, key.Name)
		return
	}
	setNested(r.objects, key.Namespace, key.Name, change.New)
	for _, term := range s.schema.Terms(change.New) {
		setNested(s.index, term, key, struct{}{})
	}
}

func setNested[K comparable, V any](outer map[string]map[K]V, group string, key K, value V) {
	if outer[group] == nil {
		outer[group] = map[K]V{}
	}
	outer[group][key] = value
}

func removeNested[K comparable, V any](outer map[string]map[K]V, group string, key K) {
	delete(outer[group], key)
	if len(outer[group]) == 0 {
		delete(outer, group)
	}
}

// overlay replaces the listed objects that have a key in newer; a nil value removes one.
func overlay(objects []Object, resource, namespace string, newer map[Key]Object) []Object {
	objects = slices.DeleteFunc(objects, func(object Object) bool {
		_, replaced := newer[Key{resource, object.GetNamespace(), object.GetName()}]
		return replaced
	})
	for key, object := range newer {
		inNamespace := namespace == "" || key.Namespace == namespace
		if object != nil && key.Resource == resource && inNamespace {
			objects = append(objects, object)
		}
	}
	return sortObjects(objects)
}

func sortObjects(objects []Object) []Object {
	slices.SortFunc(objects, func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

func sortEntries(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Key.Resource, b.Key.Resource),
			cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name))
	})
	return entries
}
