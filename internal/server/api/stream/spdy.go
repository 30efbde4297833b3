package stream

import (
	"context"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	protocol "k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// session is a SPDY connection on which the client opens streams.
type session struct {
	conn   httpstream.Connection
	opened chan openedStream
	// ctx ends when the connection does, and ending it closes the connection.
	ctx    context.Context
	hangUp context.CancelFunc
}

type openedStream struct {
	httpstream.Stream
	replySent <-chan struct{}
}

// openSession returns nil if connect does, which has then answered the client.
func openSession(ctx context.Context, connect func(httpstream.NewStreamHandler) httpstream.Connection) *session {
	s := &session{opened: make(chan openedStream)}
	s.ctx, s.hangUp = context.WithCancel(ctx)
	s.conn = connect(func(stream httpstream.Stream, replySent <-chan struct{}) error {
		select {
		case s.opened <- openedStream{stream, replySent}:
			return nil
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	})
	if s.conn == nil {
		s.hangUp()
		return nil
	}
	s.conn.SetIdleTimeout(idleTimeout)
	go func() {
		select {
		case <-s.conn.CloseChan():
		case <-s.ctx.Done():
		}
		s.hangUp()
		s.conn.Close()
	}()
	return s
}

func upgradeSPDY(w http.ResponseWriter, r *http.Request, protocolName string) *session {
	if _, err := httpstream.Handshake(r, w, []string{protocolName}); err != nil {
		return nil // Handshake has answered
	}
	return openSession(r.Context(), func(onStream httpstream.NewStreamHandler) httpstream.Connection {
		return spdy.NewResponseUpgraderWithPings(pingPeriod).UpgradeResponse(w, r, onStream)
	})
}

// accept returns the client's next stream, or nil when the session is over.
func (s *session) accept() httpstream.Stream {
	select {
	case stream := <-s.opened:
		<-stream.replySent
		return stream.Stream
	case <-s.ctx.Done():
		return nil
	}
}

func serveCommandOverSPDY(w http.ResponseWriter, r *http.Request, wanted Wanted, command Command) {
	s := upgradeSPDY(w, r, protocol.StreamProtocolV4Name)
	if s == nil {
		return
	}
	defer s.hangUp()

	opened := map[string]httpstream.Stream{}
	deadline := time.AfterFunc(setupTimeout, s.hangUp)
	defer deadline.Stop()
	for kind, needed := range map[string]bool{
		corev1.StreamTypeError:  true,
		corev1.StreamTypeStdin:  wanted.Stdin,
		corev1.StreamTypeStdout: wanted.Stdout,
		corev1.StreamTypeStderr: wanted.Stderr,
		corev1.StreamTypeResize: wanted.TTY,
	} {
		for needed && opened[kind] == nil {
			stream := s.accept()
			if stream == nil {
				return
			}
			opened[stream.Headers().Get(corev1.StreamType)] = stream
		}
	}
	deadline.Stop()

	channels{
		stdin:  piped(opened[corev1.StreamTypeStdin]),
		resize: piped(opened[corev1.StreamTypeResize]),
		stdout: opened[corev1.StreamTypeStdout],
		stderr: opened[corev1.StreamTypeStderr],
		status: opened[corev1.StreamTypeError],
	}.run(s.ctx, wanted, command)
	for _, kind := range []string{corev1.StreamTypeStdout, corev1.StreamTypeStderr, corev1.StreamTypeError} {
		if stream := opened[kind]; stream != nil {
			stream.Close()
		}
	}
	awaitHangUp(s.ctx)
}

// piped reads stream to its end even after the pipe is closed, because one
// unread SPDY stream blocks the whole connection.
func piped(stream io.Reader) *io.PipeReader {
	reader, writer := io.Pipe()
	if stream == nil {
		writer.Close()
		return reader
	}
	go func() {
		_, err := io.Copy(writer, stream)
		writer.CloseWithError(err)
		_, _ = io.Copy(io.Discard, stream)
	}()
	return reader
}
