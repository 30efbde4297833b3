package ingress

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
)

const (
	basicAuth     = "nginx.ingress.kubernetes.io/auth-type"
	serverSnippet = "nginx.ingress.kubernetes.io/server-snippet"
)

// object makes an Ingress from "HOST PATH TYPE SERVICE", with each annotation set to "true".
func object(rule string, annotations ...string) *networkingv1.Ingress {
	fields := strings.Split(rule, " ")
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Name: rule}}
	for _, key := range annotations {
		metav1.SetMetaDataAnnotation(&ingress.ObjectMeta, key, "true")
	}
	path := networkingv1.HTTPIngressPath{Path: fields[1], PathType: new(networkingv1.PathType(fields[2]))}
	path.Backend.Service = &networkingv1.IngressServiceBackend{Name: fields[3]}
	path.Backend.Service.Port.Number = 80
	ingress.Spec.Rules = []networkingv1.IngressRule{{Host: fields[0]}}
	ingress.Spec.Rules[0].HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{path}}
	return ingress
}

// serve returns a function that sends a request's target as written, and gives the status or what the pod got.
func serve(t *testing.T, objects ...*networkingv1.Ingress) func(host, target string, header ...string) string {
	return (&site{}).start(t, objects...).get
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const spellingsOfAdmin = `/admin /admin/ //admin/ ///admin /./admin /x/../admin /x//../admin /../admin /%61dmin
/%2fadmin /admin%2f /admin%2Fx /x/%2e%2e/admin /x/..%2fadmin /%2561dmin /x/%252e%252e/admin /\admin /admin\x
/x\..\admin /x%5c..%5cadmin /admin;a=b /admin;/x /;/admin /x/..;/admin /admin;/x\..\..\y /admin%00.png /admin%20
/admin%09/x http://shop.test/admin http://shop.test//admin http:admin http:http://shop.test/admin`

func TestNoSpellingOfAPathGetsPastItsRule(t *testing.T) {
	for name, admin := range map[string]*networkingv1.Ingress{
		"an access rule":    object("shop.test /admin Prefix web", basicAuth),
		"a missing Service": object("shop.test /admin Prefix nobody"),
	} {
		get := serve(t, object("shop.test / Prefix web"), object(" / Prefix web"), admin)
		for target := range strings.FieldsSeq(spellingsOfAdmin) {
			if got := get("shop.test", target); got != "503" && got != "400" {
				t.Errorf("with %s on /admin, %s gives %s", name, target, got)
			}
		}
		for _, host := range []string{"SHOP.test", "shop.test.", "shop.test..:80", "shop.test:", "shop.test:x:y"} {
			if got := get(host, "/admin"); got != "503" {
				t.Errorf("with %s on /admin, the host %s gives %s", name, host, got)
			}
		}
	}
}

func TestOrdinaryPathsReachThePodAsSent(t *testing.T) {
	get := serve(t, object("shop.test / Prefix web"), object("shop.test /admin Prefix web", basicAuth),
		object("shop.test /login Prefix gate"))
	for target := range strings.FieldsSeq(`/a%2Fb /a%20b /100%25 /caf%C3%A9 /a;jsessionid=1 /fetch/https://x/y
		/a%5Cb /a..b/.c /administrator /login/a;b /x?next=/admin/../;`) {
		if got := get("shop.test", target); got != target {
			t.Errorf("%s gives %s", target, got)
		}
	}
	for target, want := range map[string]string{"//x/admin": "/x/admin", "/admin/../x": "/x", "/login;x": "400"} {
		if got := get("shop.test", target); got != want {
			t.Errorf("%s gives %s, want %s", target, got, want)
		}
	}
	if got := get("shop.test", "/", "Connection: upgrade\r\nUpgrade: h2c\r\n"); got != "/" {
		t.Errorf("the pod was offered a tunnel: %s", got)
	}
}

func TestWhatAnAccessRuleCloses(t *testing.T) {
	const pattern = " ImplementationSpecific web"
	for _, tt := range []struct {
		guard        *networkingv1.Ingress
		closed, open string
	}{
		{object("shop.test /admin Prefix web", basicAuth), "/admin/x /ADMIN", "/ /admin/health"},
		{object("shop.test / Prefix web", basicAuth), "/ /x", "/admin/health"},
		{object("shop.test /admin Exact web", basicAuth), "/admin /admin/", "/admin/x"},
		{object("shop.test /admin Prefix guarded"), "/admin", "/"},
		{object("shop.test /admin Prefix web", serverSnippet), "/ /admin /admin/health", ""},
		{object("shop.test /admin Prefix web", serverSnippet, support.IgnoreAccessRules), "", "/ /admin"},
		{object("*.test /admin Prefix web", basicAuth), "/admin", "/"},
		{object("*.test / Prefix web", basicAuth), "", "/ /admin"},
		{object(" /admin Prefix web", basicAuth), "/admin", "/"},
		{object("other.test /admin Prefix web", serverSnippet), "", "/admin"},
		{object("shop.test /(admin|ops)(/|$)(.*)"+pattern, basicAuth), "/admin /ops/x", "/ /opsy"},
		{object("shop.test /*/edit"+pattern, basicAuth), "/page/edit", "/page"},
		{object("shop.test /api/(?!public)"+pattern, basicAuth), "/api/x", "/"},
		{object("shop.test /user/{id:[0-9]+}"+pattern, basicAuth), "/user/7", "/"},
	} {
		get := serve(t, object("shop.test / Prefix web"), object("shop.test /admin/health Exact web"), tt.guard)
		for target := range strings.FieldsSeq(tt.closed) {
			if got := get("shop.test", target); got != "503" {
				t.Errorf("%s %v: %s gives %s, want 503", tt.guard.Name, tt.guard.Annotations, target, got)
			}
		}
		for target := range strings.FieldsSeq(tt.open) {
			if got := get("shop.test", target); got != target {
				t.Errorf("%s %v: %s gives %s, want it served", tt.guard.Name, tt.guard.Annotations, target, got)
			}
		}
	}
}

func TestAnIngressIsToldOfAGuardedService(t *testing.T) {
	cluster := Cluster{Service: func(_, name string) (*corev1.Service, bool) {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if name == "guarded" {
			service.Annotations = map[string]string{basicAuth: "basic"}
		}
		return service, true
	}}
	asDefault := object("a / Prefix web")
	asDefault.Spec.DefaultBackend = &object("a / Prefix guarded").Spec.Rules[0].HTTP.Paths[0].Backend
	for ingress, want := range map[*networkingv1.Ingress]int{
		object("a / Prefix guarded"): 1, asDefault: 1, object("a / Prefix web"): 0,
		object("a / Prefix guarded", support.IgnoreAccessRules): 0,
	} {
		if got := cluster.ServiceProblems(ingress); len(got) != want {
			t.Errorf("%s has the problems %v, want %d", ingress.Name, got, want)
		}
	}
}
