package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Format is the version of the file's layout.
//
// Format 1 is a bbolt file. Bucket "_store" holds "format". Every other bucket
// is a resource: its sequence is the revision of its last change, its keys are
// "namespace/name", and a value is the encoded object and a CRC-32C of key and object.
const Format = 1

var (
	metaBucket = []byte("_store")
	formatKey  = []byte("format")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

var (
	// ErrDamaged means that the file cannot be read whole.
	ErrDamaged = errors.New("the store is damaged")
	// ErrNewerFormat means that a later release wrote the file.
	ErrNewerFormat = errors.New("the store was written by a newer evenkeel")
)

// lockWait covers the exit of a server that is handing the file over.
const lockWait = 10 * time.Second

// bbolt cannot map more of the file while a backup reads it, and every write would wait.
// So it maps far more than it needs from the start, which costs only address space.
const (
	mappedBytes = 1 << 30
	growthStep  = 1 << 20
)

type disk struct {
	db   *bbolt.DB
	path string
	// used is where the file's data ends.
	used atomic.Int64
	// allocated is how much of the file is known to have blocks. Store.staging guards it.
	allocated   int64
	preallocate func(path string, offset, length int64) error
}

func openDisk(path string, into *Store) (*disk, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createFile(path); err != nil {
			return nil, fmt.Errorf("create the store %s: %w", path, err)
		}
	}
	db, err := load(path, into)
	_, isPathError := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		d := &disk{db: db, path: path, preallocate: preallocate}
		return d, d.measure()
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is in use by another evenkeel", path)
	case errors.Is(err, ErrNewerFormat):
		return nil, fmt.Errorf("%s: %w; upgrade evenkeel, or choose another --data-dir", path, err)
	case isPathError:
		return nil, err
	}
	return nil, fmt.Errorf("%s: %w (%w) and was left as it is; restore a backup, or choose another --data-dir",
		path, ErrDamaged, err)
}

// createFile builds the file beside its place, so that a file at path is never half made.
func createFile(path string) error {
	draft := path + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	db, err := bbolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		return meta.Put(formatKey, []byte(strconv.Itoa(Format)))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func load(path string, into *Store) (db *bbolt.DB, err error) {
	// bbolt would take an emptied file for a new one.
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return nil, errors.New("the file is empty")
	}
	// bbolt trusts its pages: a damaged one panics, and a cut file faults.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil && db != nil {
			db.Close()
		}
	}()
	db, err = bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: lockWait, FreelistType: bbolt.FreelistMapType, InitialMmapSize: mappedBytes,
	})
	if err != nil {
		return nil, err
	}
	db.AllocSize = growthStep
	return db, db.View(func(tx *bbolt.Tx) error {
		if err := checkFormat(tx); err != nil {
			return err
		}
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if string(name) == string(metaBucket) {
				return nil
			}
			return loadResource(string(name), bucket, into)
		})
	})
}

func checkFormat(tx *bbolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return errors.New("it has no format version")
	}
	format, err := strconv.Atoi(string(meta.Get(formatKey)))
	if err != nil {
		return fmt.Errorf("format version: %w", err)
	}
	if format > Format {
		return fmt.Errorf("%w (format %d; this one reads up to %d)", ErrNewerFormat, format, Format)
	}
	return nil
}

func loadResource(resource string, bucket *bbolt.Bucket, into *Store) error {
	into.resource(resource).history.horizon = bucket.Sequence()
	into.revision = max(into.revision, bucket.Sequence())
	return bucket.ForEach(func(key, value []byte) error {
		size := len(value) - crc32.Size
		if size < 0 || binary.BigEndian.Uint32(value[size:]) != checksum(key, value[:size]) {
			return fmt.Errorf("%s %q fails its checksum", resource, key)
		}
		object, err := into.schema.Decode(resource, value[:size])
		if err != nil {
			return fmt.Errorf("%s %q: %w", resource, key, err)
		}
		namespace, name, _ := strings.Cut(string(key), "/")
		into.apply(Change{Key: Key{resource, namespace, name}, New: object})
		return nil
	})
}

func checksum(key, record []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, record)
}

func (d *disk) write(b *batch) error {
	err := d.db.Update(func(tx *bbolt.Tx) error {
		for i, change := range b.changes {
			bucket, err := tx.CreateBucketIfNotExists([]byte(change.Key.Resource))
			if err != nil {
				return err
			}
			key := []byte(change.Key.Namespace + "/" + change.Key.Name)
			if change.New == nil {
				err = bucket.Delete(key)
			} else {
				err = bucket.Put(key, binary.BigEndian.AppendUint32(b.records[i], checksum(key, b.records[i])))
			}
			if err := errors.Join(err, bucket.SetSequence(change.Revision)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("nothing was changed, because %s could not be written: %w", d.path, err)
	}
	return d.measure()
}

// measure notes where the file's data ends. It fails only if the file is closed.
func (d *disk) measure() error {
	return d.db.View(func(tx *bbolt.Tx) error {
		d.used.Store(tx.Size())
		return nil
	})
}

// Backup writes a consistent copy of the file while writes go on.
func (s *Store) Backup(w io.Writer) error {
	if s.disk == nil {
		return errors.New("the store has no file")
	}
	return s.disk.db.View(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}
