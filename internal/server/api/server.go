// Package api speaks the Kubernetes wire protocol over the registry: routes,
// encodings, discovery, patches, field ownership, watches and streams. Every
// request is authenticated and authorized first.
//
// It may not import the controllers or the node.
package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/api/auth"
	"github.com/evenkeel-project/evenkeel/internal/server/pki"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Config is what a Server is made of. Metrics, Extra, Lint and Logger may be nil.
type Config struct {
	Registry  *registry.Registry
	PKI       *pki.Keys
	Pods      Pods
	Timelines Timelines
	Traffic   Traffic
	// Metrics is served at /metrics.
	Metrics prometheus.Gatherer
	// Extra holds further paths, for administrators only. One that ends in a slash covers all below it.
	Extra map[string]http.Handler
	// Lint finds the faults in an object that was just written, as it is stored. They become warnings.
	Lint   func(kube.Object) []string
	Logger *slog.Logger
}

// Server is the API.
type Server struct {
	config   Config
	registry *registry.Registry
	tokens   *auth.Tokens
	rbac     *auth.RBAC

	builtIn func() []*resource
	current atomic.Pointer[catalog]

	// handling is read-locked by each request, so that Serve can wait for upgraded ones too.
	handling sync.RWMutex
	streams  streamCounter
	memory   memoryBudgets
}

// New does no work: routes and schemas are built when they are first needed.
func New(config Config) *Server {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	return &Server{
		config:   config,
		registry: config.Registry,
		tokens:   auth.NewTokens(config.Registry, config.PKI.TokenKey),
		rbac:     auth.NewRBAC(config.Registry),
		memory:   newMemoryBudgets(),
		builtIn:  sync.OnceValue(builtInResources),
	}
}

// Serve answers over TLS on each listener until ctx ends or a listener fails.
// Then it ends watches and streams, lets other requests finish, and closes the listeners.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	if err := s.rbac.EnsureDefaults(); err != nil {
		// The administrator needs no role, and must get in to make room on a full disk.
		s.config.Logger.Warn("cannot create the default roles", "error", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	security := &tls.Config{
		Certificates: []tls.Certificate{s.config.PKI.Serving},
		MinVersion:   tls.VersionTLS12,
		// The certificate is checked after the handshake, so that a foreign one gets a readable 401.
		ClientAuth: tls.RequestClientCert,
		// HTTP/2 cost a third more CPU for each write, and holds up a shutdown for a second.
		NextProtos: []string{"http/1.1"},
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		ReadHeaderTimeout: idleTimeout,      // it spans the wait for a first request; dropSilentStranger is stricter
		ReadTimeout:       handshakeTimeout, // the shortest of these limits the handshake; handle gives a body longer
		WriteTimeout:      transferTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       s.withPeer,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
	}
	for _, listener := range listeners {
		secured := tls.NewListener(&limitedListener{Listener: listener}, security)
		group.Go(func() error {
			if err := server.Serve(secured); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("serve the API on %s: %w", listener.Addr(), err)
			}
			return nil
		})
	}
	group.Go(func() error {
		s.rbac.Aggregate(ctx, s.config.Logger)
		return nil
	})
	group.Go(func() error {
		s.tokens.FillSecrets(ctx, s.config.PKI.CA, s.config.Logger)
		return nil
	})

	<-ctx.Done()
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if server.Shutdown(patience) != nil {
		server.Close()
	}
	s.handling.Lock()
	defer s.handling.Unlock()
	return group.Wait()
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	s.handling.RLock()
	defer s.handling.RUnlock()
	peerOf(r).heard.Store(true)
	if r.ContentLength != 0 {
		// The body's time starts now. If the connection has gone, reading says so.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferTimeout))
	}
	c := s.newCall(w, r)
	defer c.releaseMemory()
	defer func() {
		failure := recover()
		if failure == http.ErrAbortHandler { //nolint:errorlint // net/http compares it in the same way
			panic(failure)
		} else if failure != nil {
			s.config.Logger.Error("a request panicked", "method", r.Method,
				"path", r.URL.Path, "panic", failure, "stack", string(debug.Stack()))
			c.fail(apierrors.NewInternalError(errors.New("the server's log has the details")))
		}
	}()
	w.Header().Set("Cache-Control", "no-cache, private")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := s.route(c); err != nil {
		c.fail(err)
	}
}

// route admits a request before it looks at what the path names, so a refusal tells nothing of what exists.
func (s *Server) route(c *call) (err error) {
	caller, known := s.authenticate(c.request)
	if !known {
		c.writer.Header().Set("Connection", "close")
		return apierrors.NewUnauthorized("Unauthorized")
	}
	if c.user, err = s.rbac.Impersonate(caller, c.request.Header); err != nil {
		return err
	}
	if err := s.rbac.Authorize(c.user, c.action); err != nil {
		return err
	}
	if c.action.Resource == "" {
		return s.servePath(c)
	}
	handler, err := s.catalog().resolve(c)
	if err != nil {
		return err
	}
	return handler(s, c)
}
