//go:build linux

package parity

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// nameServer is the one that pods are told to use.
type nameServer struct {
	*Space
	address string
}

func (s *Space) nameServerOf(pod string) nameServer {
	s.Helper()
	return nameServer{
		s, net.JoinHostPort(strings.TrimSpace(s.Exec(pod, "", "sed -n 's/^nameserver //p' /etc/resolv.conf")), "53"),
	}
}

// inZone completes the name of a Service, or one below it.
func (s *Space) inZone(name string) string { return name + "." + s.Namespace + ".svc.cluster.local." }

// answers waits until a name has just the records, or the error such as NXDOMAIN. An SRV record is its port and target.
func (n nameServer) answers(name string, kind uint16, want ...string) {
	n.Helper()
	slices.Sort(want)
	n.Until(dns.TypeToString[kind]+" of "+name, func() error {
		conn, err := n.Dial(n.ctx, "tcp", n.address)
		if err != nil {
			return err
		}
		defer conn.Close()
		answer, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(name, kind), &dns.Conn{Conn: conn})
		if err != nil {
			return err
		}
		var got []string
		if answer.Rcode != dns.RcodeSuccess {
			got = append(got, dns.RcodeToString[answer.Rcode])
		}
		for _, record := range answer.Answer {
			if location, ok := record.(*dns.SRV); ok {
				got = append(got, fmt.Sprint(location.Port, " ", location.Target))
			} else {
				got = append(got, dns.Field(record, 1))
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

var _ = group("dns",
	Case{Name: "a Service has address, SRV and reverse records", Covers: "DNS-1", Run: func(s *Space) {
		ip := strings.TrimSuffix(s.service("web", ""), ":80")
		s.gatedServer("a")
		server := s.nameServerOf("a")
		server.answers(s.inZone("web"), dns.TypeA, ip)
		server.answers(s.inZone("web"), dns.TypeAAAA)
		server.answers(s.inZone("_http._tcp.web"), dns.TypeSRV, "80 "+s.inZone("web"))
		reverse, err := dns.ReverseAddr(ip)
		s.Must(err)
		server.answers(reverse, dns.TypePTR, s.inZone("web"))
		s.remove("services/web")
		server.answers(s.inZone("web"), dns.TypeA, "NXDOMAIN")
	}},
	Case{Name: "a headless Service names its ready pods", Covers: "DNS-2", Run: func(s *Space) {
		s.service("web", "clusterIP: None")
		ip := s.gatedServer("a")
		server, own := s.nameServerOf("a"), s.inZone(strings.ReplaceAll(ip, ".", "-")+".web")
		s.setGate("a", true)
		server.answers(s.inZone("web"), dns.TypeA, ip)
		server.answers(s.inZone("_http._tcp.web"), dns.TypeSRV, "8080 "+own)
		server.answers(own, dns.TypeA, ip)
		s.setGate("a", false)
		server.answers(s.inZone("web"), dns.TypeA, "NXDOMAIN")
	}},
	Case{Name: "a StatefulSet's pod keeps its name when it is replaced", Covers: "DNS-2 STS-1 statefulset",
		Run: func(s *Space) {
			s.service("store", "clusterIP: None")
			s.workload("StatefulSet", "store", "serviceName: store", serverSpec("", readyOnPort))
			first := s.AwaitReady("store-0")
			server := s.nameServerOf("store-0")
			server.answers(s.inZone("store-0.store"), dns.TypeA, first.Status.PodIP)
			s.Delete("store-0")
			second := s.Await("store-0", "replaced", func(p Sight) bool { return p.UID != first.UID && p.IsReady() })
			server.answers(s.inZone("store-0.store"), dns.TypeA, second.Status.PodIP)
			Equal(s, "the answer by its short name",
				s.Exec("store-0", "", "wget -qO- http://store-0.store:8080/"), "store-0\n")
		}},
	Case{Name: "an ExternalName is an alias", Covers: "DNS-3", Run: func(s *Space) {
		ip := strings.TrimSuffix(s.service("web", ""), ":80")
		s.create("services",
			`{metadata: {name: alias}, spec: {type: ExternalName, externalName: `+s.inZone("web")+`}}`).
			has("{.spec.clusterIP}", "")
		s.gatedServer("a")
		s.nameServerOf("a").answers(s.inZone("alias"), dns.TypeA, s.inZone("web"), ip)
	}},
	Case{Name: "a pod reaches a Service by its short names, even if that leads back to it", Covers: "DNS-4 EP-4",
		Run: func(s *Space) {
			address := s.service("web", "")
			s.gatedServer("a")
			s.setGate("a", true)
			s.answeredBy(address, "a")
			s.Match("resolv.conf", s.Exec("a", "", "cat /etc/resolv.conf"),
				"search "+s.Namespace+`\.svc\.cluster\.local svc\.cluster\.local cluster\.local.*options ndots:5`)
			s.nameServerOf("a").answers(s.inZone("web"), dns.TypeA, strings.TrimSuffix(address, ":80"))
			Equal(s, "the answers", s.Exec("a", "", "wget -qO- http://web/ http://web."+s.Namespace+"/"), "a\na\n")
		}},
)
