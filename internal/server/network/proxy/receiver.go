package proxy

import (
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
	err    error                 // why there is no raw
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
	if r.raw == nil {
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
