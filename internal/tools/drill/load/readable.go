package load

import (
	"errors"
	"net"
	"os"
	"time"
)

// readableWithin is the portable way to see whether an idle connection has input or has ended. It uses up a byte.
func readableWithin(conn net.Conn, wait time.Duration) bool {
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	_, err := conn.Read(make([]byte, 1))
	_ = conn.SetReadDeadline(time.Time{})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
