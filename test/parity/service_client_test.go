//go:build linux

package parity

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	readyOnPort = `readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 20}`
	// gated pods are ready when the case says so.
	gated = `readinessGates: [{conditionType: example.com/open}]`
)

// serverContainer runs a script, and then answers with the pod's name on port
// 8080 until the stop signal ends it at once.
// It forks for no request and has a share of the CPU, so it keeps up on a busy machine.
func serverContainer(before, fields string) string {
	const config = `user nginx; daemon off; master_process off; events {} ` +
		`http { access_log off; server { listen 8080; location / { return 200 "$hostname\n"; } include /tmp/*.location; } }`
	return fmt.Sprintf(`{image: "nginx:1.25", name: app, command: [sh, -c, %q], resources: {requests: {cpu: 20m}}, %s}`,
		"trap 'exit 0' QUIT; "+before+"printf %s '"+config+"' >/tmp/nginx.conf; nginx -c /tmp/nginx.conf & wait",
		fields)
}

func serverSpec(before, containerFields string) string {
	return `spec: {containers: [` + serverContainer(before, containerFields) + `]}`
}

func preStopSleep(seconds int) string {
	return fmt.Sprintf("lifecycle: {preStop: {sleep: {seconds: %d}}}", seconds)
}

// gatedServer creates a pod with the label app=web that stays for two minutes when it is deleted,
// and waits until it listens.
func (s *Space) gatedServer(name string) (ip string) {
	s.Helper()
	s.create("pods",
		fmt.Sprintf(`{metadata: {name: %s, labels: {app: web}}, spec: {%s, terminationGracePeriodSeconds: 120, containers: [%s]}}`,
			name, gated, serverContainer("trap '' QUIT; ", readyOnPort)))
	return s.Await(name, "listening", func(p Sight) bool { return p.Container("app").Ready }).Status.PodIP
}

func (s *Space) setGate(pod string, open bool) {
	s.Helper()
	status := metav1.ConditionFalse
	if open {
		status = metav1.ConditionTrue
	}
	s.call("PATCH pods/"+pod+"/status",
		fmt.Sprintf(`{status: {conditions: [{type: example.com/open, status: %q}]}}`, status),
		"Content-Type", string(types.StrategicMergePatchType)).is(http.StatusOK)
}

// service selects the pods with its name as their app, and returns its address.
func (s *Space) service(name, fields string) string {
	s.Helper()
	return s.create("services",
		fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{name: http, port: 80, targetPort: 8080}], %s}}`, name, fields)).
		pick("{.spec.clusterIP}:80")
}

// webClient is one connection, on which nothing is repeated.
type webClient struct {
	net.Conn
	in *bufio.Reader
}

const requestTimeout = 5 * time.Second

func (s *Space) dialWeb(address string) (*webClient, error) {
	ctx, cancel := context.WithTimeout(s.ctx, requestTimeout)
	defer cancel()
	conn, err := s.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &webClient{conn, bufio.NewReader(conn)}, nil
}

func (c *webClient) ask() (pod string, err error) {
	_ = c.SetDeadline(time.Now().Add(requestTimeout)) // if this fails, so does the write
	if _, err := io.WriteString(c, "GET / HTTP/1.1\r\nHost: web\r\n\r\n"); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), err
}

// askAfresh returns the pod that answers a new connection.
func (s *Space) askAfresh(address string) (pod string, err error) {
	client, err := s.dialWeb(address)
	if err != nil {
		return "", err
	}
	defer client.Close()
	return client.ask()
}

// answeredBy waits until a run of new connections is answered by all of the pods and no other.
func (s *Space) answeredBy(address string, pods ...string) {
	s.Helper()
	s.Until(fmt.Sprint("answers from just ", pods), func() error {
		unheard := map[string]bool{}
		for _, pod := range pods {
			unheard[pod] = true
		}
		for range 16 {
			pod, err := s.askAfresh(address)
			if _, wanted := unheard[pod]; err != nil || !wanted {
				return errors.Join(fmt.Errorf("%q answered", pod), err)
			}
			unheard[pod] = false
		}
		for pod, silent := range unheard {
			if silent {
				return fmt.Errorf("%s did not answer", pod)
			}
		}
		return nil
	})
}

func (s *Space) refuses(address string) {
	s.Helper()
	s.Until("a refusal", func() error {
		if pod, err := s.askAfresh(address); !errors.Is(err, syscall.ECONNREFUSED) {
			return errors.Join(fmt.Errorf("%q answered", pod), err)
		}
		return nil
	})
}

// lossesDuring sends 20 requests a second on new connections while act runs, and returns those that failed.
func (s *Space) lossesDuring(address string, act func()) (losses []error) {
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	var requests sync.WaitGroup
	var mu sync.Mutex
	requests.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			requests.Go(func() {
				if _, err := s.askAfresh(address); err != nil {
					mu.Lock()
					defer mu.Unlock()
					losses = append(losses, err)
				}
			})
		}
	})
	act()
	stop()
	requests.Wait()
	return losses
}

// Whether a request is lost is a race, which a stalled machine can decide either way.
func (s *Space) wantLosses(losses []error, some bool) {
	s.Helper()
	s.Logf("lost %d requests", len(losses))
	if (len(losses) > 0) != some {
		s.Mistimed("%d requests were lost: %v", len(losses), losses[:min(3, len(losses))])
	}
}
