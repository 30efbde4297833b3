package clusterdns

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func newServer() *Server {
	zone := NewZone()
	add := func(name string, spec corev1.ServiceSpec, endpoints ...discoveryv1.Endpoint) {
		spec.Ports = []corev1.ServicePort{{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP}}
		meta := metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name},
		}
		zone.SetService(nil, &corev1.Service{ObjectMeta: meta, Spec: spec})
		zone.SetSlice(nil,
			&discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4, Endpoints: endpoints,
				Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}}})
	}
	headless := corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}
	add("web", corev1.ServiceSpec{ClusterIP: "10.96.1.2"})
	add("empty", headless)
	add("db", headless,
		discoveryv1.Endpoint{Addresses: []string{"10.244.0.5"}, Hostname: new("db-0")},
		discoveryv1.Endpoint{Addresses: []string{"10.244.0.6"}},
		discoveryv1.Endpoint{
			Addresses:  []string{"10.244.0.7"},
			Hostname:   new("db-2"),
			Conditions: discoveryv1.EndpointConditions{Ready: new(false)},
		})
	var many []discoveryv1.Endpoint
	for i := range 200 {
		many = append(many, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.244.1.", i)}})
	}
	add("many", headless, many...)
	for name, target := range map[string]string{
		"alias": "web.shop.svc.cluster.local", "away": "db.example", "loop": "loop.shop.svc.cluster.local",
	} {
		add(name, corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target})
	}
	return &Server{Zone: zone}
}

// ask takes "TYPE name" and gives the code and the sorted answers. In both, @ is the namespace's suffix.
func ask(ctx context.Context, s *Server, question string) string {
	const suffix = ".shop.svc.cluster.local."
	kind, name, _ := strings.Cut(strings.ReplaceAll(question, "@", suffix), " ")
	reply := s.Answer(ctx, new(dns.Msg).SetQuestion(name, dns.StringToType[kind]))
	var answers []string
	for _, record := range reply.Answer {
		answers = append(answers,
			strings.ReplaceAll(strings.TrimPrefix(record.String(), record.Header().String()), suffix, "@"))
	}
	slices.Sort(answers)
	return strings.TrimSpace(dns.RcodeToString[reply.Rcode] + " " + strings.Join(answers, ", "))
}

func TestClusterNames(t *testing.T) {
	server := newServer()
	for question, want := range map[string]string{
		"A web@":                               "NOERROR 10.96.1.2",
		"A WeB.Shop.svc.CLUSTER.local.":        "NOERROR 10.96.1.2",
		"AAAA web@":                            "NOERROR",
		"A absent@":                            "NXDOMAIN",
		"A web.shop@":                          "NXDOMAIN",
		"A web.shop.cluster.local.":            "NXDOMAIN",
		"A example.svc.cluster.local.":         "NXDOMAIN",
		"A shop.svc.cluster.local.":            "NOERROR",
		"A db@":                                "NOERROR 10.244.0.5, 10.244.0.6",
		"A db-0.db@":                           "NOERROR 10.244.0.5",
		"A 10-244-0-6.db@":                     "NOERROR 10.244.0.6",
		"A db-2.db@":                           "NXDOMAIN",
		"A empty@":                             "NXDOMAIN",
		"A 10-244-0-9.shop.pod.cluster.local.": "NOERROR 10.244.0.9",
		"SRV _http._tcp.web@":                  "NOERROR 0 100 80 web@",
		"SRV _http._udp.web@":                  "NXDOMAIN",
		"SRV _http._tcp.db@":                   "NOERROR 0 100 8080 10-244-0-6.db@, 0 100 8080 db-0.db@",
		"SRV db@":                              "NOERROR 0 100 8080 10-244-0-6.db@, 0 100 8080 db-0.db@",
		"PTR 2.1.96.10.in-addr.arpa.":          "NOERROR web@",
		"PTR 5.0.244.10.in-addr.arpa.":         "NOERROR db-0.db@",
		"PTR 9.0.244.10.in-addr.arpa.":         "NXDOMAIN",
		"A alias@":                             "NOERROR 10.96.1.2, web@",
		"CNAME alias@":                         "NOERROR web@",
		"A away@":                              "NOERROR db.example.",
		"A loop@":                              "SERVFAIL",
		"A db.example.":                        "NXDOMAIN",
	} {
		if got := ask(t.Context(), server, question); got != want {
			t.Errorf("%s: got %q, want %q", question, got, want)
		}
	}
}

// serve runs server on loopback and returns its address for each network.
func serve(t *testing.T, server *Server) map[string]string {
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Must(t, err)
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	stopped := make(chan error)
	go func() { stopped <- server.Run(t.Context(), udp, tcp) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return map[string]string{"udp": udp.LocalAddr().String(), "tcp": tcp.Addr().String()}
}

func TestOutsideNamesGoToTheHostsResolvers(t *testing.T) {
	resolvConf := filepath.Join(t.TempDir(), "resolv.conf")
	testkit.Must(t, os.WriteFile(resolvConf, []byte("nameserver 192.0.2.1\nnameserver 192.0.2.2\n"), 0o600))
	// The second resolver is another cluster's server; the first cannot be reached.
	upstream := serve(t, newServer())
	var networks []string
	outside := NewOutside(resolvConf, func(_ context.Context, network, address string) (net.Conn, error) {
		if address != "192.0.2.2:53" {
			return nil, net.ErrClosed
		}
		networks = append(networks, network)
		return net.Dial(network, upstream[network])
	})
	reply := new(dns.Msg)
	outside.resolve(t.Context(), reply, "many.shop.svc.cluster.local.", dns.TypeA)
	if len(reply.Answer) != 200 || !slices.Equal(networks, []string{"udp", "tcp"}) {
		t.Errorf("got %d answers over %v, want 200 over TCP after a truncated reply", len(reply.Answer), networks)
	}

	networks = nil
	server := &Server{Zone: NewZone(), Outside: outside}
	if got := ask(t.Context(), server, "A web@"); got != "NXDOMAIN" || len(networks) > 0 {
		t.Errorf("a cluster name gave %q, and was forwarded %d times", got, len(networks))
	}
	if got := ask(t.Context(), server, "A absent.example."); got != "NXDOMAIN" || len(networks) != 1 {
		t.Errorf("an outside name gave %q, and was forwarded %d times", got, len(networks))
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add("_http._tcp.db.shop.svc.cluster.local.", dns.TypeSRV)
	f.Add("5.0.244.10.in-addr.arpa.", dns.TypePTR)
	f.Add(`a\.b.cluster.local.`, dns.TypeANY)
	server := newServer()
	f.Fuzz(func(t *testing.T, name string, kind uint16) {
		query := new(dns.Msg)
		if wire, err := new(dns.Msg).SetQuestion(name, kind).Pack(); err != nil || query.Unpack(wire) != nil {
			return
		}
		if _, err := server.Answer(t.Context(), query).Pack(); err != nil {
			t.Errorf("the reply cannot be sent: %v", err)
		}
	})
}
