package image

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// recordsLock is held while records change and while layers are collected.
const recordsLock = "records"

// lock excludes every other goroutine and process that locks the same key, until the file is closed.
// Each key is one byte of one file, so locks leave nothing behind and die with their process.
func (s *Store) lock(ctx context.Context, key string) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(s.dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	hash := fnv.New64a()
	hash.Write([]byte(key))
	region := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
	locked := make(chan error)
	go func() {
		err := uninterrupted(func() error { return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLKW, &region) })
		select {
		case locked <- err:
		case <-ctx.Done():
			f.Close()
		}
	}()
	select {
	case err := <-locked:
		if err != nil {
			f.Close()
			return nil, fmt.Errorf("lock the image store: %w", err)
		}
		return f, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Hold keeps layers in the store for as long as the file is open, in whichever process.
// It writes nothing, so it works on a full disk.
func Hold(layers []string) (*os.File, error) {
	if len(layers) == 0 {
		return nil, errors.New("the image has no layers")
	}
	// A layer is kept along with all those below it.
	f, err := lockDir(filepath.Dir(layers[len(layers)-1]), unix.LOCK_SH)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the image has been removed from the store; pull or load it again: %w", err)
	}
	return f, err
}

// lockDir locks a directory, and fails with fs.ErrNotExist if it was removed meanwhile.
func lockDir(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := uninterrupted(func() error { return unix.Flock(int(f.Fd()), how) }); err != nil {
		f.Close()
		return nil, err
	}
	held, heldErr := f.Stat()
	current, currentErr := os.Stat(dir)
	if heldErr != nil || currentErr != nil || !os.SameFile(held, current) {
		f.Close()
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: fs.ErrNotExist}
	}
	return f, nil
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
