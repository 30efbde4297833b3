package drill

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func TestPodsGetThePathsThatAnIngressRewrites(t *testing.T) {
	rewriting, plain := &networkingv1.Ingress{}, &networkingv1.Ingress{}
	rewriting.Annotations = map[string]string{nginx.Prefix + "rewrite-target": "/v1/$2"}
	port := networkingv1.ServiceBackendPort{Number: 80}
	routes := []graph.Route{
		{Ingress: rewriting, Host: "shop.test", Path: "/shop(/|$)(.*)", Port: port},
		{Ingress: plain, Host: "shop.test", Path: "/shop/static/images", Port: port},
	}
	e := &endpoint{port: corev1.ServicePort{Port: 80}, node: &graph.Service{Routes: routes}, route: &routes[0]}
	mix := load.Plan{Path: "/shop/a?b=c", OtherPaths: []string{"/healthz", "/shop/static/images/a"}}
	rewritten := []string{"/v1/a?b=c", "/healthz", "/shop/static/images/a"}
	expect := func(name string, plan load.Plan, want ...string) {
		t.Helper()
		if got := append([]string{plan.Path}, plan.OtherPaths...); !slices.Equal(got, want) {
			t.Errorf("%s: the pods get %q, want %q", name, got, want)
		}
	}
	behind := func(name string, plan load.Plan) load.Plan {
		d := &Drill{endpoint: e, plan: plan}
		d.model, d.path = &scenario.Model{}, trafficpath.Path{Name: name}
		d.options.Plan, d.options.Via = plan, ViaIngress
		d.followRewrites()
		return d.planForPods()
	}
	expect("with no path", behind(trafficpath.IngressNginx, load.Plan{}), "/v1/")
	expect("behind a model", behind(trafficpath.IngressNginx, mix), rewritten...)
	expect("behind another controller", behind(trafficpath.Traefik, load.Plan{Path: "/shop/a"}), "/shop/a")

	d := &Drill{endpoint: e, plan: mix}
	d.options.Via = ViaIngress
	expect("asked past a real Ingress", d.planForPods(), rewritten...)
	if got := requestPathOf(e.route); got != "/shop/" {
		t.Errorf("a real Ingress is asked for %q", got)
	}
}
