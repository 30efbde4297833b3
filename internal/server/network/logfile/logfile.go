// Package logfile writes a busy log to a file of bounded size, without making its writers wait for the disk.
package logfile

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// flushDelay lets the lines of many requests share one write.
	flushDelay = 200 * time.Millisecond
	// maxPending is how many bytes may wait for the disk. Further lines are dropped.
	maxPending = 4 << 20
)

// File is PATH and, once that has been full, PATH.1.
type File struct {
	path     string
	maxBytes int64
	// lost is told of lines that were dropped or could not be written.
	lost func(lines int)

	wake    chan struct{}
	mu      sync.Mutex
	pending []byte
	lines   int
}

// New returns a File whose two parts each hold up to maxBytes. Nothing is written until Run is called.
func New(path string, maxBytes int64, lost func(lines int)) *File {
	return &File{path: path, maxBytes: maxBytes, lost: lost, wake: make(chan struct{}, 1)}
}

// Write takes one whole line.
func (f *File) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if int64(len(f.pending)+len(line)) > min(maxPending, f.maxBytes) {
		f.lost(1)
		return 0, errors.New("the disk is behind")
	}
	if f.lines == 0 {
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
	f.pending = append(f.pending, line...)
	f.lines++
	return len(line), nil
}

// Run writes until ctx ends, and then what is left.
func (f *File) Run(ctx context.Context) {
	var spare []byte
	for ctx.Err() == nil {
		select {
		case <-f.wake:
		case <-ctx.Done():
		}
		select {
		case <-time.After(flushDelay):
		case <-ctx.Done():
		}
		spare = f.flush(spare)
	}
	f.flush(spare)
}

// flush puts spare in place of the pending lines, and returns their buffer for the next time.
func (f *File) flush(spare []byte) []byte {
	f.mu.Lock()
	batch, lines := f.pending, f.lines
	f.pending, f.lines = spare[:0], 0
	f.mu.Unlock()
	if lines > 0 && f.append(batch) != nil {
		f.lost(lines)
	}
	return batch
}

// append opens the file each time, so it can be moved or deleted, and two servers can share it during a restart.
func (f *File) append(batch []byte) error {
	var size int64
	if info, err := os.Stat(f.path); err == nil {
		size = info.Size()
	}
	if size+int64(len(batch)) > f.maxBytes {
		if err := os.Rename(f.path, f.path+".1"); err != nil {
			return err
		}
		size = 0
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(batch); err != nil {
		_ = file.Truncate(size) // a full disk may have taken half a line
	}
	return errors.Join(err, file.Close())
}
