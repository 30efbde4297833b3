package api

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The limits that docs/reference/api.md states.
const (
	maxBodyBytes       = 3 << 20
	maxBodyValues      = 300_000 // keys and values
	maxNesting         = 1000    // of YAML and protobuf
	maxHeaderBytes     = 128 << 10
	maxPatchOperations = 10000
	maxWarnings        = 40
	maxWarningBytes    = 1024
	maxConnections     = 4096 // on each listener, so that pods cannot lock the administrator out
	maxStreamsPerUser  = 2000 // watches, logs, execs and port-forwards

	handshakeTimeout = 10 * time.Second
	strangerTimeout  = 20 * time.Second // from connecting to the first headers, for a client with no known certificate
	transferTimeout  = time.Minute      // a request's body, an answer, or one write of a stream
	idleTimeout      = 2 * time.Minute
	shutdownTimeout  = 2 * time.Second
)

// limitedListener closes at once the connections that are over the limit.
type limitedListener struct {
	net.Listener
	open atomic.Int32
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		counted := &countedConn{Conn: conn, closed: make(chan struct{})}
		counted.release = sync.OnceFunc(func() {
			l.open.Add(-1)
			close(counted.closed)
		})
		if l.open.Add(1) <= maxConnections {
			return counted, nil
		}
		counted.Close()
	}
}

type countedConn struct {
	net.Conn
	release func()
	closed  chan struct{}
}

func (c *countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// streamCounter counts each user's long-running requests.
type streamCounter struct {
	mu     sync.Mutex
	byUser map[string]int
}

func (s *streamCounter) open(user string) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byUser[user] >= maxStreamsPerUser {
		return nil,
			apierrors.NewTooManyRequests(fmt.Sprintf("user %q already has %d watches and streams open, "+
				"which is the limit; close some", user, maxStreamsPerUser), 1)
	}
	if s.byUser == nil {
		s.byUser = map[string]int{}
	}
	s.byUser[user]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.byUser[user]--
		if s.byUser[user] == 0 {
			delete(s.byUser, user)
		}
	}, nil
}

// longRunning counts a handler's requests against the user's limit.
func longRunning(next handler) handler {
	return func(s *Server, c *call) error {
		release, err := s.streams.open(c.user.Username)
		if err != nil {
			return err
		}
		defer release()
		return next(s, c)
	}
}

// streamWriter sends each write at once. An answer may take for ever, but a client must take each part in time.
type streamWriter struct {
	writer  http.ResponseWriter
	control *http.ResponseController
}

// stream sends the header of an answer that has no set end.
func (c *call) stream(contentType string) (streamWriter, error) {
	c.writer.Header().Set("Content-Type", contentType)
	w := streamWriter{c.writer, http.NewResponseController(c.writer)}
	_, err := w.Write(nil)
	return w, err
}

func (w streamWriter) Write(data []byte) (int, error) {
	if err := w.control.SetWriteDeadline(time.Now().Add(transferTimeout)); err != nil {
		return 0, err
	}
	n, err := w.writer.Write(data)
	if err == nil {
		err = w.control.Flush()
	}
	if err == nil {
		err = w.control.SetWriteDeadline(time.Time{})
	}
	return n, err
}
