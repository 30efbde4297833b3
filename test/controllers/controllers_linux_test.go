// Package controllers_test drives the controllers of a real cluster with kubectl.
package controllers_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var shared = testenv.Shared("--runtime", "process")

func TestMain(m *testing.M) { testenv.Main(m, shared) }

// user is kubectl in one namespace.
type user struct {
	*testenv.Cluster
	t         *testing.T
	namespace string
}

func onSharedCluster(t *testing.T) user {
	t.Parallel()
	c := shared.Get(t)
	return user{c, t, c.Namespace(t)}
}

func onOwnCluster(t *testing.T, flags ...string) user {
	t.Parallel()
	return user{testenv.Start(t, append(flags, "--runtime", "process")...), t, "default"}
}

func (u user) apply(format string, args ...any) {
	u.t.Helper()
	u.ApplyIn(u.t, u.namespace, fmt.Sprintf(format, args...))
}

func (u user) args(line string) []string {
	return append([]string{"-n", u.namespace}, strings.Fields(line)...)
}

func (u user) kubectl(line string) string {
	u.t.Helper()
	return u.Kubectl(u.t, u.args(line)...)
}

// refused runs a command that must fail, saying want.
func (u user) refused(line, want string) {
	u.t.Helper()
	output, err := u.Command(append([]string{"kubectl"}, u.args(line)...)...).CombinedOutput()
	if err == nil || !strings.Contains(string(output), want) {
		u.t.Fatalf("kubectl %s: got %v and %q, want a failure with %q", line, err, output, want)
	}
}

// await waits until the words that a JSONPath selects are want, in any order.
func (u user) await(what, path string, want ...string) {
	u.t.Helper()
	slices.Sort(want)
	testenv.Eventually(u.t, what+" "+path, func() error {
		got := strings.Fields(u.kubectl("get " + what + " -o jsonpath={" + path + "}"))
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func (u user) rolledOut(workload string) {
	u.t.Helper()
	u.kubectl("rollout status " + workload + " --timeout=" + testenv.Patience.String())
}

// server is a workload whose pods are ready only while PORT is 8080.
const server = `
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec:
  %[3]s
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]
      containers:
      - name: app
        image: demo
        command: [evenkeel, demo-server, "--port=$(PORT)"]
        env: [{name: PORT, value: "8080"}, {name: VERSION, value: v1}]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 30}
`

const versions = ".items[*].spec.containers[0].env[1].value"

// DEPLOY-12, STS-2, DS-1.
func TestRolloutUndo(t *testing.T) {
	for kind, spec := range map[string]string{
		"Deployment": "replicas: 1", "StatefulSet": "replicas: 1", "DaemonSet": "",
	} {
		t.Run(kind, func(t *testing.T) {
			u, web := onSharedCluster(t), kind+"/web"
			u.apply(server, kind, "web", spec)
			u.rolledOut(web)
			u.kubectl("set env " + web + " VERSION=v2")
			u.rolledOut(web)
			u.await("pods", versions, "v2")

			u.kubectl("rollout undo " + web)
			u.rolledOut(web)
			u.await("pods", versions, "v1")
			history := strings.Fields(u.kubectl("rollout history " + web))
			if !slices.Equal(history[3:], []string{"2", "<none>", "3", "<none>"}) {
				t.Errorf("history is %q, want revisions 2 and 3", history)
			}
		})
	}
}

// DEPLOY-10, DEPLOY-11.
func TestStuckRolloutFailsThenRollsBackOnRequest(t *testing.T) {
	u := onSharedCluster(t)
	u.apply(server, "Deployment", "web", "replicas: 2")
	u.rolledOut("deploy/web")
	u.kubectl("rollout pause deploy/web")
	u.kubectl("set env deploy/web PORT=9090 VERSION=broken")
	u.kubectl(`patch deploy/web -p {"spec":{"progressDeadlineSeconds":2}}`)
	u.await("deploy/web", ".status.conditions[*].reason", "MinimumReplicasAvailable", "DeploymentPaused")
	u.await("pods", versions, "v1", "v1")

	u.kubectl("rollout resume deploy/web")
	u.refused("rollout status deploy/web", `deployment "web" exceeded its progress deadline`)
	u.await("pods", versions, "v1", "v1", "broken")
	u.kubectl("annotate deploy/web evenkeel/rollback-on-failure=true")
	u.await("pods", versions, "v1", "v1")
	u.await("events --field-selector=reason=RolledBack", ".items[*].type", "Warning")
}

// PDB-7, SCHED-2, DS-1.
func TestDrainAndNodeFailureMovePods(t *testing.T) {
	const nodes = ".items[*].spec.nodeName"
	u := onOwnCluster(t, "--nodes", "3")
	u.apply(server, "Deployment", "web", "replicas: 3")
	u.apply(server, "DaemonSet", "agent", "")
	u.kubectl("create pdb web --selector=app=web --min-available=2")
	u.rolledOut("deploy/web")
	u.await("pods -l app=web", nodes, "node-1", "node-2", "node-3")

	u.kubectl("cordon node-2")
	u.kubectl("drain node-1 --ignore-daemonsets")
	u.await("pods -l app=web", nodes, "node-2", "node-3", "node-3")
	u.await("pods -l app=agent", nodes, "node-1", "node-2", "node-3")
	u.await("pdb/web", ".status.disruptionsAllowed", "1")

	// With nowhere to go, one pod is evicted and the budget keeps the other.
	u.refused("drain node-3 --ignore-daemonsets --timeout=8s", "global timeout reached")
	u.await("pods -l app=web", nodes, "node-2", "node-3")
	u.await("pods -l app=web", ".items[*].status.conditions[*].reason", "Unschedulable")
	u.kubectl("uncordon node-1")
	u.await("pods -l app=web", nodes, "node-1", "node-2", "node-3")

	u.Evenkeel(t, "node", "fail", "node-3")
	u.await("pods -l app=web", nodes, "node-1", "node-1", "node-2", "node-3")
	u.await("deploy/web", ".status.availableReplicas", "3")
	u.Evenkeel(t, "node", "recover", "node-3")
	u.await("pods -l app=web", nodes, "node-1", "node-1", "node-2")
	u.await("ds/agent", ".status.numberReady", "3")
}

// JOB-1, JOB-2.
func TestJobs(t *testing.T) {
	u := onSharedCluster(t)
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {%s,
  template: {spec: {restartPolicy: Never, containers: [{name: app, image: host, command: [sh, -c, %q]}]}}}}`
	u.apply(job, "shards", "completionMode: Indexed, completions: 3, parallelism: 2", "echo $JOB_COMPLETION_INDEX")
	u.apply(job, "doomed", "backoffLimit: 0", "exit 1")
	u.await("job/shards", ".status.conditions[*].type", "SuccessCriteriaMet", "Complete")
	u.await("job/doomed", ".status.conditions[*].type", "FailureTarget", "Failed")
	logged := slices.Sorted(slices.Values(strings.Fields(u.kubectl("logs -l job-name=shards"))))
	if !slices.Equal(logged, []string{"0", "1", "2"}) {
		t.Errorf("the pods logged %q, want each index once", logged)
	}
	u.kubectl("delete jobs --all")
	u.await("pods", ".items[*].metadata.name")
}

// STS-1.
func TestClaimsOutlivePodsAndTheCluster(t *testing.T) {
	u := onOwnCluster(t)
	u.apply(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  template:
    metadata: {labels: {app: store}}
    spec:
      containers:
      - {name: app, image: demo, command: [evenkeel, demo-server], volumeMounts: [{name: data, mountPath: /data}]}`)
	u.rolledOut("sts/store")
	u.kubectl("exec store-0 -- touch /data/kept")
	u.kubectl("delete pod store-0")
	u.Down(t)
	u.Up(t, "--runtime", "process")
	testenv.Eventually(t, "the file is back", func() error {
		return u.Command("kubectl", "exec", "store-0", "--", "ls", "/data/kept").Run()
	})

	directory := u.kubectl("get pv -o jsonpath={.items[0].spec.local.path}")
	u.kubectl("delete sts/store pvc/data-store-0")
	u.await("pv", ".items[*].metadata.name")
	if _, err := os.Stat(directory); !os.IsNotExist(err) {
		t.Errorf("the volume's directory %s remains: %v", directory, err)
	}
}
