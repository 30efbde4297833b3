package load

import (
	"net"
	"sync/atomic"

	"golang.org/x/net/http2"
)

// GoAwayWatcher notes whether an HTTP/2 server has sent GOAWAY, which its client library does not tell.
type GoAwayWatcher struct {
	net.Conn
	seen atomic.Bool

	header []byte // what has come of the next frame's header
	skip   int    // what is left of the current frame's payload
}

// Seen reports whether a GOAWAY has been read.
func (w *GoAwayWatcher) Seen() bool { return w.seen.Load() }

func (w *GoAwayWatcher) Read(p []byte) (int, error) {
	const headerSize = 9 // three bytes of length, one of type, and the flags and stream
	n, err := w.Conn.Read(p)
	for data := p[:n]; len(data) > 0; {
		skipped := min(w.skip, len(data))
		w.skip, data = w.skip-skipped, data[skipped:]
		taken := min(headerSize-len(w.header), len(data))
		w.header, data = append(w.header, data[:taken]...), data[taken:]
		if len(w.header) < headerSize {
			break
		}
		if http2.FrameType(w.header[3]) == http2.FrameGoAway {
			w.seen.Store(true)
		}
		w.skip = int(w.header[0])<<16 | int(w.header[1])<<8 | int(w.header[2])
		w.header = w.header[:0]
	}
	return n, err
}
