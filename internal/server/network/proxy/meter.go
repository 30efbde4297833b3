package proxy

import (
	"bytes"
	"net/http"
	"sync"
	"time"
)

const (
	clientPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

	// maxStreams, maxFrame and receiveWindow are what HTTP/2 clients are told.
	maxStreams    = 250
	maxFrame      = 16 << 10
	receiveWindow = 1 << 20

	frameHeaderSize   = 9
	frameData         = 0x0
	frameHeaders      = 0x1
	frameContinuation = 0x9
	flagEndHeaders    = 0x4

	// One compressed byte can become a whole field, up to the limit on a request's header.
	hpackExpansion = 64
	maxHeaderBlock = 3 * maxRequestHeader
)

// meter charges a connection's account for what net/http and crypto/tls buffer out of our sight, judging by the
// bytes that they are given. It errs on the high side.
type meter struct {
	account *account
	idle    *time.Timer // runs while no request is under way

	mu       sync.Mutex
	charged  int64
	requests int

	prefaceSeen int
	isHTTP1     bool
	frames      frameScanner

	header     int64 // of a request that has not reached its handler
	queued     int64 // HTTP/2 requests that wait for a handler, after the client has reset others
	unreadData int64 // in HTTP/2 bodies
	// The TLS buffers grow with what arrives before any of it can be decrypted, and never shrink.
	undecrypted, mostUndecrypted int64
}

// update runs change and brings the account up to date.
func (m *meter) update(change func()) {
	m.mu.Lock()
	change()
	held := m.header + m.queued*maxHeaderBlock + m.unreadData + 2*m.mostUndecrypted
	if m.isHTTP2() {
		held += http2Cost
	}
	growth := held - m.charged
	m.charged = held
	m.mu.Unlock()
	if growth != 0 {
		m.account.add(growth)
	}
}

func (m *meter) isHTTP2() bool { return m.prefaceSeen == len(clientPreface) }

func (m *meter) seeEncrypted(n int) {
	m.update(func() {
		m.undecrypted += int64(n)
		m.mostUndecrypted = max(m.mostUndecrypted, m.undecrypted)
	})
}

// see charges for data that has arrived, and reports whether the connection is known to speak HTTP/1.
func (m *meter) see(data []byte) (isHTTP1 bool) {
	m.update(func() {
		m.undecrypted = 0
		if !m.isHTTP1 && !m.isHTTP2() {
			data = m.skipPreface(data)
		}
		switch {
		case m.isHTTP2():
			m.frames.scan(data, m.seeFrame)
		case m.requests == 0:
			// A line is gathered in a buffer that doubles, and then copied.
			m.header += int64(3*len(data) + headerFieldCost*bytes.Count(data, []byte("\n")))
		}
		isHTTP1 = m.isHTTP1
	})
	return isHTTP1
}

func (m *meter) skipPreface(data []byte) []byte {
	n := min(len(data), len(clientPreface)-m.prefaceSeen)
	if string(data[:n]) != clientPreface[m.prefaceSeen:][:n] {
		m.isHTTP1 = true
		return data
	}
	m.prefaceSeen += n
	return data[n:]
}

func (m *meter) seeFrame(kind, flags byte, payload int, complete bool) {
	switch kind {
	case frameData:
		m.unreadData = min(m.unreadData+int64(payload), receiveWindow)
	case frameHeaders, frameContinuation:
		m.header = min(m.header+int64(payload)*hpackExpansion, maxHeaderBlock)
		if complete && flags&flagEndHeaders != 0 {
			m.header = 0
			if m.requests >= maxStreams {
				m.queued++
			}
		}
	}
}

func (m *meter) bodyRead(n int) {
	m.update(func() { m.unreadData = max(0, m.unreadData-int64(n)) })
}

// beginRequest charges for a request at its real size, and returns that for endRequest.
// A connection with no request under way counts as stalled.
func (m *meter) beginRequest(r *http.Request) (cost int64) {
	text := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			text += len(name) + len(value) + headerFieldCost
		}
	}
	cost = requestCost + 2*int64(text) // the request to the pod has a copy
	m.update(func() {
		if m.isHTTP1 {
			m.header = 0
		}
		m.queued = max(0, m.queued-1)
		m.requests++
		if m.requests == 1 {
			m.account.resume(0)
			m.idle.Stop()
		}
	})
	m.account.add(cost)
	return cost
}

func (m *meter) endRequest(cost int64) {
	m.account.add(-cost)
	m.update(func() {
		m.requests--
		if m.requests == 0 && !m.account.isClosed() {
			m.unreadData, m.queued = 0, 0
			m.idle.Reset(keepAliveLimit)
			m.account.stall(0)
		}
	})
}

// frameScanner finds the frames in an HTTP/2 stream of bytes, without keeping their payloads.
type frameScanner struct {
	header    [frameHeaderSize]byte
	filled    int
	remaining int
}

// scan calls see for each piece of a frame in data. complete says that the piece is the frame's last.
func (s *frameScanner) scan(data []byte, see func(kind, flags byte, payload int, complete bool)) {
	for len(data) > 0 {
		if s.filled < frameHeaderSize {
			n := copy(s.header[s.filled:], data)
			s.filled, data = s.filled+n, data[n:]
			if s.filled < frameHeaderSize {
				return
			}
			s.remaining = int(s.header[0])<<16 | int(s.header[1])<<8 | int(s.header[2])
		}
		n := min(s.remaining, len(data))
		s.remaining, data = s.remaining-n, data[n:]
		see(s.header[3], s.header[4], n, s.remaining == 0)
		if s.remaining == 0 {
			s.filled = 0
		}
	}
}
