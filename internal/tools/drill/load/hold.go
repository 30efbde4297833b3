package load

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// holdFor is how long each held request stays unfinished. It is the most by which one can delay a shutdown.
const holdFor = 500 * time.Millisecond

// Held is a request that was kept unfinished on a kept connection, and that met the server's shutdown.
type Held struct {
	Began, Ended time.Time
	// Drained is set if the server answered with "Connection: close", or after it had stopped listening.
	// Otherwise it closed the connection.
	Drained bool
}

// unfinishedPart is what a held request lacks. Servers differ in when they count a request as begun:
// Node and nginx at its first byte, and Go when its header is whole.
type unfinishedPart int

const (
	endOfHeader unfinishedPart = iota
	endOfBody
)

// Hold implements Source.
func (l *Local) Hold(ctx context.Context, plan Plan, limit time.Duration) ([]Held, error) {
	// Two connections of each kind take turns, so that one is in the middle of a request at any moment.
	parts := []unfinishedPart{endOfHeader, endOfBody, endOfHeader, endOfBody}
	plan = plan.Mix()[0]
	start := time.Now()
	results := make([][]Held, len(parts))
	var running sync.WaitGroup
	for i, part := range parts {
		h := &holder{
			source: l, plan: &plan, part: part, until: start.Add(limit),
			release: start.Add(holdFor * time.Duration(i) / time.Duration(len(parts))),
		}
		running.Go(func() { results[i] = h.run(ctx) })
	}
	running.Wait()
	return slices.Concat(results...), ctx.Err()
}

// holder keeps one request after another unfinished on one connection.
type holder struct {
	source  *Local
	plan    *Plan
	part    unfinishedPart
	until   time.Time
	release time.Time // when the current request is to be finished
}

// errReleased ends a connection that has shown nothing of how the server stops.
var errReleased = errors.New("the held request was given up")

func (h *holder) run(ctx context.Context) (results []Held) {
	for {
		held, err := h.holdConnection(ctx)
		if err != nil {
			return results
		}
		results = append(results, held)
		// A server may also end a connection for its age, and then it accepts another.
		if !held.Drained {
			return results
		}
	}
}

func (h *holder) holdConnection(ctx context.Context) (Held, error) {
	conn, err := h.open(ctx)
	if err != nil {
		return Held{}, err
	}
	defer conn.stream.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.socket.Close() })()
	reader := bufio.NewReader(conn.stream)
	for time.Now().Before(h.until) {
		began := time.Now()
		drained, err := h.holdRequest(ctx, conn.stream, reader)
		if errors.Is(err, errReleased) || errors.Is(err, os.ErrDeadlineExceeded) || ctx.Err() != nil {
			break
		}
		if drained || err != nil {
			return Held{Began: began, Ended: time.Now(), Drained: drained}, nil
		}
	}
	return Held{}, errReleased
}

// open returns a connection that the server has agreed to keep. A server that keeps none may serve
// one request at a time, and a held one would block it.
func (h *holder) open(ctx context.Context) (*http1Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, h.plan.Timeout)
	defer cancel()
	conn, _, err := connect(ctx, h.plan, h.source.Dial, true)
	if err != nil {
		return nil, err
	}
	kept, isHTTP1 := conn.(*http1Conn)
	if isHTTP1 {
		// Any status will do.
		if got, _ := kept.exchange(ctx, heldID()); got.reusable {
			return kept, nil
		}
	}
	conn.close()
	return nil, errReleased
}

func heldID() string { return "held-" + strings.ToLower(rand.Text()[:8]) }

// holdRequest sends most of a request, and the rest at the next release time.
func (h *holder) holdRequest(ctx context.Context, conn net.Conn, reader *bufio.Reader) (drained bool, err error) {
	request, first, rest, err := h.split(ctx)
	if err != nil {
		return false, errReleased
	}
	for !h.release.After(time.Now()) {
		h.release = h.release.Add(holdFor)
	}
	_ = conn.SetDeadline(h.release.Add(h.plan.Timeout)) // if this fails, so does the write
	if _, err := conn.Write(first); err != nil {
		return false, err
	}
	// A server that does not read the body may answer before it has come.
	answered, err := h.awaitInput(conn, reader)
	if err != nil {
		return false, err
	}
	if answered {
		if closing, err := readAnswer(reader, request); closing || err != nil {
			// It may close only because it does not want the body.
			return false, errReleased
		}
		if _, err := h.awaitInput(conn, reader); err != nil {
			return false, err
		}
	}
	reply, _ := h.source.CheckPort(ctx, h.plan.Address, holdFor) // an error is ctx's, which the caller checks
	stoppedListening := reply == Refused
	if _, err := conn.Write(rest); err != nil {
		return false, err
	}
	if answered {
		if stoppedListening {
			return false, errReleased
		}
		return false, nil
	}
	closing, err := readAnswer(reader, request)
	if err != nil {
		return false, err
	}
	return closing || stoppedListening, nil
}

// awaitInput waits until the release time, and reports whether the server sent anything before.
func (h *holder) awaitInput(conn net.Conn, reader *bufio.Reader) (bool, error) {
	_ = conn.SetReadDeadline(h.release)
	_, err := reader.Peek(1)
	_ = conn.SetReadDeadline(h.release.Add(h.plan.Timeout))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return err == nil, err
}

func readAnswer(reader *bufio.Reader, request *http.Request) (closing bool, err error) {
	response, err := readFinalResponse(reader, request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.Close, err
}

// split writes out the plan's request, and cuts it before the part that is held back.
func (h *holder) split(ctx context.Context) (request *http.Request, first, rest []byte, err error) {
	if request, err = h.plan.request(ctx, heldID()); err != nil {
		return nil, nil, nil, err
	}
	withheld := 1
	if h.part == endOfBody && len(h.plan.Body) == 0 {
		// An empty body in chunks has an end to hold back.
		request.Body, request.ContentLength = io.NopCloser(strings.NewReader("")), -1
		request.TransferEncoding = []string{"chunked"}
		withheld = len("0\r\n\r\n")
	}
	var text bytes.Buffer
	if err := request.Write(&text); err != nil {
		return nil, nil, nil, err
	}
	cut := text.Len() - withheld
	if h.part == endOfHeader {
		cut = bytes.Index(text.Bytes(), []byte("\r\n\r\n")) + len("\r\n")
	}
	return request, text.Bytes()[:cut], text.Bytes()[cut:], nil
}
