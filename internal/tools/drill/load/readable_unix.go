//go:build unix

package load

import (
	"errors"
	"net"
	"syscall"
	"time"
)

// readable asks the kernel whether an idle connection has input or has ended. A
// reading goroutine would learn it later, on a busy machine late enough to lose a request.
func readable(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return readableWithin(conn, time.Millisecond)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) { _, _, peekErr = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) })
	return err != nil || !errors.Is(peekErr, syscall.EAGAIN)
}
