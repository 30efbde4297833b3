package ingress

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// shares names the Services that may get a request, with their weights.
func (s *site) shares(header ...string) (shares string) {
	r := httptest.NewRequest(http.MethodGet, "http://shop.test/", nil)
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	for _, backend := range s.ingress.Table().Find(r).Backends {
		shares += fmt.Sprintf("%s*%d ", backend.Port.Service.Name, backend.Weight)
	}
	return strings.TrimSpace(shares)
}

func TestACanaryGetsOnlyItsShare(t *testing.T) {
	s := (&site{}).start(t,
		with(object("shop.test / Prefix next"),
			"canary=true", "canary-weight=10", "canary-by-header=Beta", "canary-by-cookie=beta"),
		with(object("shop.test / Prefix web"), "whitelist-source-range=192.0.2.1"))
	for header, want := range map[string]string{
		"Beta: maybe": "web*90 next*10", "Beta: always": "next*1", "Beta: never": "web*1",
		"Cookie: a=b; beta=always": "next*1", "Cookie: nobeta=always": "web*90 next*10",
	} {
		if got := s.shares(header); got != want {
			t.Errorf("%s goes to %s, want %s", header, got, want)
		}
		s.expect(t, map[string]string{"/": "403"}, header)
	}
}

func TestACanaryThatCannotBeHonouredGetsNothing(t *testing.T) {
	canary := with(object("shop.test / Prefix next"), "canary=true", "canary-weight=50")
	alone := (&site{}).start(t, canary)
	alone.expect(t, map[string]string{"/": "404"})
	stricter := (&site{}).start(t, with(canary, "whitelist-source-range=192.0.2.1"), object("shop.test / Prefix web"))
	if got := stricter.shares(); got != "web*1" {
		t.Errorf("a canary with an access rule of its own gives %s", got)
	}
	if !strings.Contains(alone.problems, "no other Ingress") || !strings.Contains(stricter.problems, "differ") {
		t.Errorf("the problems are %q and %q", alone.problems, stricter.problems)
	}
}

func TestAnIngressForHTTPSAloneIsNotServedInTheClear(t *testing.T) {
	const entryPoints = "traefik.ingress.kubernetes.io/router.entrypoints"
	for value, want := range map[string]string{"websecure": "308 https://shop.test/", "web,websecure": "/"} {
		ingress := object("shop.test / Prefix web")
		ingress.Annotations = map[string]string{entryPoints: value}
		(&site{}).start(t, ingress).expect(t, map[string]string{"/": want})
	}
}

func TestThePodGetsTheAnnotationsHeadersAndNoClaimsOfTheClient(t *testing.T) {
	s := &site{pod: func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, r.Header["X-Forwarded-Prefix"], strings.Contains(fmt.Sprint(r.Header), "forged"))
	}}
	s.start(t, with(object("shop.test / Prefix web"), "upstream-vhost=inner.test", "x-forwarded-prefix=/shop"),
		with(object("shop.test /tls Prefix web"), "backend-protocol=https"))
	s.expect(t, map[string]string{"/": "inner.test[/shop] false"},
		"X-Forwarded-Scheme: forged", "X-Forwarded-Ssl: forged", "X_Forwarded_For: forged", "X-Real_IP: forged")
	secure := s.ingress.Table().Find(httptest.NewRequest(http.MethodGet, "http://shop.test/tls", nil))
	if secure.Backends[0].Protocol != proxy.HTTPS {
		t.Error("backend-protocol is not honoured")
	}
}
