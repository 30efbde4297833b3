// Package containerlog stores and reads containers' output.
//
// A log is a directory of files 0.log, 1.log and so on, of which the newest few
// are kept. Each line has the CRI format: time, stream, F for a full line or P
// for a part of one, and the text.
//
// The keeper uses it, so it imports only the standard library.
package containerlog

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

const (
	// MaxFileSize is the size at which the next file is begun.
	MaxFileSize = 10 << 20
	// MaxFiles is how many files are kept.
	MaxFiles = 3

	maxText    = 16 << 10
	timeFormat = "2006-01-02T15:04:05.000000000Z07:00"
)

// Writer appends to one log. When the disk is full, output is dropped rather
// than stopping the container.
type Writer struct {
	dir         string
	maxFileSize int64

	mu         sync.Mutex
	file       *os.File
	generation int
	size       int64
}

// Create begins an empty log in dir.
func Create(dir string) (*Writer, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := createFile(dir, 0)
	if err != nil {
		return nil, err
	}
	return &Writer{dir: dir, maxFileSize: MaxFileSize, file: file}, nil
}

func filePath(dir string, generation int) string {
	return filepath.Join(dir, strconv.Itoa(generation)+".log")
}

func createFile(dir string, generation int) (*os.File, error) {
	return os.OpenFile(filePath(dir, generation), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// Close closes the log. Flush its streams first.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.file.Close()
}

func (w *Writer) store(records []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size >= w.maxFileSize {
		_ = os.Remove(filePath(w.dir, w.generation+1-MaxFiles))
		next, err := createFile(w.dir, w.generation+1)
		if err != nil {
			return
		}
		w.file.Close()
		w.file, w.size = next, 0
		w.generation++
	}
	n, err := w.file.Write(records)
	if err != nil && n > 0 {
		// A partly written record would merge with the next one.
		n = bytes.LastIndexByte(records[:n], '\n') + 1
		_ = w.file.Truncate(w.size + int64(n))
	}
	w.size += int64(n)
}

// Stream splits one of a container's outputs into lines.
type Stream struct {
	log     *Writer
	name    string
	pending []byte
}

// Stream returns a writer for "stdout" or "stderr".
func (w *Writer) Stream(name string) *Stream { return &Stream{log: w, name: name} }

var recordBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Append stores the complete lines in data, holds back the rest, and returns
// how many bytes that added to the log.
func (s *Stream) Append(data []byte) (stored int) {
	if len(s.pending) > 0 {
		data = append(s.pending, data...)
	}
	buffer := recordBuffers.Get().(*[]byte)
	defer recordBuffers.Put(buffer)
	records, prefix := (*buffer)[:0], s.prefix()
	for {
		if end := bytes.IndexByte(data[:min(len(data), maxText+1)], '\n'); end >= 0 {
			records, data = appendRecord(records, prefix, 'F', data[:end]), data[end+1:]
		} else if len(data) > maxText {
			records, data = appendRecord(records, prefix, 'P', data[:maxText]), data[maxText:]
		} else {
			break
		}
	}
	s.pending, *buffer = bytes.Clone(data), records
	if len(records) > 0 {
		s.log.store(records)
	}
	return len(records)
}

// Flush stores a last line that has no newline.
func (s *Stream) Flush() {
	if len(s.pending) > 0 {
		s.log.store(appendRecord(nil, s.prefix(), 'P', s.pending))
		s.pending = nil
	}
}

func (s *Stream) prefix() string { return time.Now().UTC().Format(timeFormat) + " " + s.name + " " }

func appendRecord(records []byte, prefix string, tag byte, text []byte) []byte {
	records = append(append(records, prefix...), tag, ' ')
	return append(append(records, text...), '\n')
}
