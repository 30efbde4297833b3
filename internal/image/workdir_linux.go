package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
)

// workDir is a directory for unfinished work. Its lock tells a sweep that the owner still lives.
type workDir struct {
	path string
	lock *os.File
}

// change runs work that adds to the store, and removes whatever the work leaves unfinished.
func (s *Store) change(ctx context.Context, work func(*workDir, config) error) error {
	c, err := s.readConfig()
	if err != nil {
		return err
	}
	w, err := s.newWorkDir()
	if err == nil {
		if err = s.writeFormat(w); err == nil {
			err = work(w, c)
		}
		// What cannot be removed now is left to the next sweep.
		_ = files.RemoveTree(w.path)
		w.lock.Close()
	}
	switch {
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		// Finished layers usually stay for the next attempt, but a full disk needs the space.
		_, _ = s.remove(ctx, func([]Image) ([]Image, error) { return nil, nil })
		return fmt.Errorf("the disk of the image store %s is full; free some space, or run `evenkeel image prune --all`: %w", s.dir, err)
	case errors.Is(err, errTooLarge):
		return fmt.Errorf("%w of %d bytes; raise maxImageSize in %s", err, c.maxImageSize(), c.file)
	}
	return err
}

func (s *Store) newWorkDir() (*workDir, error) {
	// Layers hold set-id programs and private images, so only the owner may enter.
	for _, sub := range []string{"tmp", "names", "layers"} {
		if err := os.MkdirAll(filepath.Join(s.dir, sub), 0o700); err != nil {
			return nil, fmt.Errorf("create the image store: %w", err)
		}
	}
	_ = s.sweep() // leftovers that cannot be removed are no reason to refuse new work
	for {
		dir, err := os.MkdirTemp(filepath.Join(s.dir, "tmp"), "")
		if err != nil {
			return nil, err
		}
		lock, err := lockDir(dir, unix.LOCK_EX)
		if !errors.Is(err, fs.ErrNotExist) { // else a sweep came between the two calls
			return &workDir{dir, lock}, err
		}
	}
}

func (s *Store) writeFormat(w *workDir) error {
	file := filepath.Join(s.dir, "format")
	if _, err := os.Stat(file); err == nil {
		return nil
	}
	return files.Replace(file, []byte(formatVersion+"\n"), w.path)
}

// sweep removes the work of processes that died.
func (s *Store) sweep() error {
	entries, err := os.ReadDir(filepath.Join(s.dir, "tmp"))
	for _, entry := range entries {
		dir := filepath.Join(s.dir, "tmp", entry.Name())
		if lock, lockErr := lockDir(dir, unix.LOCK_EX|unix.LOCK_NB); lockErr == nil {
			err = errors.Join(err, files.RemoveTree(dir))
			lock.Close()
		}
	}
	return err
}
