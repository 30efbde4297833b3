package trafficpath

import (
	"strings"
	"testing"
)

func TestIndirectWaysIn(t *testing.T) {
	action := func(value string) string {
		direct := ingress("alb", albPrefix+"actions.go: '"+value+"'")
		return strings.Replace(direct, "name: web, port: {number: 80}", "name: go, port: {name: use-annotation}", 1)
	}
	binding := func(spec string) string { return object("elbv2.k8s.aws/v1beta1", targetGroupBinding, "b", spec) }
	mapping := func(to string) string { return object("getambassador.io/v3", "Mapping", "m", "service: '"+to+"'") }
	const toWeb = `{"forwardConfig":{"targetGroups":[{"serviceName":"web","servicePort":"80"}]}}`
	for name, tt := range map[string]struct {
		object, path string
		lag          float64
		note         string
	}{
		"an action":        {action(toWeb), ALB, 20, "Namespace"},
		"a broken action":  {action(toWeb + "}"), KubeProxy, 2, "Ingress/web names Service/web"},
		"another's action": {action(strings.Replace(toWeb, "web", "api", 1)), KubeProxy, 2, ""},
		"a binding":        {binding("serviceRef: {name: web}"), ALB, 20, "--behind nlb"},
		"one for TCP":      {binding("serviceRef: {name: web}, targetGroupProtocol: TCP"), NLB, 120, "check"},
		"one of nodes":     {binding("serviceRef: {name: web}, targetType: instance"), ALB, 2, "instance"},
		"another's":        {binding("serviceRef: {name: api}"), KubeProxy, 2, ""},
		"an unknown kind":  {mapping("http://web.shop:80"), KubeProxy, 2, "Mapping/m names Service/web"},
		"a longer name":    {mapping("web-admin:80"), KubeProxy, 2, ""},
	} {
		p := with(tt.object).choose(t, nil)[0]
		notes := strings.Join(p.Notes, "\n")
		noted := strings.Contains(notes, tt.note) && (notes == "") == (tt.note == "")
		if p.Name != tt.path || p.DropLag.Seconds() != tt.lag || !noted {
			t.Errorf("%s: got %s, %s and %q, want %s, %g s and %q",
				name, p.Name, p.DropLag, notes, tt.path, tt.lag, tt.note)
		}
	}
}

func TestWhatPassesAnALBsCheck(t *testing.T) {
	byDefault := with(ingress("alb")).choose(t, nil)[0].HealthCheck
	widened := with(ingress("alb", albPrefix+"success-codes: '200-302,404'")).choose(t, nil)[0].HealthCheck
	for status, want := range map[int][2]bool{200: {true, true}, 302: {false, true}, 404: {false, true}, 403: {}} {
		if got := [2]bool{byDefault.IsPassedBy(status), widened.IsPassedBy(status)}; got != want {
			t.Errorf("%d passes the default and the widened check: %v, want %v", status, got, want)
		}
	}
	elsewhere := with(ingress("alb", albPrefix+"healthcheck-port: '9000'")).choose(t, nil)[0].HealthCheck
	if elsewhere.Path != "" {
		t.Errorf("a check of another port asks the served one for %s", elsewhere.Path)
	}
}
