package bench

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const (
	backend = `{containers: [{name: app, image: "nginx:1.25", readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}, command: [sh, -c,
		"echo 'daemon off; events {} http { access_log off; keepalive_requests 100000000; server { listen 80; return 200 hello; } }' >/n.conf; exec nginx -c /n.conf"]}]}`
)

// BenchmarkProxies puts each proxy in the cluster's network, before one nginx pod. They take turns under wrk.
func BenchmarkProxies(b *testing.B) {
	s, ctx := newEvenkeel(b), b.Context()
	s.start()
	s.runPods("backend", 1, backend)
	pod := must(s.pods().List(ctx, metav1.ListOptions{})).Items[0].Status.PodIP
	service := must(s.client.CoreV1().Services(namespace).Create(ctx,
		parse[corev1.Service](`{metadata: {name: web}, spec: {selector: {app: backend}, ports: [{port: 80}]}}`),
		metav1.CreateOptions{}))
	must(s.client.NetworkingV1().Ingresses(namespace).Create(ctx,
		parse[networkingv1.Ingress](`{metadata: {name: web}, spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`), metav1.CreateOptions{}))
	startRivals(b, pod)

	tcp, haproxy := &proxy{address: service.Spec.ClusterIP}, &proxy{address: haproxyAddress}
	newTCP := &proxy{address: tcp.address, reconnect: true}
	newHaproxy := &proxy{address: haproxy.address, reconnect: true}
	ingress := &proxy{address: addressing.Gateway.String()}
	nginx, traefik := &proxy{address: nginxAddress}, &proxy{address: traefikAddress}
	all := []*proxy{tcp, haproxy, nginx, ingress, traefik, newTCP, newHaproxy}
	for _, p := range all {
		testenv.Eventually(b, "an answer from "+p.address, func() error {
			return inCluster(b, "busybox", "wget", "-qO-", "-Yoff", "http://"+p.address).Run()
		})
	}
	for range 5 {
		for _, p := range all {
			p.load(b)
		}
	}
	heading("Measure", "evenkeel", "Rival", "Times better")
	compare("Ingress requests a second, against nginx", ingress.rates, nginx.rates, true)
	compare("the same, against traefik", ingress.rates, traefik.rates, true)
	compare("Ingress p99 in ms, against nginx", ingress.p99s, nginx.p99s, false)
	compare("the same, against traefik", ingress.p99s, traefik.p99s, false)
	compare("TCP requests a second on kept connections, against haproxy", tcp.rates, haproxy.rates, true)
	compare("the same, on a new connection each time", newTCP.rates, newHaproxy.rates, true)
}

type proxy struct {
	address     string
	reconnect   bool // for each request
	rates, p99s samples
}

var wrkFigures = regexp.MustCompile(`(?s)\s99%\s+(\S+).*Requests/sec:\s+(\S+)`)

func (p *proxy) load(b *testing.B) {
	args := []string{"wrk", "--threads=1", "--connections=32", "--duration=3s", "--latency"}
	if p.reconnect {
		args = append(args, "--header=Connection: close")
	}
	out := string(must(inCluster(b, append(args, "http://"+p.address+"/")...).Output()))
	if strings.Contains(out, "Non-2xx") || strings.Contains(out, "Socket errors") {
		b.Fatalf("requests to %s failed:\n%s", p.address, out)
	}
	figures := wrkFigures.FindStringSubmatch(out)
	p.p99s = append(p.p99s, milliseconds(must(time.ParseDuration(figures[1]))))
	p.rates = append(p.rates, must(strconv.ParseFloat(figures[2], 64)))
}
