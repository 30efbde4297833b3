package clusterdns

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	upstreamTimeout = 2 * time.Second
	// maxForwarded bounds the queries that wait for the host's resolvers at once.
	maxForwarded = 256
)

// hostsFile resolves from /etc/hosts alone, because it cannot dial a name server.
var hostsFile = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}}

// Outside resolves names as the host does: from /etc/hosts, and then from its name servers.
type Outside struct {
	resolvConf string
	dial       func(ctx context.Context, network, address string) (net.Conn, error)
	waiting    chan struct{}
}

// NewOutside reads resolvConf for each query, since a laptop's changes. dial connects from the host's network.
func NewOutside(resolvConf string, dial func(ctx context.Context, network, address string) (net.Conn, error)) *Outside {
	return &Outside{resolvConf: resolvConf, dial: dial, waiting: make(chan struct{}, maxForwarded)}
}

func (o *Outside) resolve(ctx context.Context, reply *dns.Msg, name string, kind uint16) {
	select {
	case o.waiting <- struct{}{}:
		defer func() { <-o.waiting }()
	default:
		reply.Rcode = dns.RcodeServerFailure
		return
	}
	if kind == dns.TypeAAAA {
		// Pods have no IPv6, so such an address would only cost them a failed attempt.
		return
	}
	if kind == dns.TypeA {
		if addrs, err := hostsFile.LookupNetIP(ctx, "ip4", strings.TrimSuffix(name, ".")); err == nil {
			for _, addr := range addrs {
				reply.Answer = append(reply.Answer, addressRecord(name, addr.Unmap()))
			}
			return
		}
	}
	reply.Rcode = dns.RcodeServerFailure
	query := new(dns.Msg).SetQuestion(name, kind).SetEdns0(maxUDPAnswer, false)
	for _, server := range o.servers() {
		answer, err := o.exchange(ctx, "udp", server, query)
		if err == nil && answer.Truncated {
			answer, err = o.exchange(ctx, "tcp", server, query)
		}
		if err == nil && slices.Contains([]int{dns.RcodeSuccess, dns.RcodeNameError}, answer.Rcode) {
			reply.Rcode, reply.Answer, reply.Ns = answer.Rcode, append(reply.Answer, answer.Answer...), answer.Ns
			return
		}
	}
}

func (o *Outside) servers() []string {
	config, err := dns.ClientConfigFromFile(o.resolvConf)
	if err != nil || len(config.Servers) == 0 {
		return []string{"127.0.0.1"} // as the C library does
	}
	return config.Servers
}

func (o *Outside) exchange(ctx context.Context, network, server string, query *dns.Msg) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, upstreamTimeout)
	defer cancel()
	conn, err := o.dial(ctx, network, net.JoinHostPort(server, "53"))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	answer, _, err := new(dns.Client).ExchangeWithConnContext(ctx, query, &dns.Conn{Conn: conn})
	return answer, err
}
