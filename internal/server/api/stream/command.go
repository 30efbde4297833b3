// Package stream speaks the upgraded protocols of exec, attach and port-forward,
// over WebSocket and over SPDY. It knows nothing of objects or of who is asking.
package stream

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	protocol "k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

const (
	// setupTimeout is how long a client has to open the streams that it announced.
	setupTimeout = 30 * time.Second
	// idleTimeout ends a connection on which nothing moves, not even a ping.
	idleTimeout = 4 * time.Hour
	// closeTimeout is how long a client has to hang up once all is said. Hanging
	// up first could reset the connection and lose the end of the output.
	closeTimeout = 30 * time.Second
)

// Wanted says which streams the client asked for.
type Wanted struct {
	Stdin, Stdout, Stderr, TTY bool
}

// Command runs to its end on the client's streams. ctx ends when the client goes away.
type Command func(ctx context.Context, streams remotecommand.StreamOptions) (exitCode int, err error)

// ServeCommand upgrades the request and runs command over it.
func ServeCommand(w http.ResponseWriter, r *http.Request, wanted Wanted, command Command) {
	if wanted.TTY {
		wanted.Stderr = false // a terminal has one output
	}
	if wsstream.IsWebSocketRequest(r) {
		serveCommandOverWebSocket(w, r, wanted, command)
	} else {
		serveCommandOverSPDY(w, r, wanted, command)
	}
}

// channels are one command's streams, whatever carries them.
type channels struct {
	stdin, resize          *io.PipeReader
	stdout, stderr, status io.Writer
}

// run runs the command and tells the client how it ended.
func (c channels) run(ctx context.Context, wanted Wanted, command Command) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Closing the pipes makes the connection discard input that nobody will read.
	defer c.stdin.Close()
	defer c.resize.Close()

	streams := remotecommand.StreamOptions{Tty: wanted.TTY}
	if wanted.Stdin {
		streams.Stdin = c.stdin
	} else {
		c.stdin.Close()
	}
	if wanted.Stdout {
		streams.Stdout = c.stdout
	}
	if wanted.Stderr {
		streams.Stderr = c.stderr
	}
	if wanted.TTY {
		streams.TerminalSizeQueue = readSizes(c.resize)
	} else {
		c.resize.Close()
	}
	// If this fails, the client has disconnected.
	_ = json.NewEncoder(c.status).Encode(outcome(command(ctx, streams)))
}

func outcome(exitCode int, err error) metav1.Status {
	switch {
	case err != nil:
		return metav1.Status{
			Status:  metav1.StatusFailure,
			Reason:  metav1.StatusReasonInternalError,
			Code:    http.StatusInternalServerError,
			Message: err.Error(),
		}
	case exitCode != 0:
		return metav1.Status{
			Status:  metav1.StatusFailure,
			Reason:  protocol.NonZeroExitCodeReason,
			Message: fmt.Sprintf("command terminated with non-zero exit code: %d", exitCode),
			Details: &metav1.StatusDetails{
				Causes: []metav1.StatusCause{{Type: protocol.ExitCodeCauseType, Message: strconv.Itoa(exitCode)}},
			},
		}
	}
	return metav1.Status{Status: metav1.StatusSuccess}
}

// sizeQueue holds the latest terminal size that nobody has taken yet, so that
// an unread size never holds up the other streams of the connection.
type sizeQueue chan *remotecommand.TerminalSize

func (q sizeQueue) Next() *remotecommand.TerminalSize { return <-q }

func readSizes(from *io.PipeReader) sizeQueue {
	queue := make(sizeQueue, 1)
	go func() {
		defer close(queue)
		defer from.Close()
		decoder := json.NewDecoder(from)
		for {
			size := new(remotecommand.TerminalSize)
			if decoder.Decode(size) != nil {
				return
			}
			select {
			case <-queue:
			default:
			}
			queue <- size
		}
	}()
	return queue
}

// awaitHangUp returns when the client has gone, the server stops, or patience runs out.
func awaitHangUp(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(closeTimeout):
	}
}
