package proxy

import (
	"strings"
	"testing"
)

func TestReplyWatcher(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	// A | parts two reads. Each read gives e (ended), u (unfinished) or s (stream).
	for reads, want := range map[string]string{
		"+PONG\r\n":                        "e",
		ok + "content-length: 2\r\n\r\nab": "e",
		ok + "Content-Length: 4\r\n\r\n|ab|cd|" + ok + "Content-Length: 1\r\n\r\n": "uueu",
		ok + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n|0\r\n|\r\n":             "uue",
		"HTTP/1.0 200 OK\r\n\r\nuntil|the end":                                     "uu",
		"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n":                   "e",
		"HTTP/1.1 100 Continue\r\n\r\n|" + ok + "Content-Length: 0\r\n\r\n":        "ue",
		"HTTP/1.1 101 Switching Protocols\r\n\r\n":                                 "s",
		ok + "Content-Type: text/event-stream\r\n\r\n":                             "s",
	} {
		var w replyWatcher
		got := ""
		for read := range strings.SplitSeq(reads, "|") {
			got += string("eus"[w.see([]byte(read), false)])
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", reads, got, want)
		}
	}
	if new(replyWatcher).see([]byte(ok+"Content-Length: 9\r\n\r\n"), true) != replyEnded {
		t.Error("the answer to a HEAD waits for a body")
	}
}

func FuzzReplyWatcher(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"), []byte("0\r\n\r\n"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var w replyWatcher
		if state := w.see(first, false); state != replyEnded && !strings.HasPrefix(string(first), "HTTP/1.") {
			t.Errorf("%q was taken for HTTP", first)
		}
		w.see(second, false)
	})
}
