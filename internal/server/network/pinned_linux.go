package network

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
)

// pinnedPort is the host port that a flag gives to one of the Ingress's ports, or 0.
func (n *Network) pinnedPort(key owner, p purpose) uint16 {
	switch {
	case key != theIngress || p.via == "":
		return 0
	case p.port == ingress.HTTPPort:
		return n.config.HTTPPort
	case p.port == ingress.HTTPSPort:
		return n.config.HTTPSPort
	}
	return 0
}

func (n *Network) hasPinnedPorts() bool { return n.config.HTTPPort != 0 || n.config.HTTPSPort != 0 }

func (n *Network) pinnedForAnother(key owner, p purpose, port uint16) bool {
	isPinned := port == n.config.HTTPPort || port == n.config.HTTPSPort
	return isPinned && p.via != "" && p.protocol == corev1.ProtocolTCP && n.pinnedPort(key, p) != port
}

// ClaimPinnedPorts has the keeper bind the ports that flags name, so that a start fails if one cannot be had.
func (n *Network) ClaimPinnedPorts(ctx context.Context) error {
	return errors.Join(
		n.claim(ctx, "--http-port", n.config.HTTPPort), n.claim(ctx, "--https-port", n.config.HTTPSPort))
}

func (n *Network) claim(ctx context.Context, flag string, port uint16) error {
	if port == 0 {
		return nil
	}
	socket := newPurpose(ViaIngress, corev1.ProtocolTCP, 0, n.config.Bind, 0).socket(port)
	file, err := n.config.Sockets.Listen(ctx, socket.Network, socket.Address, socket.OnHost)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%s %d: the port is in use; stop what listens there, or choose another port", flag, port)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%s %d: this port needs root; choose one from %d up", flag, port, firstUnprivilegedPort)
	case err != nil:
		return fmt.Errorf("%s %d: %w", flag, port, err)
	}
	return file.Close()
}
