// Package traffic tests what clients see of a running cluster while its pods come and go.
package traffic

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var (
	safe       = testenv.Shared("--runtime", "process", "--traffic", "safe", "--nodes", "3", "--allow-egress=false")
	kubernetes = testenv.Shared("--runtime", "process", "--traffic",
		"kubernetes", "--nodes", "3", "--allow-egress=false")
)

func TestMain(m *testing.M) { testenv.Main(m, safe, kubernetes) }

// careless does nothing right at shutdown: it has no preStop, and dies at once on SIGTERM.
const careless = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: NAMESPACE}
spec:
  replicas: REPLICAS
  strategy: {rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 180
      containers:
      - name: web
        image: demo
        command: [evenkeel, demo-server, --on-term=exit, --request-time=20ms, --log-arrivals]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 30}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: NAMESPACE}
spec: {maxUnavailable: 50%, selector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Service
metadata: {name: plain, namespace: NAMESPACE}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: http, namespace: NAMESPACE}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080, appProtocol: http}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: NAMESPACE}
spec:
  rules:
  - host: NAMESPACE.test
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: plain, port: {number: 80}}}}]}
`

// workload is careless, running in a namespace of its own.
type workload struct {
	*testenv.Cluster
	t         testing.TB
	namespace string
	host      string
	// The addresses of the three ways in.
	plain, http, ingress string
}

func deploy(t testing.TB, c *testenv.Cluster, replicas int) *workload {
	t.Helper()
	w := &workload{Cluster: c, t: t, namespace: c.Namespace(t), ingress: addressing.Gateway.String() + ":80"}
	w.host = w.namespace + ".test"
	c.Apply(t, strings.NewReplacer("NAMESPACE", w.namespace, "REPLICAS", fmt.Sprint(replicas)).Replace(careless))
	w.plain, w.http = w.service("plain").Spec.ClusterIP+":80", w.service("http").Spec.ClusterIP+":80"
	w.settle()
	for _, address := range []string{w.plain, w.http, w.ingress} {
		testenv.Eventually(t, "an answer from "+address, func() error { _, err := w.get(address); return err })
	}
	return w
}

func (w *workload) service(name string) *corev1.Service {
	return must(w.Client.CoreV1().Services(w.namespace).Get(w.t.Context(), name, metav1.GetOptions{}))
}

func (w *workload) deployment() *appsv1.Deployment {
	return must(w.Client.AppsV1().Deployments(w.namespace).Get(w.t.Context(), "web", metav1.GetOptions{}))
}

func (w *workload) pods() []corev1.Pod {
	return must(w.Client.CoreV1().Pods(w.namespace).List(w.t.Context(), metav1.ListOptions{})).Items
}

// settle waits until every replica is current and available, and the old pods are gone.
func (w *workload) settle() {
	w.t.Helper()
	testenv.Eventually(w.t, "the Deployment to settle", func() error {
		pods, d := w.pods(), w.deployment()
		want := *d.Spec.Replicas
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
				return fmt.Errorf("%s is starting or stopping", pod.Name)
			}
		}
		if d.Status.ObservedGeneration != d.Generation ||
			d.Status.UpdatedReplicas != want || d.Status.Replicas != want ||
			d.Status.AvailableReplicas != want || len(pods) != int(want) {
			return fmt.Errorf("%d pods, and the status %+v", len(pods), d.Status)
		}
		return nil
	})
}

func (w *workload) startRollout() {
	patch := fmt.Sprintf(`{"spec": {"template": {"metadata": {"annotations": {"release": "%d"}}}}}`,
		w.deployment().Generation)
	must(w.Client.AppsV1().Deployments(w.namespace).Patch(w.t.Context(),
		"web", types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

func (w *workload) deletePod(name string) {
	testenv.Must(w.t, w.Client.CoreV1().Pods(w.namespace).Delete(w.t.Context(), name, metav1.DeleteOptions{}))
}

// client is one connection, on which nothing is repeated.
type client struct {
	net.Conn
	in   *bufio.Reader
	host string
}

func (w *workload) connect(address string) (*client, error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), testenv.Patience)
	defer cancel()
	conn, err := w.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &client{conn, bufio.NewReader(conn), w.host}, conn.SetDeadline(time.Now().Add(testenv.Patience))
}

// get asks on a fresh connection, and returns the pod that answered.
func (w *workload) get(address string) (string, error) {
	c, err := w.connect(address)
	if err != nil {
		return "", err
	}
	defer c.Close()
	return c.post("/")
}

func (c *client) post(path string) (pod string, err error) {
	if _, err := fmt.Fprintf(c, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 2\r\n\r\nhi",
		path, c.host); err != nil {
		return "", err
	}
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %w", resp.Status, body, err)
	}
	return resp.Header.Get("X-Pod"), nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
