package proxy

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

// directConn is a TCP connection that reads with recvNow and writes with sendNow.
// Waiting, deadlines and closing are still package net's.
type directConn struct {
	stream
	raw              syscall.RawConn
	reading, writing transfer
}

// transfer is the call under way in one direction.
type transfer struct {
	mu    sync.Mutex
	data  []byte
	done  int
	errno syscall.Errno
	flags uintptr                          // for sendNow
	try   func(fd uintptr) (finished bool) // bound once, so that a call allocates nothing
}

func newDirectConn(conn *net.TCPConn) *directConn {
	c := &directConn{stream: conn}
	c.raw, _ = conn.SyscallConn() // fails only for a nil connection
	c.reading.try, c.writing.try = c.reading.tryRecv, c.writing.trySend
	return c
}

func (c *directConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.reading.run("read", c.raw.Read, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *directConn) Write(p []byte) (int, error) { return c.writing.run("write", c.raw.Write, p) }

// expectClose makes the next write share its last packet with CloseWrite, which must follow at once.
func (c *directConn) expectClose() {
	c.writing.mu.Lock()
	defer c.writing.mu.Unlock()
	c.writing.flags = sendMore
}

// run reports errors as a net.TCPConn does, since net/http tells a client that left from a bad request by them.
func (t *transfer) run(op string, whenReady func(func(uintptr) bool) error, p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data, t.done, t.errno = p, 0, 0
	err := whenReady(t.try)
	t.data = nil
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Op = op
	}
	if err == nil && t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Err: t.errno}
	}
	return t.done, err
}

func (t *transfer) tryRecv(fd uintptr) bool {
	t.done, t.errno = recvNow(fd, t.data)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) trySend(fd uintptr) bool {
	for t.done < len(t.data) {
		var n int
		n, t.errno = sendNow(fd, t.data[t.done:], t.flags)
		if t.errno != 0 {
			return t.errno != syscall.EAGAIN
		}
		t.done += n
	}
	return true
}
