package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
)

// expectPage asks the host's address for url, trusting only roots.
func (f *fixture) expectPage(address, url string, roots *x509.CertPool, want string) {
	f.Helper()
	transport := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return dialFrom(f.host, "tcp", address)
		}}
	f.await(url, want, func() string {
		defer transport.CloseIdleConnections()
		request := must(http.NewRequest(http.MethodGet, url, nil))
		request.Header.Set("X-Forwarded-For", "a claim")
		resp, err := transport.RoundTrip(request)
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		return fmt.Sprint(resp.Proto, " ", resp.StatusCode,
			" ", resp.Header.Get("Location"), string(must(io.ReadAll(resp.Body))))
	})
}

func newCertificate(host string) (map[string][]byte, *x509.CertPool) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	return must(map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
		err), must(cert.NewPoolFromBytes(certificate))
}

func TestIngressFromFirstRuleToRenewedCertificate(t *testing.T) {
	f := newFixture(t, Config{})
	netnstest.Listen(t, f.host, "127.0.0.1:443")
	const plain, secure = "127.0.0.1:80", "127.0.0.1:8443"
	object := &networkingv1.Ingress{ObjectMeta: meta("shop"), Spec: decode[networkingv1.IngressSpec](`
ingressClassName: nginx
tls: [{hosts: [shop.test], secretName: shop}]
rules:
- {host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
- {host: plain.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}}`)}
	object.Annotations = map[string]string{"nginx.ingress.kubernetes.io/affinity": "cookie"}
	must(f.reg.Ingresses.Create(object))
	f.expectEvent("affinity")
	f.expectEvent(`Service "web" does not exist`)
	f.expectEvent(`Secret "shop" does not exist`)
	f.expectPage(plain, "http://plain.test/", nil, "HTTP/1.1 503")
	f.expectPage(plain, "http://other.test/", nil, "HTTP/1.1 404")
	f.await("the annotation", "80=127.0.0.1:80,443=127.0.0.1:8443", func() string {
		latest, _ := f.reg.Ingresses.Get("default", "shop")
		return latest.Annotations[hostaddr.Annotation]
	})

	web := f.pod("web-pod")
	f.endpoints(f.service("web", `ports: [{name: http, port: 80}]`), web.addr)
	f.expectPage(plain, "http://plain.test/forwarded", nil, "200 web-pod 127.0.0.1 plain.test http 80")
	f.expectPage(plain, "http://shop.test/a?b", nil, "308 https://shop.test:8443/a?b")
	f.expect(web.ns, "tcp", "10.244.0.1:80", "no rule matches")

	data, roots := newCertificate("shop.test")
	f.expectPage(secure, "https://shop.test/", roots, "x509")
	must(f.reg.Secrets.Create(&corev1.Secret{ObjectMeta: meta("shop"), Type: corev1.SecretTypeTLS, Data: data}))
	f.expectPage(secure, "https://shop.test:8443/forwarded", roots,
		"HTTP/2.0 200 web-pod 127.0.0.1 shop.test:8443 https 8443")
	data, roots = newCertificate("shop.test")
	must(f.reg.Secrets.Update("default", "shop", func(s *corev1.Secret) error { s.Data = data; return nil }))
	f.expectPage(secure, "https://shop.test/", roots, "HTTP/2.0 200 web-pod")

	must(f.reg.IngressClasses.Create(&networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: "nginx"},
		Spec: networkingv1.IngressClassSpec{Controller: "example.test/other"}}))
	f.expect(f.host, "tcp", plain, refused)
	f.await("the status to be given up", "0 addresses", func() string {
		latest, _ := f.reg.Ingresses.Get("default", "shop")
		return fmt.Sprint(len(latest.Status.LoadBalancer.Ingress), " addresses")
	})
}

func (f *fixture) expectProblems(name, want string) {
	f.Helper()
	f.await("the problems of "+name, want, func() string {
		latest, _ := f.reg.Ingresses.Get("default", name)
		return fmt.Sprint("problems: ", support.ProblemsOf(latest))
	})
}

func TestAnIngressIsServedOnlyOnceItsClassAndAccessRulesAreSettled(t *testing.T) {
	f := newFixture(t, Config{})
	f.endpoints(f.service("web", `ports: [{port: 80}]`), f.pod("web-pod").addr)
	object := &networkingv1.Ingress{ObjectMeta: meta("admin"), Spec: decode[networkingv1.IngressSpec](
		`{ingressClassName: nginx-internal, defaultBackend: {service: {name: web, port: {number: 80}}}}`)}
	object.Annotations = map[string]string{"nginx.ingress.kubernetes.io/auth-type": "basic"}
	must(f.reg.Ingresses.Create(object))
	if warnings := f.network.Warnings(object); len(warnings) != 1 {
		t.Errorf("the warnings are %q, want one about the class", warnings)
	}
	f.expectProblems("admin", support.ClassNotServed)
	f.expectEvent(support.ClassNotServed)
	f.expectPage("127.0.0.1:80", "http://any.test/", nil, "HTTP/1.1 404")

	f.stop()
	f.start(Config{Settings: Settings{ServeEveryIngress: true}})
	f.expectPage("127.0.0.1:80", "http://any.test/", nil, "200 web-pod")
	f.stop()
	f.start(Config{})

	must(f.reg.IngressClasses.Create(&networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: "nginx-internal"},
		Spec: networkingv1.IngressClassSpec{Controller: "evenkeel/ingress"}}))
	f.expectProblems("admin", support.AccessRuleNotEnforced)
	f.expectEvent(support.AccessRuleNotEnforced)
	f.expectPage("127.0.0.1:80", "http://any.test/", nil, "503 this path is closed")

	must(f.reg.Ingresses.Update("default", "admin", func(latest *networkingv1.Ingress) error {
		latest.Annotations[support.IgnoreAccessRules] = "true"
		return nil
	}))
	f.expectPage("127.0.0.1:80", "http://any.test/", nil, "200 web-pod")
	f.expectProblems("admin", "problems: []")
}
