package api

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/api/auth"
)

// peer is a connection.
type peer struct {
	conn *tls.Conn
	// certified says, once the handshake is over, whose certificate it presented.
	// The answer is kept, since checking one costs more than most requests.
	certified func() (auth.User, bool)
	// heard is set when the headers of a request have arrived.
	heard atomic.Bool
}

type peerKey struct{}

func (s *Server) withPeer(ctx context.Context, conn net.Conn) context.Context {
	p := &peer{conn: conn.(*tls.Conn)}
	p.certified = sync.OnceValues(func() (auth.User, bool) {
		certificates := p.conn.ConnectionState().PeerCertificates
		if len(certificates) == 0 {
			return auth.User{}, false
		}
		return auth.CertificateUser(certificates[0], s.config.PKI.Roots)
	})
	go p.dropSilentStranger()
	return context.WithValue(ctx, peerKey{}, p)
}

func peerOf(r *http.Request) *peer { return r.Context().Value(peerKey{}).(*peer) }

// dropSilentStranger closes a connection that has shown neither a request nor a
// known certificate in time. One with a certificate may wait, because Go clients
// pool spare connections unused, and do not retry a write that meets the close.
func (p *peer) dropSilentStranger() {
	select {
	case <-p.conn.NetConn().(*countedConn).closed:
	case <-time.After(strangerTimeout):
		if _, known := p.certified(); !known && !p.heard.Load() {
			p.conn.Close()
		}
	}
}

func (s *Server) authenticate(r *http.Request) (auth.User, bool) {
	if user, known := peerOf(r).certified(); known {
		return user, true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return auth.User{}, false
	}
	user, _, err := s.tokens.Verify(strings.TrimSpace(token), nil)
	return user, err == nil
}
