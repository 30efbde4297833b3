package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"syscall"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/pki"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func certificateNames(options cluster.Options) []string {
	names := slices.Clone(options.APISANs)
	bind, err := netip.ParseAddrPort(options.APIBind)
	if err == nil && !bind.Addr().IsUnspecified() && bind.Addr() != loopback {
		names = append(names, bind.Addr().String())
	}
	return names
}

// listen opens the API's sockets, on the host and at kubernetes.default, and writes the kubeconfig.
func (s *server) listen(ctx context.Context) ([]net.Listener, error) {
	onHost, err := s.listenOnHost(ctx)
	if err != nil {
		return nil, err
	}
	inCluster, err := s.socket(ctx, netip.AddrPortFrom(addressing.API, 443), false)
	if err != nil {
		return nil, err
	}
	address := onHost.Addr().(*net.TCPAddr).AddrPort()
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(loopback, address.Port())
	}
	listeners := []net.Listener{onHost, inCluster}
	// So that the kubeconfig also works under `evenkeel shell`.
	if address.Addr() == loopback {
		inShell, err := s.socket(ctx, address, false)
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, inShell)
	}
	dir := s.options.DataDir
	admin := pki.Kubeconfig(dir.Name(), "https://"+address.String(), s.keys.CA, s.keys.Admin)
	// After a crash the file is right already, and the disk may be full.
	if err := dir.WriteAdminConfig(admin); err != nil && !s.keeper.Restarted() {
		return nil, err
	}
	return listeners, nil
}

func (s *server) listenOnHost(ctx context.Context) (net.Listener, error) {
	bind, err := netip.ParseAddrPort(s.options.APIBind)
	if err != nil {
		return nil, err
	}
	// The same port keeps copies of the kubeconfig working.
	if last, ok := s.lastPort(); ok && bind.Port() == 0 {
		if listener, err := s.socket(ctx, netip.AddrPortFrom(bind.Addr(), last), true); err == nil {
			return listener, nil
		}
	}
	listener, err := s.socket(ctx, bind, true)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("--api-bind %s: the port is in use; stop what listens there, or choose another port",
			bind)
	}
	if err != nil {
		return nil, fmt.Errorf("--api-bind %s: %w", bind, err)
	}
	return listener, nil
}

func (s *server) lastPort() (uint16, bool) {
	config, err := s.options.DataDir.RESTConfig()
	if err != nil {
		return 0, false
	}
	server, err := url.Parse(config.Host)
	if err != nil {
		return 0, false
	}
	address, err := netip.ParseAddrPort(server.Host)
	return address.Port(), err == nil
}

func (s *server) socket(ctx context.Context, address netip.AddrPort, onHost bool) (net.Listener, error) {
	// The network package takes the keeper's "tcp4" sockets for its own.
	file, err := s.keeper.Listen(ctx, "tcp", address.String(), onHost)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}
