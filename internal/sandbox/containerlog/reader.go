package containerlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Options selects from a log.
type Options struct {
	Since time.Time
	// TailLines is nil for all lines.
	TailLines *int64
	// LimitBytes is 0 for no limit.
	LimitBytes int64
	Timestamps bool
	// Wait, if set, is called at the end of the log. It returns true when there
	// may be more, and false when nothing further will be written.
	Wait func() bool
}

var errLimitReached = errors.New("limit reached")

// Copy writes the log in dir to w. A log that does not exist gives fs.ErrNotExist.
func Copy(w io.Writer, dir string, options Options) error {
	source := reader{dir: dir}
	defer source.close()
	if err := source.open(options.TailLines); err != nil {
		return err
	}
	out := printer{Writer: bufio.NewWriterSize(w, 32<<10), Options: options}
	for more := options.Wait != nil; ; more = options.Wait() {
		err := source.each(out.print)
		if flushErr := out.Flush(); err == nil || errors.Is(err, errLimitReached) {
			more, err = more && err == nil, flushErr
		}
		if err != nil || !more {
			return err
		}
	}
}

// generations lists the files of a log, oldest first.
func generations(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var found []int
	for _, entry := range entries {
		if generation, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".log")); err == nil {
			found = append(found, generation)
		}
	}
	slices.Sort(found)
	return found, err
}

// reader walks through a log's files while they are written and rotated.
type reader struct {
	dir        string
	generation int
	file       *os.File
	lines      *bufio.Reader
	offset     int64 // of the first record not yet read
}

func (r *reader) close() {
	if r.file != nil {
		r.file.Close()
	}
}

func (r *reader) switchTo(generation int) error {
	file, err := os.Open(filePath(r.dir, generation))
	if err != nil {
		return err
	}
	r.close()
	r.file, r.generation, r.offset = file, generation, 0
	return nil
}

// open goes to the start of the log, or of its last tail lines.
func (r *reader) open(tail *int64) error {
	found, err := generations(r.dir)
	if err != nil {
		return err
	}
	r.lines = bufio.NewReaderSize(nil, 4*maxText)
	var wanted int64
	if tail != nil {
		wanted = *tail
	}
	for _, generation := range slices.Backward(found) {
		if err := r.switchTo(generation); err != nil {
			break // rotated away just now
		}
		if tail != nil {
			r.offset, wanted, err = seekTail(r.file, wanted)
			if err != nil || wanted == 0 {
				return err
			}
		}
	}
	if r.file == nil {
		return fs.ErrNotExist
	}
	return nil
}

// seekTail finds where the last count records begin, and how many are missing.
func seekTail(file *os.File, count int64) (offset, missing int64, err error) {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, 0, err
	}
	block := make([]byte, 32<<10)
	var newlines int64
	for end > 0 {
		start := max(end-int64(len(block)), 0)
		n, err := file.ReadAt(block[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, 0, err
		}
		for i := bytes.LastIndexByte(block[:n], '\n'); i >= 0; i = bytes.LastIndexByte(block[:i], '\n') {
			newlines++
			if newlines > count {
				return start + int64(i) + 1, 0, nil
			}
		}
		end = start
	}
	return 0, count - newlines, nil
}

// each passes on every complete record up to the present end of the log.
func (r *reader) each(use func(record []byte) error) error {
	// Listed first: a file that has a successor is complete.
	found, _ := generations(r.dir)
	if err := r.eachInFile(use); err != nil {
		return err
	}
	for _, generation := range found {
		if generation > r.generation && r.switchTo(generation) == nil {
			if err := r.eachInFile(use); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) eachInFile(use func(record []byte) error) error {
	if _, err := r.file.Seek(r.offset, io.SeekStart); err != nil {
		return err
	}
	r.lines.Reset(r.file)
	for {
		record, err := r.lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		r.offset += int64(len(record))
		if err := use(record); err != nil {
			return err
		}
	}
}

// printer turns records back into the container's output.
type printer struct {
	*bufio.Writer
	Options
	written int64
	midLine bool
}

func (p *printer) print(record []byte) error {
	stamp, rest, _ := bytes.Cut(record, []byte{' '})
	_, rest, _ = bytes.Cut(rest, []byte{' '})
	tag, text, ok := bytes.Cut(rest, []byte{' '})
	if !ok {
		return nil
	}
	if !p.Since.IsZero() {
		if at, err := time.Parse(time.RFC3339Nano, string(stamp)); err != nil || at.Before(p.Since) {
			return nil
		}
	}
	if p.Timestamps && !p.midLine {
		if err := p.emit(record[:len(stamp)+1]); err != nil {
			return err
		}
	}
	p.midLine = string(tag) == "P"
	if p.midLine {
		text = bytes.TrimSuffix(text, []byte{'\n'})
	}
	return p.emit(text)
}

func (p *printer) emit(text []byte) error {
	if p.LimitBytes > 0 {
		text = text[:min(int64(len(text)), p.LimitBytes-p.written)]
	}
	n, err := p.Write(text)
	p.written += int64(n)
	if err == nil && p.LimitBytes > 0 && p.written == p.LimitBytes {
		return errLimitReached
	}
	return err
}
