package ingress

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/server/network/access"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// site is an Ingress before one pod. Every Service but "nobody" leads there, and "guarded" has an access rule of its
// own. Its client is a trusted proxy, so X-Forwarded-For says who asks.
type site struct {
	// pod defaults to one that answers with the request's target.
	pod http.HandlerFunc
	// auth gets whatever is sent to an auth-url.
	auth      http.HandlerFunc
	secrets   map[string]map[string][]byte
	headers   map[string]string // of any ConfigMap
	throwaway bool
	routing   router.Config

	ingress  *Ingress
	problems string
	connect  func() net.Conn
}

// with sets ingress-nginx's annotations, given as NAME=VALUE.
func with(ingress *networkingv1.Ingress, annotations ...string) *networkingv1.Ingress {
	for _, annotation := range annotations {
		name, value, _ := strings.Cut(annotation, "=")
		metav1.SetMetaDataAnnotation(&ingress.ObjectMeta, nginx.Prefix+name, value)
	}
	return ingress
}

func (s *site) start(t *testing.T, objects ...*networkingv1.Ingress) *site {
	if s.pod == nil {
		s.pod = func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI, r.Header.Get("Upgrade")) }
	}
	pod := httptest.NewServer(s.pod)
	t.Cleanup(pod.Close)
	toPod := proxy.New(proxy.Config{Dial: func(context.Context, string, netip.AddrPort) (net.Conn, error) {
		return net.Dial("tcp", pod.Listener.Addr().String())
	}})
	t.Cleanup(toPod.Close)
	s.routing.Proxy, s.routing.TrustedProxies = toPod, router.Networks{netip.MustParsePrefix("127.0.0.1/32")}
	s.ingress = New(router.New(s.routing), "")
	for _, problem := range must(s.ingress.Update(objects, s.cluster(t))) {
		s.problems += problem.Reason + ": " + problem.Message + "\n"
	}

	server := toPod.NewHTTPServer()
	front := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { front.Close(); server.Close(t.Context()) })
	s.connect = func() net.Conn {
		conn := must(net.Dial("tcp", front.Addr().String()))
		server.Serve(t.Context(), must(front.AcceptTCP()), nil, s.ingress.Handler(nil), func() {})
		return conn
	}
	return s
}

func (s *site) cluster(t *testing.T) Cluster {
	auth := httptest.NewServer(s.auth)
	t.Cleanup(auth.Close)
	transports := access.NewTransports(func(_ context.Context, _, address string) (net.Conn, error) {
		if strings.HasPrefix(address, "down.") {
			return nil, net.ErrClosed
		}
		return net.Dial("tcp", auth.Listener.Addr().String())
	})
	t.Cleanup(transports.Close)
	routes := route.NewTable(route.Config{})
	return Cluster{
		Routes: routes, AuthTransports: transports, ServeEverything: s.throwaway,
		Secret: func(_, name string) (*corev1.Secret, bool) {
			return &corev1.Secret{Data: s.secrets[name]}, s.secrets[name] != nil
		},
		ConfigMap: func(_, _ string) (*corev1.ConfigMap, bool) {
			return &corev1.ConfigMap{Data: s.headers}, s.headers != nil
		},
		Service: func(_, name string) (*corev1.Service, bool) { return addService(routes, name), name != "nobody" },
	}
}

func addService(routes *route.Table, name string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}}
	service.Spec.Ports = []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}
	if name == "guarded" {
		service.Annotations = map[string]string{"konghq.com/plugins": "key-auth"}
	}
	routes.SetService(nil, service)
	routes.SetSlice(nil, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(80))}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.244.0.2"}}},
	})
	return service
}

// send writes a request as it is. It gives the body of a 200, and otherwise the status with any Location.
func (s *site) send(request string) (string, http.Header) {
	conn := s.connect()
	defer conn.Close()
	fmt.Fprint(conn, request)
	resp := must(http.ReadResponse(bufio.NewReader(conn), nil))
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Location"))), resp.Header
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return string(body) + " (cut short)", resp.Header
	}
	return string(body), resp.Header
}

func requestFor(host, target string, header ...string) string {
	request := fmt.Sprintf("GET %s HTTP/1.1\r\nHost: %s\r\n", target, host)
	for _, line := range header {
		request += strings.TrimSpace(line) + "\r\n"
	}
	return request + "\r\n"
}

func (s *site) get(host, target string, header ...string) string {
	answer, _ := s.send(requestFor(host, target, header...))
	return answer
}

// expect asks shop.test for each target.
func (s *site) expect(t *testing.T, answers map[string]string, header ...string) {
	t.Helper()
	for target, want := range answers {
		if got := s.get("shop.test", target, header...); got != want {
			t.Errorf("%s with %q gives %q, want %q", target, header, got, want)
		}
	}
}
