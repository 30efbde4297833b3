package trafficpath

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// app is a Deployment and its Service, with more fields for their parts, and more objects.
type app struct {
	podLabels, podAnnotations, podSpec string
	serviceAnnotations, serviceSpec    string
	objects                            []string
}

func with(objects ...string) app { return app{objects: objects} }

func (a app) choose(t *testing.T, behind []string, assume ...string) []Path {
	t.Helper()
	text := fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
  selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web, %s}, annotations: {%s}}, spec: {
  containers: [{name: app, image: app, readinessProbe: {httpGet: {path: /ready, port: 80}}}], %s}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {%s}},
  spec: {selector: {app: web}, ports: [{port: 80}], %s}}`,
		a.podLabels, a.podAnnotations, a.podSpec, a.serviceAnnotations, a.serviceSpec)
	text = strings.Join(append([]string{"# manifests\n" + text}, a.objects...), "\n---\n")
	set, err := manifest.Read([]string{"-"}, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	overrides, err := ParseOverrides(assume)
	if err != nil {
		t.Fatal(err)
	}
	g := graph.FromFiles(set)
	paths, err := Choose(g, g.Workloads[0], g.Services[0], behind, overrides)
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func object(apiVersion, kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}", apiVersion, kind, name, spec)
}

func ingress(class string, annotations ...string) string {
	if class != "" {
		class = "ingressClassName: " + class + ", "
	}
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, annotations: {%s}},
  spec: {%srules: [{host: shop.test, http: {paths: [{path: /api, pathType: Prefix,
  backend: {service: {name: web, port: {number: 80}}}}]}}]}}`, strings.Join(annotations, ", "), class)
}

func ingressClass(name, controller string) string {
	return object("networking.k8s.io/v1", "IngressClass", name, "controller: "+controller)
}

func namespace(metadata string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: shop, " + metadata + "}}"
}

const gatewayAPI = graph.GatewayGroup + "/v1"

func httpRoute(rule string) string {
	return object(gatewayAPI, "HTTPRoute", "web", "parentRefs: [{name: edge}], hostnames: [shop.test], "+
		"rules: [{backendRefs: [{name: other}]}, "+
		"{matches: [{path: {value: /api}}], backendRefs: [{name: web}], "+rule+"}]")
}

func gateway(class string) string {
	return object(gatewayAPI, "Gateway", "edge", "gatewayClassName: "+class)
}

func trafficPolicy(spec string) string {
	return object("gateway.envoyproxy.io/v1alpha1", "BackendTrafficPolicy", "p",
		"targetRefs: [{kind: HTTPRoute, name: web}], "+spec)
}

// describe puts a path in words that a case can look for.
func describe(p Path) string {
	text := "path=" + p.Name + " "
	for _, f := range p.Figures() {
		text += f.Name + "=" + f.Value + " "
	}
	if p.Entry != nil {
		text += "entry=" + p.Entry.Object + ":" + p.Entry.Host + p.Entry.Path + " "
	}
	return text + fmt.Sprintf("checked=%t ", p.Checked)
}

func expect(t *testing.T, p Path, want, wantNote string) {
	t.Helper()
	for word := range strings.FieldsSeq(want) {
		if !strings.Contains(" "+describe(p), " "+word+" ") {
			t.Errorf("no %s in %s", word, describe(p))
		}
	}
	notes := strings.Join(p.Notes, "\n")
	if !strings.Contains(notes, wantNote) || (notes == "") != (wantNote == "") {
		t.Errorf("the notes are %q, want %q", p.Notes, wantNote)
	}
	if p.Why == "" {
		t.Error("the path does not say why it was chosen")
	}
}

var (
	ipTargets = albPrefix + "target-type: ip"
	gateOn    = namespace("labels: {" + awsGateLabel + ": enabled}")
	retrying  = object("traefik.io/v1alpha1", "Middleware", "again", "retry: {attempts: 4}")
)

var shownCases = []struct {
	name       string
	app        app
	want, note string
}{
	{"no sign", app{}, "path=kube-proxy drop-lag=2s add-lag=0s falls-back=yes", ""},
	{"an Ingress with no class", with(ingress("")), "path=kube-proxy", "does not show its controller"},
	{"a plain load balancer", app{serviceSpec: "type: LoadBalancer"}, "path=kube-proxy", ""},
	{"a class by name", with(ingress("nginx-internal")), "path=ingress-nginx entry=Ingress/web:shop.test/api", ""},
	{"a word inside another", with(ingress("global")), "path=kube-proxy", "class global"},
	{"the old class annotation", with(ingress("", "kubernetes.io/ingress.class: gce")), "path=gke check=/ready", ""},
	{
		"the controller outranks the name",
		with(ingress("nginx"), ingressClass("nginx", "traefik.io/ingress-controller")),
		"path=traefik", "",
	},
	{
		"another product of the same name",
		with(ingress("nginx"), ingressClass("nginx", "nginx.org/ingress-controller")),
		"path=kube-proxy", "is not modelled",
	},
	{"F5's annotations", with(ingress("nginx", "nginx.org/redirect-to-https: x")), "path=kube-proxy", "F5"},
	{
		"nginx's retries and timeouts",
		with(ingress("", nginxPrefix+"proxy-next-upstream: error http_503 non_idempotent",
			nginxPrefix+"proxy-next-upstream-tries: '5'", nginxPrefix+"proxy-read-timeout: '120'")),
		"retries=4 retry-on=refused,broken,answered retry-methods=GET,HEAD,OPTIONS,TRACE,PUT,DELETE,POST,PATCH " +
			"answer-timeout=120s", "",
	},
	{"nginx without retries", with(ingress("nginx", nginxPrefix+"proxy-next-upstream: 'off'")), "retries=0", ""},
	{
		"a value that cannot be read", with(ingress("nginx", nginxPrefix+"proxy-next-upstream-tries: many")),
		"retries=2", `"many", which cannot be read`,
	},
	{"a setting that is not modelled", with(ingress("nginx", nginxPrefix+"affinity: cookie")), "", "is not modelled"},
	{
		"service-upstream", with(ingress("nginx", nginxPrefix+"service-upstream: 'true'")),
		"drop-lag=2s balances=connections retry-pod=same checked=false", "kube-proxy picks",
	},
	{
		"nginx's ConfigMap", with(ingress("nginx"), "{apiVersion: v1, kind: ConfigMap, "+
			"metadata: {name: ingress-nginx-controller}, data: {upstream-keepalive-timeout: '4'}}"), "pool-idle=4s", "",
	},
	{
		"Traefik's middleware",
		with(retrying, ingress("traefik", traefikPrefix+"router.middlewares: shop-again@kubernetescrd")),
		"retries=3 retry-pod=other", "",
	},
	{
		"a middleware from elsewhere", with(ingress("traefik", traefikPrefix+"router.middlewares: auth@file")),
		"retries=1", "not in the manifests",
	},
	{
		"an IngressRoute", with(retrying, object("traefik.io/v1alpha1", "IngressRoute", "web", "routes: [{match: "+
			"'Host(`a.test`) && PathPrefix(`/b`)', middlewares: [{name: again}], services: [{name: web}]}]")),
		"path=traefik retries=3 entry=IngressRoute/web:a.test/b", "",
	},
	{
		"nativelb",
		app{serviceAnnotations: traefikPrefix + "service.nativelb: 'true'", objects: []string{ingress("traefik")}},
		"balances=connections", "kube-proxy picks",
	},
	{
		"haproxytech", with(ingress("haproxy", "haproxy.org/timeout-server: '1500'", "haproxy.org/check: 'false'")),
		"retry-pod=same answer-timeout=1.5s check=none", "",
	},
	{"jcmoraisjr", with(ingress("x"), ingressClass("x", jcmoraisjrController)), "path=haproxy retry-pod=other", ""},
	{
		"a Gateway's controller", with(httpRoute("timeouts: {request: 40s}"), gateway("x"),
			object(gatewayAPI, "GatewayClass", "x", "controllerName: gateway.envoyproxy.io/gatewayclass-controller")),
		"path=envoy answer-timeout=40s retries=0 entry=HTTPRoute/web:shop.test/api", "",
	},
	{"a Gateway from elsewhere", with(httpRoute("")), "path=kube-proxy", "Gateway/edge"},
	{"a Gateway of the class nginx", with(httpRoute(""), gateway("nginx")), "path=kube-proxy", "class nginx"},
	{"GKE's Gateway", with(httpRoute(""), gateway("gke-l7-rilb")), "path=gke gate=on check=/", ""},
	{"Istio's Gateway", with(httpRoute(""), gateway("istio")), "path=istio sidecar=none retry-on=refused,silent", ""},
	{
		"a BackendTrafficPolicy",
		with(httpRoute(""), trafficPolicy("retry: {}, timeout: {http: {connectionIdleTimeout: 4s}}")),
		"path=envoy retries=2 retry-on=refused,silent,answered pool-idle=4s", "",
	},
	{
		"an HTTPProxy", with(object("projectcontour.io/v1", "HTTPProxy", "web", "virtualhost: {fqdn: a.test}, routes: "+
			"[{services: [{name: web}], retryPolicy: {}, timeoutPolicy: {response: infinity}}]")),
		"path=envoy retries=1 answer-timeout=0s connect-timeout=2s entry=HTTPProxy/web:a.test", "",
	},
	{"ALB without its Namespace", with(ingress("alb", ipTargets)), "drop-lag=20s gate=off", "--assume gate=on"},
	{
		"ALB's settings", with(gateOn, ingress("alb", ipTargets, albPrefix+"healthcheck-interval-seconds: '5'",
			albPrefix+"load-balancer-attributes: 'a.b=c,idle_timeout.timeout_seconds=300'")),
		"gate=on add-lag=25s pool-idle=300s answer-timeout=300s", "",
	},
	{
		"a gate in the template",
		app{
			podSpec: "readinessGates: [{conditionType: target-health.elbv2.k8s.aws/x}]",
			objects: []string{ingress("alb", ipTargets)},
		},
		"gate=on", "",
	},
	{"ALB with no node port", with(gateOn, ingress("alb")), "drop-lag=20s", "taken to be ip"},
	{
		"ALB's default targets", app{serviceSpec: "type: NodePort", objects: []string{gateOn, ingress("alb")}},
		"drop-lag=2s gate=none balances=connections pool-idle=60s", "instance by default",
	},
	{
		"NLB",
		app{serviceSpec: "type: LoadBalancer", serviceAnnotations: nlbPrefix + "type: nlb-ip", objects: []string{gateOn}},
		"path=nlb drop-lag=120s gate=on entry=Service/web:", "",
	},
	{
		"NLB to nodes", app{serviceSpec: "type: LoadBalancer, loadBalancerClass: service.k8s.aws/nlb"},
		"path=nlb drop-lag=2s", "instances",
	},
	{
		"NLB to local nodes",
		app{
			serviceSpec:        "type: LoadBalancer, externalTrafficPolicy: Local",
			serviceAnnotations: nlbPrefix + "type: nlb",
		},
		"drop-lag=60s add-lag=20s", "Local",
	},
	{
		"a BackendConfig", app{serviceAnnotations: gkeBackendConfig + `: '{"default": "c"}'`, objects: []string{
			ingress(""),
			object("cloud.google.com/v1", "BackendConfig", "c", "timeoutSec: 90, healthCheck: {requestPath: /up}"),
		}}, "path=gke answer-timeout=90s check=/up", "",
	},
	{
		"GKE without groups",
		app{serviceAnnotations: gkeNEG + `: '{"ingress": false}'`, objects: []string{ingress("gce")}},
		"drop-lag=2s gate=none", "groups off",
	},
	{
		"AGIC", with(ingress("azure-application-gateway", agicPrefix+"request-timeout: '9'")),
		"path=agic check=/ready check-interval=10s answer-timeout=9s", "Microsoft",
	},
	{
		"the slower of two ways in",
		app{
			serviceSpec: "type: LoadBalancer", serviceAnnotations: nlbPrefix + "type: nlb-ip",
			objects: []string{gateOn, ingress("nginx")},
		},
		"path=nlb", "--behind ingress-nginx too",
	},
	{
		"Istio's label", with(namespace("labels: {istio-injection: enabled}")),
		"path=istio sidecar=native", "taken to be native",
	},
	{
		"a pod that opts out",
		app{podLabels: istioInject + ": 'false'", objects: []string{namespace("labels: {istio-injection: enabled}")}},
		"path=kube-proxy", "",
	},
	{
		"a classic sidecar's drain",
		app{podAnnotations: "sidecar.istio.io/nativeSidecar: 'false', " +
			istioConfig + ": 'terminationDrainDuration: 25s'"},
		"path=istio sidecar=classic sidecar-serves=25s sidecar-lives=25s retry-on=silent", "",
	},
	{"a mere precaution", app{podAnnotations: "sidecar.istio.io/rewriteAppHTTPProbers: 'true'"}, "path=kube-proxy", ""},
	{"a bad proxy config", app{podAnnotations: istioConfig + ": '{['"}, "path=istio", "cannot be read"},
	{
		"Istio's routes", with(
			object("networking.istio.io/v1", "VirtualService", "web", "http: [{route: [{destination: {host: web}}], "+
				"timeout: 7s, retries: {attempts: 3, retryOn: '503'}}]"),
			object("networking.istio.io/v1", "DestinationRule", "web", "host: web.shop.svc.cluster.local, "+
				"trafficPolicy: {connectionPool: {http: {idleTimeout: 4s}}}")),
		"path=istio retries=3 retry-on=refused,broken,answered answer-timeout=7s pool-idle=4s", "taken to be native",
	},
	{
		"Linkerd's wait", app{
			podAnnotations: "config.alpha.linkerd.io/proxy-wait-before-exit-seconds: '20', " +
				"config.beta.linkerd.io/proxy-enable-native-sidecar: 'false'",
			objects: []string{namespace("annotations: {linkerd.io/inject: enabled}")},
		}, "path=linkerd sidecar-serves=20s sidecar-lives=140s", "",
	},
	{
		"a sidecar behind another hop", app{podLabels: istioInject + ": 'true'", objects: []string{ingress("nginx")}},
		"path=ingress-nginx drop-lag=4.3s pool-idle=3600s sidecar=native retry-on=silent,timed-out checked=false",
		"pass a sidecar",
	},
}

func TestPathThatTheManifestsShow(t *testing.T) {
	for _, tt := range shownCases {
		t.Run(tt.name, func(t *testing.T) { expect(t, tt.app.choose(t, nil)[0], tt.want, tt.note) })
	}
}

func TestEveryPathCanBeNamedForAnyManifests(t *testing.T) {
	for _, tt := range shownCases {
		for i, p := range tt.app.choose(t, []string{ALB, All}) {
			if p.Name != Names()[i] {
				t.Errorf("%s: path %d is %s", tt.name, i, p.Name)
			}
		}
	}
}

func TestNamedPathTakesOnlyItsOwnSettings(t *testing.T) {
	paths := with(gateOn, ingress("nginx", nginxPrefix+"proxy-read-timeout: '9'")).
		choose(t, []string{ALB, IngressNginx})
	expect(t, paths[0], "path=alb drop-lag=20s gate=on answer-timeout=60s", "")
	expect(t, paths[1], "path=ingress-nginx answer-timeout=9s", "")
}

func TestWithNoSettingsAPathKeepsItsDefaults(t *testing.T) {
	for _, got := range with(namespace("")).choose(t, []string{All}) {
		want, _ := Named(got.Name)
		got.Why, got.Notes = "", nil
		if got.Name == GKE || got.Name == AGIC { // these copy the pod's probe
			want.HealthCheck = got.HealthCheck
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", got.Name, diff)
		}
	}
}

func TestOverrides(t *testing.T) {
	for _, tt := range []struct{ path, assume, want, note string }{
		{ALB, "drop-lag=1m add-lag=3 gate=off drop-lag=90s", "drop-lag=90s add-lag=3s gate=off", ""},
		{Envoy, "retries=2", "retries=2 retry-on=refused,silent retry-methods=none", ""},
		{Envoy, "retry-methods=get retries=1", "retry-on=refused,silent,broken retry-methods=GET", ""},
		{IngressNginx, "retry-on=timed-out check=tcp check-failures=1", "retry-on=timed-out check-failures=1", ""},
		{Istio, "sidecar=classic sidecar-lives=9s", "sidecar-serves=5s sidecar-lives=9s", ""},
		{Istio, "retries=1", "sidecar=native", "taken to be native"},
		{KubeProxy, "pool-idle=5s", "drop-lag=2s", "pool-idle has no effect"},
		{Traefik, "gate=on", "gate=none", "gate has no effect"},
	} {
		t.Run(tt.assume, func(t *testing.T) {
			expect(t, with(gateOn).choose(t, []string{tt.path}, strings.Fields(tt.assume)...)[0], tt.want, tt.note)
		})
	}
}

func TestEveryFigureReadsBackAsItIsPrinted(t *testing.T) {
	for _, p := range with(gateOn).choose(t, []string{All}) {
		var assume []string
		for _, f := range p.Figures() {
			assume = append(assume, f.Name+"="+f.Value)
		}
		if again := with(gateOn).choose(t, []string{p.Name}, assume...)[0]; describe(again) != describe(p) {
			t.Errorf("%s became\n%s", describe(p), describe(again))
		}
	}
}

func TestBadFlags(t *testing.T) {
	for assumption, want := range map[string]string{
		"lag=5s": "drop-lag, add-lag", "drop-lag": "FIGURE=VALUE", "drop-lag=-1s": "from 0 to 24h",
		"add-lag=9999h": "from 0 to 24h", "retries=x": "whole number", "gate=maybe": "on, off or none",
		"retry-on=5xx": "refused, silent", "retry-methods=FETCH": "GET, HEAD", "check=up": "such as /healthz",
	} {
		if _, err := ParseOverrides([]string{assumption}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", assumption, err, want)
		}
	}
	if _, err := ParseNames([]string{"nginx"}); err == nil || !strings.Contains(err.Error(), IngressNginx) {
		t.Errorf("got %v, want the list of paths", err)
	}
}
