package probe

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// patience is the timeout of checks over real sockets, which are never meant to reach it.
const patience = 60

func local(port int) *Target {
	return &Target{
		IP: "127.0.0.1", Dial: (&net.Dialer{}).DialContext,
		Spec: &corev1.Container{Name: "app", Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: int32(port)}}},
	}
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

func get(action corev1.HTTPGetAction, timeout int32) *corev1.Probe {
	if action.Port == (intstr.IntOrString{}) {
		action.Port = intstr.FromString("web")
	}
	return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &action}, TimeoutSeconds: timeout}
}

func expect(t *testing.T, name string, got Result, outcome Outcome, output string) {
	t.Helper()
	if got.Outcome != outcome || got.Output != output {
		t.Errorf("%s: got %d %q, want %d %q", name, got.Outcome, got.Output, outcome, output)
	}
}

func TestHTTP(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer other.Close()
	var loops atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		redirect := func(to string) {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
			fmt.Fprint(w, "moved")
		}
		switch r.URL.RequestURI() {
		case "/ok?a=$(B)":
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusNoContent)
		case "/large":
			fmt.Fprint(w, strings.Repeat("x", 50<<10))
		case "/cut":
			w.Header().Set("Content-Length", "100")
			w.WriteHeader(http.StatusInternalServerError)
		case "/other-host":
			redirect("http://login.invalid/")
		case "/other-port":
			redirect(other.URL)
		case "/loop":
			loops.Add(1)
			redirect("/loop")
		default:
			http.Error(w, "a secret", http.StatusBadRequest)
		}
	}))
	defer server.Close()

	for path, want := range map[string]Result{
		"/ok?a=$(B)":  {Outcome: Passed},                                                             // HTTP-1
		"/bad":        {Outcome: Failed, Output: "HTTP probe failed with statuscode: 400"},           // HTTP-2
		"/other-host": {Outcome: Passed, Output: "Probe terminated redirects, Response body: moved"}, // HTTP-4
		"/other-port": {Outcome: Failed, Output: "HTTP probe failed with statuscode: 503"},
		"/loop":       {Outcome: Failed, Output: `Get "/loop": stopped after 10 redirects`},
		"large":       {Outcome: Passed}, // HTTP-5
		"/cut":        {Outcome: Broken, Output: "unexpected EOF"},
	} {
		expect(t, path, local(portOf(server.Listener)).Check(t.Context(),
			get(corev1.HTTPGetAction{Path: path}, patience)), want.Outcome, want.Output)
	}
	if loops.Load() != 10 {
		t.Errorf("a redirect loop got %d requests, want 10", loops.Load())
	}
}

func TestHTTPHeaders(t *testing.T) { // HTTP-3, HOOK-4
	seen := make(chan string, 1)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := strings.Cut(r.Host, ":")
		seen <- fmt.Sprint(host, " ", r.Header)
		w.WriteHeader(http.StatusInternalServerError)
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	want := func(want string) {
		t.Helper()
		if got := <-seen; got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
	for scheme, server := range map[corev1.URIScheme]*httptest.Server{"HTTP": plain, "HTTPS": secure} {
		target := local(portOf(server.Listener))
		target.Check(t.Context(), get(corev1.HTTPGetAction{Scheme: scheme}, patience))
		want("127.0.0.1 map[Accept:[*/*] Connection:[close] User-Agent:[kube-probe/1.34]]")

		target.Check(t.Context(), get(corev1.HTTPGetAction{Scheme: scheme, HTTPHeaders: []corev1.HTTPHeader{
			{Name: "host", Value: "shop"},
			{Name: "Accept"},
			{Name: "user-agent"},
			{Name: "A", Value: "1"},
			{Name: "A", Value: "2"},
		}}, patience))
		want("shop map[A:[1 2] Connection:[close]]")

		hook := &corev1.LifecycleHandler{HTTPGet: get(corev1.HTTPGetAction{Scheme: "HTTPS"}, 0).HTTPGet}
		if err := target.RunHook(t.Context(), hook, "pod"); err != nil {
			t.Fatalf("a hook that was answered with 500 failed: %v", err)
		}
		want("127.0.0.1 map[Accept:[*/*] Connection:[close] User-Agent:[kube-lifecycle/1.34]]")
	}
}

func TestHTTPTimeouts(t *testing.T) { // HTTP-2, HTTP-5
	const head = "HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"
	for answer, want := range map[string]Result{
		"": {
			Outcome: Failed,
			Output:  `Get "http://127.0.0.1:80/": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`,
		},
		head + "little": {
			Outcome: Broken,
			Output:  "context deadline exceeded (Client.Timeout or context cancellation while reading body)",
		},
		head + strings.Repeat("x", 20<<10): {Outcome: Passed},
	} {
		synctest.Test(t, func(t *testing.T) {
			target := local(80)
			target.Dial = func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				go func() { _, _ = io.Copy(io.Discard, far) }()
				go func() { _, _ = io.WriteString(far, answer) }()
				return near, nil
			}
			began := time.Now()
			expect(t, "a stall", target.Check(t.Context(), get(corev1.HTTPGetAction{Path: "/"}, 2)),
				want.Outcome, want.Output)
			if took := time.Since(began); want.Outcome != Passed && took != 2*time.Second {
				t.Errorf("gave up after %v, want 2s", took)
			}
		})
	}
}

func TestTCPAndPortNames(t *testing.T) { // TCP-1, HTTP-1, PROBE-11
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	target := local(portOf(server.Listener))
	check := func(port intstr.IntOrString) Result {
		return target.Check(t.Context(), &corev1.Probe{
			TimeoutSeconds: patience, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}},
		})
	}
	expect(t, "open", check(intstr.FromString("web")), Passed, "")
	typo := check(intstr.FromString("wbe"))
	expect(t, "misspelt", typo, NotRun, `strconv.Atoi: parsing "wbe": invalid syntax`)
	if want := `container app has no port named "wbe"; use "web" or the port's number`; typo.CannotRun != want {
		t.Errorf("explained as %q, want %q", typo.CannotRun, want)
	}

	// The local end of a connection holds a port on which nothing listens.
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	testkit.Must(t, err)
	defer conn.Close()
	closed := check(intstr.FromInt(conn.LocalAddr().(*net.TCPAddr).Port))
	if expect(t, "closed", closed, Failed,
		fmt.Sprintf("dial tcp %s: connect: connection refused", conn.LocalAddr())); !closed.refused {
		t.Error("a refusal was not recognized")
	}
}

func TestExec(t *testing.T) { // EXEC-1, EXEC-2
	target := &Target{
		Spec: &corev1.Container{
			Env: []corev1.EnvVar{{Name: "A", Value: "a"}, {Name: "SECRET", ValueFrom: &corev1.EnvVarSource{}}},
		},
	}
	target.Exec = func(_ context.Context, command []string) (int, []byte, []byte, error) {
		return 1, []byte(strings.Join(command, ",")), []byte(strings.Repeat("e", outputLimit)), nil
	}
	action := &corev1.ExecAction{Command: []string{"$(A)", "$(SECRET)", "$(OTHER)"}}
	got := target.Check(t.Context(), &corev1.Probe{
		TimeoutSeconds: patience, ProbeHandler: corev1.ProbeHandler{Exec: action},
	})
	expect(t, "probe", got, Failed, ("a,,$(OTHER)" + strings.Repeat("e", outputLimit))[:outputLimit])

	err := target.RunHook(t.Context(), &corev1.LifecycleHandler{Exec: action}, "pod")
	if err == nil || !strings.Contains(err.Error(), `message: "$(A),$(SECRET)`) {
		t.Errorf("a hook's command was expanded, or its failure lost: %.200v", err)
	}
}

func TestGRPC(t *testing.T) { // GRPC-1
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	server, states := grpc.NewServer(), health.NewServer()
	states.SetServingStatus("db", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	probe := func(port int, service string, timeout int32) *corev1.Probe {
		return &corev1.Probe{
			TimeoutSeconds: timeout,
			ProbeHandler:   corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: int32(port), Service: &service}},
		}
	}
	expect(t, "serving", local(0).Check(t.Context(), probe(portOf(listener), "", patience)), Passed, "")
	expect(t, "not serving", local(0).Check(t.Context(), probe(portOf(listener), "db", patience)), Failed,
		`service unhealthy (responded with "NOT_SERVING")`)

	synctest.Test(t, func(t *testing.T) {
		target := local(0)
		target.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, io.ErrClosedPipe }
		expect(t, "closed", target.Check(t.Context(), probe(9, "", 1)), Failed,
			`timeout: failed to connect service "127.0.0.1:9" within 1s: context deadline exceeded`)
	})
}

// BenchmarkHTTP sets a probe beside the same request through net/http's own transport.
func BenchmarkHTTP(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	b.Run("probe", func(b *testing.B) {
		target, probe := local(portOf(server.Listener)), get(corev1.HTTPGetAction{}, patience)
		for b.Loop() {
			if result := target.Check(b.Context(), probe); result.Outcome != Passed {
				b.Fatal(result.Output)
			}
		}
	})
	b.Run("transport", func(b *testing.B) {
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience * time.Second}
		for b.Loop() {
			response, err := client.Get(server.URL)
			testkit.Must(b, err)
			response.Body.Close()
		}
	})
}
