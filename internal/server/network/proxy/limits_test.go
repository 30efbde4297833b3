package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// overPipe gives a client's connection with no socket, so that it works in virtual time.
func (f *fixture) overPipe(secure *tls.Config) (client net.Conn, closed <-chan struct{}) {
	server := f.proxy.NewHTTPServer()
	f.Cleanup(func() { server.Close(f.Context()) })
	client, far := net.Pipe()
	done := make(chan struct{})
	server.serve(f.Context(), pipe{far}, secure, &clientConn{done: func() { close(done) },
		handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f.proxy.Forward(w, r, Target{Port: f.port})
		})})
	return client, done
}

type pipe struct{ net.Conn }

func (pipe) CloseWrite() error { return nil }

func TestIdleSlowAndOversizedClientsAreCutOff(t *testing.T) {
	const start = "POST / HTTP/1.1\r\nHost: web\r\n"
	for name, tt := range map[string]struct {
		sends, gets string
		after       time.Duration
	}{
		"silent":            {"", "", headerLimit},
		"unfinished header": {start, "", headerLimit},
		"unfinished body":   {start + "Content-Length: 9\r\n\r\nhalf", "HTTP/1.1 400", stallLimit},
		"idle":              {start + "\r\n", "HTTP/1.1 503", keepAliveLimit},
		"oversized header":  {start + "Cookie: " + strings.Repeat("x", 2*maxRequestHeader), "HTTP/1.1 431", 0},
		"many header lines": {start + strings.Repeat("A: b\r\n", 2*maxHeaderLines), "HTTP/1.1 431", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, _ := newFixture(t, route.Safe).overPipe(nil)
				began := time.Now()
				go func() { _, _ = io.WriteString(client, tt.sends) }() // it is cut off
				got := string(must(io.ReadAll(client)))
				if after := time.Since(began).Truncate(time.Second); after != tt.after ||
					!strings.HasPrefix(got, tt.gets) {
					t.Errorf("closed after %v with %q, want %v and %q", after, got, tt.after, tt.gets)
				}
			})
		})
	}
}

func TestAClientThatTakesNoAnswerIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, closed := newFixture(t, route.Safe).overPipe(nil)
		began := time.Now()
		must(io.WriteString(client, "GET / HTTP/1.1\r\nHost: web\r\n\r\n"))
		if <-closed; time.Since(began) != stallLimit {
			t.Errorf("closed after %v, want %v", time.Since(began), stallLimit)
		}
	})
}

func TestOnlyTheLinesOfOneHeaderCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const start, bodyLines = "POST / HTTP/1.1\r\nHost: web\r\n", 20 * maxHeaderLines
		allowed := start + strings.Repeat("A: b\r\n", maxHeaderLines/2) +
			fmt.Sprintf("Content-Length: %d\r\n\r\n", bodyLines) + strings.Repeat("\n", bodyLines)
		refused := start + strings.Repeat("A: b\r\n", 4*maxHeaderLines)
		client, _ := newFixture(t, route.Safe).overPipe(nil)
		go func() { _, _ = io.WriteString(client, strings.Repeat(allowed, 4)+refused) }() // it is cut off
		got := string(must(io.ReadAll(client)))
		if strings.Count(got, "HTTP/1.1 503") != 4 || strings.Count(got, "HTTP/1.1 431") != 1 {
			t.Errorf("want four requests answered and the fifth refused, got %q", got)
		}
	})
}
