package balancer

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

var dialTCP = new(net.Dialer).DialContext

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serveGRPC(t *testing.T) (*grpc.Server, string) {
	server, listener := grpc.NewServer(), listen(t)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server, listener.Addr().String()
}

func serveEcho(t *testing.T) string {
	listener := listen(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	for {
		kind, message, err := conn.ReadMessage()
		if err != nil || conn.WriteMessage(kind, message) != nil {
			return
		}
	}
}

// serveHTTP fails any request that does not arrive as the plan sent it.
func serveHTTP(t *testing.T, plan load.Plan) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		intact := r.Host == plan.Host && r.RequestURI == plan.Path && string(body) == string(plan.Body)
		switch {
		case plan.Protocol == load.WebSocket:
			echoWebSocket(w, r)
		case !intact || (r.ProtoMajor == 2) != (plan.Protocol == load.HTTP2):
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetHTTP2(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.EnableHTTP2 = plan.Protocol == load.HTTP2
	if plan.TLS {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// loadThrough sends some requests through a new balancer to the plan's address, and returns their losses.
func loadThrough(t *testing.T, path trafficpath.Path, plan load.Plan) (*Balancer, []load.Loss) {
	b, err := Start(path, dialTCP, OptionsFor(plan))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	b.SetBackends([]Backend{{Pod: "a", UID: "uid-a", Address: plan.Address}})
	plan.Rate, plan.Timeout, plan.Connections = 200, testenv.Patience, 2
	generator := load.Start(t.Context(), b.Aim(plan), dialTCP)
	testenv.Eventually(t, "the load", func() error {
		if sent := generator.Tally().Sent(); sent < 20 {
			return fmt.Errorf("sent %d", sent)
		}
		return nil
	})
	return b, generator.Stop().Losses
}

func TestCarriesEveryProtocol(t *testing.T) {
	plans := map[string]load.Plan{
		"http": {Protocol: load.HTTP1}, "https": {Protocol: load.HTTP1, TLS: true},
		"h2c": {Protocol: load.HTTP2}, "h2": {Protocol: load.HTTP2, TLS: true},
		"ws": {Protocol: load.WebSocket}, "wss": {Protocol: load.WebSocket, TLS: true},
		"grpc": {Protocol: load.GRPC}, "tcp": {Protocol: load.TCP},
	}
	for unit, path := range map[string]trafficpath.Path{"requests": plainPath(), "connections": {}} {
		for name, plan := range plans {
			t.Run(unit+"/"+name, func(t *testing.T) {
				switch plan.Protocol {
				case load.GRPC:
					_, plan.Address = serveGRPC(t)
				case load.TCP:
					plan.Address = serveEcho(t)
				default:
					plan.Host, plan.Path, plan.Body = "shop.test", "/a%2Fb?x=1;y", []byte("order")
					plan.Address = serveHTTP(t, plan)
				}
				b, losses := loadThrough(t, path, plan)
				if len(losses) > 0 {
					t.Fatalf("lost %d, first %+v", len(losses), losses[0])
				}
				perRequest := path.PerRequest && plan.Protocol != load.TCP
				if first := b.Deliveries()[0]; first.PerRequest != perRequest || !first.Client.IsValid() {
					t.Errorf("the first delivery is %+v", first)
				}
			})
		}
	}
}

func TestGoAwayIsAnAnnouncedEnding(t *testing.T) {
	stops := map[bool]func(*grpc.Server){true: (*grpc.Server).GracefulStop, false: (*grpc.Server).Stop}
	for announced, stop := range stops {
		server, address := serveGRPC(t)
		b, _ := loadThrough(t, plainPath(), load.Plan{Protocol: load.GRPC, Address: address})
		stop(server)
		testenv.Eventually(t, "the ending", func() error {
			if endings := b.Endings(); len(endings) == 0 || endings[0].Announced != announced {
				return fmt.Errorf("got %+v, want one with Announced %t", endings, announced)
			}
			return nil
		})
	}
}
