package network

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
)

func (f *fixture) awaitGateway(name, want string) *gatewayv1.Gateway {
	f.Helper()
	var latest *gatewayv1.Gateway
	f.await("the Gateway", want, func() (state string) {
		latest, _ = f.reg.Gateways.Get("default", name)
		for _, condition := range latest.Status.Conditions {
			state += fmt.Sprint(condition.Status, " ")
		}
		return state + latest.Annotations[hostaddr.Annotation]
	})
	return latest
}

func TestGatewaysShareTheHostsPortsWithTheIngress(t *testing.T) {
	config := Config{Settings: Settings{GatewayCertificateDir: t.TempDir()}}
	f := newFixture(t, config)
	busy := netnstest.Listen(t, f.host, "127.0.0.1:9000")
	const plain, secure, own = "127.0.0.1:80", "127.0.0.1:443", "127.0.0.1:19000"
	data, roots := newCertificate("shop.test")
	must(f.reg.Secrets.Create(&corev1.Secret{ObjectMeta: meta("shop"), Data: data}))
	must(f.reg.Gateways.Create(&gatewayv1.Gateway{ObjectMeta: meta("edge"), Spec: decode[gatewayv1.GatewaySpec](`
gatewayClassName: evenkeel
listeners:
- {name: http, port: 80, protocol: HTTP}
- {name: other, port: 9000, protocol: HTTP}
- {name: https, port: 443, protocol: HTTPS, hostname: shop.test, tls: {certificateRefs: [{name: shop}]}}`)}))
	must(f.reg.HTTPRoutes.Create(&gatewayv1.HTTPRoute{ObjectMeta: meta("shop"), Spec: decode[gatewayv1.HTTPRouteSpec](`
parentRefs: [{name: edge}]
hostnames: [shop.test, both.test]
rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: moved.test}}]}]`)}))
	const ports = "True True True 80=127.0.0.1:80,443=127.0.0.1:443,9000=" + own
	address := gatewayapi.AddressOf(f.awaitGateway("edge", ports))
	f.expectPage(plain, "http://both.test/", nil, "HTTP/1.1 302 http://moved.test/")

	must(f.reg.Ingresses.Create(&networkingv1.Ingress{ObjectMeta: meta("old"), Spec: decode[networkingv1.IngressSpec](`
defaultBackend: {service: {name: missing, port: {number: 80}}}
rules: [{host: both.test}]`)}))
	expectServed := func() {
		f.expectPage(plain, "http://both.test/", nil, "HTTP/1.1 503")
		f.expectPage(plain, "http://unnamed.test/", nil, "HTTP/1.1 503")
		f.expectPage(plain, "http://shop.test/", nil, "HTTP/1.1 302")
		f.expectPage(own, "http://both.test/", nil, "HTTP/1.1 302")
		f.expectPage(secure, "https://shop.test/a", roots, "HTTP/2.0 302 https://moved.test/a")
		must(dialFrom(nil, "tcp", address.String()+":80")).Close()
	}
	expectServed()

	// A restart keeps the addresses, and the last good certificate.
	must(f.reg.Secrets.Update("default", "shop", func(secret *corev1.Secret) error {
		secret.Data[corev1.TLSCertKey] = []byte("damaged")
		return nil
	}))
	f.stop()
	busy.Close()
	f.start(config)
	expectServed()

	f.check(f.reg.GatewayClasses.Delete("", "evenkeel", metav1.DeleteOptions{}))
	f.awaitGateway("edge", "Unknown Unknown ")
	f.expectPage(plain, "http://shop.test/", nil, "HTTP/1.1 503")
	if conn, err := dialFrom(nil, "tcp", address.String()+":80"); err == nil {
		conn.Close()
		t.Error("the Gateway's address is still served")
	}
	f.await("the route's parents", "0", func() string {
		route, _ := f.reg.HTTPRoutes.Get("default", "shop")
		return fmt.Sprint(len(route.Status.Parents))
	})
}
