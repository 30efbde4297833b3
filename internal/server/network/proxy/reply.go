package proxy

import (
	"bytes"
	"math"
	"strconv"
)

// replyState is what the pod's latest bytes on a plain TCP connection amount to.
type replyState int

const (
	replyEnded      replyState = iota // or not known to go on
	replyUnfinished                   // an HTTP/1 answer with more to come, however long the pod pauses
	replyStream
)

const untilClose = math.MaxInt64

// replyWatcher recognises HTTP/1 answers, since most Services that name no protocol carry them.
// It changes nothing, and a wrong guess only shortens or lengthens a drain.
type replyWatcher struct {
	remaining int64
	chunked   bool
	tail      [5]byte // the last bytes of a chunked body
}

// see takes the pod's next bytes. toHead says that the client last sent a HEAD request.
func (w *replyWatcher) see(data []byte, toHead bool) replyState {
	if w.remaining <= 0 && !w.chunked {
		header, body, whole := cutHeader(data)
		if !whole {
			return replyEnded
		}
		switch status := string(header[len("HTTP/1.1 "):][:3]); {
		case status == "101":
			return replyStream
		case status[0] == '1' && len(body) == 0:
			return replyUnfinished
		case status[0] == '1':
			return w.see(body, toHead)
		case toHead || status == "204" || status == "304":
			return replyEnded
		case w.readFields(header):
			return replyStream
		}
		data = body
	}
	if w.chunked {
		fresh := min(len(data), len(w.tail))
		copy(w.tail[:], w.tail[fresh:])
		copy(w.tail[len(w.tail)-fresh:], data[len(data)-fresh:])
		w.chunked = string(w.tail[:]) != "0\r\n\r\n"
	} else {
		w.remaining -= int64(len(data))
	}
	if w.chunked || w.remaining > 0 {
		return replyUnfinished
	}
	return replyEnded
}

func cutHeader(data []byte) (header, body []byte, whole bool) {
	if !bytes.HasPrefix(data, []byte("HTTP/1.")) {
		return nil, nil, false
	}
	header, body, whole = bytes.Cut(data, []byte("\r\n\r\n"))
	return header, body, whole && len(header) >= len("HTTP/1.1 200")
}

// readFields learns how the body ends, and reports whether it is a stream of events.
func (w *replyWatcher) readFields(header []byte) (events bool) {
	*w = replyWatcher{remaining: untilClose}
	for line := range bytes.Lines(header) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case bytes.EqualFold(name, []byte("Content-Length")):
			w.remaining, _ = strconv.ParseInt(string(value), 10, 64) // 0 if it is no number
		case bytes.EqualFold(name, []byte("Transfer-Encoding")):
			w.chunked = true
		case bytes.EqualFold(name, []byte("Content-Type")):
			events = bytes.HasPrefix(value, []byte(eventStream))
		}
	}
	if w.chunked {
		w.remaining = 0
	}
	return events
}
