package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// An Upgrade field that Connection does not list is dropped, and only sends its request through ReverseProxy.
const viaReverseProxy = "Upgrade: nothing\r\n"

func TestAPlainRequestFaresAsThroughReverseProxy(t *testing.T) {
	const (
		get     = "GET / HTTP/1.1\r\nHost: web\r\n\r\n"
		ok      = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
		chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
	)
	for name, c := range map[string]struct{ request, answer string }{
		"hop-by-hop fields of the client": {"GET /a%2Fb?x=1;y=%zz HTTP/1.1\r\nHost: web\r\n" +
			"Connection: keep-alive, secret ,X-Forwarded-For\r\nSecret: 1\r\nKeep-Alive: 5\r\nTE: gzip, trailers\r\n" +
			"Proxy-Authorization: a\r\nProxy-Connection: b\r\nX-Forwarded-For: c\r\nA: 1\r\nA: 2\r\n\r\n", ok},
		"hop-by-hop fields of the pod": {get, "HTTP/1.1 200 OK\r\nConnection: secret\r\nSecret: 1\r\nUpgrade: h2\r\n" +
			"Keep-Alive: 5\r\nProxy-Authenticate: a\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nContent-Length: 0\r\n\r\n"},
		"a body": {"POST / HTTP/1.1\r\nHost: web\r\nUser-Agent: me\r\nConnection: close\r\n" +
			"Content-Length: 3\r\n\r\nabc", ok},
		"an empty body": {"POST / HTTP/1.1\r\nHost: web\r\nContent-Length: 0\r\n\r\n", ok},
		"early hints": {get, "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" +
			"HTTP/1.1 204 No Content\r\n\r\n"},
		"no type after hints":    {get, "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok},
		"no answer after hints":  {"POST / HTTP/1.1\r\nHost: web\r\n\r\n", "HTTP/1.1 103 Early Hints\r\n\r\n"},
		"an announced trailer":   {get, chunked + "Trailer: A\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n"},
		"an unannounced trailer": {get, chunked + "\r\n0\r\nA: b\r\n\r\n"},
		"an answer that breaks":  {get, chunked + "\r\n2\r\nhi\r\n"},
		"no answer":              {"POST / HTTP/1.1\r\nHost: web\r\n\r\n", "not HTTP"},
		"an unasked switch":      {"POST / HTTP/1.1\r\nHost: web\r\n\r\n", "HTTP/1.1 101 Switching\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			plain := transcript(t, c.request, c.answer)
			reverse := transcript(t, strings.Replace(c.request, "\r\n", "\r\n"+viaReverseProxy, 1), c.answer)
			if diff := cmp.Diff(reverse, plain); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// transcript is what the pod and then the client got.
func transcript(t *testing.T, request, answer string) []string {
	f := newFixture(t, route.Safe)
	listener := f.listen()
	f.route(listener.Addr())
	server := f.proxy.NewHTTPServer()
	t.Cleanup(func() { server.Close(t.Context()) })
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "session=1") // as after an Ingress's auth-url
		f.proxy.Forward(w, r, Target{Port: f.port})
	})
	front := f.front(func(ctx context.Context, conn *net.TCPConn) { server.Serve(ctx, conn, nil, handler, func() {}) })
	client := f.adopt(net.Dial("tcp", front))
	must(io.WriteString(client, request))

	pod := f.adopt(listener.Accept())
	got := must(http.ReadRequest(bufio.NewReader(pod)))
	body := string(must(io.ReadAll(got.Body)))
	seen := []string{fmt.Sprintln(got.Method, got.RequestURI, got.Host, got.Header, body)}
	must(io.WriteString(pod, answer))
	pod.Close()

	answers := bufio.NewReader(client)
	for {
		resp := must(http.ReadResponse(answers, nil))
		body, err := io.ReadAll(resp.Body)
		resp.Header.Del("Date")
		seen = append(seen, fmt.Sprintln(resp.Status, resp.Header, string(body), err, resp.Trailer))
		if resp.StatusCode >= http.StatusOK {
			return seen
		}
	}
}

func TestEachPieceOfAStreamArrivesAtOnce(t *testing.T) {
	f := newFixture(t, route.Safe)
	listener := f.listen()
	f.route(listener.Addr())
	client := f.adopt(net.Dial("tcp", f.httpFront()))
	must(io.WriteString(client, "GET / HTTP/1.1\r\nHost: web\r\n\r\n"))
	pod := f.adopt(listener.Accept())
	must(http.ReadRequest(bufio.NewReader(pod)))

	must(io.WriteString(pod, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"))
	body := must(http.ReadResponse(bufio.NewReader(client), nil)).Body
	for _, piece := range []string{"one", "two"} {
		must(fmt.Fprintf(pod, "%x\r\n%s\r\n", len(piece), piece))
		got := make([]byte, len(piece))
		must(io.ReadFull(body, got))
		if string(got) != piece {
			t.Errorf("got %q, want %q", got, piece)
		}
	}
}
