package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"go.etcd.io/bbolt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// notes stores ConfigMaps as JSON, indexed by their value.
type notes struct{}

func (notes) Encode(object Object) ([]byte, error) { return json.Marshal(object) }
func (notes) Terms(object Object) []string         { return []string{valueOf(object)} }
func (notes) Decode(_ string, data []byte) (Object, error) {
	var note corev1.ConfigMap
	return &note, json.Unmarshal(data, &note)
}

func valueOf(object Object) string { return object.(*corev1.ConfigMap).Data["value"] }
func keyOf(name string) Key        { return Key{"notes", "space", name} }

func note(name, value string) Object {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "space", Name: name}, Data: map[string]string{"value": value},
	}
}

func put(t testing.TB, s *Store, name, value string) {
	t.Helper()
	testkit.Must(t, s.Write(func(tx *Tx) error { return tx.Put(keyOf(name), note(name, value)) }))
}

func remove(t *testing.T, s *Store, name string) {
	t.Helper()
	testkit.Must(t, s.Write(func(tx *Tx) error { tx.Delete(keyOf(name), note(name, "")); return nil }))
}

func show(objects []Object) string {
	var shown []string
	for _, object := range objects {
		shown = append(shown, object.GetName()+"="+valueOf(object))
	}
	return fmt.Sprint(shown)
}

func open(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path, notes{})
	testkit.Must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestReopeningKeepsObjectsIndexAndRevision(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	s := open(t, path)
	put(t, s, "b", "1")
	put(t, s, "a", "1")
	put(t, s, "c", "2")
	remove(t, s, "b")
	revision := s.Revision()
	s.Close()

	s = open(t, path)
	if got := show(s.List("notes", "")); got != "[a=1 c=2]" || s.Revision() != revision || len(s.Lookup("1")) != 1 {
		t.Errorf("got %s at revision %d (want %d), index %v", got, s.Revision(), revision, s.Lookup("1"))
	}
	if _, err := s.Since("notes", revision); err != nil {
		t.Errorf("a watch that had seen everything cannot resume: %v", err)
	}
	if _, err := s.Since("notes", revision-1); !errors.Is(err, ErrExpired) {
		t.Errorf("a watch that missed a change got %v", err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
}

func TestConcurrentWritersLoseNothingAndWatchersSeeEachChangeOnce(t *testing.T) {
	const writers, each = 16, 50
	s := open(t, filepath.Join(t.TempDir(), "store.db"))
	put(t, s, "counter", "0")
	position := s.Revision()
	var subscribed []string
	s.Subscribe("notes", func(change Change) { subscribed = append(subscribed, valueOf(change.New)) })

	var group sync.WaitGroup
	for range writers * each {
		group.Go(func() {
			var wrote int
			err := s.Write(func(tx *Tx) error {
				current, _ := tx.Get(keyOf("counter"))
				wrote, _ = strconv.Atoi(valueOf(current))
				wrote++
				return tx.Put(keyOf("counter"), note("counter", strconv.Itoa(wrote)))
			})
			current, _ := s.Get(keyOf("counter"))
			if seen, _ := strconv.Atoi(valueOf(current)); err != nil || seen < wrote {
				t.Errorf("wrote %d, then read %d: %v", wrote, seen, err)
			}
		})
	}
	watched := []string{"0"}
	for len(watched) <= writers*each {
		tail, err := s.Since("notes", position)
		testkit.Must(t, err)
		for _, change := range tail.Changes {
			watched = append(watched, valueOf(change.New))
		}
		position = tail.Revision
		if len(tail.Changes) == 0 {
			<-tail.More
		}
	}
	group.Wait()
	for i, value := range watched {
		if value != strconv.Itoa(i) {
			t.Fatalf("change %d has the value %s", i, value)
		}
	}
	if !slices.Equal(subscribed, watched) {
		t.Error("the subscriber and the watch saw different changes")
	}
}

func TestATransactionSeesItselfAndFailsWhole(t *testing.T) {
	s := InMemory(notes{})
	put(t, s, "a", "1")
	refusal := errors.New("no")
	err := s.Write(func(tx *Tx) error {
		tx.Delete(keyOf("a"), note("a", "1"))
		if err := tx.Put(keyOf("b"), note("b", "1")); err != nil {
			return err
		}
		got, found := show(tx.List("notes", "space")), tx.Lookup("1")
		if got != "[b=1]" || len(found) != 1 || found[0].Key.Name != "b" {
			t.Errorf("inside: %s, index %v", got, found)
		}
		return refusal
	})
	if got := show(s.List("notes", "")); !errors.Is(err, refusal) || got != "[a=1]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSnapshotShowsThePastUntilItExpires(t *testing.T) {
	s := InMemory(notes{})
	put(t, s, "a", "1")
	put(t, s, "b", "1")
	then := s.Revision()
	put(t, s, "a", "2")
	put(t, s, "a", "3")
	put(t, s, "c", "1")
	remove(t, s, "b")
	if objects, _, err := s.Snapshot("notes", "", then); err != nil || show(objects) != "[a=1 b=1]" {
		t.Errorf("got %s, %v", show(objects), err)
	}
	for i := range 2 * HistoryLength {
		put(t, s, "a", strconv.Itoa(i))
	}
	if _, _, err := s.Snapshot("notes", "", then); !errors.Is(err, ErrExpired) {
		t.Errorf("an old revision gave %v", err)
	}
	if _, _, err := s.Snapshot("notes", "", s.Revision()+1); !errors.Is(err, ErrFuture) {
		t.Errorf("a future revision gave %v", err)
	}
}

func TestAWriteThatTheDiskRefusesIsNeverSeen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	s := open(t, path)
	put(t, s, "a", "1")
	s.disk.db.MaxSize, s.disk.db.AllocSize = 1<<18, 0
	large := string(bytes.Repeat([]byte("x"), 1<<20))
	if err := s.Write(func(tx *Tx) error { return tx.Put(keyOf("a"), note("a", large)) }); err == nil {
		t.Fatal("the write succeeded")
	}
	put(t, s, "b", "1")
	before := show(s.List("notes", ""))
	s.Close()
	if after := show(open(t, path).List("notes", "")); before != "[a=1 b=1]" || after != before {
		t.Errorf("got %.40s, and %.40s after reopening", before, after)
	}
}

func TestAnOversizedObjectIsRefused(t *testing.T) {
	large := note("a", string(bytes.Repeat([]byte("x"), MaxObjectBytes)))
	err := InMemory(notes{}).Write(func(tx *Tx) error { return tx.Put(keyOf("a"), large) })
	if !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestADamagedOrNewerFileIsReportedAndLeftAlone(t *testing.T) {
	rewrite := func(change func([]byte) []byte) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, change(data), 0o600))
		}
	}
	for name, tt := range map[string]struct {
		harm func(path string) error
		want error
	}{
		"emptied":   {rewrite(func([]byte) []byte { return nil }), ErrDamaged},
		"cut short": {rewrite(func(data []byte) []byte { return data[:3*os.Getpagesize()] }), ErrDamaged},
		"overwritten": {
			rewrite(func(data []byte) []byte { return bytes.Repeat([]byte("?"), len(data)) }), ErrDamaged,
		},
		"a flipped bit": {
			rewrite(func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("precious"), []byte("qrecious")) }),
			ErrDamaged,
		},
		"newer": {func(path string) error {
			db, err := bbolt.Open(path, 0o600, nil)
			if err != nil {
				return err
			}
			defer db.Close()
			return db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) })
		}, ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "store.db")
			s := open(t, path)
			for i := range 100 {
				put(t, s, strconv.Itoa(i), "precious")
			}
			testkit.Must(t, errors.Join(s.Close(), tt.harm(path)))
			before, _ := os.ReadFile(path)
			_, err := Open(path, notes{})
			if after, _ := os.ReadFile(path); !errors.Is(err, tt.want) || !bytes.Equal(before, after) {
				t.Errorf("got %v; file unchanged: %v", err, bytes.Equal(before, after))
			}
		})
	}
}
