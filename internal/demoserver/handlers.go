package demoserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
)

const requestIDHeader = "X-Request-Id"

func (s *Server) handler() http.Handler {
	rpc := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(rpc, health{server: s})

	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { report(w, nil) })
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) { report(w, s.checkWarm()) })
	mux.HandleFunc("/dependency", func(w http.ResponseWriter, r *http.Request) {
		report(w, s.callDependency(r.Context()))
	})
	mux.HandleFunc("/status", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the dependency answers:", s.callDependency(r.Context()) == nil)
	})
	mux.HandleFunc("/ws", s.echoMessages)
	mux.HandleFunc("/", s.answer)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.dropping() {
			panic(http.ErrAbortHandler) // net/http's way to hang up
		}
		if s.stopping.Load() {
			w.Header().Set("Connection", "close")
		}
		w.Header().Set("X-Pod", s.pod)
		w.Header().Set("X-Version", s.options.Version)
		if id := r.Header.Get(requestIDHeader); id != "" {
			w.Header().Set(requestIDHeader, id)
		}
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			rpc.ServeHTTP(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func report(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) checkWarm() error {
	if !s.warm() {
		return errors.New("warming up")
	}
	return nil
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(requestIDHeader)
	if s.options.LogArrivals {
		s.log.Println("arrived", id)
	}
	takes := s.options.RequestTime
	if asked, err := time.ParseDuration(r.URL.Query().Get("time")); err == nil {
		takes = asked
	}
	_, _ = io.Copy(io.Discard, r.Body)
	switch outcome := s.work(r.Context(), id, takes); outcome {
	case Answered:
	case Arrived:
		return
	case WarmingUp, Overloaded:
		http.Error(w, string(outcome), http.StatusServiceUnavailable)
		return
	case FileMissing, DependencyFailed:
		http.Error(w, string(outcome), http.StatusInternalServerError)
		return
	}
	if s.givingNotice() {
		w.Header().Set("Connection", "close")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	fmt.Fprintln(w, strings.TrimSpace(s.pod+" "+s.options.Version+" "+id))
	s.answered(id)
}

// echoMessages serves one WebSocket. A server that stops politely starts the
// closing handshake, and answers what was already on its way.
func (s *Server) echoMessages(w http.ResponseWriter, r *http.Request) {
	s.open.Add(1)
	defer s.connectionClosed()
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered
	}
	defer conn.Close()
	for {
		kind, message, err := conn.ReadMessage()
		if err != nil || s.dropping() {
			return
		}
		if s.work(r.Context(), string(message), s.options.RequestTime) != Answered {
			return
		}
		if conn.WriteMessage(kind, message) != nil {
			return
		}
		s.answered(string(message))
		if s.givingNotice() {
			_ = conn.WriteMessage(websocket.CloseMessage,
				websocket.FormatCloseMessage(websocket.CloseGoingAway, "stopping"))
			return
		}
	}
}

func (s *Server) serveEcho() {
	for {
		conn, err := s.echo.Accept()
		if err != nil {
			return
		}
		s.open.Add(1)
		go s.echoLines(conn)
	}
}

func (s *Server) echoLines(conn net.Conn) {
	defer s.connectionClosed()
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if s.dropping() {
			return
		}
		if s.work(context.Background(), lines.Text(), s.options.RequestTime) != Answered {
			return
		}
		if _, err := fmt.Fprintln(conn, lines.Text()); err != nil {
			return
		}
		s.answered(lines.Text())
		if s.givingNotice() {
			return
		}
	}
}

type health struct {
	grpc_health_v1.UnimplementedHealthServer
	server *Server
}

func (h health) Check(
	ctx context.Context, _ *grpc_health_v1.HealthCheckRequest,
) (*grpc_health_v1.HealthCheckResponse, error) {
	id := strings.Join(metadata.ValueFromIncomingContext(ctx, requestIDHeader), "")
	if h.server.work(ctx, id, h.server.options.RequestTime) != Answered {
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, nil
}
