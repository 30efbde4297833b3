package proxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"golang.org/x/net/http2"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

func http2Start(frames func(*http2.Framer)) string {
	sent := bytes.NewBufferString(clientPreface)
	framer := http2.NewFramer(sent, nil)
	_ = framer.WriteSettings()
	frames(framer)
	return sent.String()
}

func TestUnfinishedRequestsMakeRoomForOrdinaryOnes(t *testing.T) {
	const start = "POST / HTTP/1.1\r\nHost: web\r\n"
	pair := must(tls.X509KeyPair(mustPEM(cert.GenerateSelfSignedCertKey("web", nil, nil))))
	secure := &tls.Config{Certificates: []tls.Certificate{pair}}
	manyFields := start + strings.Repeat("A: b\r\n", maxHeaderLines-2)
	// A record of 16 KiB that starts, or goes on with, a ClientHello of nearly 64 KiB.
	helloRecord := "\x16\x03\x01\x40\x00\x01\x00\xff\xff" + strings.Repeat("\x00", 16<<10-4)
	for name, tt := range map[string]struct {
		sends          string
		server, client *tls.Config
		holds          int64 // at least
	}{
		"silence":           {holds: 16 << 10},
		"a header":          {sends: manyFields, holds: 100 << 10},
		"a header over TLS": {manyFields, secure, &tls.Config{InsecureSkipVerify: true}, 100 << 10},
		"a TLS handshake":   {sends: strings.Repeat(helloRecord, 3), server: secure, holds: 100 << 10},
		"a body":            {sends: start + "Content-Length: 65536\r\n\r\nhalf", holds: 100 << 10},
		"an HTTP/2 header": {holds: 200 << 10, sends: http2Start(func(f *http2.Framer) {
			acceptEncoding := bytes.Repeat([]byte{0x90}, 4000)
			_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: acceptEncoding})
		})},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, route.Safe)
				f.proxy.budget.limit = 1 << 20
				var open atomic.Int64
				for range 100 {
					client, closed := f.overPipe(tt.server)
					if tt.client != nil {
						client = tls.Client(client, tt.client)
					}
					open.Add(1)
					go func() { <-closed; open.Add(-1) }()
					go func() { _, _ = io.WriteString(client, tt.sends) }() // it may be cut off
					go func() { _, _ = io.Copy(io.Discard, client) }()
					time.Sleep(10 * time.Millisecond)
				}
				if held := open.Load() * tt.holds; held == 0 || held > f.proxy.budget.limit {
					t.Errorf("%d connections are open, which hold %d bytes or more", open.Load(), held)
				}
				ordinary, _ := f.overPipe(nil)
				fmt.Fprint(ordinary, start, "Connection: close\r\n\r\n")
				if got := string(must(io.ReadAll(ordinary))); !strings.HasPrefix(got, "HTTP/1.1 503") {
					t.Errorf("an ordinary client got %q", got)
				}
				time.Sleep(2 * keepAliveLimit)
				if used := f.proxy.budget.used.Load(); used != 0 {
					t.Errorf("%d bytes are still charged after every connection has ended", used)
				}
			})
		})
	}
}

func mustPEM(certificate, key []byte, err error) ([]byte, []byte) { return must(certificate, err), key }

func TestABusyHTTP2ConnectionIsNotChargedForItsPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, route.Safe)
		conn, _ := f.overPipe(nil)
		client := must(new(http2.Transport).NewClientConn(conn))
		defer client.Close()
		// This outlasts headerLimit too, which must not apply to the connection as a whole.
		for range 100 {
			request := must(http.NewRequest(http.MethodPost,
				"http://web/", strings.NewReader(strings.Repeat("x", 9999))))
			must(client.RoundTrip(request)).Body.Close()
			time.Sleep(time.Second)
		}
		if used, want := f.proxy.budget.used.Load(), int64(httpConnCost+http2Cost); used != want {
			t.Errorf("%d bytes are charged, want %d", used, want)
		}
	})
}

func TestABrokenHTTP2ConnectionIsLetGo(t *testing.T) {
	f := newFixture(t, route.Safe)
	server := f.proxy.NewHTTPServer()
	defer server.Close(t.Context())
	client, far := net.Pipe()
	conn := &clientConn{done: func() {}, handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		client.Close()
		<-r.Context().Done()
	})}
	held := weak.Make(conn)
	server.serve(t.Context(), pipe{far}, nil, conn)
	request := must(http.NewRequest(http.MethodGet, "http://web/", nil))
	if _, err := must(new(http2.Transport).NewClientConn(client)).RoundTrip(request); err == nil {
		t.Fatal("the request was answered")
	}
	for deadline := time.Now().Add(patience); held.Value() != nil; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the connection is still in memory")
		}
	}
}

func TestOneListenerCannotCrowdOutTheOthers(t *testing.T) {
	b := newBudget(100, nil)
	evicted := map[uint16]int{}
	open := func(port uint16, bytes int64) {
		b.open(netip.AddrPortFrom(netip.IPv4Unspecified(), port), func() { evicted[port]++ }).add(bytes)
	}
	for range 100 {
		open(1, 1)
	}
	open(2, 10)
	if evicted[1] != 10 || evicted[2] != 0 {
		t.Errorf("the evictions by port are %v, want 10 from the crowded one", evicted)
	}
}

func TestAPlainConnectionsBufferCountsToo(t *testing.T) {
	f := newFixture(t, route.Safe)
	f.proxy.budget.limit = relayCost + bufferSize - 1
	pod := f.listen()
	f.route(pod.Addr())
	client := f.adopt(net.Dial("tcp", f.tcpFront()))
	must(io.WriteString(f.adopt(pod.Accept()), "an answer"))
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("with no room for its buffer, the connection ended with %v", err)
	}
}
