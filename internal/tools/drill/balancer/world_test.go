package balancer

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// statuses all differ, so that a test can tell the failures apart.
var statuses = trafficpath.Statuses{NoPod: 591, Refused: 592, Silent: 593, Broken: 594, TimedOut: 595}

// plainPath balances requests over a pool, and repeats nothing.
func plainPath() trafficpath.Path {
	return trafficpath.Path{
		PerRequest: true, PoolIdle: time.Minute, ConnectTimeout: 5 * time.Second, AnswerTimeout: 30 * time.Second,
		Statuses: statuses,
	}
}

// pipeListener stands in for a socket, which would stall virtual time.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, syscall.ECONNREFUSED
	}
}

// world is a balancer, its pods and a client, in virtual time.
type world struct {
	*Balancer
	t     *testing.T
	front *pipeListener

	mu        sync.Mutex
	listeners map[string]*pipeListener
	open      map[string]int // connections, by pod
	accepted  int
}

func inWorld(t *testing.T, path trafficpath.Path, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, front: newPipeListener(), listeners: map[string]*pipeListener{}, open: map[string]int{}}
		w.Balancer = startOn(w.front, path, w.dialPod, Options{})
		defer w.Close()
		test(w)
	})
}

// unreachable is a pod whose address the kernel has given up on.
const unreachable = "lost"

func (w *world) dialPod(ctx context.Context, network, address string) (net.Conn, error) {
	if address == backend(unreachable).Address {
		return nil, syscall.EHOSTUNREACH
	}
	w.mu.Lock()
	listener := w.listeners[strings.TrimSuffix(address, ":80")]
	w.mu.Unlock()
	if listener == nil {
		return nil, syscall.ECONNREFUSED
	}
	return listener.dial(ctx, network, address)
}

func backend(name string) Backend {
	return Backend{Pod: name, UID: types.UID("uid-" + name), Address: name + ":80"}
}

// connectionKey finds the connection in the context of a pod's request.
type connectionKey struct{}

// serve starts a pod. One that was never started refuses connections.
func (w *world) serve(name string, handler http.HandlerFunc) *http.Server {
	listener := newPipeListener()
	server := &http.Server{
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			rw.Header().Set("X-Pod", name)
			handler(rw, r)
		}),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, conn)
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			w.mu.Lock()
			defer w.mu.Unlock()
			switch state {
			case http.StateNew:
				w.open[name]++
				w.accepted++
			case http.StateClosed:
				w.open[name]--
			}
		},
	}
	w.mu.Lock()
	w.listeners[name] = listener
	w.mu.Unlock()
	go func() { _ = server.Serve(listener) }()
	w.t.Cleanup(func() { _ = server.Close() })
	return server
}

// offer sets the backends, of which the first gets the next request.
func (w *world) offer(backends ...Backend) {
	w.SetBackends(backends)
	w.Balancer.mu.Lock()
	defer w.Balancer.mu.Unlock()
	w.turn = len(backends) - 1
}

func (w *world) openTo(name string) int {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.open[name]
}

// reply is what the client got. Its status is 0 if the connection broke.
type reply struct {
	status int
	pod    string
}

// ask sends a request on a new connection. A POST has a body.
func (w *world) ask(method, path string) reply {
	transport := &http.Transport{DialContext: w.front.dial, DisableKeepAlives: true}
	return w.askOn(transport, method, path)
}

func (w *world) askOn(transport http.RoundTripper, method, path string) reply {
	defer synctest.Wait()
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("order")
	}
	request, err := http.NewRequest(method, "http://shop"+path, body)
	if err != nil {
		w.t.Fatal(err)
	}
	request.Header.Set(timeline.RequestIDHeader, "id")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return reply{}
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return reply{}
	}
	return reply{response.StatusCode, response.Header.Get("X-Pod")}
}

func (w *world) expect(method, path string, want reply) {
	w.t.Helper()
	if got := w.ask(method, path); got != want {
		w.t.Errorf("%s %s: got %+v, want %+v", method, path, got, want)
	}
}

// expectTrace takes deliveries as "pod" or "pod:failure".
func (w *world) expectTrace(want ...string) {
	w.t.Helper()
	var got []string
	for _, delivery := range w.Deliveries() {
		got = append(got, strings.TrimSuffix(delivery.Pod+":"+string(delivery.Failure), ":"))
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("deliveries are %q, want %q", got, want)
	}
}

func answers(http.ResponseWriter, *http.Request) {}

// misbehaves fails in the way that the request's path names.
func misbehaves(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/break":
		panic(http.ErrAbortHandler)
	case "/hang":
		<-r.Context().Done()
	case "/503":
		w.WriteHeader(http.StatusServiceUnavailable)
	case "/close":
		w.Header().Set("Connection", "close")
	case "/half":
		_, _ = io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case "/slow":
		select {
		case <-time.After(10 * time.Second):
		case <-r.Context().Done():
		}
	}
}
