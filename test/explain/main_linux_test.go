// Package explain_test runs why, the dashboard, lint's warnings and /metrics against a cluster.
//
// With EVENKEEL_EXPLAIN_KUBECONFIG set, TestCauses and TestIncidents use that cluster
// instead, which must be the reference cluster (see docs/contributing/parity.md).
package explain_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

var (
	shared    = testenv.Shared("--runtime", "process", "--traffic", "kubernetes")
	elsewhere = os.Getenv("EVENKEEL_EXPLAIN_KUBECONFIG")
)

func TestMain(m *testing.M) { testenv.Main(m, shared) }

// site is a namespace of the cluster under test.
type site struct {
	*testing.T
	config    *rest.Config
	client    kubernetes.Interface
	cluster   *why.Cluster
	namespace string
}

func localSite(t *testing.T) site {
	testenv.Need(t, "busybox")
	return siteAt(t, shared.Get(t).Config)
}

func anySite(t *testing.T) site {
	if elsewhere == "" {
		return localSite(t)
	}
	config, err := clientcmd.BuildConfigFromFlags("", elsewhere)
	testenv.Must(t, err)
	config.QPS = -1
	loadDemoImage.Do(func() {
		archive := testimage.Archive(t, testimage.DemoName, testimage.Demo(t, testenv.Binary(t)))
		if out, err := exec.Command("ctr", "--namespace=k8s.io",
			"images", "import", archive).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	})
	return siteAt(t, config)
}

var loadDemoImage sync.Once

func siteAt(t *testing.T, config *rest.Config) site {
	s := site{T: t, config: config, client: kubernetes.NewForConfigOrDie(config)}
	var err error
	s.cluster, err = why.Connect(config)
	s.check(err)
	namespace, err := s.client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "explain-"}}, metav1.CreateOptions{})
	s.check(err)
	s.namespace = namespace.Name
	t.Cleanup(func() {
		ctx := context.Background()
		s.check(s.client.CoreV1().Namespaces().Delete(ctx, s.namespace, metav1.DeleteOptions{}))
		// This only hurries the namespace's end, which may already have come.
		_ = s.client.CoreV1().Pods(s.namespace).DeleteCollection(ctx,
			metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}, metav1.ListOptions{})
	})
	testenv.Eventually(t, "the default service account", func() error {
		_, err := s.client.CoreV1().ServiceAccounts(s.namespace).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return s
}

// sideBySide runs cases that mostly wait, more at once than -parallel would.
func sideBySide[T any](t *testing.T, cases map[string]T, test func(site, T)) {
	slots := make(chan struct{}, 8)
	if elsewhere != "" {
		slots = make(chan struct{}, 4) // a kubelet needs far more CPU
	}
	var running sync.WaitGroup
	for name, one := range cases {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { test(anySite(t), one) })
		})
	}
	running.Wait()
}

func (s site) check(err error) {
	s.Helper()
	testenv.Must(s, err)
}

func (s site) apply(documents ...string) {
	s.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader(strings.Join(documents, "\n---\n")))
	s.check(err)
	for _, doc := range set.Documents {
		doc.Object.SetNamespace(s.namespace)
	}
	s.check(apply.Set(s.Context(), s.config, set, apply.Options{}))
}

func (s site) patch(resource, name, patch string) {
	s.Helper()
	s.check(s.client.AppsV1().RESTClient().Patch(types.StrategicMergePatchType).Namespace(s.namespace).
		Resource(resource).Name(name).Body([]byte(patch)).Do(s.Context()).Error())
}

// awaitReady waits until n pods of an app are ready, and returns them.
func (s site) awaitReady(app string, n int) (ready []corev1.Pod) {
	s.Helper()
	testenv.Eventually(s, "ready pods of "+app, func() error {
		pods, err := s.client.CoreV1().Pods(s.namespace).List(s.Context(),
			metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		ready = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return !kube.IsReady(&pod) || pod.DeletionTimestamp != nil
		})
		if len(ready) < n {
			return fmt.Errorf("%d of %d", len(ready), n)
		}
		return nil
	})
	return ready
}

func (s site) delete(pod string) {
	s.Helper()
	s.check(s.client.CoreV1().Pods(s.namespace).Delete(s.Context(), pod, metav1.DeleteOptions{}))
}

// needCgroups skips where limits and freezing cannot be counted on.
func (s site) needCgroups() {
	if elsewhere == "" && os.Geteuid() != 0 {
		testenv.Missing(s, "root: an ordinary user may have no cgroup")
	}
}

func textOf(answer *why.Answer) string {
	var text strings.Builder
	_ = answer.WriteText(&text, 0) // a Builder takes everything
	return text.String()
}

// expect waits until why names exactly these causes, in any order, and its text holds the words.
// An id after "risk:" must be among the risks, and one after "maybe:" may be among the causes.
// Beside a wanted cause, a pod that was replaced on the way may be said to have stopped while it was routed to.
func (s site) expect(object, ids string, words ...string) *why.Answer {
	s.Helper()
	target, err := why.ParseTarget(object)
	s.check(err)
	var answer *why.Answer
	testenv.Eventually(s, object+" to be explained by "+ids, func() (err error) {
		answer, err = s.cluster.Explain(s.Context(), why.Question{
			Namespace: s.namespace, Target: target, RepeatProbes: true,
		})
		if err != nil {
			return err
		}
		wanted := strings.Fields(ids)
		hasCause := len(wanted) > 0 && !strings.Contains(wanted[0], ":")
		var named []string
		matches := true
		for _, f := range answer.Findings {
			named = append(named, f.ID)
			sideEffect := f.Past && f.ID == "stopped-while-routed" && hasCause
			listed := slices.Contains(wanted, f.ID) || slices.Contains(wanted, "maybe:"+f.ID)
			if !listed && !sideEffect {
				matches = false
			}
		}
		for _, risk := range answer.Risks {
			named = append(named, "risk:"+risk.ID)
		}
		text := textOf(answer)
		if !matches || slices.ContainsFunc(wanted, func(id string) bool {
			return !strings.HasPrefix(id, "maybe:") && !slices.Contains(named, id)
		}) ||
			slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			time.Sleep(200 * time.Millisecond) // a question is a dozen requests
			return fmt.Errorf("want the words %q in\n%s", words, text)
		}
		return nil
	})
	s.Log(textOf(answer))
	return answer
}

// Scripts for a container.
const (
	idle  = `trap 'exit 0' TERM; sleep 3600 & wait`
	deaf  = `trap 'echo ignored' TERM; echo up; touch /tmp/up; while :; do sleep 3600 & wait; done`
	serve = `trap 'exit 0' TERM; mkdir -p /tmp/www/cgi-bin; cd /tmp/www; echo ok >index.html; echo sign in >login; ` +
		`printf '#!/bin/sh\n%s\n' "$PAGE" >cgi-bin/page; chmod +x cgi-bin/page; busybox httpd -f -p ${LISTEN:-8080} -h /tmp/www & wait`
)

// spec is a pod's spec in flow style. own adds to its one container, and shared to the spec itself.
func spec(script, own, shared string) string {
	return fmt.Sprintf("{containers: [{name: app, image: 'busybox:1.35', command: [sh, -c, %q], %s}], %s}",
		script, own, shared)
}

func pod(script, own, shared string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {app: p}}, spec: " + spec(script, own, shared) + "}"
}

func workload(kind, name, fields, podSpec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: "+
		"%[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: %s}, %s}}", kind, name, podSpec, fields)
}

func service(name, app, targetPort string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: %s}, ports: "+
		"[{port: 80, targetPort: %s}]}}", name, app, targetPort)
}

func budget(name, app, setting string) string {
	return fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: "+
		"{matchLabels: {app: %s}}, %s}}", name, app, setting)
}

// page makes a script the answer to /cgi-bin/page of a pod that runs serve.
func page(script string) string { return fmt.Sprintf("env: [{name: PAGE, value: %q}], ", script) }

// askPage is a probe of that page.
const askPage = "{httpGet: {path: /cgi-bin/page, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}"

// versioned is ready unless its VERSION is broken.
var versioned = spec(`PAGE='printf "HTTP/1.0 200 OK\r\n\r\n"'; [ "$VERSION" != broken ] || PAGE='printf "HTTP/1.0 503 No\r\n\r\nschema is too old"'; `+serve, "readinessProbe: "+askPage, "")

func version(name string) string {
	return fmt.Sprintf(
		`{"spec":{"template":{"spec":{"containers":[{"name":"app","env":[{"name":"VERSION","value":%q}]}]}}}}`, name)
}
