package load

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var dialTCP = new(net.Dialer).DialContext

func planFor(protocol Protocol, address string) Plan {
	return Plan{Protocol: protocol, Address: address, Rate: 100, Timeout: testenv.Patience, Connections: 2}
}

// sendUntil runs a load until the tally satisfies enough.
func sendUntil(t *testing.T, plan Plan, dial Dialer, enough func(Tally) bool) Tally {
	t.Helper()
	g := Start(t.Context(), plan, dial)
	testenv.Eventually(t, "the load", func() error {
		if tally := g.Tally(); !enough(tally) {
			return fmt.Errorf("sent %d, lost %d", tally.Sent(), len(tally.Losses))
		}
		return nil
	})
	return g.Stop()
}

func sent(n int) func(Tally) bool { return func(t Tally) bool { return t.Sent() >= n } }

func serveHTTP(t *testing.T, secure bool, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetHTTP2(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	if server.EnableHTTP2 = secure; secure {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serveTCP(t *testing.T, serve func(net.Conn)) string {
	listener := listen(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// arrivals is a server's own account of the requests.
type arrivals struct {
	mu           sync.Mutex
	ids          map[string]int
	byConnection map[string]int
}

func newArrivals() *arrivals { return &arrivals{ids: map[string]int{}, byConnection: map[string]int{}} }

// note returns how many requests the connection has carried.
func (a *arrivals) note(id, connection string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ids[id]++
	a.byConnection[connection]++
	return a.byConnection[connection]
}

func (a *arrivals) mustBeOnceEach(t *testing.T, tally Tally) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, times := range a.ids {
		if times != 1 || id == "" {
			t.Errorf("request %q arrived %d times", id, times)
		}
	}
	if len(a.ids) != tally.Sent() {
		t.Errorf("%d requests arrived of %d sent", len(a.ids), tally.Sent())
	}
}

func (a *arrivals) connections() (once, reused int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, requests := range a.byConnection {
		if requests == 1 {
			once++
		} else {
			reused++
		}
	}
	return once, reused
}

// serveProtocol answers in a protocol, and hangs up on a request if it is the connection's number hangUpAt.
func serveProtocol(t *testing.T, protocol Protocol, secure bool, seen *arrivals, hangUpAt int) string {
	var numbers atomic.Int64 // a port can come round again
	if protocol == TCP {
		return serveTCP(t, func(conn net.Conn) {
			name := fmt.Sprint(numbers.Add(1))
			for lines := bufio.NewScanner(conn); lines.Scan() && seen.note(lines.Text(), name) != hangUpAt; {
				fmt.Fprintln(conn, "ok")
			}
		})
	}
	rpc := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(rpc, health.NewServer())
	return serveHTTP(t, secure, func(w http.ResponseWriter, r *http.Request) {
		if protocol == WebSocket {
			conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
			if err != nil {
				return
			}
			defer conn.Close()
			for name := fmt.Sprint(numbers.Add(1)); ; {
				kind, message, err := conn.ReadMessage()
				if err != nil || seen.note(string(message), name) == hangUpAt ||
					conn.WriteMessage(kind, message) != nil {
					return
				}
			}
		}
		if (r.ProtoMajor == 1) != (protocol == HTTP1) {
			t.Errorf("%s was sent as %s", protocol, r.Proto)
		}
		if seen.note(r.Header.Get(IDHeader), r.RemoteAddr) == hangUpAt {
			panic(http.ErrAbortHandler)
		}
		if protocol == GRPC {
			rpc.ServeHTTP(w, r)
		}
	})
}

var protocols = []Protocol{HTTP1, HTTP2, GRPC, WebSocket, TCP}

func TestEachProtocolUsesFreshAndKeptConnections(t *testing.T) {
	for _, protocol := range protocols {
		for _, secure := range []bool{false, true} {
			if secure && protocol == TCP {
				continue
			}
			t.Run(fmt.Sprintf("%s tls=%t", protocol, secure), func(t *testing.T) {
				seen := newArrivals()
				plan := planFor(protocol, serveProtocol(t, protocol, secure, seen, 0))
				plan.TLS = secure
				tally := sendUntil(t, plan, dialTCP, func(Tally) bool {
					once, reused := seen.connections()
					return once >= 10 && reused >= 2
				})
				if len(tally.Losses) > 0 {
					t.Errorf("lost %+v", tally.Losses)
				}
				seen.mustBeOnceEach(t, tally)
			})
		}
	}
}

// Go's own transport would send such a request again, and hide the loss.
func TestNoRetryOnAReusedConnection(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(string(protocol), func(t *testing.T) {
			seen := newArrivals()
			plan := planFor(protocol, serveProtocol(t, protocol, false, seen, 2))
			tally := sendUntil(t, plan, dialTCP, func(t Tally) bool {
				return slices.ContainsFunc(t.Losses, func(l Loss) bool { return l.Reused && l.Failure == Closed })
			})
			seen.mustBeOnceEach(t, tally)
		})
	}
}

// A proxy accepts a connection for a pod that is gone, and then says nothing.
func TestAConnectionThatNeverAnsweredIsNotReused(t *testing.T) {
	for _, protocol := range protocols {
		plan := planFor(protocol, serveTCP(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }))
		plan.Timeout = 200 * time.Millisecond
		tally := sendUntil(t, plan, dialTCP, sent(20))
		if slices.ContainsFunc(tally.Losses, func(l Loss) bool { return l.Reused }) {
			t.Errorf("%s: lost %+v", protocol, tally.Losses)
		}
	}
}

func TestRequestCarriesThePlan(t *testing.T) {
	for _, protocol := range []Protocol{HTTP1, HTTP2} {
		plan := planFor(protocol, serveHTTP(t, false, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got := fmt.Sprintln(r.Method, r.Host, r.URL.RequestURI(), r.Header["X-Tag"], string(body))
			if got != "PUT shop.example /orders?id=1 [a b] hello\n" {
				t.Errorf("%s: the server got %s", protocol, got)
			}
			w.Header().Set("X-Pod", "web-a")
			w.WriteHeader(http.StatusNotFound)
		}))
		plan.Header, _ = ParseHeaders([]string{"x-tag: a", "X-Tag:b", "Host: shop.example"})
		plan.Expect, _ = ParseStatuses("200-299, 404")
		plan.Method, plan.Path, plan.Body = "PUT", "/orders?id=1", []byte("hello")
		if tally := sendUntil(t, plan, dialTCP, sent(6)); tally.Answers["web-a"] != tally.Sent() {
			t.Errorf("%s: %d answers to %d requests; lost %+v",
				protocol, tally.Answers["web-a"], tally.Sent(), tally.Losses)
		}
	}
}

func TestWaysToLoseARequest(t *testing.T) {
	reply := func(text string) string {
		return serveTCP(t, func(conn net.Conn) {
			if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				fmt.Fprint(conn, text)
			}
		})
	}
	silent := planFor(HTTP1, serveTCP(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }))
	silent.Timeout = 300 * time.Millisecond
	untrusted := planFor(HTTP1, serveHTTP(t, true, func(http.ResponseWriter, *http.Request) {}))
	untrusted.TLS, untrusted.VerifyTLS = true, true

	sick, rpc, listener := health.NewServer(), grpc.NewServer(), listen(t)
	sick.Shutdown()
	grpc_health_v1.RegisterHealthServer(rpc, sick)
	go func() { _ = rpc.Serve(listener) }()
	t.Cleanup(rpc.Stop)
	unknownMethod := planFor(GRPC, listener.Addr().String())
	unknownMethod.Path = "/shop.Orders/List"

	for name, tt := range map[string]struct {
		plan   Plan
		want   Failure
		detail string
	}{
		"no answer": {planFor(HTTP1, reply("")), Closed, "EOF"},
		"a short body": {
			planFor(HTTP1, reply("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")), CutBody, "EOF",
		},
		"no last chunk": {
			planFor(HTTP1, reply("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n")), CutBody, "EOF",
		},
		"a status after 103": {
			planFor(HTTP1, reply("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 503 No\r\nConnection: close\r\n\r\n")),
			BadStatus, "status 503",
		},
		"silence":           {silent, TimedOut, "300ms"},
		"a bad certificate": {untrusted, NoConnection, "certificate"},
		"no upgrade":        {planFor(WebSocket, reply("HTTP/1.1 404 No\r\n\r\n")), BadStatus, "404"},
		"not serving":       {planFor(GRPC, listener.Addr().String()), BadStatus, "SERVING"},
		"a gRPC error":      {unknownMethod, BadStatus, "gRPC status 12"},
	} {
		t.Run(name, func(t *testing.T) {
			tally := sendUntil(t, tt.plan, dialTCP, func(t Tally) bool {
				return slices.ContainsFunc(t.Losses, func(l Loss) bool {
					return l.Failure == tt.want && strings.Contains(l.Detail, tt.detail)
				})
			})
			if len(tally.Losses) != tally.Sent() {
				t.Errorf("lost %d of %d", len(tally.Losses), tally.Sent())
			}
		})
	}
}

func TestIdleConnectionThatTheServerClosedIsNoLoss(t *testing.T) {
	client, server := net.Pipe()
	kept := pool{size: 1}
	kept.put(&tracked{connection: newHTTP1(&Plan{}, client, client, true)})
	found := 0
	conn := kept.take(func(*tracked, condition) { found++ })
	if conn == nil {
		t.Fatal("an open connection was not reused")
	}
	kept.put(conn)
	_ = server.Close()
	if kept.take(func(*tracked, condition) { found++ }) != nil || found != 1 {
		t.Errorf("a closed connection was handed out, or noted %d times", found)
	}
}

func TestWebSocketCostsARequestOnlyIfItIsCut(t *testing.T) {
	for _, polite := range []bool{true, false} {
		address := serveHTTP(t, false, func(w http.ResponseWriter, r *http.Request) {
			if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
				if polite {
					_ = conn.WriteMessage(websocket.CloseMessage,
						websocket.FormatCloseMessage(websocket.CloseGoingAway, ""))
				}
				_ = conn.Close()
			}
		})
		conn, _, err := connect(t.Context(), new(planFor(WebSocket, address)), dialTCP, true)
		if err != nil {
			t.Fatal(err)
		}
		<-conn.(*webSocket).ended
		if got := conn.check(); (got == retired) != polite {
			t.Errorf("closing handshake %t: condition %d", polite, got)
		}
		conn.close()
	}
}

func TestAStallDoesNotSlowTheSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := planFor(HTTP1, "web:80")
		plan.Timeout = 5 * time.Second
		g := Start(t.Context(), plan, func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		time.Sleep(10*time.Second - time.Millisecond)
		if tally := g.Stop(); tally.Sent() != 1000 || len(tally.Losses) != 1000 || tally.Behind() {
			t.Errorf("sent %d, lost %d, behind %t; want 1000, 1000, false",
				tally.Sent(), len(tally.Losses), tally.Behind())
		}
	})
}

func TestFallingBehind(t *testing.T) {
	hang := func(ctx context.Context, _, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	t.Run("too many in flight", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			plan := planFor(HTTP1, "web:80")
			plan.Rate = maxInFlight
			g := Start(t.Context(), plan, hang)
			time.Sleep(1100 * time.Millisecond)
			if tally := g.Stop(); !tally.Behind() || tally.Sent() != maxInFlight {
				t.Errorf("sent %d, behind %t", tally.Sent(), tally.Behind())
			}
		})
	})
	t.Run("out of sockets is not the server's fault", func(t *testing.T) {
		tally := sendUntil(t, planFor(HTTP1, "web:80"),
			func(context.Context, string, string) (net.Conn, error) { return nil, syscall.EMFILE }, Tally.Behind)
		if len(tally.Losses) > 0 {
			t.Errorf("lost %+v", tally.Losses)
		}
	})
	t.Run("starved of CPU", func(t *testing.T) {
		tally := Tally{Start: time.Now().Add(-time.Minute), Paths: make([]PathTally, 1)}
		g := &Generator{requests: t.Context(), tally: tally}
		due := time.Now()
		if g.admit(due) {
			g.account(attempt{due: due, sent: due.Add(time.Second)})
		}
		if !g.Tally().Behind() {
			t.Error("a load whose every request left a second late is not behind")
		}
		if g.admit(due.Add(-2*time.Second)) || g.Tally().Unsent == 0 {
			t.Error("a request that was two seconds late was sent")
		}
	})
}

func TestRemoteAccountsAsLocalDoes(t *testing.T) {
	here, there := net.Pipe()
	served := make(chan error)
	go func() { served <- ServeAgent(t.Context(), there, dialTCP) }()
	remote, err := Attach(t.Context(), here)
	if err != nil {
		t.Fatal(err)
	}
	address := serveHTTP(t, false, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	})
	if reply, err := remote.CheckPort(t.Context(), address, testenv.Patience); reply != Accepted {
		t.Errorf("knock: %v, %v", reply, err)
	}
	if remote.Start(t.Context(), Plan{}) == nil {
		t.Error("an empty plan was started")
	}
	if err := remote.Start(t.Context(), planFor(HTTP1, address)); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "losses", func() error {
		if tally, err := remote.Tally(t.Context()); err != nil || len(tally.Losses) < 10 {
			return fmt.Errorf("%d so far: %w", len(tally.Losses), err)
		}
		return nil
	})
	tally, err := remote.Stop(t.Context())
	ids := map[string]bool{}
	for _, loss := range tally.Losses {
		ids[loss.ID] = true
	}
	if err != nil || len(ids) != tally.Sent() || len(tally.Losses) != tally.Sent() {
		t.Errorf("%d losses with %d ids, of %d sent: %v", len(tally.Losses), len(ids), tally.Sent(), err)
	}
	_ = remote.Close()
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestQuantilesAreWithinFivePercent(t *testing.T) {
	var h Histogram
	for ms := range 1000 {
		h.Add(time.Duration(ms+1) * time.Millisecond)
	}
	for q, want := range map[float64]time.Duration{
		0.1: 100 * time.Millisecond, 0.5: 500 * time.Millisecond, 1: time.Second,
	} {
		if got := h.Quantile(q); got < want || got > want*105/100 {
			t.Errorf("quantile %g is %s, want %s", q, got, want)
		}
	}
}
