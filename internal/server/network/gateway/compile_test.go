package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

const (
	plainListener = `{name: http, port: 80, protocol: HTTP}`
	edge          = `Gateway edge spec: {gatewayClassName: evenkeel, listeners: [` + plainListener + `]}`
	extension     = `filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: Auth, name: a}}]`
)

// inputOf reads objects written as "KIND NAME fields". Every Service exists but "missing", and so does every Secret.
func inputOf(t *testing.T, objects ...string) Input {
	input := Input{
		NamespaceLabels: func(string) labels.Set { return nil },
		Port: func(service types.NamespacedName, _ string) *route.Port {
			return &route.Port{Service: service}
		},
		Service: func(namespace, name string) (*corev1.Service, bool) {
			return &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
				Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}},
			}, name != "missing"
		},
		Certificate: func(secret types.NamespacedName) (*tls.Certificate, error) {
			if secret.Name == "missing" {
				return nil, errors.New("does not exist")
			}
			return &tls.Certificate{}, nil
		},
	}
	for _, text := range append(objects, `GatewayClass evenkeel spec: {controllerName: evenkeel/gateway}`) {
		words := strings.SplitN(text, " ", 3)
		object := kube.KindNamed(words[0]).New()
		testkit.Must(t, yaml.UnmarshalStrict([]byte("{"+words[2]+"}"), object))
		object.SetName(words[1])
		object.SetNamespace("default")
		defaults.Apply(object)
		switch object := object.(type) {
		case *gatewayv1.GatewayClass:
			input.Classes = append(input.Classes, object)
		case *gatewayv1.Gateway:
			input.Gateways = append(input.Gateways, object)
		default:
			input.Routes = append(input.Routes, gatewayapi.RouteOf(object))
		}
	}
	return input
}

func httpRoute(name string, rules ...string) string {
	return fmt.Sprintf(`HTTPRoute %s spec: {parentRefs: [{name: edge}], rules: [{%s}]}`,
		name, strings.Join(rules, "}, {"))
}

func to(service string) string { return `backendRefs: [{name: ` + service + `, port: 80}]` }

// outcome names what takes a request such as "GET a.test/path Header=value".
func outcome(port *Port, request string) string {
	words := strings.Fields(request)
	r := httptest.NewRequest(words[0], "http://"+words[1], nil)
	for _, header := range words[2:] {
		name, value, _ := strings.Cut(header, "=")
		r.Header.Add(name, value)
	}
	l := port.listenerFor(r.Host)
	if l == nil {
		return "no listener"
	}
	rule := l.table.Find(r)
	switch {
	case rule == nil:
		return "no rule"
	case rule.Closed:
		return "closed"
	case rule.Redirect != nil:
		return "redirect"
	}
	var shares []string
	for _, backend := range rule.Backends {
		name := fmt.Sprint(backend.Status)
		if backend.Port != nil {
			name = backend.Port.Service.Name
		}
		shares = append(shares, strings.TrimSuffix(fmt.Sprint(name, "*", backend.Weight), "*1"))
	}
	return strings.Join(shares, " ")
}

func expectOutcomes(t *testing.T, port *Port, outcomes map[string]string) {
	t.Helper()
	for request, want := range outcomes {
		if got := outcome(port, request); got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestTheMostSpecificMatchWins(t *testing.T) {
	plan := Compile(inputOf(t, edge,
		httpRoute("a", to("rest"), `matches: [{path: {value: /api}}], `+to("api")),
		httpRoute("b", to("shadowed"),
			`matches: [{path: {type: Exact, value: /api}}], `+to("exact"),
			`matches: [{path: {type: RegularExpression, value: '/api/\d+'}}], `+to("numbered"),
			`matches: [{path: {value: /api}, queryParams: [{name: v, value: "2"}]}], `+to("query"),
			`matches: [{path: {value: /api}, headers: [{name: Team, value: x}]}], `+to("header"),
			`matches: [{path: {value: /api}, method: POST}], `+to("method"),
			`matches: [{path: {value: /split}}], `+
				`backendRefs: [{name: a, port: 80, weight: 9}, {name: missing, port: 80}]`),
		`GRPCRoute c spec: {parentRefs: [{name: edge}], hostnames: ["*.rpc.test"], rules: [
			{matches: [{method: {method: Get}}], `+to("any-get")+`},
			{matches: [{method: {service: shop.Cart}}], `+to("cart")+`},
			{matches: [{method: {service: shop.Cart, method: Add}}], `+to("missing")+`}]}`))
	expectOutcomes(t, plan.Host[80], map[string]string{
		"GET a.test/apiary":                 "rest",
		"GET a.test/api":                    "exact",
		"GET a.test/api/7":                  "numbered",
		"GET a.test/api/7x":                 "api",
		"GET a.test/api/x?v=2":              "query",
		"GET a.test/api/x?v=2 team=x":       "header",
		"POST a.test/api/x?v=2 team=x":      "method",
		"GET a.test/split":                  "a*9 500",
		"POST a.b.rpc.test/shop.Stock/Get":  "any-get",
		"POST a.b.rpc.test/shop.Cart/Get":   "cart",
		"POST a.b.rpc.test/shop.Cart/Add":   "503",
		"POST a.b.rpc.test/shop.Stock/List": "rest",
	})
}

func TestWhatIsNotHonouredClosesItsPaths(t *testing.T) {
	input := inputOf(t, edge, httpRoute("a", to("web"), `matches: [{path: {value: /admin}}], `+to("web")),
		httpRoute("b",
			`matches: [{path: {value: /admin}}], `+extension+`, `+to("web"),
			`matches: [{path: {type: RegularExpression, value: '/secret/(?!open).*'}}], `+to("web"),
			`matches: [{path: {value: /inner}}], backendRefs: [{name: web, port: 80, `+extension+`}]`,
			`matches: [{path: {value: /empty}}], filters: [{type: RequestRedirect}]`,
			`matches: [{path: {value: /fine}}], `+to("fine")),
		`HTTPRoute c metadata: {annotations: {konghq.com/plugins: auth}}, `+
			`spec: {parentRefs: [{name: edge}], hostnames: [kong.test], rules: [{`+to("web")+`}]}`)
	plan := Compile(input)
	expectOutcomes(t, plan.Host[80], map[string]string{
		"GET a.test/admin/x": "closed", "GET a.test/ADMIN": "closed", "GET a.test/administer": "web",
		"GET a.test/secret/x": "closed", "GET a.test/inner": "closed", "GET a.test/empty": "closed",
		"GET a.test/fine": "fine", "GET kong.test/": "closed",
	})
	for i, want := range []string{"", "PartiallyInvalid", "Accepted"} {
		if got := unusual(plan.Routes[i].Parents[0].Conditions); got != want {
			t.Errorf("route %d: the conditions that report it are %q, want %q", i, got, want)
		}
	}

	input.ServeEverything = true
	expectOutcomes(t, Compile(input).Host[80], map[string]string{"GET a.test/admin": "web", "GET kong.test/": "web"})
}

func TestAWiderExpressionDoesNotOpenAClosedPrefix(t *testing.T) {
	plan := Compile(inputOf(t, edge, httpRoute("a",
		`matches: [{path: {type: RegularExpression, value: '/.*'}}], `+to("web"),
		`matches: [{path: {value: /elsewhere}}], `+to("shadowed"),
		`matches: [{path: {value: /admin/login}}], `+to("login"),
		`matches: [{path: {value: /admin}}], `+extension+`, `+to("web"))))
	expectOutcomes(t, plan.Host[80], map[string]string{
		"GET a.test/admin/x": "closed", "GET a.test/admin/login": "login", "GET a.test/elsewhere": "web",
	})
}

func TestAPolicyClosesOnlyItsSection(t *testing.T) {
	guarding := func(section string) string {
		return `metadata: {annotations: {` + support.GuardsAnnotation + `: '[{"section": "` + section + `"}]'}}, `
	}
	plan := Compile(inputOf(t,
		`Gateway edge `+guarding("staff")+`spec: {gatewayClassName: evenkeel, listeners: [`+plainListener+`,
			{name: staff, port: 80, protocol: HTTP, hostname: staff.test}]}`,
		`HTTPRoute a `+guarding("admin")+`spec: {parentRefs: [{name: edge}], rules: [{`+to("web")+`},
			{name: admin, matches: [{path: {value: /admin}}], `+to("web")+`}]}`))
	expectOutcomes(t, plan.Host[80], map[string]string{
		"GET a.test/": "web", "GET a.test/admin": "closed", "GET staff.test/": "no rule",
	})
}

// unusual lists the conditions that report a fault.
func unusual(conditions []metav1.Condition) string {
	var found []string
	for _, c := range conditions {
		trueIsBad := c.Type == "PartiallyInvalid" || c.Type == "Conflicted"
		if trueIsBad == (c.Status == metav1.ConditionTrue) {
			found = append(found, c.Type)
		}
	}
	return strings.Join(found, " ")
}

func TestAGatewayThatMayBePrivateIsNotOpened(t *testing.T) {
	const secure = `listeners: [{name: a, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: a}]}}]`
	const plain = `listeners: [` + plainListener + `]`
	const ranges = corev1.AnnotationLoadBalancerSourceRangesKey + `: 192.0.2.0/24`
	const internal = `{networking.gke.io/load-balancer-type: Internal}`
	for _, want := range []struct{ spec, own, onHost string }{
		{secure, "web", "web"},
		{plain + `, addresses: [{value: a}]`, "no listener", "no listener"},
		{secure + `, tls: {frontend: {default: {}}}`, "no rule", "no rule"},
		{strings.Replace(secure, "tls: {", "tls: {options: {a: b}, ", 1), "no rule", "no rule"},
		{strings.Replace(secure, "443", "80", 1), "web", "no listener"},
		{plain + `, infrastructure: {parametersRef: {name: a}}`, "no listener", "no listener"},
		{plain + `, infrastructure: {annotations: ` + internal + `}`, "web", "no listener"},
		{plain + `, infrastructure: {annotations: {networking.istio.io/service-type: ClusterIP}}`, "web", "no listener"},
		{plain + `, infrastructure: {annotations: {` + ranges + `}}`, "web", "no listener"},
	} {
		gateway := `Gateway edge spec: {gatewayClassName: evenkeel, ` + want.spec + `}`
		plan := Compile(inputOf(t, gateway, httpRoute("a", to("web"))))
		number := plan.Gateways[0].Object.Spec.Listeners[0].Port
		own := outcome(plan.Gateways[0].Ports[number], "GET a.test/")
		onHost := outcome(plan.Host[number], "GET a.test/")
		if own != want.own || onHost != want.onHost {
			t.Errorf("got %s on its address and %s on the host, want %+v", own, onHost, want)
		}
	}
}

func TestOnlyAThrowawayClusterServesOtherClassesAndMissingGateways(t *testing.T) {
	input := inputOf(t, strings.Replace(edge, "evenkeel", "istio", 1), httpRoute("a", to("web")),
		`HTTPRoute b spec: {parentRefs: [{name: far, sectionName: http}],
			rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}]}`,
		`HTTPRoute c spec: {parentRefs: [{name: far, sectionName: https}], rules: [{`+to("far")+`}]}`)
	if plan := Compile(input); len(plan.Host) > 0 || plan.StandIn != nil || len(plan.Routes[0].Parents) > 0 {
		t.Errorf("a lasting cluster has the plan %+v", plan)
	}
	input.ServeEverything = true
	plan := Compile(input)
	expectOutcomes(t, plan.Gateways[0].Ports[80], map[string]string{"GET a.test/": "web"})
	expectOutcomes(t, plan.StandIn, map[string]string{"GET a.test/": "far"})
}

func TestAListenerKeepsItsHostToItself(t *testing.T) {
	plan := Compile(inputOf(t, `Gateway edge spec: {gatewayClassName: evenkeel, listeners: [
		{name: any, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: a}]}},
		{name: shop, port: 443, protocol: HTTPS, hostname: shop.test, tls: {certificateRefs: [{name: missing}]}}]}`,
		`HTTPRoute a spec: {parentRefs: [{name: edge, sectionName: any}], rules: [{`+to("web")+`}]}`))
	expectOutcomes(t, plan.Host[443], map[string]string{"GET a.test/": "web", "GET shop.test/": "no rule"})
	if got := unusual(plan.Gateways[0].Listeners[1].Conditions); got != "ResolvedRefs Programmed" {
		t.Errorf("the missing Secret shows in %q", got)
	}
	request, answer := httptest.NewRequest(http.MethodGet, "https://a.test/", nil), httptest.NewRecorder()
	request.TLS.ServerName = "shop.test"
	plan.Host[443].Serve(router.New(router.Config{}), answer, request)
	if answer.Code != http.StatusMisdirectedRequest {
		t.Errorf("another listener's connection got %d", answer.Code)
	}
}
