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

// OutputPipe returns our end of a pipe, and the end that a child writes to.
func OutputPipe() (*os.File, int, error) { return pipe(0, 1) }

// InputPipe returns our end of a pipe, and the end that a child reads from.
func InputPipe() (*os.File, int, error) { return pipe(1, 0) }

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
