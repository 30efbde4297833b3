package network

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
)

func (f *fixture) shopIngress(annotations map[string]string) {
	f.endpoints(f.service("web", `ports: [{port: 80}]`), f.pod("web-pod").addr)
	object := &networkingv1.Ingress{ObjectMeta: meta("shop"), Spec: decode[networkingv1.IngressSpec](
		`{defaultBackend: {service: {name: web, port: {number: 80}}}, tls: [{hosts: [secure.test]}]}`)}
	object.Annotations = annotations
	must(f.reg.Ingresses.Create(object))
}

func TestAPinnedPortNeverMoves(t *testing.T) {
	f := newFixture(t, Config{})
	f.stop()
	busy := netnstest.Listen(t, f.host, "127.0.0.1:9443")
	f.start(Config{Settings: Settings{HTTPPort: 9080, HTTPSPort: 9443}})
	if err := f.network.ClaimPinnedPorts(t.Context()); !strings.HasPrefix(fmt.Sprint(err), "--https-port 9443: ") {
		t.Errorf("claiming a busy port gives %v", err)
	}
	f.endpoints(f.service("rival", `{type: LoadBalancer, ports: [{port: 9080}]}`), f.pod("rival-pod").addr)
	f.shopIngress(nil)
	f.expectEvent("ListenFailed")
	f.expect(f.host, "tcp", "127.0.0.1:19080", "rival-pod")
	f.expect(f.host, "tcp", "127.0.0.1:8443", refused)

	busy.Close()
	f.expectPage("127.0.0.1:9443", "https://secure.test/", nil, "x509")
	f.expectPage("127.0.0.1:9080", "http://secure.test:9080/", nil, "308 https://secure.test:9443/")
	f.expectPage("127.0.0.1:9080", "http://secure.test/", nil, "308 https://secure.test/")
}

func TestAccessRulesFollowTheirSecretAndFindTheirService(t *testing.T) {
	log := filepath.Join(t.TempDir(), "access.log")
	trusted := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	f := newFixture(t, Config{Settings: Settings{AccessLog: log, TrustedProxies: trusted}})
	f.shopIngress(map[string]string{
		nginx.Prefix + "auth-type": "basic", nginx.Prefix + "auth-secret": "users",
		nginx.Prefix + "auth-url": "http://login/check", nginx.Prefix + "satisfy": "any",
	})
	f.expectProblems("shop", `Secret "users", which does not exist`)
	f.expectPage("127.0.0.1:80", "http://shop.test/", nil, "HTTP/1.1 503")
	must(f.reg.Secrets.Create(&corev1.Secret{
		ObjectMeta: meta("users"), Data: map[string][]byte{"auth": []byte("ann:{PLAIN}secret")},
	}))
	f.expectPage("127.0.0.1:80", "http://shop.test/", nil, "HTTP/1.1 500")
	f.endpoints(f.service("login", `ports: [{port: 80}]`), f.pod("login-pod").addr)
	f.expectPage("127.0.0.1:80", "http://shop.test/page", nil, "200 web-pod")
	f.stop()
	lines := string(must(os.ReadFile(log)))
	if !strings.Contains(lines, `"path":"/page","protocol":"HTTP/1.1","status":200`) {
		t.Errorf("the access log is\n%s", lines)
	}
}
