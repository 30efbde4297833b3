// Package e2e drives the commands that start, stop and look after a cluster.
package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// web is three replicas behind a node port; the argument is the demo server's flags.
func web(flags string) string {
	return `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 600
      containers:
      - name: app
        image: evenkeel-demo:1
        command: [evenkeel, demo-server, ` + flags + `]
        readinessProbe: {httpGet: {path: /readyz, port: 8080}, periodSeconds: 1, timeoutSeconds: 30}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`
}

var freshConnections = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

type status struct {
	Running   bool
	KeeperPid int
	ServerPid int
	ReadyPods int
	Traffic   string
	Exposures []cluster.Exposure
}

func statusOf(t *testing.T, c *testenv.Cluster) (s status) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(c.Evenkeel(t, "status", "-o", "json")), &s))
	return s
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func awaitOutput(t *testing.T, c *testenv.Cluster, text string, times int) {
	t.Helper()
	testenv.Eventually(t, "up to print "+text, func() error {
		if got := strings.Count(c.Output(), text); got < times {
			return fmt.Errorf("printed %d times", got)
		}
		return nil
	})
}

// awaitAnswer waits until three pods are ready and the node port answers with text.
func awaitAnswer(t *testing.T, c *testenv.Cluster, text string) {
	t.Helper()
	testenv.Eventually(t, "an answer from the host", func() error {
		s := statusOf(t, c)
		i := slices.IndexFunc(s.Exposures, func(e cluster.Exposure) bool { return !e.InCluster })
		if s.ReadyPods < 3 || i < 0 {
			return fmt.Errorf("status %+v", s)
		}
		response, err := freshConnections.Get("http://" + s.Exposures[i].Address)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), text) {
			return fmt.Errorf("the answer is %q", body)
		}
		return nil
	})
}

func TestDownLeavesNothingAndUpBringsEverythingBack(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t, "--runtime", "process", "--traffic", "kubernetes",
		"-f", writeFile(t, filepath.Join(t.TempDir(), "web.yaml"), web("--version=v1")))
	awaitAnswer(t, c, " v1")
	awaitOutput(t, c, "80/TCP is at 127.0.0.1:", 1)
	identities := func() string {
		return c.Kubectl(t, "get", "pods,deployments,services", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	before, server := identities(), c.Config.Host
	traces := testenv.Traces(statusOf(t, c).KeeperPid)
	if len(traces) < 5 {
		t.Fatalf("the keeper, the server and three pods are only %v", traces)
	}
	testenv.MustFail(t, c.Command("up", "--detach"), 2, "already running", c.DataDir)

	c.Down(t)
	if left := testenv.Existing(traces); len(left) > 0 {
		t.Errorf("%v remain", left)
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), c.DataDir) {
		t.Error("a mount remains")
	}
	testenv.MustFail(t, c.Command("status"), 1, "No cluster is running")
	testenv.MustFail(t, c.Command("kubectl", "get", "pods"), 2, "evenkeel up")

	c.Up(t)
	awaitAnswer(t, c, " v1")
	if after, s := identities(), statusOf(t, c); after != before || s.Traffic != "kubernetes" {
		t.Errorf("objects %s became %s, with --traffic %s (API %s, then %s)",
			before, after, s.Traffic, server, c.Config.Host)
	}
	c.Evenkeel(t, "down", "--purge")
	if _, err := os.Stat(c.DataDir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the data directory remains: %v", err)
	}
}

func TestCtrlCStopsGracefullyAndASecondAtOnce(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t, "--runtime", "process")
	c.Apply(t, web("--on-term=ignore"))
	awaitAnswer(t, c, "web-")
	c.Interrupt(t)
	awaitOutput(t, c, "SIGTERM", 3)
	if strings.Contains(c.Output(), "SIGKILL") {
		t.Error("a pod was killed within its grace period")
	}
	if code := c.Interrupt(t)(); code != 0 || !strings.Contains(c.Output(), "The cluster is down.") {
		t.Errorf("exit %d", code)
	}
}

func TestUpUnderNohupOutlivesItsTerminal(t *testing.T) {
	t.Parallel()
	c := testenv.StartUnder(t, []string{testenv.Need(t, "nohup")}, "--runtime", "process")
	// An ignored signal leaves nothing to wait for, so the kernel is asked.
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID()))
	_, ignored, _ := strings.Cut(string(text), "SigIgn:")
	var mask uint64
	_, scanErr := fmt.Sscanf(ignored, "%x", &mask)
	if err != nil || scanErr != nil || mask&(1<<(syscall.SIGHUP-1)) == 0 {
		t.Errorf("up does not ignore SIGHUP: mask %x (%v)", mask, errors.Join(err, scanErr))
	}
}

func TestAFaultyFileIsNamedAndNothingIsApplied(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t, "--runtime", "process")
	c.Down(t)
	dir := t.TempDir()
	good := writeFile(t, filepath.Join(dir, "good.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: good}}")
	for content, said := range map[string][]string{
		strings.Replace(web("-h"), "readinessProbe: {", "livenessProbe: {successThreshold: 2, ", 1): {
			"document 1", "containers[0].livenessProbe.successThreshold", "must be 1",
		},
		strings.Replace(web("-h"), "targetPort", "tragetPort", 1): {
			"document 2", "spec.ports[0].tragetPort", "targetPort",
		},
		web("-h") + "  - [": {"document 2"},
		strings.Replace(web("-h"), "port: 80,", "port: 80, nodePort: 80,", 1): {
			"document 2", "spec.ports[0].nodePort", "30000-32767",
		},
	} {
		bad := writeFile(t, filepath.Join(dir, "bad.yaml"), content)
		testenv.MustFail(t, c.Command("up", "-f", good, "-f", bad), 2, append(said, "bad.yaml")...)
	}
	c.Up(t)
	if got := c.Kubectl(t, "get", "configmap/good", "deployment/web", "--ignore-not-found"); got != "" {
		t.Errorf("applied all the same:\n%s", got)
	}
}

func TestWatchAppliesEachSaveAndOutlivesABadOne(t *testing.T) {
	t.Parallel()
	file := writeFile(t, filepath.Join(t.TempDir(), "web.yaml"), web("--version=v1"))
	c := testenv.Start(t, "--runtime", "process", "--watch", "-f", file)
	writeFile(t, file, "kind: [")
	awaitOutput(t, c, "nothing was applied", 1)
	testenv.Must(t, os.Rename(writeFile(t, file+".tmp", web("--version=v2")), file))
	awaitAnswer(t, c, " v2")
}

func TestHooksRunInTheirOrderAndUndefinedKindsAreSkipped(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t, "--runtime", "process", "-f", writeFile(t, filepath.Join(t.TempDir(), "chart.yaml"), `
{apiVersion: v1, kind: ConfigMap, metadata: {name: after, namespace: shop}}
---
{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: web}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app:1, command: [evenkeel, version], envFrom: [{secretRef: {name: login}}]}]}}}
---
apiVersion: v1
kind: Secret
metadata: {name: login, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}}
`))
	out := c.Output()
	if hook, rest := strings.Index(out, "waiting for the hook Job/migrate"),
		strings.Index(out, "ConfigMap/after created"); hook < 0 || rest < hook {
		t.Error("the hook did not come first")
	}
	if !strings.Contains(out, "nothing defines the kind ServiceMonitor") ||
		c.Kubectl(t, "get", "jobs,secrets", "-o", "name") != "" {
		t.Error("want a warning of the ServiceMonitor, and the hooks deleted")
	}
}

func TestADirectoryOfOtherFilesIsNeitherUsedNorPurged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	thesis := writeFile(t, filepath.Join(dir, "thesis.txt"), "precious")
	testenv.MustFail(t, exec.Command(testenv.Binary(t), "up", "--detach", "--data-dir", dir), 2, "holds other files")
	testenv.MustFail(t, exec.Command(testenv.Binary(t), "down", "--purge", "--data-dir", dir), 2, "nothing was deleted")
	if _, err := os.Stat(thesis); err != nil {
		t.Error(err)
	}
}

func TestKubeconfigs(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t, "--runtime", "process")
	if got := c.Kubectl(t, "version"); !strings.Contains(got, "Client Version: v1.") {
		t.Errorf("kubectl version: %s", got)
	}

	c.Evenkeel(t, "shell", "--", testenv.Binary(t), "kubectl", "--kubeconfig", c.Kubeconfig, "get", "nodes")

	own := writeFile(t, filepath.Join(t.TempDir(), "config"),
		"{apiVersion: v1, kind: Config, current-context: production, contexts: [{name: production, context: "+
			"{cluster: far}}]}")
	merge := c.Command("kubeconfig", "--merge")
	merge.Env = append(slices.Clip(merge.Env), "KUBECONFIG="+own)
	if out, err := merge.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c.Kubectl(t, "--kubeconfig", own, "--context", cluster.Dir(c.DataDir).Name(), "get", "nodes")
	if got := c.Kubectl(t, "--kubeconfig", own, "config", "current-context"); got != "production\n" {
		t.Errorf("the current context became %s", got)
	}

	c.Kubectl(t, "create", "serviceaccount", "deployer")
	c.Kubectl(t, "create", "rolebinding", "deployer", "--clusterrole=edit", "--serviceaccount=default:deployer")
	job := writeFile(t, own, c.Evenkeel(t, "kubeconfig", "--service-account", "deployer"))
	c.Kubectl(t, "--kubeconfig", job, "get", "deployments")
	testenv.MustFail(t, c.Command("kubectl", "--kubeconfig", job, "get", "nodes"), 1, "Forbidden")
	if err := c.Client.CoreV1().Secrets("default").DeleteCollection(t.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		t.Fatal(err)
	}
	testenv.MustFail(t, c.Command("kubectl", "--kubeconfig", job, "get", "deployments"), 1, "You must be logged in")
}
