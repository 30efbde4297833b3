package api

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/api/auth"
	"github.com/evenkeel-project/evenkeel/internal/server/pki"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// pipeListener has no socket, so it works in virtual time.
type pipeListener struct {
	waiting chan net.Conn
	closed  chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.waiting:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error   { close(l.closed); return nil }
func (l pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

func (l pipeListener) dial() net.Conn {
	near, far := net.Pipe()
	l.waiting <- far
	return near
}

// servePipes serves until the test ends.
func servePipes(t *testing.T, config Config) (pipeListener, *pki.Keys) {
	var err error
	config.PKI, err = pki.Load(t.TempDir(), nil)
	must(t, err)
	if config.Registry == nil {
		config.Registry = registry.InMemory()
	}
	listener := pipeListener{make(chan net.Conn), make(chan struct{})}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := New(config).Serve(t.Context(), listener); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		serving.Wait()
		must(t, config.Registry.Close())
	})
	return listener, config.PKI
}

// shakeHands connects and sends no request.
func (l pipeListener) shakeHands(t *testing.T, ca []byte, user pki.Credential) net.Conn {
	security, err := rest.TLSConfigFor(pki.RESTConfig("https://localhost", ca, user))
	must(t, err)
	security.ServerName = "localhost"
	pipe := l.dial()
	t.Cleanup(func() { pipe.Close() })
	conn := tls.Client(pipe, security)
	must(t, conn.HandshakeContext(t.Context()))
	return conn
}

func closedAfter(conn net.Conn) time.Duration {
	start := time.Now()
	_, _ = io.Copy(io.Discard, conn)
	return time.Since(start)
}

// createOver sends a body that is too large to arrive with its headers.
func createOver(t *testing.T, conn net.Conn) {
	t.Helper()
	body := `{"metadata":{"generateName":"c-"}}` + strings.Repeat(" ", 64<<10)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost,
		"https://localhost"+configMaps, strings.NewReader(body))
	must(t, err)
	go func() { _ = request.Write(conn) }() // the answer tells
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		t.Errorf("got %s", response.Status)
	}
}

func TestSilentConnectionsAreLimitedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, _ := servePipes(t, Config{})
		first := listener.dial()
		for range maxConnections - 1 {
			listener.dial()
		}
		if got := closedAfter(listener.dial()); got != 0 {
			t.Errorf("a connection over the limit was kept for %v", got)
		}
		if got := closedAfter(first); got != handshakeTimeout {
			t.Errorf("a silent connection was kept for %v, want %v", got, handshakeTimeout)
		}
		synctest.Wait()
		if got := closedAfter(listener.dial()); got != handshakeTimeout {
			t.Errorf("with room again, a connection was kept for %v", got)
		}
	})
}

func TestOnlyAKnownCertificateMayWaitToSpeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, keys := servePipes(t, Config{})
		foreign, err := pki.Load(t.TempDir(), nil)
		must(t, err)
		for name, tt := range map[string]struct {
			user pki.Credential
			want time.Duration
		}{
			"no certificate":        {pki.Credential{}, strangerTimeout},
			"a foreign certificate": {foreign.Admin, strangerTimeout},
			"a known certificate":   {keys.Admin, idleTimeout},
		} {
			if got := closedAfter(listener.shakeHands(t, keys.CA, tt.user)); got != tt.want {
				t.Errorf("with %s, a silent connection was kept for %v, want %v", name, got, tt.want)
			}
		}
	})
}

func TestASpareConnectionLastsAsLongAsClientGoKeepsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, keys := servePipes(t, Config{})
		conn := listener.shakeHands(t, keys.CA, keys.Admin)
		time.Sleep(http.DefaultTransport.(*http.Transport).IdleConnTimeout)
		createOver(t, conn)
	})
}

func TestASlowWriteIsStillAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, keys := servePipes(t, Config{Lint: func(kube.Object) []string {
			time.Sleep(2 * transferTimeout)
			return nil
		}})
		createOver(t, listener.shakeHands(t, keys.CA, keys.Admin))
	})
}

func TestAConnectionThatSentATokenIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := registry.InMemory()
		listener, keys := servePipes(t, Config{Registry: reg})
		_, err := reg.ServiceAccounts.Create(&corev1.ServiceAccount{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "robot"},
		})
		must(t, err)
		token, err := auth.NewTokens(reg, keys.TokenKey).Issue("default", "robot", nil, nil, time.Now().Add(time.Hour))
		must(t, err)
		conn := listener.shakeHands(t, keys.CA, pki.Credential{})
		fmt.Fprintf(conn, "GET /version HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n", token)
		if got := closedAfter(conn); got != idleTimeout {
			t.Errorf("it was kept for %v, want %v", got, idleTimeout)
		}
	})
}
