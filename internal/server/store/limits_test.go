package store

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestHistoryHasOneBudgetAndAFloodSparesQuietResources(t *testing.T) {
	s := InMemory(notes{})
	start := s.Revision()
	put(t, s, "quiet", "1")
	put(t, s, "quiet", "2")
	large := strings.Repeat("x", 900<<10)
	for i := range 90 {
		key := Key{"flood-" + strconv.Itoa(i%3), "space", "a"}
		before := s.Revision()
		err := s.Write(func(tx *Tx) error {
			if i%4 == 3 {
				tx.Delete(key, note("a", large))
				return nil
			}
			return tx.Put(key, note("a", large))
		})
		if _, sinceErr := s.Since(key.Resource, before); err != nil || sinceErr != nil {
			t.Fatalf("write %d: %v; a watch that keeps up: %v", i, err, sinceErr)
		}
	}
	held := 0
	for _, r := range s.resources {
		for _, change := range r.history.changes {
			held += MemorySize(change.Old) + MemorySize(change.Last)
		}
	}
	if held > HistoryBytes || held < HistoryBytes/2 {
		t.Errorf("history holds %d bytes, and its budget is %d", held, HistoryBytes)
	}
	if _, err := s.Since("flood-0", start); !errors.Is(err, ErrExpired) {
		t.Errorf("a watch from before the flood got %v", err)
	}
	if tail, err := s.Since("notes", start); err != nil || len(tail.Changes) != 2 {
		t.Errorf("the quiet resource has %d changes: %v", len(tail.Changes), err)
	}
}

func TestMemorySizeIsNearTheHeapThatAnObjectHolds(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for name, build := range map[string]func() Object{
		"text":          func() Object { return note("a", strings.Repeat("x", 4<<20)) },
		"empty structs": func() Object { return &corev1.Pod{Spec: corev1.PodSpec{Volumes: make([]corev1.Volume, 20000)}} },
		"small maps": func() Object {
			object := &unstructured.Unstructured{}
			items := strings.Repeat(`{"id": "one", "fixed": {"v": 1000}},`, 10000)
			testkit.Must(t, object.UnmarshalJSON(fmt.Appendf(nil, `{"kind": "A", "spec": [%s 1]}`, items)))
			return object
		},
	} {
		before := heap()
		object := build()
		held := heap() - before
		if got := MemorySize(object); got < held*2/3 || got > held*3/2 {
			t.Errorf("%s: estimated %d bytes, and it holds %d", name, got, held)
		}
	}
}

func TestAFullDiskRefusesCreationsThenUpdatesAndNeverDeletions(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "store.db"))
	const count = 100
	write := func(object Object) error {
		return s.Write(func(tx *Tx) error { return tx.Put(keyOf(object.GetName()), object) })
	}
	for i := range count {
		put(t, s, strconv.Itoa(i), "small")
	}
	s.disk.preallocate = func(string, int64, int64) error { return syscall.ENOSPC }

	if err := write(note("new", strings.Repeat("x", allocationStep))); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("a creation got %v", err)
	}
	updated := 0
	for updated < count && write(note(strconv.Itoa(updated), strings.Repeat("x", 60<<10))) == nil {
		updated++
	}
	if updated < 10 || updated == count {
		t.Fatalf("%d of %d objects could grow", updated, count)
	}
	for i := range count {
		marked := note(strconv.Itoa(i), "small")
		marked.SetDeletionTimestamp(new(metav1.Now()))
		testkit.Must(t, write(marked))
		remove(t, s, marked.GetName())
	}
	if used := s.disk.used.Load(); used > s.disk.allocated {
		t.Errorf("the file uses %d bytes, and only %d were allocated", used, s.disk.allocated)
	}
}

func TestAStalledBackupDoesNotHoldUpWrites(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "store.db"))
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(s.Backup(writer)) }()
	if _, err := reader.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	for i := range 5 {
		put(t, s, strconv.Itoa(i), strings.Repeat("x", 1<<20))
	}
	if _, err := io.Copy(io.Discard, reader); err != nil {
		t.Error(err)
	}
}
