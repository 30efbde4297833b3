package store

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// MaxObjectBytes bounds one encoded object, at etcd's default.
const MaxObjectBytes = 3 << 19

var (
	// ErrClosed answers a write after Close.
	ErrClosed = errors.New("the store is closed")
	// ErrTooLarge answers a Put of more than MaxObjectBytes.
	ErrTooLarge = fmt.Errorf("the object is larger than the limit of %d bytes", MaxObjectBytes)
)

// batch is the changes that share one sync to disk.
type batch struct {
	changes []Change
	records [][]byte // the encoding of each change's New
	err     error    // set before done closes
	done    chan struct{}
}

// Tx is one atomic write. It sees every earlier write, committed or not.
type Tx struct {
	store   *Store
	changes []Change
	records [][]byte
}

// Write runs fn alone and commits what it changed, or nothing if it fails.
// When Write returns, all that fn saw and did is on disk and visible.
func (s *Store) Write(fn func(*Tx) error) error {
	awaited, leads, err := s.stage(fn)
	if leads {
		s.commit(awaited)
	}
	if awaited != nil {
		<-awaited.done
		if awaited.err != nil {
			return awaited.err
		}
	}
	return err
}

// stage returns the batch to wait for, and whether the caller must commit it.
func (s *Store) stage(fn func(*Tx) error) (awaited *batch, leads bool, err error) {
	s.staging.Lock()
	defer s.staging.Unlock()
	if s.closed {
		return nil, false, ErrClosed
	}
	tx := Tx{store: s}
	if err := fn(&tx); err != nil || len(tx.changes) == 0 {
		return s.newest, false, err
	}
	if err := s.checkRoom(&tx); err != nil {
		return s.newest, false, err
	}
	s.stagedBytes += recordBytes(tx.records)
	leads = s.open == nil
	if leads {
		s.open = &batch{done: make(chan struct{})}
		s.newest = s.open
	}
	s.open.changes = append(s.open.changes, tx.changes...)
	s.open.records = append(s.open.records, tx.records...)
	for _, change := range tx.changes {
		s.staged[change.Key] = change
	}
	s.assigned += uint64(len(tx.changes))
	return s.open, leads, nil
}

// commit writes and publishes b. Writers that arrive while an earlier batch
// syncs join b, so grouping costs a lone writer no delay.
func (s *Store) commit(b *batch) {
	defer close(b.done)
	s.committing.Lock()
	defer s.committing.Unlock()

	s.staging.Lock()
	if s.open == b {
		s.open = nil
	}
	s.staging.Unlock()
	if b.err != nil {
		return
	}
	if s.disk != nil {
		if err := s.disk.write(b); err != nil {
			s.abandon(b, err)
			return
		}
	}
	s.publish(b)
}

// abandon fails b, and the open batch too, since it was built on b.
func (s *Store) abandon(b *batch, err error) {
	s.staging.Lock()
	defer s.staging.Unlock()
	b.err = err
	if s.open != nil {
		s.open.err = err
	}
	clear(s.staged)
	s.stagedBytes = 0
	s.open, s.newest, s.assigned = nil, nil, s.Revision()
}

func (s *Store) publish(b *batch) {
	for i, change := range b.changes {
		b.changes[i].Bytes = MemorySize(change.Old) + MemorySize(change.Last)
	}
	s.staging.Lock()
	s.stagedBytes -= recordBytes(b.records)
	s.mu.Lock()
	for _, change := range b.changes {
		s.apply(change)
		s.historyBytes += s.resource(change.Key.Resource).history.add(change)
		s.revision = change.Revision
		if s.staged[change.Key].Revision == change.Revision {
			delete(s.staged, change.Key)
		}
	}
	s.trimHistory(b.changes[0].Revision)
	subscribers := s.subscribers
	s.mu.Unlock()
	s.staging.Unlock()

	for _, change := range b.changes {
		for _, subscriber := range subscribers {
			subscriber.deliver(change)
		}
	}
	b.changes, b.records = nil, nil
}

// Put stores object and sets its resourceVersion. Nobody may change it afterwards.
func (tx *Tx) Put(key Key, object Object) error {
	revision := tx.nextRevision()
	object.SetResourceVersion(strconv.FormatUint(revision, 10))
	record, err := tx.store.schema.Encode(object)
	if err != nil {
		return err
	}
	if len(record) > MaxObjectBytes {
		return ErrTooLarge
	}
	old, _ := tx.Get(key)
	tx.changes = append(tx.changes, Change{Revision: revision, Key: key, Old: old, New: object})
	tx.records = append(tx.records, record)
	return nil
}

// Delete removes an object, if it exists. Subscribers and watches see last as
// its final state, with the deletion's resourceVersion.
func (tx *Tx) Delete(key Key, last Object) {
	old, ok := tx.Get(key)
	if !ok {
		return
	}
	revision := tx.nextRevision()
	last.SetResourceVersion(strconv.FormatUint(revision, 10))
	tx.changes = append(tx.changes, Change{Revision: revision, Key: key, Old: old, Last: last})
	tx.records = append(tx.records, nil)
}

func (tx *Tx) nextRevision() uint64 { return tx.store.assigned + uint64(len(tx.changes)) + 1 }

// Get implements Reader.
func (tx *Tx) Get(key Key) (Object, bool) {
	for _, change := range slices.Backward(tx.changes) {
		if change.Key == key {
			return change.New, change.New != nil
		}
	}
	if change, ok := tx.store.staged[key]; ok {
		return change.New, change.New != nil
	}
	return tx.store.Get(key)
}

// List implements Reader.
func (tx *Tx) List(resource, namespace string) []Object {
	return overlay(tx.store.List(resource, namespace), resource, namespace, tx.uncommitted())
}

// Lookup implements Reader.
func (tx *Tx) Lookup(term string) []Entry {
	newer := tx.uncommitted()
	entries := slices.DeleteFunc(tx.store.Lookup(term), func(entry Entry) bool {
		_, replaced := newer[entry.Key]
		return replaced
	})
	for key, object := range newer {
		if object != nil && slices.Contains(tx.store.schema.Terms(object), term) {
			entries = append(entries, Entry{key, object})
		}
	}
	return sortEntries(entries)
}

func (tx *Tx) uncommitted() map[Key]Object {
	newer := make(map[Key]Object, len(tx.store.staged)+len(tx.changes))
	for key, change := range tx.store.staged {
		newer[key] = change.New
	}
	for _, change := range tx.changes {
		newer[change.Key] = change.New
	}
	return newer
}
