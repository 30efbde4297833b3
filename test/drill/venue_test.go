//go:build linux

package drill_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// venue is a namespace of the standing cluster or, with -kubernetes, of real Kubernetes.
// Drill enters it with no more than the Role that the guide gives.
type venue struct {
	t                     *testing.T
	namespace, kubeconfig string
}

// governance is enforced by Kubernetes. evenkeel enforces Pod Security, and ignores the quota.
const governance = `
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota},
  spec: {hard: {requests.cpu: "2", requests.memory: 2Gi, pods: "12"}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: drill}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: drill},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: evenkeel-drill},
  subjects: [{kind: ServiceAccount, name: drill}]}
`

// newVenue takes pairs of old and new text for the Role.
func newVenue(t *testing.T, roleChanges ...string) *venue {
	t.Helper()
	v := &venue{t: t, namespace: "drill-" + rand.String(5), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	guide := readFile(t, filepath.Join(testenv.Root(t), "docs", "guides", "real-cluster.md"))
	role := regexp.MustCompile("(?s)apiVersion: rbac.*?\n```").FindString(guide)
	role = strings.NewReplacer(append(roleChanges, "```", "")...).Replace(role)
	level := "privileged"
	if restricted() {
		level = "restricted"
	}
	v.apply(fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s, "+
		"labels: {pod-security.kubernetes.io/enforce: %s}}}\n---\n%s---%s", v.namespace, level, role, governance))
	t.Cleanup(func() { v.kubectl("delete", "namespace", v.namespace, "--wait=false") })

	config, err := clientcmd.Load([]byte(v.kubectl("config", "view", "--raw", "--flatten", "--minify")))
	testenv.Must(t, err)
	context := config.Contexts[config.CurrentContext]
	context.Namespace = v.namespace
	config.Contexts, config.CurrentContext = map[string]*clientcmdapi.Context{"venue": context}, "venue"
	config.AuthInfos[context.AuthInfo] = &clientcmdapi.AuthInfo{Token: v.kubectl("create", "token", "drill")}
	testenv.Must(t, clientcmd.WriteToFile(*config, v.kubeconfig))
	return v
}

// restricted is false only where a pod cannot run as another user.
func restricted() bool { return *compare || os.Getuid() == 0 }

func securityContext() string {
	if !restricted() {
		return "{}"
	}
	return "{runAsNonRoot: true, runAsUser: 65534, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, " +
		"seccompProfile: {type: RuntimeDefault}}"
}

// command runs a program as the cluster's administrator.
func (v *venue) command(args ...string) *exec.Cmd {
	if *compare {
		return refcluster(v.t, append([]string{"exec"}, args...)...)
	}
	cluster := standing.Get(v.t)
	if args[0] == "kubectl" {
		return cluster.Command(args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(slices.Clone(cluster.Env), "KUBECONFIG="+cluster.Kubeconfig)
	return cmd
}

func (v *venue) mustRun(cmd *exec.Cmd) string {
	v.t.Helper()
	o := finish(v.t, cmd)
	if o.code != 0 {
		v.t.Fatalf("%s: %s", cmd.Args, o)
	}
	return strings.TrimSpace(o.stdout)
}

func (v *venue) kubectl(args ...string) string {
	v.t.Helper()
	return v.mustRun(v.command(append([]string{"kubectl", "-n", v.namespace}, args...)...))
}

// apply is server-side, and so fails if drill has kept a field.
func (v *venue) apply(yaml string, flags ...string) {
	v.t.Helper()
	cmd := v.command(append([]string{"kubectl", "-n", v.namespace, "apply", "--server-side", "-f", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(yaml)
	v.mustRun(cmd)
}

func (v *venue) file(text string) string {
	path := filepath.Join(v.t.TempDir(), "release.yaml")
	testenv.Must(v.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// drill also returns a way to signal it, since under the reference cluster it is not the process that was started.
func (v *venue) drill(args ...string) (_ *exec.Cmd, signal func(name string)) {
	pid := filepath.Join(v.t.TempDir(), "pid")
	cmd := v.command(slices.Concat([]string{
		"sh", "-c", `echo $$ >"$0" && exec "$@"`, pid,
		testenv.Binary(v.t), "drill", "--context=venue", "--kubeconfig", v.kubeconfig,
	}, args)...)
	return cmd, func(name string) { v.mustRun(v.command("sh", "-c", "kill -"+name+` "$(cat "$0")"`, pid)) }
}

func (v *venue) runDrill(args ...string) outcome {
	v.t.Helper()
	cmd, _ := v.drill(args...)
	return finish(v.t, cmd)
}

// worker is a cheap workload with a full history once it has had two versions.
func worker(kind, name, version string) string {
	fields := map[string]string{"Deployment": "replicas: 2,", "StatefulSet": "replicas: 2, serviceName: none,"}[kind]
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s, annotations: {kubernetes.io/change-cause: %s}},
  spec: {%s revisionHistoryLimit: 1, minReadySeconds: 1, selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {terminationGracePeriodSeconds: 10, containers: [{
    name: app, image: %[5]q, command: [sh, -c, 'trap "exit 0" TERM; sleep 3600 & wait'],
    env: [{name: VERSION, value: %[3]s}, {name: ONLY_%[3]s, value: x}],
    resources: {requests: {cpu: 10m, memory: 8Mi}}, securityContext: %[6]s}]}}}}
`, kind, name, version, fields, testimage.BusyboxName, securityContext())
}

func (v *venue) release(kind, name string, versions ...string) {
	v.t.Helper()
	for _, version := range versions {
		v.apply(worker(kind, name, version))
		v.kubectl("rollout", "status", kind+"/"+name, "--timeout=3m")
	}
}

// stored is what a drill must leave as it found it.
type stored struct {
	Kind     string
	Metadata struct {
		Name, UID           string
		Labels, Annotations map[string]string
		ManagedFields       []owner
	}
	Spec, Data any
	Revision   int
}

type owner struct {
	Manager, Operation, Subresource string
	FieldsV1                        any
}

// state has the workloads, their revisions and drill's own pods.
func (v *venue) state() map[string]stored {
	v.t.Helper()
	var list struct{ Items []stored }
	testenv.Must(v.t, json.Unmarshal([]byte(v.kubectl("get", "-o", "json", "--show-managed-fields",
		"deployments,statefulsets,daemonsets,replicasets,controllerrevisions,pods")), &list))
	state := map[string]stored{}
	for _, item := range list.Items {
		meta := &item.Metadata
		if item.Kind == "Pod" && meta.Labels["evenkeel/role"] == "" {
			continue
		}
		delete(meta.Annotations, "deprecated.daemonset.template.generation") // only the API server writes it
		meta.ManagedFields = slices.DeleteFunc(meta.ManagedFields, func(o owner) bool {
			return o.Subresource == "status"
		})
		slices.SortFunc(meta.ManagedFields, func(a, b owner) int { return strings.Compare(a.Manager, b.Manager) })
		state[item.Kind+"/"+meta.Name] = item
	}
	return state
}

// snapshot returns a check that the objects, and where an undo of a workload leads, are as they are now.
func (v *venue) snapshot(workload string, allowances ...cmp.Option) (mustBeAsBefore func()) {
	v.t.Helper()
	undoTarget := func() string {
		undo := v.command("kubectl", "-n", v.namespace, "rollout", "undo", workload, "--dry-run=client")
		return finish(v.t, undo).String()
	}
	target := undoTarget()
	before := v.state()
	return func() {
		v.t.Helper()
		// A deleted load pod takes a moment to go. All else must be back already.
		testenv.Eventually(v.t, "drill's pods to go", func() error {
			if left := v.kubectl("get", "pods", "-l", "evenkeel/role", "-o", "name"); left != "" {
				return fmt.Errorf("%s is left", left)
			}
			return nil
		})
		if difference := cmp.Diff(before, v.state(), allowances...); difference != "" {
			v.t.Errorf("the drill left a trace (-before +after):\n%s", difference)
		}
		if now := undoTarget(); now != target {
			v.t.Errorf("an undo led to\n%s\nand now leads to\n%s", target, now)
		}
	}
}

// awaitChange returns when a drill has changed a workload.
func (v *venue) awaitChange(workload string) {
	v.t.Helper()
	v.kubectl("wait", workload, "--for=jsonpath={.metadata.labels.evenkeel/drill-heartbeat}", "--timeout=2m")
}
