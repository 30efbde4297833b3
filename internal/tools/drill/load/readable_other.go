//go:build !unix

package load

import (
	"net"
	"time"
)

func readable(conn net.Conn) bool { return readableWithin(conn, time.Millisecond) }
