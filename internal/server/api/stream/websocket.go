package stream

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	protocol "k8s.io/apimachinery/pkg/util/remotecommand"
)

const (
	base64Protocol = "v4.base64.channel.k8s.io"
	maxMessageSize = 32 << 20
	pingPeriod     = 5 * time.Second
)

var commandProtocols = []string{protocol.StreamProtocolV5Name, protocol.StreamProtocolV4Name, base64Protocol}

// upgradeWebSocket returns nil when it has refused the request.
func upgradeWebSocket(w http.ResponseWriter, r *http.Request, protocols ...string) *websocket.Conn {
	if !slices.ContainsFunc(websocket.Subprotocols(r), func(offered string) bool {
		return slices.Contains(protocols, offered)
	}) {
		http.Error(w, "unable to upgrade: the WebSocket subprotocol must be one of "+strings.Join(protocols, ", "),
			http.StatusBadRequest)
		return nil
	}
	upgrader := websocket.Upgrader{Subprotocols: protocols, WriteBufferSize: 33 << 10}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil // the upgrader has answered
	}
	conn.SetReadLimit(maxMessageSize)
	return conn
}

// channelSocket carries numbered channels: each message starts with its channel's number.
type channelSocket struct {
	conn    *websocket.Conn
	writing sync.Mutex
}

func serveCommandOverWebSocket(w http.ResponseWriter, r *http.Request, wanted Wanted, command Command) {
	conn := upgradeWebSocket(w, r, commandProtocols...)
	if conn == nil {
		return
	}
	socket := &channelSocket{conn: conn}
	stdin, stdinWriter := io.Pipe()
	resize, resizeWriter := io.Pipe()
	streams := channels{
		stdin:  stdin,
		resize: resize,
		stdout: channelWriter{socket, protocol.StreamStdOut},
		stderr: channelWriter{socket, protocol.StreamStdErr},
		status: channelWriter{socket, protocol.StreamErr},
	}

	ctx, hangUp := context.WithCancel(r.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer hangUp()
	background.Go(func() {
		defer hangUp()
		socket.receive(map[byte]*io.PipeWriter{protocol.StreamStdIn: stdinWriter, protocol.StreamResize: resizeWriter})
	})
	background.Go(func() {
		defer hangUp()
		defer conn.Close()
		socket.ping(ctx)
	})

	streams.run(ctx, wanted, command)
	farewell := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	if conn.WriteControl(websocket.CloseMessage, farewell, time.Now().Add(closeTimeout)) == nil {
		awaitHangUp(ctx)
	}
}

// ping returns when ctx ends or the client is gone. Reading cannot tell while
// it is held up by a command that takes no input.
func (s *channelSocket) ping(ctx context.Context) {
	ticker := time.NewTicker(pingPeriod)
	defer ticker.Stop()
	// A ping waits behind output that the client is slow to take.
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(idleTimeout)) != nil {
				return
			}
		}
	}
}

// receive hands messages to their channels until the connection ends.
func (s *channelSocket) receive(inputs map[byte]*io.PipeWriter) {
	defer func() {
		for _, input := range inputs {
			input.CloseWithError(io.ErrUnexpectedEOF)
		}
	}()
	for {
		_, message, err := s.conn.ReadMessage()
		if err != nil {
			return
		}
		if len(message) == 0 {
			continue
		}
		channel, data := message[0], message[1:]
		if s.conn.Subprotocol() == base64Protocol {
			channel -= '0'
			if data, err = base64.StdEncoding.AppendDecode(nil, data); err != nil {
				return
			}
		}
		if channel == protocol.StreamClose && len(data) == 1 && inputs[data[0]] != nil {
			inputs[data[0]].Close()
		} else if input := inputs[channel]; input != nil && len(data) > 0 {
			_, _ = input.Write(data) // fails once the command has stopped reading
		}
	}
}

type channelWriter struct {
	socket  *channelSocket
	channel byte
}

func (w channelWriter) Write(data []byte) (int, error) {
	kind, message := websocket.BinaryMessage, append([]byte{w.channel}, data...)
	if w.socket.conn.Subprotocol() == base64Protocol {
		kind, message = websocket.TextMessage, base64.StdEncoding.AppendEncode([]byte{'0' + w.channel}, data)
	}
	w.socket.writing.Lock()
	defer w.socket.writing.Unlock()
	if err := w.socket.conn.WriteMessage(kind, message); err != nil {
		return 0, err
	}
	return len(data), nil
}
