package server

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/certificates"
	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
)

// defineCertManagerKinds runs before the API serves, so that the files of `up -f` can hold such objects.
func (s *server) defineCertManagerKinds() {
	if s.options.ACMEEmail == "" {
		return
	}
	if err := certificates.DefineCertManagerKinds(s.registry); err != nil {
		s.logger.Warn("cannot define cert-manager's kinds", "error", err)
	}
}

// runCertificates goes on until stop is called.
func (s *server) runCertificates(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		certificates.Run(ctx, certificates.Config{
			Registry: s.registry, Logger: s.logger, Email: s.options.ACMEEmail,
			Directory: cmp.Or(s.options.ACMEDirectory, acme.DefaultDirectory), RootCAs: s.options.ACMECA,
			DialAuthority:  s.keeper.DialHost,
			IngressAddress: netip.AddrPortFrom(addressing.Gateway, ingress.HTTPPort).String(),
		})
	}()
	return part{cancel, done}.stop
}
