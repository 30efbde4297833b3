package proxy

import (
	"context"
	"net/netip"
)

type sourceKey struct{}

// WithSource returns a context for ServeTCP or HTTPServer.Serve, whose client the pods are to see under source.
// The DialFunc gets such a context in turn, and sees to that.
func WithSource(ctx context.Context, source netip.Addr) context.Context {
	if !source.IsValid() {
		return ctx
	}
	return context.WithValue(ctx, sourceKey{}, source)
}

// SourceOf is not valid unless the context comes from WithSource.
func SourceOf(ctx context.Context) netip.Addr {
	source, _ := ctx.Value(sourceKey{}).(netip.Addr)
	return source
}

// link is what a kept connection can be used again for. One with a source is that client's alone.
type link struct {
	source netip.Addr
	pod    netip.AddrPort
}

// String is a host and port by which http.Transport keeps connections apart.
func (l link) String() string {
	if !l.source.IsValid() {
		return l.pod.String()
	}
	return l.source.String() + "-" + l.pod.String()
}
