package demoserver

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// linger is how long a stopping server waits for clients to come back on their open connections.
const linger = 2 * time.Second

// Server is a listening demo server.
type Server struct {
	options  Options
	pod      string
	log      *log.Logger
	journal  io.Writer
	capacity *rate.Limiter
	warmAt   time.Time
	http     *http.Server
	listener net.Listener
	echo     net.Listener

	stopping atomic.Bool
	open     atomic.Int64
	closed   chan struct{} // holds a token whenever a connection has closed
}

// Listen starts serving. Request ids are logged to out.
func Listen(options Options, out io.Writer) (*Server, error) {
	pod, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	journal, err := openJournal(options.Journal)
	if err != nil {
		return nil, err
	}
	capacity := rate.NewLimiter(rate.Inf, 0)
	if options.Capacity > 0 {
		// It can catch up on half a second of work.
		capacity = rate.NewLimiter(rate.Limit(options.Capacity), options.Capacity/2+1)
	}
	s := &Server{
		journal:  journal,
		capacity: capacity,
		options:  options,
		pod:      pod,
		log:      log.New(out, "", 0),
		warmAt:   time.Now().Add(options.WarmUp),
		closed:   make(chan struct{}, 1),
	}
	if s.listener, err = s.listen(options.Port); err != nil {
		return nil, err
	}
	if options.EchoPort != 0 {
		if s.echo, err = s.listen(options.EchoPort); err != nil {
			_ = s.listener.Close()
			return nil, err
		}
		go s.serveEcho()
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	s.http = &http.Server{
		Handler: s.handler(), Protocols: &protocols, ConnState: s.count, ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = s.http.Serve(s.listener) }() // ends when Stop closes the listener
	return s, nil
}

func (s *Server) listen(port int) (net.Listener, error) {
	var config net.ListenConfig
	return config.Listen(context.Background(), "tcp", net.JoinHostPort(s.options.Host, strconv.Itoa(port)))
}

// Addr is where the server answers HTTP.
func (s *Server) Addr() string { return s.listener.Addr().String() }

func (s *Server) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.open.Add(1)
	case http.StateClosed, http.StateHijacked:
		s.connectionClosed()
	default:
	}
}

func (s *Server) connectionClosed() {
	s.open.Add(-1)
	select {
	case s.closed <- struct{}{}:
	default:
	}
}

// Stop ends the server in the manner that its options name.
func (s *Server) Stop() {
	// An abrupt exit gives no notice, however long the process then takes to go.
	s.stopping.Store(s.options.OnTerm != Exit)
	if s.echo != nil {
		_ = s.echo.Close()
	}
	switch s.options.OnTerm {
	case Exit, Ignore:
		_ = s.http.Close()
		return
	case CloseKeepAlives, DropKeepAlives:
		_ = s.listener.Close()
		s.awaitClients()
	case Drain:
	}
	_ = s.http.Shutdown(context.Background()) // its only error is the listener's, closed above
}

func (s *Server) awaitClients() {
	timeout := time.After(linger)
	for s.open.Load() > 0 {
		select {
		case <-s.closed:
		case <-timeout:
			return
		}
	}
}

func (s *Server) dropping() bool { return s.stopping.Load() && s.options.OnTerm == DropKeepAlives }

func (s *Server) givingNotice() bool { return s.stopping.Load() && !s.dropping() }

func (s *Server) warm() bool { return !time.Now().Before(s.warmAt) }

func (s *Server) answered(id string) {
	if s.options.LogRequests {
		s.log.Println("request", id)
	}
}
