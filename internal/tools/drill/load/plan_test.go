package load

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func TestValidateNamesEachFlag(t *testing.T) {
	err := Plan{Protocol: "smtp", Path: "orders", Method: "GET /"}.Validate()
	for _, flag := range []string{"--protocol", "--rate", "--timeout", "--path", "--method"} {
		if err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s is not named in: %v", flag, err)
		}
	}
}

func TestParseStatuses(t *testing.T) {
	statuses, err := ParseStatuses("200-204, 404")
	if err != nil {
		t.Fatal(err)
	}
	for status, want := range map[int]bool{199: false, 200: true, 204: true, 205: false, 404: true} {
		if statuses.Contain(status) != want {
			t.Errorf("%d expected: got %t", status, !want)
		}
	}
	for _, bad := range []string{"", "2xx", "300-200", "99", "200,", "200-600"} {
		if _, err := ParseStatuses(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func FuzzParseStatuses(f *testing.F) {
	f.Add("200-399,404")
	f.Add("-1--2")
	f.Fuzz(func(t *testing.T, text string) {
		statuses, err := ParseStatuses(text)
		if err == nil &&
			(len(statuses) == 0 || !statuses.Contain(statuses[0].From) ||
				statuses.Contain(99) || statuses.Contain(600)) {
			t.Errorf("%q gave %v", text, statuses)
		}
	})
}

func FuzzParseHeaders(f *testing.F) {
	f.Add("Authorization: Bearer x")
	f.Add("A: b\r\nC: d")
	f.Add("no colon")
	f.Fuzz(func(t *testing.T, line string) {
		header, err := ParseHeaders([]string{line})
		if err != nil {
			if err.Error() != "--header number 1 is not of the form 'Name: value' on one line" {
				t.Errorf("the error quotes the header: %v", err)
			}
			return
		}
		for name, values := range header {
			if strings.ContainsAny(fmt.Sprint(name, values), "\r\n\x00") {
				t.Errorf("%q gave more than one line", line)
			}
		}
	})
}

// scripted is a connection whose peer has said all that it will.
type scripted struct {
	net.Conn
	replies io.Reader
}

func (s scripted) Read(p []byte) (int, error) { return s.replies.Read(p) }
func (scripted) Write(p []byte) (int, error)  { return len(p), nil }
func (scripted) SetDeadline(time.Time) error  { return nil }

func FuzzHTTP1Answer(f *testing.F) {
	f.Add([]byte("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\nX-Pod: a\r\n\r\nok"))
	f.Add([]byte("HTTP/1.1 500 No\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"))
	f.Add([]byte("SSH-2.0\r\n"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		conn := scripted{replies: bytes.NewReader(reply)}
		got, err := newHTTP1(&Plan{Address: "web:80"}, conn, conn, true).exchange(t.Context(), "id")
		acceptedJunk := err == nil && !bytes.HasPrefix(reply, []byte("HTTP/"))
		if acceptedJunk || len(got.pod) > 253 {
			t.Errorf("%q passed as an answer from %q", reply, got.pod)
		}
	})
}
