package wire

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Close closes descriptors, skipping negative ones.
func Close(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// CloseFiles closes files, skipping nil ones.
func CloseFiles(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
}

// Dup returns a descriptor for the same open file, leaving its mode alone.
func Dup(file syscall.Conn) (fd int, err error) {
	err = WithDescriptor(file, func(old int) (err error) {
		fd, err = unix.FcntlInt(uintptr(old), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return fd, err
}

// Pollable wraps fd in a file whose reads and writes can be interrupted.
func Pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "stream")
}

// Stdio returns our ends of a child's standard streams, and the child's. Without
// pipeInput the child reads /dev/null, and our end of that is nil.
func Stdio(pipeInput bool) (ours [3]*os.File, theirs [3]int, err error) {
	var errs [3]error
	if pipeInput {
		ours[0], theirs[0], errs[0] = pipe(writeEnd, readEnd)
	} else {
		theirs[0], errs[0] = unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	}
	ours[1], theirs[1], errs[1] = pipe(readEnd, writeEnd)
	ours[2], theirs[2], errs[2] = pipe(readEnd, writeEnd)
	if err := errors.Join(errs[:]...); err != nil {
		CloseFiles(ours[:]...)
		Close(theirs[:]...)
		return [3]*os.File{}, [3]int{-1, -1, -1}, err
	}
	return ours, theirs, nil
}

const readEnd, writeEnd = 0, 1

func pipe(ours, theirs int) (*os.File, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, os.NewSyscallError("pipe", err)
	}
	// Programs reopen /dev/stdout after they have changed user.
	_ = unix.Fchmod(ends[theirs], 0o666)
	return Pollable(ends[ours]), ends[theirs], nil
}

// maxPipeSize bounds what can be left in a pipe when its writer ends.
const maxPipeSize = 1 << 20

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// Pump copies a pipe or terminal to w. Once writerEnded is done, it copies
// what is buffered and returns, though a stray child may hold the other end.
// An idle pump holds no buffer.
func Pump(writerEnded context.Context, w io.Writer, from *os.File) error {
	raw, err := from.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(writerEnded, func() { _ = from.SetReadDeadline(time.Unix(1, 0)) })()

	var copied int
	copyOnce := func(fd uintptr) { copied, err = copyChunk(w, int(fd)) }
	for err == nil {
		if raw.Read(func(fd uintptr) bool { copyOnce(fd); return !errors.Is(err, unix.EAGAIN) }) != nil {
			err = nil
			break
		}
	}
	for left := maxPipeSize; err == nil && left > 0; left -= copied {
		if controlErr := raw.Control(copyOnce); controlErr != nil {
			return controlErr
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, unix.EAGAIN) {
		return nil
	}
	return err
}

func copyChunk(w io.Writer, fd int) (int, error) {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	n, err := unix.Read(fd, buffer[:])
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case n == 0 || errors.Is(err, unix.EIO): // a terminal ends with EIO
		return 0, io.EOF
	case err != nil:
		return 0, err
	}
	return w.Write(buffer[:n])
}
