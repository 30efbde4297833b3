package trafficpath

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const sec = time.Second

func TestAssess(t *testing.T) {
	for _, tt := range []struct {
		name, path string
		change     func(*Path, *Pods)
		// want has each reason's id, with ? after a warning and * after one that retries hide for a GET.
		want  string
		needs Needs
	}{
		{"sound", KubeProxy, func(*Path, *Pods) {}, "", Needs{}},
		{
			"no sleep", KubeProxy, func(_ *Path, p *Pods) { p.PreStop = 0 },
			"stopped-while-routed", Needs{PreStop: 6 * sec},
		},
		{"a delay of its own", KubeProxy, func(_ *Path, p *Pods) { p.PreStop, p.Accepts = 0, 3*sec }, "", Needs{}},
		{
			"a slow shutdown", KubeProxy, func(_ *Path, p *Pods) { p.Shutdown = 40 * sec },
			"grace-too-short", Needs{Grace: 47 * sec},
		},
		{
			"a slow balancer", ALB, func(*Path, *Pods) {}, "stopped-while-routed routed-too-late",
			Needs{PreStop: 21 * sec, Grace: 45 * sec, Gate: awsGate().Enable, MinReady: 35 * sec},
		},
		{"its gate", ALB, func(path *Path, p *Pods) { path.Gate.On, p.PreStop = true, 21*sec }, "", Needs{}},
		{
			"a slow rollout", ALB, func(_ *Path, p *Pods) { p.PreStop, p.Replicas, p.Startup = 21*sec, 5, 4*sec },
			"", Needs{},
		},
		{
			"retries and a GET", IngressNginx, func(_ *Path, p *Pods) { p.PreStop, p.MinReady = 0, 5*sec },
			"stopped-while-routed?*", Needs{PreStop: 6 * sec},
		},
		{
			"retries and a POST", IngressNginx,
			func(_ *Path, p *Pods) { p.PreStop, p.MinReady, p.Method = 0, 5*sec, http.MethodPost },
			"stopped-while-routed*", Needs{PreStop: 6 * sec},
		},
		{
			"retries that find only dead pods", IngressNginx, func(_ *Path, p *Pods) { p.PreStop = 0 },
			"stopped-while-routed", Needs{PreStop: 6 * sec},
		},
		{
			"retries to the same pod", HAProxy, func(_ *Path, p *Pods) { p.PreStop, p.MinReady = 0, 5*sec },
			"stopped-while-routed", Needs{PreStop: 6 * sec},
		},
		{
			"an idle timeout that ties", Envoy, func(_ *Path, p *Pods) { p.IdleTimeout = time.Hour },
			"idle-timeout-too-short", Needs{KeepAlive: 3605 * sec},
		},
		{
			"one that Go's client hides", Traefik, func(_ *Path, p *Pods) { p.IdleTimeout = 5 * sec },
			"idle-timeout-too-short?*", Needs{KeepAlive: 95 * sec},
		},
		{"no pool", KubeProxy, func(_ *Path, p *Pods) { p.IdleTimeout = sec }, "", Needs{}},
		{
			"a classic sidecar", Linkerd, func(path *Path, _ *Pods) { path.Sidecar.Classic = true },
			"sibling-exited-first", Needs{Sidecar: linkerd().Sidecar.Remedy},
		},
		{
			"one that only ends before the hook", Istio, func(path *Path, _ *Pods) { path.Sidecar.Classic = true },
			"sibling-exited-first?", Needs{Sidecar: istio().Sidecar.Remedy},
		},
		{"every pod at once", Envoy, func(_ *Path, p *Pods) { p.Unavailable, p.Startup = 2, sec }, "other", Needs{}},
		{"with a fallback", KubeProxy, func(_ *Path, p *Pods) { p.Unavailable, p.Startup = 2, 4*sec }, "", Needs{}},
		{"a slow request", Envoy, func(_ *Path, p *Pods) { p.LongestRequest = 16 * sec }, "other", Needs{}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			path, _ := Named(tt.path)
			pods := Pods{PreStop: 6 * sec, Grace: 30 * sec, Replicas: 2, Surge: 1}
			tt.change(&path, &pods)
			got := path.Assess(pods)
			var reasons []string
			for _, r := range got.Reasons {
				id := cmp.Or(r.Cause.Drill, "other")
				if r.Warning {
					id += "?"
				}
				if r.HiddenForGET {
					id += "*"
				}
				reasons = append(reasons, id)
			}
			safe := tt.want == "" || strings.Contains(tt.want, "?")
			if strings.Join(reasons, " ") != tt.want || got.Needs != tt.needs || got.Safe != safe {
				t.Errorf("got %q, safe %t, %+v; want %q, %+v", reasons, got.Safe, got.Needs, tt.want, tt.needs)
			}
		})
	}
}

func TestAWorkloadThatGetsWhatItNeedsIsSafe(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(n int) time.Duration { return time.Duration(random.IntN(n*1000)) * time.Millisecond }
	for range 500 {
		for _, path := range known() {
			pods := Pods{
				PreStop: upTo(70), Shutdown: upTo(40), LongestRequest: upTo(14),
				Grace: sec + upTo(90), Startup: upTo(5),
				Replicas: 1 + random.IntN(6), Surge: 1 + random.IntN(3), IdleTimeout: upTo(100),
				Method: http.MethodPost,
			}
			needs, mended := path.Assess(pods).Needs, pods
			mended.PreStop, mended.Grace = cmp.Or(needs.PreStop, pods.PreStop), cmp.Or(needs.Grace, pods.Grace)
			mended.MinReady, mended.IdleTimeout = needs.MinReady, cmp.Or(needs.KeepAlive, pods.IdleTimeout)
			if left := path.Assess(mended).Reasons; len(left) > 0 {
				t.Fatalf("%s: %+v with %+v still has: %s", path.Name, pods, needs, left[0].Text)
			}
		}
	}
}

func TestRetriesByMethod(t *testing.T) {
	nginx, google := ingressNginx().Retry, gke().Retry
	for name, tt := range map[string]struct{ got, want bool }{
		"nginx, a refused POST":     {nginx.RepeatsRefused(http.MethodPost, true), true},
		"nginx, a broken POST":      {nginx.RepeatsBroken(http.MethodPost, true), false},
		"nginx, a slow PUT":         {nginx.RepeatsTimedOut(http.MethodPut, true), true},
		"nginx, a pod's 503":        {nginx.RepeatsAnswered(http.MethodGet, false, 503), false},
		"gke, a pod's 503":          {google.RepeatsAnswered(http.MethodGet, false, 503), true},
		"gke, a PUT with a body":    {google.RepeatsSilent(http.MethodPut, true), false},
		"gke, a POST without one":   {google.RepeatsRefused(http.MethodPost, false), false},
		"traefik, a new connection": {traefik().Retry.RepeatsBroken(http.MethodGet, false), false},
	} {
		if tt.got != tt.want {
			t.Errorf("%s: got %t", name, tt.got)
		}
	}
}

func running(command string, variables ...string) ServerHints {
	hints := ServerHints{Command: strings.Fields(command)}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		hints.Env = append(hints.Env, corev1.EnvVar{Name: name, Value: value})
	}
	return hints
}

func (h ServerHints) answering(name, value string) ServerHints {
	h.Header = http.Header{name: {value}}
	return h
}

func TestKeepAliveAdvice(t *testing.T) {
	for _, tt := range []struct {
		hints ServerHints
		want  string
	}{
		{running("/usr/bin/node app.js"), "keepAliveTimeout = 65000"},
		{running("./start").answering("Keep-Alive", "timeout=5"), "keepAliveTimeout = 65000"},
		{running("gunicorn -k uvicorn.workers.UvicornWorker a:b").answering("Server", "uvicorn"), "--keep-alive 65"},
		{running("python main.py").answering("Server", "uvicorn"), "--timeout-keep-alive 65"},
		{running("bundle exec puma"), "persistent_timeout 65"},
		{running("java -jar a.jar", "SPRING_PROFILES_ACTIVE=x"), "property server.tomcat.keep-alive-timeout=65s"},
		{running("java -jar a.jar"), "with Spring Boot"},
		{ServerHints{Image: "registry.test:5000/library/tomcat:10@sha256:0"}, `keepAliveTimeout="65000"`},
		{running("dotnet a.dll"), "FromSeconds(65)"},
		{running("npm start").answering("Server", "nginx/1.22"), "keepalive_timeout 65s;"},
		{running("").answering("Server", "Apache/2.4"), "KeepAliveTimeout 65"},
		{running("").answering("Server", "Apache-Coyote/1.1"), "Tomcat"},
		{running("/app", "GOMAXPROCS=2"), "IdleTimeout: 65 * time.Second"},
		{running("npm start").answering("Server", "Caddy"), "from 5 s to 65 s"},
	} {
		if got := KeepAliveAdvice(tt.hints, 5*sec, 65*sec); !strings.Contains(got, tt.want) {
			t.Errorf("%+v: got %q, want %q", tt.hints, got, tt.want)
		}
	}
}

func TestIdleTimeoutThatAManifestShows(t *testing.T) {
	for _, tt := range []struct {
		hints   ServerHints
		timeout time.Duration
		sure    bool
	}{
		{running("gunicorn a:b"), 0, false},
		{running("sh -c gunicorn --threads 4 a:b"), 2 * sec, true},
		{running("gunicorn -k gevent -c conf.py a:b"), 2 * sec, false},
		{running("gunicorn -k gevent a:b", "GUNICORN_CMD_ARGS=--keep-alive=70"), 70 * sec, true},
		{running("uvicorn a:b"), 5 * sec, true},
		{running("uvicorn a:b --timeout-keep-alive $(IDLE)"), 0, false},
		{running("uvicorn a:b", "UVICORN_TIMEOUT_KEEP_ALIVE=9"), 9 * sec, true},
		{running("java -jar a.jar", "SERVER_TOMCAT_KEEPALIVETIMEOUT=7000"), 7 * sec, true},
		{running("node app.js"), 5 * sec, false},
		{running("puma"), 0, false},
		{running("/app"), 0, false},
	} {
		got, known := tt.hints.Idle()
		if got.Timeout != tt.timeout || got.Sure != tt.sure || known != (tt.timeout > 0) {
			t.Errorf("%+v: got %+v", tt.hints, got)
		}
	}
}
