package api

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/evenkeel-project/evenkeel/internal/api/auth"
)

// peer is a connection. It remembers whose certificate it presented, since checking one costs more than most requests.
type peer struct {
	conn  net.Conn
	check sync.Once
	user  auth.User
	known bool
}

type peerKey struct{}

func withPeer(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, peerKey{}, &peer{conn: conn})
}

func peerOf(r *http.Request) *peer { return r.Context().Value(peerKey{}).(*peer) }

func (s *Server) authenticate(r *http.Request) (auth.User, bool) {
	if certificates := r.TLS.PeerCertificates; len(certificates) > 0 {
		p := peerOf(r)
		p.check.Do(func() { p.user, p.known = auth.CertificateUser(certificates[0], s.config.PKI.Roots) })
		if p.known {
			return p.user, true
		}
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return auth.User{}, false
	}
	user, _, err := s.tokens.Verify(strings.TrimSpace(token), nil)
	return user, err == nil
}
