package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/util/httpstream" //nolint:staticcheck // client-go's port forwarder takes this package's Dialer
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/util/exec"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestLogs(t *testing.T) {
	a := startAPI(t)
	a.create(pods, scheduledPod)
	const log = pods + "/p/log"
	a.get(log+"?follow=true&tailLines=0&timestamps=1&sinceSeconds=5").want(200,
		`{"container":"app","follow":true,"sinceSeconds":5,"timestamps":true,"tailLines":0}`)
	if cut := a.get(log + "?limitBytes=4").want(200); cut.body != `{"co` {
		t.Errorf("got %q, want four bytes", cut.body)
	}
	a.get(log+"?previous=true").want(400, "no previous container")
	a.get(log+"?container=x").want(400, "container x is not valid for pod p")
	a.get(log+"?tailLines=-1&sinceTime=noon").want(422, "tailLines", "sinceTime")
}

func TestTimelineFaultsAndUsage(t *testing.T) {
	a := startAPI(t)
	a.create(pods, scheduledPod)
	a.create(pods, `{metadata: {name: pending}, spec: {containers: [{name: app, image: app}]}}`)
	a.get(pods+"/gone/timeline").want(200, "pod-finished")
	a.get(pods+"/pending/timeline").want(200, `"records":[]`)
	a.get(pods + "/never/timeline").want(404)

	a.do("PUT "+pods+"/p/faults", "", `{"freeze":true}`).want(400, `unknown field "freeze"`)
	a.do("PUT "+pods+"/pending/faults", "", `{}`).want(400)
	a.do("PUT "+pods+"/p/faults", "", `{"frozen":true}`).want(200)
	if got := <-a.server.config.Pods.(*fakeNode).faults; got != (timeline.Faults{Frozen: true}) {
		t.Errorf("the node got %+v", got)
	}

	a.get("/apis/metrics.k8s.io/v1beta1/pods").want(200, "PodMetricsList", `"name":"p"`).without("pending")
	a.get("/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/pending").want(404)
}

func (a *testAPI) url(path string) *url.URL {
	parsed, err := url.Parse(a.config.Host + path)
	must(a.t, err)
	return parsed
}

func (a *testAPI) stream(ctx context.Context, protocol, path string, streams remotecommand.StreamOptions) error {
	executor, err := remotecommand.NewSPDYExecutor(a.config, http.MethodPost, a.url(path))
	if protocol == "WebSocket" {
		executor, err = remotecommand.NewWebSocketExecutor(a.config, http.MethodGet, a.url(path).String())
	}
	must(a.t, err)
	return executor.StreamWithContext(ctx, streams)
}

type oneSize chan *remotecommand.TerminalSize

func (s oneSize) Next() *remotecommand.TerminalSize { return <-s }

// cancelOnWrite hangs up at the first output.
type cancelOnWrite context.CancelFunc

func (c cancelOnWrite) Write(data []byte) (int, error) { c(); return len(data), nil }

func TestExec_API17(t *testing.T) {
	for _, protocol := range []string{"WebSocket", "SPDY"} {
		t.Run(protocol, func(t *testing.T) {
			a := startAPI(t)
			a.create(pods, scheduledPod)
			run := func(query string, streams remotecommand.StreamOptions) (string, error) {
				var out bytes.Buffer
				if strings.Contains(query, "stderr") {
					streams.Stderr = &out
				} else {
					streams.Stdout = &out
				}
				err := a.stream(t.Context(), protocol, pods+"/p/"+query, streams)
				return out.String(), err
			}

			input := strings.Repeat("0123456789abcdef", 1<<16)
			if out, err := run("exec?command=cat&stdin=true&stdout=true",
				remotecommand.StreamOptions{Stdin: strings.NewReader(input)}); err != nil || out != input {
				t.Errorf("cat gave %d of %d bytes: %v", len(out), len(input), err)
			}
			// The command ends with its input unread.
			out, err := run("exec?command=fail&stdin=true&stderr=true", remotecommand.StreamOptions{
				Stdin: strings.NewReader(input),
			})
			if exit, ok := errors.AsType[exec.CodeExitError](err); !ok || exit.Code != 3 || out != "oops" {
				t.Errorf("got %q and %v, want oops and exit code 3", out, err)
			}
			sizes := make(oneSize, 1)
			sizes <- &remotecommand.TerminalSize{Width: 91, Height: 17}
			close(sizes)
			if out, err := run("exec?command=size&tty=true&stdout=true",
				remotecommand.StreamOptions{Tty: true, TerminalSizeQueue: sizes}); err != nil || out != "{91 17}" {
				t.Errorf("got the size %q: %v", out, err)
			}
			if _, err := run("exec?command=absent&stdout=true", remotecommand.StreamOptions{}); err == nil ||
				!strings.Contains(err.Error(), "no such program") {
				t.Errorf("got %v, want the node's error", err)
			}
			if out, err := run("attach?stdout=true", remotecommand.StreamOptions{}); err != nil ||
				out != "attached to app" {
				t.Errorf("attach gave %q: %v", out, err)
			}

			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			if err := a.stream(ctx, protocol, pods+"/p/exec?command=hang&stdout=true",
				remotecommand.StreamOptions{Stdout: cancelOnWrite(hangUp)}); !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v, want a cancellation", err)
			}
			<-a.server.config.Pods.(*fakeNode).cancelled
		})
	}
}

func TestPortForward(t *testing.T) {
	a := startAPI(t)
	a.create(pods, scheduledPod)
	target := a.url(pods + "/p/portforward")
	transport, upgrader, err := spdy.RoundTripperFor(a.config)
	must(t, err)
	tunnel, err := portforward.NewSPDYOverWebsocketDialer(target, a.config)
	must(t, err)
	for name, dialer := range map[string]httpstream.Dialer{
		"WebSocket": tunnel,
		"SPDY":      spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, target),
	} {
		t.Run(name, func(t *testing.T) {
			ready, ended := make(chan struct{}), make(chan error, 1)
			forwarder, err := portforward.NewOnAddresses(dialer, []string{"127.0.0.1"},
				[]string{":7", ":9"}, t.Context().Done(), ready, nil, nil)
			must(t, err)
			go func() { ended <- forwarder.ForwardPorts() }()
			select {
			case <-ready:
			case err := <-ended:
				t.Fatal(err)
			}
			ports, err := forwarder.GetPorts()
			must(t, err)
			connect := func(port portforward.ForwardedPort) net.Conn {
				conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port.Local))
				must(t, err)
				return conn
			}
			for range 3 {
				conn, echo := connect(ports[0]), make([]byte, 4)
				fmt.Fprint(conn, "ping")
				if _, err := io.ReadFull(conn, echo); err != nil || string(echo) != "ping" {
					t.Fatalf("got %q: %v", echo, err)
				}
				conn.Close()
			}
			defer connect(ports[1]).Close()
			if err := <-ended; !errors.Is(err, portforward.ErrLostConnectionToPod) {
				t.Errorf("a closed port gave %v", err)
			}
		})
	}
}

// These are the protocols of clients other than kubectl, such as the Python one.
func TestOlderWebSocketProtocols(t *testing.T) {
	a := startAPI(t)
	a.create(pods, scheduledPod)
	security, err := rest.TLSConfigFor(a.config)
	must(t, err)
	for _, tt := range []struct{ protocol, path, send, want string }{
		{"v4.channel.k8s.io", "exec?command=cat&stdin=1&stdout=1", "\x00hi", "\x01hi"},
		{"v4.base64.channel.k8s.io", "exec?command=cat&stdin=1&stdout=1", "0aGk=", "1aGk="},
		{"v4.channel.k8s.io", "portforward?ports=7", "\x00hi", "\x00hi"},
	} {
		dialer := websocket.Dialer{TLSClientConfig: security, Subprotocols: []string{tt.protocol}}
		socket, _, err := dialer.Dial(strings.Replace(a.config.Host, "https", "wss", 1)+pods+"/p/"+tt.path, nil)
		must(t, err)
		must(t, socket.WriteMessage(websocket.BinaryMessage, []byte(tt.send)))
		must(t, socket.SetReadDeadline(time.Now().Add(testenv.Patience)))
		for message := []byte(nil); string(message) != tt.want; {
			if _, message, err = socket.ReadMessage(); err != nil {
				t.Fatalf("%s over %s never sent %q: %v", tt.path, tt.protocol, tt.want, err)
			}
		}
		socket.Close()
	}
}

// stalledReader is a client that takes no output, like a suspended kubectl.
type stalledReader struct {
	reached func()
	resume  <-chan struct{}
}

func (s stalledReader) Write([]byte) (int, error) {
	s.reached()
	<-s.resume
	return 0, io.ErrClosedPipe
}

func TestAStalledClientDoesNotHoldUpAStop(t *testing.T) {
	a := startAPI(t)
	a.create(pods, scheduledPod)
	var stalled, clients sync.WaitGroup
	t.Cleanup(clients.Wait)
	for _, protocol := range []string{"WebSocket", "SPDY"} {
		stalled.Add(1)
		out := stalledReader{sync.OnceFunc(stalled.Done), t.Context().Done()}
		clients.Go(func() {
			_ = a.stream(t.Context(), protocol, pods+"/p/exec?command=flood&stdout=true",
				remotecommand.StreamOptions{Stdout: out})
		})
	}
	stalled.Wait()
	stopped := make(chan struct{})
	go func() {
		a.stop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(testenv.Patience):
		t.Error("the server is still waiting for its clients")
	}
}
