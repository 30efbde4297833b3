package clusterdns

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
)

const (
	maxAliases    = 8
	maxUDPAnswer  = 1232
	maxTCPClients = 256
)

// Server answers queries.
type Server struct {
	Zone *Zone
	// Outside resolves other names. Without it they do not exist.
	Outside *Outside
	// Hosts are further names, in lower case and with the final dot. One with no valid address does not exist.
	Hosts map[string]netip.Addr
	// Aliases map names outside the cluster to others. Both are in lower case, and have no final dot.
	Aliases map[string]string
}

// Run serves both sockets until ctx ends, and closes them.
func (s *Server) Run(ctx context.Context, udp net.PacketConn, tcp net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := s.Answer(context.WithoutCancel(ctx), query) // a query that has been read gets its answer
		size := dns.MaxMsgSize
		if _, isUDP := w.RemoteAddr().(*net.UDPAddr); isUDP {
			size = dns.MinMsgSize
			if edns := query.IsEdns0(); edns != nil {
				size = min(int(edns.UDPSize()), maxUDPAnswer)
			}
		}
		reply.Truncate(size)
		_ = w.WriteMsg(reply) // the client asks again
	})
	for _, server := range []*dns.Server{
		{PacketConn: udp, Handler: handler, UDPSize: maxUDPAnswer},
		{Listener: netutil.LimitListener(tcp, maxTCPClients), Handler: handler},
	} {
		server.NotifyStartedFunc = func() { context.AfterFunc(ctx, func() { _ = server.Shutdown() }) }
		group.Go(server.ActivateAndServe)
	}
	return group.Wait()
}

// Answer replies to one query.
func (s *Server) Answer(ctx context.Context, query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	if len(query.Question) != 1 || query.Opcode != dns.OpcodeQuery || query.Question[0].Qclass != dns.ClassINET {
		reply.Rcode = dns.RcodeNotImplemented
		return reply
	}
	s.resolve(ctx, reply, query.Question[0].Name, query.Question[0].Qtype)
	if query.IsEdns0() != nil {
		reply.SetEdns0(maxUDPAnswer, false)
	}
	return reply
}

func (s *Server) resolve(ctx context.Context, reply *dns.Msg, name string, kind uint16) {
	for range maxAliases {
		records, exists, ours := s.local(strings.ToLower(name))
		if !ours {
			s.Outside.resolve(ctx, reply, name, kind)
			return
		}
		reply.Authoritative = true
		var answers []dns.RR
		for _, record := range records {
			if h := record.Header(); h.Rrtype == kind || kind == dns.TypeANY || h.Rrtype == dns.TypeCNAME {
				h.Name = name // some resolvers check that the case they chose comes back
				answers = append(answers, record)
			}
		}
		if len(answers) == 0 {
			reply.Ns = []dns.RR{authority()}
			if !exists && len(reply.Answer) == 0 {
				reply.Rcode = dns.RcodeNameError
			}
			return
		}
		rand.Shuffle(len(answers), func(i, j int) { answers[i], answers[j] = answers[j], answers[i] })
		reply.Answer = append(reply.Answer, answers...)
		alias, isAlias := answers[0].(*dns.CNAME)
		if !isAlias || kind == dns.TypeCNAME {
			reply.Extra = s.addressesOfTargets(answers)
			return
		}
		name = alias.Target
	}
	reply.Answer, reply.Rcode = nil, dns.RcodeServerFailure
}

func (s *Server) local(name string) (records []dns.RR, exists, ours bool) {
	if addr, listed := s.Hosts[name]; listed {
		if !addr.IsValid() {
			return nil, false, true
		}
		return []dns.RR{addressRecord(name, addr)}, true, true
	}
	if target, listed := s.Aliases[strings.TrimSuffix(name, ".")]; listed {
		return []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(target)}}, true, true
	}
	if owns(name) {
		records, exists = s.Zone.lookup(name)
		return records, exists, true
	}
	return nil, false, s.Outside == nil
}

func (s *Server) addressesOfTargets(answers []dns.RR) (extra []dns.RR) {
	for _, answer := range answers {
		if location, ok := answer.(*dns.SRV); ok {
			records, _ := s.Zone.lookup(location.Target)
			for _, record := range records {
				if record.Header().Rrtype == dns.TypeA {
					extra = append(extra, record)
				}
			}
		}
	}
	return dns.Dedup(extra, nil)
}
