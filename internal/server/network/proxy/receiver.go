package proxy

import (
	"errors"
	"io"
	"sync"
	"syscall"
)

// bufferSize also holds the largest UDP datagram.
const bufferSize = 64 << 10

type buffer = [bufferSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// receiver reads a socket and holds a buffer only while it has data, so an idle connection costs almost nothing.
type receiver struct {
	raw    syscall.RawConn
	buffer *buffer
	n      int
	errno  syscall.Errno
	err    error                 // once set, all that receive returns
	read   func(fd uintptr) bool // tryRead, bound once
}

func newReceiver(conn syscall.Conn) *receiver {
	r := &receiver{}
	r.raw, r.err = conn.SyscallConn()
	r.read = r.tryRead
	return r
}

// receive waits for data, which is valid until the next call. It reports an empty read as io.EOF.
func (r *receiver) receive() ([]byte, error) {
	if r.err != nil {
		return nil, r.err
	}
	switch err := r.raw.Read(r.read); {
	case err != nil:
		return nil, err
	case r.errno != 0:
		return nil, r.errno
	case r.n == 0:
		return nil, io.EOF
	}
	return r.buffer[:r.n], nil
}

// readOn extends the data of the last receive by what has come since, without waiting.
// ended says that the peer has closed its side after it.
func (r *receiver) readOn() (data []byte, ended bool) {
	if r.n < bufferSize {
		_ = r.raw.Control(func(fd uintptr) { // a closed socket shows in the next receive
			switch n, errno := recvNow(fd, r.buffer[r.n:]); {
			case errno == syscall.EAGAIN:
			case errno != 0:
				r.err = errno // the kernel tells it only once
			case n == 0:
				r.err = io.EOF
			default:
				r.n += n
			}
		})
	}
	return r.buffer[:r.n], errors.Is(r.err, io.EOF)
}

func (r *receiver) tryRead(fd uintptr) bool {
	if r.buffer == nil {
		r.buffer = buffers.Get().(*buffer)
	}
	r.n, r.errno = recvNow(fd, r.buffer[:])
	if r.errno == syscall.EAGAIN {
		r.release()
		return false
	}
	return true
}

func (r *receiver) release() {
	if r.buffer != nil {
		buffers.Put(r.buffer)
		r.buffer = nil
	}
}

// copyBufferSize is smaller, because a stream of events holds its buffer for as long as it lasts.
const copyBufferSize = 32 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

// bufferPool lends buffers to httputil.ReverseProxy.
type bufferPool struct{}

func (bufferPool) Get() []byte  { return copyBuffers.Get().(*[copyBufferSize]byte)[:] }
func (bufferPool) Put(b []byte) { copyBuffers.Put((*[copyBufferSize]byte)(b)) }
