package lint

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

const longPreStop = "{sleep: {seconds: 21}}"

func ingress(class, annotations string) edit {
	return plus(fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, "+
		"metadata: {name: web, annotations: {%s}}, spec: {ingressClassName: %s, "+
		"defaultBackend: {service: {name: web, port: {number: 80}}}}}", annotations, class))
}

var (
	behindNginx  = ingress("nginx", "")
	behindAnyALB = ingress("alb", "alb.ingress.kubernetes.io/target-type: ip")
)

func behindALB(gate string) edit {
	return behindAnyALB.and(plus("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: " +
		"{elbv2.k8s.aws/pod-readiness-gate-inject: " + gate + "}}}")...)
}

func inIstio(native string) edit {
	return edit{"{labels: {app: web}}", "{labels: {app: web}, annotations: {sidecar.istio.io/nativeSidecar: '" +
		native + "'}}"}
}

func TestFindingsBehindPaths(t *testing.T) {
	noHook := edit{"lifecycle: {preStop: " + preStop + "}", ""}
	ownDelay := noHook.and(withApp("args: [--shutdown-delay=25s]")...)
	for name, tt := range map[string]struct {
		changes edit
		options Options
		want    []string // a part of each finding, in order
	}{
		"kube-proxy gets the sleep that drill's fix gives": {changes: noHook, want: []string{cause.AdvisedPreStop}},
		"a short grace period grows with the sleep": {
			changes: noHook.and("Seconds: 30", "Seconds: 10"), want: []string{"terminationGracePeriodSeconds to 16"},
		},
		"a Namespace that is not shown may have the gate": {
			changes: behindAnyALB,
			want:    []string{"info routed-too-late", "sleep for 21 s before anything else, and raise"},
		},
		"the slowest of several paths sets the advice": {
			options: Options{Behind: []string{"traefik", "gke", "agic"}}, want: []string{"sleep for 61 s"},
		},
		"a named path replaces the one shown": {
			changes: behindAnyALB, options: Options{Behind: []string{"kube-proxy"}},
		},
		"figures can be overridden": {
			changes: behindAnyALB, options: Options{Assume: trafficpath.Overrides{"drop-lag": "4s", "gate": "on"}},
		},
		"retries that save only a GET are told": {
			changes: behindNginx.and(noHook...).and(inSpec("minReadySeconds: 5")...),
			want:    []string{"for a GET, but not for a POST"},
		},
		"a delay of the server's own covers a short lag": {changes: ownDelay.and(behindNginx...)},
		"and may cover a long one": {
			changes: ownDelay.and(behindALB("enabled")...), want: []string{"info no-prestop-delay"},
		},
		"but none beyond the grace period": {
			changes: ownDelay, options: Options{Behind: []string{"gke"}},
			want: []string{"warning no-prestop-delay app is killed 30 s"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, f := range Files(read(t, tt.changes), tt.options).Findings {
				got = append(got, fmt.Sprintf("%s %s %s: %s", f.Severity, f.ID, f.Message, f.Remedy))
			}
			if !slices.EqualFunc(got, tt.want, strings.Contains) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestReportNamesThePath(t *testing.T) {
	if paths := Files(read(t, nil), Options{}).Paths; len(paths) > 0 {
		t.Errorf("plain kube-proxy is reported: %+v", paths)
	}
	changes := ingress("nginx", "nginx.ingress.kubernetes.io/proxy-read-timeout: soon")
	var text strings.Builder
	if err := Files(read(t, changes), Options{Explain: true}).WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"Deployment/web, through Service/web, is behind ingress-nginx: Ingress/web has the class nginx.",
		"drop-lag=4.3s",
		`proxy-read-timeout is "soon", which cannot be read`,
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, text.String())
		}
	}
}
