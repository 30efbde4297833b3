package stream

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	protocol "k8s.io/apimachinery/pkg/util/portforward"
	tunnel "k8s.io/client-go/tools/portforward"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

// maxHalfOpen bounds the forwarded connections for which only one of the two streams has come.
const maxHalfOpen = 1024

// Dialer connects to a port of the pod.
type Dialer func(ctx context.Context, port int32) (net.Conn, error)

// ServePortForward upgrades the request and forwards connections until the client goes away.
func ServePortForward(w http.ResponseWriter, r *http.Request, dial Dialer) {
	var s *session
	switch {
	case wsstream.IsWebSocketRequestWithTunnelingProtocol(r):
		s = upgradeTunnel(w, r)
	case wsstream.IsWebSocketRequest(r):
		servePortChannels(w, r, dial)
	default:
		s = upgradeSPDY(w, r, protocol.PortForwardV1Name)
	}
	if s != nil {
		s.forward(dial)
	}
}

// upgradeTunnel accepts SPDY inside a WebSocket, which is what kubectl tries first.
func upgradeTunnel(w http.ResponseWriter, r *http.Request) *session {
	socket := upgradeWebSocket(w, r, protocol.WebsocketsSPDYTunnelingPortForwardV1)
	if socket == nil {
		return nil
	}
	return openSession(r.Context(), func(onStream httpstream.NewStreamHandler) httpstream.Connection {
		conn, err := spdy.NewServerConnection(tunnel.NewTunnelingConnection("server", socket), onStream)
		if err != nil {
			return nil // the socket is closed
		}
		return conn
	})
}

// forward pairs each data stream with its error stream by their request id.
func (s *session) forward(dial Dialer) {
	var connections sync.WaitGroup
	defer connections.Wait()
	defer s.hangUp()
	halfOpen := map[string]httpstream.Stream{}
	for len(halfOpen) < maxHalfOpen {
		data := s.accept()
		if data == nil {
			return
		}
		id := data.Headers().Get(corev1.PortForwardRequestIDHeader)
		failure, paired := halfOpen[id]
		if !paired {
			halfOpen[id] = data
			continue
		}
		delete(halfOpen, id)
		if data.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			data, failure = failure, data
		}
		connections.Go(func() {
			defer s.conn.RemoveStreams(data, failure)
			port, err := parsePort(data.Headers().Get(corev1.PortHeader))
			if err == nil {
				err = dial.relay(s.ctx, port, data)
			}
			if err != nil {
				fmt.Fprint(failure, err)
			}
			data.Close()
			failure.Close()
			_ = data.Reset() // discards what the client still sends; fails only on a closed connection
		})
	}
}

func parsePort(text string) (int32, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port between 1 and 65535", text)
	}
	return int32(port), nil
}

// relay copies both ways until the pod has no more to say. Only a failure to
// connect is an error: kubectl ends all its forwarding on the first that it hears of.
func (dial Dialer) relay(ctx context.Context, port int32, client io.ReadWriter) error {
	pod, err := dial(ctx, port)
	if err != nil {
		return fmt.Errorf("error forwarding port %d to the pod: %w", port, err)
	}
	defer pod.Close()
	defer context.AfterFunc(ctx, func() { pod.Close() })()
	go func() {
		_, _ = io.Copy(pod, client)
		if half, ok := pod.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
			pod.Close()
		}
	}()
	_, _ = io.Copy(client, pod)
	return nil
}

// servePortChannels is the older WebSocket protocol, with one connection for each port in the query.
func servePortChannels(w http.ResponseWriter, r *http.Request, dial Dialer) {
	options := new(portforward.V4Options)
	for text := range strings.SplitSeq(strings.Join(r.URL.Query()["ports"], ","), ",") {
		port, err := parsePort(text)
		if err != nil {
			http.Error(w, "the query parameter ports: "+err.Error(), http.StatusBadRequest)
			return
		}
		options.Ports = append(options.Ports, port)
	}
	portforward.ServePortForward(w, r, channelForwarder{r.Context(), dial},
		"", "", options, idleTimeout, setupTimeout, portforward.SupportedProtocols)
}

// channelForwarder carries the request's context, which the library does not pass on.
type channelForwarder struct {
	ctx  context.Context
	dial Dialer
}

func (f channelForwarder) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	return f.dial.relay(f.ctx, port, stream)
}
