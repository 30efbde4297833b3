package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// httpClient is one keep-alive connection that repeats nothing.
type httpClient struct {
	net.Conn
	in *bufio.Reader
}

func (f *fixture) httpClient(front string) httpClient {
	conn := f.adopt(net.Dial("tcp", front))
	return httpClient{conn, bufio.NewReader(conn)}
}

func (c httpClient) send(method, body string) {
	must(fmt.Fprintf(c, "%s / HTTP/1.1\r\nHost: web\r\nContent-Length: %d\r\n\r\n%s", method, len(body), body))
}

func (c httpClient) answer() string {
	resp := must(http.ReadResponse(c.in, nil))
	defer resp.Body.Close()
	return fmt.Sprint(resp.StatusCode, " ", string(must(io.ReadAll(resp.Body))))
}

func (c httpClient) do(method, body string) string {
	c.send(method, body)
	return c.answer()
}

func named(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, name, len(must(io.ReadAll(r.Body)))) }
}

func TestKeepAliveClientMovesAfterItsRequestFinishes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, route.Safe)
	arrived, release := make(chan struct{}), make(chan struct{})
	old := f.httpPod(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "first half, ")
		w.(http.Flusher).Flush()
		close(arrived)
		<-release
		fmt.Fprint(w, "second half")
	})
	client := f.httpClient(f.httpFront())
	client.send("POST", "x")
	<-arrived
	f.httpPod(named("new"))
	f.expectHeld(old)
	close(release)
	f.expectDrained(old)
	if got := client.answer() + "; " + client.do("POST", "x"); got != "200 first half, second half; 200 new1" {
		t.Error(got)
	}
}

func TestOnlyIdempotentRequestsAreDeliveredAgain(t *testing.T) {
	large := strings.Repeat("x", maxHeldBody+1)
	for _, tt := range []struct {
		mode         route.Mode
		method, body string
		crashes      int32
		want         string
		deliveries   int32
	}{
		{route.Safe, "GET", "", 1, "200 ok0", 2},
		{route.Safe, "PUT", "body", 1, "200 ok4", 2},
		{route.Safe, "PUT", large, 1, "502", 1},
		{route.Safe, "POST", "body", 1, "502", 1},
		{route.Safe, "POST", "", 1, "502", 1},
		{route.Safe, "PATCH", "body", 1, "502", 1},
		{route.Safe, "GET", "", 99, "502", maxDeliveries},
		{route.Kubernetes, "GET", "", 1, "502", 1},
	} {
		f := newFixture(t, tt.mode)
		var deliveries atomic.Int32
		for range 5 {
			f.httpPod(func(w http.ResponseWriter, r *http.Request) {
				if deliveries.Add(1) <= tt.crashes {
					must(io.Copy(io.Discard, r.Body))
					panic(http.ErrAbortHandler)
				}
				named("ok")(w, r)
			})
		}
		got := f.httpClient(f.httpFront()).do(tt.method, tt.body)
		if !strings.HasPrefix(got, tt.want) || deliveries.Load() != tt.deliveries {
			t.Errorf("%s mode, %s of %d bytes: got %q after %d deliveries, want %q after %d",
				tt.mode, tt.method, len(tt.body), got, deliveries.Load(), tt.want, tt.deliveries)
		}
	}
}

func TestAPostThatReachedNoPodGoesToAnother(t *testing.T) {
	f := newFixture(t, route.Safe)
	f.refusingPod()
	f.httpPod(named("ok"))
	client := f.httpClient(f.httpFront())
	for _, size := range []int{1, 1, 1 << 20, 1 << 20} {
		if got, want := client.do("POST", strings.Repeat("x", size)), fmt.Sprint("200 ok", size); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAConnectionThatThePodClosedIsNotReused(t *testing.T) {
	f := newFixture(t, route.Safe)
	pod := f.listen()
	f.route(pod.Addr())
	client := f.httpClient(f.httpFront())
	for range 2 {
		client.send("POST", "")
		server := f.adopt(pod.Accept())
		must(http.ReadRequest(bufio.NewReader(server)))
		must(io.WriteString(server, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"))
		server.Close()
		if got := client.answer(); got != "200 ok" {
			t.Fatal(got)
		}
	}
}

func TestAServiceChangesNothingInARequestOrItsAnswer(t *testing.T) {
	f := newFixture(t, route.Safe)
	f.httpPod(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, "<html>", r.Host, r.RequestURI, r.Header)
	})
	client := f.httpClient(f.httpFront())
	must(io.WriteString(client,
		"GET /a%2Fb/../c?x=1;y=%zz HTTP/1.0\r\nHost: web\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n"))
	resp := must(http.ReadResponse(client.in, nil))
	got, want := string(must(io.ReadAll(resp.Body))), "<html>web/a%2Fb/../c?x=1;y=%zzmap[X-Forwarded-For:[192.0.2.1]]"
	if got != want {
		t.Errorf("the pod saw %q, want %q", got, want)
	}
	if kind := resp.Header.Get("Content-Type"); kind != "" {
		t.Errorf("the answer gained the type %q", kind)
	}
}

func TestNoEndpointIs503(t *testing.T) {
	f := newFixture(t, route.Safe)
	if got := f.httpClient(f.httpFront()).do("GET", ""); !strings.HasPrefix(got, "503") {
		t.Error(got)
	}
}

func TestWebSocketOutlivesTheDrain(t *testing.T) {
	f := newFixture(t, route.Safe)
	pod := f.httpPod(func(w http.ResponseWriter, r *http.Request) {
		conn := must(new(websocket.Upgrader).Upgrade(w, r, nil))
		defer conn.Close()
		if kind, message, err := conn.ReadMessage(); err == nil {
			_ = conn.WriteMessage(kind, message)
		}
	})
	conn, _, err := new(websocket.Dialer).Dial("ws://"+f.httpFront(), nil)
	testkit.Must(t, err)
	defer conn.Close()
	f.expectDrained(pod)
	_ = conn.WriteMessage(websocket.TextMessage, []byte("still here"))
	if _, message, err := conn.ReadMessage(); string(message) != "still here" {
		t.Errorf("got %q, %v", message, err)
	}
}

func TestGRPCCallsAreBalancedAndAStreamOutlivesTheDrain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, route.Safe)
	f.refusingPod()
	status, server, listener := health.NewServer(), grpc.NewServer(), f.listen()
	grpc_health_v1.RegisterHealthServer(server, status)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	pod := f.route(listener.Addr())

	conn := must(grpc.NewClient("passthrough:///"+f.httpFront(),
		grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client := grpc_health_v1.NewHealthClient(conn)
	for range 2 {
		must(client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
	}
	_, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "absent"})
	if !strings.Contains(fmt.Sprint(err), "NotFound") {
		t.Errorf("an error came through as %v", err)
	}
	stream := must(client.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
	must(stream.Recv())
	f.expectDrained(pod)
	status.Shutdown()
	if got := must(stream.Recv()).Status; got != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("the stream gave %v", got)
	}
}

func TestASlowGRPCCallHoldsTheDrain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, route.Safe)
	arrived, release := make(chan struct{}), make(chan struct{})
	pod := f.httpPod(func(w http.ResponseWriter, r *http.Request) {
		must(io.ReadAll(r.Body))
		close(arrived)
		<-release
	})
	client := f.httpClient(f.httpFront())
	must(io.WriteString(client,
		"POST /Call HTTP/1.1\r\nHost: web\r\nContent-Type: application/grpc\r\nTransfer-Encoding: "+
			"chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"))
	<-arrived
	f.expectHeld(pod)
	close(release)
	f.expectDrained(pod)
}
