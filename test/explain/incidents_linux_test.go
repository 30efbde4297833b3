package explain_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// incident is what why must say of examples/incidents/NAME/broken.yaml, once it has struck.
type incident struct {
	// edit lists pairs of text to replace and its replacement, to make the conditions that a drill would.
	edit []string
	test func(site)
}

func dormant(ids string, words ...string) incident {
	return incident{test: func(s site) {
		s.awaitReady("web", 2)
		s.expect("deploy/web", ids, words...)
	}}
}

// onDeletion expects ids of evenkeel, which records routes and signals, and fromEvents of another cluster.
func onDeletion(app string, replicas int, ids, fromEvents string) incident {
	return incident{test: func(s site) {
		name := s.awaitReady(app, replicas)[0].Name
		s.awaitLog(name, "listening")
		s.delete(name)
		if elsewhere != "" {
			ids = fromEvents
		}
		s.expect("deploy/"+app, ids+" maybe:creating maybe:awaiting-probe maybe:readiness-failing maybe:starting")
	}}
}

func onOutage(ids string) incident {
	return incident{test: func(s site) {
		s.awaitReady("database", 1)
		s.awaitReady("web", 3)
		s.expect("deploy/database", "")
		if elsewhere != "" {
			time.Sleep(10 * time.Second) // events tell of no pass, so only time shows that a probe was content
		}
		s.patch("deployments", "database", `{"spec":{"replicas":0}}`)
		s.expect("deploy/web", ids, "replicas failed their", "Service database has no ready endpoints")
	}}
}

var incidents = map[string]incident{
	"blocking-budget":   dormant("budget-too-strict"),
	"no-budget":         dormant("risk:no-budget"),
	"no-readiness":      dormant("risk:no-readiness-probe"),
	"early-readiness":   dormant("risk:tcp-probe-on-http"),
	"unnoticed-hang":    dormant("risk:tcp-probe-on-http"),
	"no-prestop":        onDeletion("web", 3, "stopped-while-routed risk:no-prestop-delay", "risk:no-prestop-delay"),
	"failing-prestop":   onDeletion("web", 3, "prestop-failed maybe:stopped-while-routed", "prestop-failed"),
	"shell-as-pid-1":    onDeletion("web", 3, "shell-as-pid-1", "shell-as-pid-1"),
	"short-grace":       onDeletion("web", 3, "grace-too-short", "grace-too-short"),
	"deaf-worker":       onDeletion("worker", 2, "outlives-signal", "outlives-signal"),
	"liveness-cascade":  onOutage("liveness-cascade"),
	"readiness-cascade": onOutage("readiness-cascade"),
	"slow-start":        {test: func(s site) { s.expect("deploy/web", "killed-during-startup") }},
	"starved-start": {edit: []string{"requests: {cpu: 100m, memory: 32Mi}", "limits: {cpu: 50m}"}, test: func(s site) {
		s.needCgroups()
		s.expect("deploy/web", "killed-during-startup", "CPU is limited to 50m")
	}},
	"max-unavailable": {test: func(s site) {
		s.awaitReady("web", 3)
		s.patch("deployments", "web",
			`{"spec":{"template":{"spec":{"containers":[{"name":"app","args":["--warm-up=1h"]}]}}}}`)
		s.expect("deploy/web", "rollout-took-all readiness-failing", "maxUnavailable 100%")
	}},
	"tight-liveness": {test: func(s site) {
		s.needCgroups()
		if elsewhere != "" { // nothing in a container can stop its own PID 1
			s.patch("deployments", "web", `{"spec":{"template":{"spec":{"shareProcessNamespace":true}}}}`)
			s.expect("deploy/web", "", "3 of 3 ready, 3 up to date")
		}
		name := s.awaitReady("web", 3)[0].Name
		s.freeze(name)
		s.expect("pod/"+name, "liveness-timeout", "a stall of 1 s can be enough")
	}},
	// The server itself drops these requests and exits with 0, so the API shows nothing. Why must not invent a cause.
	"cut-in-flight":    dormant("", "Nothing is wrong", "evenkeel drill"),
	"keepalive-closed": dormant("", "Nothing is wrong", "evenkeel drill"),
	// These strike only under load, in a release, or with a dependency that is slow.
	"sidecar-exits-first": dormant(""),
	"start-script":        dormant(""),
	"too-few-pods":        dormant(""),
	"missing-setting":     dormant(""),
	"shared-configmap":    dormant(""),
	"slow-database":       dormant(""),
	"breaking-migration":  {edit: []string{"mv, /data/users,", "touch,"}, test: dormant("").test},
	"attached-volume": {test: func(s site) {
		s.awaitReady("indexer", 1)
		s.expect("deploy/indexer", "")
	}},
}

func TestIncidents(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testenv.Root(t), "examples", "incidents")
	entries, err := os.ReadDir(dir)
	testenv.Must(t, err)
	names := map[string]string{}
	for _, entry := range entries {
		if entry.IsDir() {
			names[entry.Name()] = entry.Name()
		}
	}
	sideBySide(t, names, func(s site, name string) {
		want, known := incidents[name]
		if !known {
			s.Fatal("say here what why must find in this incident")
		}
		text, err := os.ReadFile(filepath.Join(dir, name, "broken.yaml"))
		s.check(err)
		s.apply(strings.NewReplacer(want.edit...).Replace(string(text)))
		want.test(s)
	})
}

func (s site) awaitLog(pod, words string) {
	testenv.Eventually(s, words+" in the log of "+pod, func() error {
		log, err := s.client.CoreV1().Pods(s.namespace).GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(s.Context())
		if err == nil && !strings.Contains(string(log), words) {
			err = os.ErrNotExist
		}
		return err
	})
}

func (s site) freeze(pod string) {
	if elsewhere == "" {
		s.check(follow.SetFaults(s.Context(), s.client, s.namespace, pod, timeline.Faults{Frozen: true}))
		return
	}
	request := s.client.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource("pods").Name(pod).
		SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Command: []string{"sh", "-c", "kill -STOP $(pidof evenkeel)"}, Stderr: true,
		}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(s.config, "POST", request.URL())
	s.check(err)
	s.check(executor.StreamWithContext(s.Context(), remotecommand.StreamOptions{Stderr: s.Output()}))
}
