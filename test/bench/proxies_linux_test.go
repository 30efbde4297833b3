package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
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
	haproxyConfig = "defaults\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\nlisten web\n " +
		"bind 127.0.0.1:18001\n server pod %s:80\n"
	traefikConfig = "http: {routers: {web: {rule: 'PathPrefix(`/`)', service: web}}, services: {web: {loadBalancer: " +
		"{servers: [{url: 'http://%s'}]}}}}\n"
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
	dir := b.TempDir()
	configure := func(name, format string) string {
		check(os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, format, pod), 0o600))
		return filepath.Join(dir, name)
	}
	keepRunning(b, "haproxy", "-f", configure("haproxy.cfg", haproxyConfig))
	keepRunning(b, "traefik", "--entrypoints.web.address=127.0.0.1:18002",
		"--global.checknewversion=false", "--global.sendanonymoususage=false",
		"--providers.file.filename="+configure("traefik.yaml", traefikConfig))

	tcp, haproxy, ingress, traefik := &proxy{address: service.Spec.ClusterIP}, &proxy{address: "127.0.0.1:18001"},
		&proxy{address: addressing.Gateway.String()}, &proxy{address: "127.0.0.1:18002"}
	all := []*proxy{tcp, haproxy, ingress, traefik}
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
	compare("TCP requests a second, against haproxy", tcp.rates, haproxy.rates, true)
	compare("Ingress requests a second, against traefik", ingress.rates, traefik.rates, true)
	compare("Ingress p99 in ms, against traefik", ingress.p99s, traefik.p99s, false)
}

func inCluster(b *testing.B, args ...string) *exec.Cmd {
	return exec.Command(testenv.Binary(b), append([]string{"shell", "--"}, args...)...)
}

func keepRunning(b *testing.B, args ...string) {
	command := inCluster(b, args...)
	check(command.Start())
	b.Cleanup(func() {
		check(command.Process.Signal(syscall.SIGTERM))
		_ = command.Wait() // it reports the signal
	})
}

type proxy struct {
	address     string
	rates, p99s samples
}

var wrkFigures = regexp.MustCompile(`(?s)\s99%\s+(\S+).*Requests/sec:\s+(\S+)`)

func (p *proxy) load(b *testing.B) {
	out := string(must(inCluster(b, "wrk", "--threads=1", "--connections=32",
		"--duration=5s", "--latency", "http://"+p.address+"/").Output()))
	if strings.Contains(out, "Non-2xx") || strings.Contains(out, "Socket errors") {
		b.Fatalf("requests failed:\n%s", out)
	}
	figures := wrkFigures.FindStringSubmatch(out)
	p.p99s = append(p.p99s, milliseconds(must(time.ParseDuration(figures[1]))))
	p.rates = append(p.rates, must(strconv.ParseFloat(figures[2], 64)))
}
