package traffic

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func (w *workload) awaitArrivals(pod string, want int) {
	w.t.Helper()
	testenv.Eventually(w.t, "the requests to arrive", func() error {
		log, err := w.Client.CoreV1().Pods(w.namespace).GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(w.t.Context())
		if got := strings.Count(string(log), "arrived"); got < want {
			return fmt.Errorf("%d of %d (%w)", got, want, err)
		}
		return nil
	})
}

func TestSafeModeFinishesSlowRequestsAndMovesKeptConnections(t *testing.T) {
	t.Parallel()
	w := deploy(t, safe.Get(t), 1)
	old := w.pods()[0].Name
	results := make(chan error)
	for _, address := range []string{w.plain, w.http, w.ingress} {
		c := must(w.connect(address))
		go func() {
			defer c.Close()
			_, err := c.post("/?time=4s")
			// A plain Service cannot move a connection.
			for pod := old; err == nil && pod == old && address != w.plain; {
				pod, err = c.post("/")
			}
			results <- err
		}()
	}
	w.awaitArrivals(old, 6)
	w.startRollout()
	for range 3 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
	w.settle()
}

// EP-4, EP-5
func TestKubernetesModePinsAConnectionToADyingPod(t *testing.T) {
	t.Parallel()
	w := deploy(t, kubernetes.Get(t), 2)
	c := must(w.connect(w.http))
	defer c.Close()
	first := must(c.post("/"))
	w.deletePod(first)
	testenv.Eventually(t, "the connection to break", func() error {
		pod, err := c.post("/")
		if err != nil {
			return nil
		}
		if pod != first {
			t.Fatalf("the connection moved from %s to %s", first, pod)
		}
		return errors.New("it is still answered")
	})
}

// EP-5
func TestKubernetesModeRoutesToADeadPodForTheLag(t *testing.T) {
	t.Parallel()
	w := deploy(t, testenv.Start(t, "--runtime", "process", "--traffic",
		"kubernetes", "--endpoint-lag", "1h", "--allow-egress=false"), 1)
	w.startRollout()
	w.settle()
	testenv.Eventually(t, "a request to be lost", func() error {
		if _, err := w.get(w.plain); err == nil {
			return errors.New("it was answered")
		}
		return nil
	})
}

// EP-4
func TestAServiceWithNoPodsRefuses(t *testing.T) {
	t.Parallel()
	w := deploy(t, safe.Get(t), 1)
	w.Kubectl(t, "scale", "--namespace", w.namespace, "deployment/web", "--replicas=0")
	testenv.Eventually(t, "a refusal", func() error {
		if _, err := w.get(w.plain); !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	if _, err := w.get(w.ingress); !strings.HasPrefix(fmt.Sprint(err), "503") {
		t.Errorf("the Ingress gave %v", err)
	}
}

func TestNodePortIsWhereItsAnnotationSays(t *testing.T) {
	t.Parallel()
	w := deploy(t, safe.Get(t), 1)
	testenv.Eventually(t, "an answer on the host", func() error {
		entries := hostaddr.Parse(w.service("plain").Annotations[hostaddr.Annotation])
		if len(entries) != 1 || !entries[0].Address.Addr().IsLoopback() {
			return fmt.Errorf("published %v", entries)
		}
		resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" +
			entries[0].Address.String())
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if got, want := resp.Header.Get("X-Pod"), w.pods()[0].Name; got != want {
			return fmt.Errorf("%q answered, want %q", got, want)
		}
		return nil
	})
}

func TestPodsFindEachOtherByName(t *testing.T) {
	t.Parallel()
	c := safe.Get(t)
	w := deploy(t, c, 1)
	c.ApplyIn(t, w.namespace, `
apiVersion: v1
kind: Service
metadata: {name: members}
spec: {clusterIP: None, selector: {app: caller}}
---
apiVersion: v1
kind: Pod
metadata: {name: caller, labels: {app: caller}}
spec:
  hostname: one
  subdomain: members
  containers:
  - name: caller
    image: demo
    command: [evenkeel, demo-server, --on-term=exit, "--dependency=http://plain/"]
    readinessProbe: {httpGet: {path: /dependency, port: 8080}, periodSeconds: 1, timeoutSeconds: 30}
`)
	// The name exists once the pod is ready, and it is ready once the search path has led it to the Service.
	testenv.Eventually(t, "the caller's own name", func() error {
		conn, err := c.Dial(t.Context(), "tcp", net.JoinHostPort(addressing.DNS.String(), "53"))
		if err != nil {
			return err
		}
		defer conn.Close()
		query := new(dns.Msg).SetQuestion("one.members."+w.namespace+".svc.cluster.local.", dns.TypeA)
		reply, _, err := new(dns.Client).ExchangeWithConn(query, &dns.Conn{Conn: conn})
		if err != nil || len(reply.Answer) != 1 {
			return fmt.Errorf("got %v (%w)", reply, err)
		}
		return nil
	})
}
