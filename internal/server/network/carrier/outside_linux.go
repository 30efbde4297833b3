package carrier

import (
	"context"
	"net/netip"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/clusterdns"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
)

const dnsPort = 53

// DNSSockets returns the name server's sockets.
func DNSSockets() (udp, tcp keeper.Socket) {
	address := netip.AddrPortFrom(addressing.DNS, dnsPort).String()
	return keeper.Socket{Network: "udp4", Address: address}, keeper.Socket{Network: "tcp4", Address: address}
}

// serveOutside starts the name server and the trap for egress, which run until the carrier retires.
func (c *Carrier) serveOutside() {
	ctx := c.accepting
	c.acceptors.Go(func() {
		for ctx.Err() == nil {
			if err := c.serveDNS(ctx); err != nil && ctx.Err() == nil {
				c.config.Logger.Error("the name server failed; starting it again", "error", err)
				time.Sleep(time.Second)
			}
		}
	})
	c.acceptors.Go(func() {
		if err := egress.SetTrap(); err != nil {
			c.config.Logger.Warn("pods cannot reach the outside", "error", err)
		} else if err := c.gate.Run(ctx); err != nil {
			c.config.Logger.Warn("to pods, every port outside will seem open", "error", err)
		}
	})
}

func (c *Carrier) serveDNS(ctx context.Context) error {
	server := &clusterdns.Server{Zone: c.zone, Hosts: map[string]netip.Addr{egress.HostName + ".": {}}}
	server.Aliases = c.config.HostAliases
	if c.config.AllowHostLoopback {
		server.Hosts[egress.HostName+"."] = egress.HostLoopback
	}
	if c.config.AllowEgress {
		server.Outside = clusterdns.NewOutside("/etc/resolv.conf", c.config.Sockets.DialHost)
	}
	udpSocket, tcpSocket := DNSSockets()
	udp, _, err := c.copyOf(udpSocket)
	if err != nil {
		return err
	}
	defer udp.Close()
	_, tcp, err := c.copyOf(tcpSocket)
	if err != nil {
		return err
	}
	defer tcp.Close()
	return server.Run(ctx, udp, tcp)
}
