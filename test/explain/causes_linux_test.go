package explain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

// only applies a pod, and expects its causes.
func only(document, ids string, words ...string) func(site) {
	return func(s site) {
		s.apply(document)
		s.expect("pod/p", ids, words...)
	}
}

// deleted deletes a pod once its script has made /tmp/up, and so has set its traps.
func deleted(script, own string, grace int, ids string, words ...string) func(site) {
	return func(s site) {
		const up = "readinessProbe: {exec: {command: [cat, /tmp/up]}, periodSeconds: 1, timeoutSeconds: 5}, "
		s.apply(workload("Deployment", "p",
			"", spec(script, up+own, fmt.Sprint("terminationGracePeriodSeconds: ", grace))))
		name := s.awaitReady("p", 1)[0].Name
		s.delete(name)
		s.expect("pod/"+name, ids, words...)
	}
}

func redirectTo(location string) string {
	return page(`printf 'HTTP/1.0 302 Found\r\nLocation: ` + location + `\r\n\r\n'`)
}

var causes = map[string]func(site){
	"healthy": only(pod(serve, "readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}", ""),
		"", "Running, ready", "Nothing is wrong"),
	"done": only(pod("true", "", "restartPolicy: Never"), "", "Completed"),

	"too large": only(pod(idle, "resources: {requests: {cpu: '4000'}}", ""),
		"unschedulable", "Insufficient cpu", "Lower the pod's resource requests"),
	"no ConfigMap": only(pod(idle, "envFrom: [{configMapRef: {name: absent}}]", ""),
		"config-missing", `"absent" not found`),
	"no volume": only(pod(idle, "volumeMounts: [{name: v, mountPath: /v}]",
		"volumes: [{name: v, configMap: {name: absent}}]"), "volume-not-mounted", `"absent" not found`),
	"no program": only("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: app, image: "+
		"'busybox:1.35', command: [absent]}]}}", "cannot-start", "absent"),
	"slow postStart": only(pod(idle, "lifecycle: {postStart: {exec: {command: [sleep, '100']}}}", ""),
		"poststart-running"),
	"postStart fails": only(pod(idle, "lifecycle: {postStart: {exec: {command: [sh, -c, 'sleep 1; exit 7']}}}",
		"terminationGracePeriodSeconds: 1"), "poststart-failed"),
	"init waits": only(pod(idle,
		"", "initContainers: [{name: first, image: 'busybox:1.35', command: [sh, -c, 'echo no database yet; sleep 100']}]"), "init-running", "no database yet"),
	"init crashes": only(pod(idle,
		"", "initContainers: [{name: first, image: 'busybox:1.35', command: [sh, -c, 'exit 2']}]"),
		"crash", "Init container first"),

	"crash": only(pod("echo cannot read settings; exit 3", "livenessProbe: {exec: {command: ['true']}}", ""),
		"crash", "exit code 3", "| cannot read settings"),
	// The exit code is SIGKILL's in these three.
	"exit 137": only(pod("exit 137", "", ""), "killed"),
	"liveness kill": only(pod(deaf,
		"livenessProbe: {exec: {command: [sh, -c, 'echo lock is stale; false']}, periodSeconds: 1, timeoutSeconds: 5}",
		"terminationGracePeriodSeconds: 1"), "liveness-kill", "lock is stale", "exit code 137"),
	"out of memory": func(s site) {
		s.needCgroups()
		only(pod("sleep 1; exec dd if=/dev/zero of=/dev/null bs=200M count=1",
			"resources: {limits: {memory: 40Mi}}", ""), "oom-kill", "limit of 40Mi", "exit code 137")(s)
	},
	"exit 0": only(pod("true", "", ""), "exits-when-done"),
	"slow start": only(pod(idle, "livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}", ""),
		"killed-during-startup", "add a startupProbe"),
	"never again": only(pod(deaf, "livenessProbe: {exec: {command: ['false']}, periodSeconds: 1, timeoutSeconds: 5}",
		"restartPolicy: Never, terminationGracePeriodSeconds: 1"), "liveness-kill"),
	"startup probe": only(pod(idle, "startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}", ""),
		"killed-during-startup", "its startup probe gave up"),
	"slow answers": only(pod(serve,
		page("sleep 30")+
			"livenessProbe: {httpGet: {path: /cgi-bin/page, port: 8080}, initialDelaySeconds: 2, periodSeconds: 1}",
		""), "liveness-timeout", "stall of 3 s"),

	"starting": only(pod(idle, "startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 301}",
		""), "starting", "allows 300 s"),
	"late probe": only(pod(idle, "readinessProbe: {exec: {command: ['true']}, initialDelaySeconds: 600}", ""),
		"awaiting-probe", "600"),
	"unready": only(pod(serve, page(`printf 'HTTP/1.0 503 No\r\n\r\ncache is cold'`)+"readinessProbe: "+askPage,
		""), "readiness-failing", "HTTP 503", "cache is cold"),
	"loopback only": only(pod(serve,
		"env: [{name: LISTEN, value: '127.0.0.1:8080'}], readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}",
		""), "readiness-failing", "listens on 127.0.0.1"),
	"port name": only(pod(idle, "livenessProbe: {httpGet: {port: wbe}, periodSeconds: 1}", ""),
		"unknown-port-name", "never restarted"),
	"probe program": only(pod(idle,
		"readinessProbe: {exec: {command: [/bin/absent]}, periodSeconds: 1, timeoutSeconds: 5}", ""),
		"probe-cannot-run", "never becomes ready"),
	"stalled body": only(pod(serve,
		page(`printf 'HTTP/1.0 200 OK\r\n\r\npart'; sleep 10`)+"readinessProbe: {httpGet: {path: /cgi-bin/page, "+
			"port: 8080}, periodSeconds: 2, timeoutSeconds: 2}", ""), "probe-stalled"),
	"login here": only(pod(serve, redirectTo("/login?next=x")+"readinessProbe: "+askPage, ""),
		"probe-redirected", "a login page", "to: /login\n"),
	"login away": only(pod(serve, redirectTo("https://sso.invalid/")+"livenessProbe: "+askPage, ""),
		"probe-redirected", "a login page", "counts it as a pass"),
	"mere redirect": only(pod(serve, redirectTo("/index.html")+"readinessProbe: "+askPage, ""), "", "Running, ready"),
	"gate": only(pod(idle, "", "readinessGates: [{conditionType: example.com/approved}]"),
		"readiness-gate", "example.com/approved"),

	"ignores the signal": deleted(deaf, "", 8, "outlives-signal"),
	"shell in the way":   deleted("touch /tmp/up; sleep 3600; echo over", "", 8, "shell-as-pid-1"),
	"long preStop": deleted("touch /tmp/up; "+idle,
		"lifecycle: {preStop: {sleep: {seconds: 100}}}", 120, "prestop-running"),
	"preStop overruns": deleted(deaf, "lifecycle: {preStop: {exec: {command: [sleep, '60']}}}", 6, "prestop-overran"),
	"preStop fails": deleted("trap 'exit 0' TERM; touch /tmp/up; sleep 3600 & wait",
		"lifecycle: {preStop: {exec: {command: [/bin/absent]}}}", 30, "prestop-failed", "/bin/absent"),
	"finalizer": func(s site) {
		s.apply(pod(idle, "", "terminationGracePeriodSeconds: 1"))
		finalize := func(list string) {
			_, err := s.client.CoreV1().Pods(s.namespace).Patch(s.Context(),
				"p", types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`), metav1.PatchOptions{})
			s.check(err)
		}
		finalize(`["example.com/hold"]`)
		defer finalize("null")
		s.awaitReady("p", 1)
		s.delete("p")
		s.expect("pod/p", "finalizers maybe:outlives-signal", "example.com/hold")
	},

	"stuck rollout": func(s site) {
		s.apply(workload("Deployment", "web", "replicas: 2, progressDeadlineSeconds: 10", versioned))
		s.awaitReady("web", 2)
		s.patch("deployments", "web", version("broken"))
		s.expect("deploy/web", "rollout-stuck readiness-failing",
			"rollout undo", "older revisions have 2", "schema is too old")
		s.patch("deployments", "web", `{"spec":{"paused":true}}`)
		s.expect("deploy/web", "rollout-paused readiness-failing", "rollout resume")
	},
	"StatefulSet waits for a stale pod": func(s site) {
		s.apply(workload("StatefulSet", "store", "replicas: 2, serviceName: store", versioned))
		s.awaitReady("store", 2)
		s.patch("statefulsets", "store", version("broken"))
		s.expect("sts/store", "rollout-waiting readiness-failing", "HTTP 503")
		s.patch("statefulsets", "store", version("v2"))
		s.expect("sts/store", "stale-pod readiness-failing", "delete pod -n "+s.namespace+" store-1")
	},
	"pods refused": func(s site) {
		s.apply(workload("Deployment", "web", "", spec(idle, "", "serviceAccountName: absent")))
		s.expect("deploy/web", "pods-refused", "absent")
	},
	"Job fails": func(s site) {
		s.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {backoffLimit: 0, template: {spec: " +
			spec("exit 4", "", "restartPolicy: Never") + "}}}")
		s.expect("job/j", "job-failed crash", "BackoffLimitExceeded", "exit code 4")
	},
	"Job held open": func(s site) {
		s.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: " +
			"Never, containers: [{name: work, image: 'busybox:1.35', command: ['true']}, {name: proxy, image: " +
			`'busybox:1.35', command: [sh, -c, 'trap "exit 0" TERM; while :; do sleep 1; done']}]}}}}`)
		s.expect("job/j", "job-held-open", "container proxy runs on")
	},
	"anti-affinity locks the rollout": func(s site) {
		nodes, err := s.client.CoreV1().Nodes().List(s.Context(), metav1.ListOptions{})
		s.check(err)
		s.apply(workload("Deployment", "web",
			fmt.Sprintf("replicas: %d, strategy: {rollingUpdate: {maxUnavailable: 0}}", len(nodes.Items)),
			spec(idle, "", "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
				"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}")))
		s.awaitReady("web", len(nodes.Items))
		s.patch("deployments", "web", version("v2"))
		s.expect("deploy/web", "no-room-to-surge unschedulable", "maxUnavailable: 1")
	},
	"ConfigMap changed under a crash loop": func(s site) {
		const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {CODE: '%d'}}"
		s.apply(fmt.Sprintf(settings, 1), pod("sleep 4; exit $CODE", "envFrom: [{configMapRef: {name: settings}}]", ""))
		if text := textOf(s.expect("pod/p", "crash")); strings.Contains(text, "ConfigMap") {
			s.Errorf("nothing has changed yet:\n%s", text)
		}
		s.apply(fmt.Sprintf(settings, 2))
		s.expect("pod/p", "crash", "ConfigMap settings, which the pod reads, was changed")
	},
	"ready, and answers with errors": func(s site) {
		script := serve
		if elsewhere != "" { // there, only its log can tell
			script = `(while :; do echo '"GET / HTTP/1.1" 500 0'; sleep 0.2; done) & ` + serve
		}
		s.apply(workload("Deployment", "web", "", spec(script, page(`printf 'HTTP/1.0 500 No\r\n\r\n'`), "")),
			service("web", "web", "8080"),
			pod("trap 'exit 0' TERM; while :; do busybox wget -q -O- http://web/cgi-bin/page; sleep 0.2; done", "", ""))
		s.expect("deploy/web", "ready-but-failing", "is ready, yet")
	},
	"autoscaler with no target": func(s site) {
		s.apply("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: " +
			"{maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}}}")
		s.expect("hpa/web", "autoscaler-cannot-scale", "FailedGetScale")
	},
	"Ingress to a port that the Service lacks": func(s site) {
		s.apply(workload("Deployment", "web", "", spec(idle, "", "")), service("web", "web", "8080"),
			"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {rules: [{host: "+
				s.namespace+".test, http: {paths: [{path: /, pathType: Prefix, backend: {service: "+
				"{name: web, port: {number: 8080}}}}]}}]}}")
		s.expect("ing/web", "backend-missing", "has no port 8080")
	},
	"the namespace, with read access to it alone": func(s site) {
		s.apply(workload("Deployment", "fine", "", spec(idle, "", "")), budget("a-budget", "fine", "minAvailable: 1"),
			workload("Deployment", "web", "",
				spec(idle, "readinessProbe: {tcpSocket: {port: 1}, periodSeconds: 1}", "")),
			service("api", "web", "80"))
		reader := s.asReader("{apiGroups: ['', apps, batch, policy, autoscaling], verbs: [get, list], resources: " +
			"[pods, pods/log, events, services, deployments, replicasets, poddisruptionbudgets]}")
		want := []string{
			"deployment/web readiness-failing", "service/api no-ready-pods",
			"poddisruptionbudget/a-budget budget-too-strict",
		}
		testenv.Eventually(s, "the list of problems", func() error {
			survey, err := reader.Survey(s.Context(), why.Question{Namespace: s.namespace, RepeatProbes: true})
			if err != nil {
				return err
			}
			var got []string
			for _, problem := range survey.Problems {
				for _, f := range problem.Findings {
					got = append(got, problem.Object+" "+f.ID)
				}
			}
			if survey.Healthy || !slices.Equal(got, want) {
				return fmt.Errorf("got %q", got)
			}
			return nil
		})
	},
	"Services": func(s site) {
		s.apply(workload("Deployment", "web", "", spec(idle, "", "")),
			workload("Deployment", "zero", "replicas: 0", spec(idle, "", "")), pod("exit 1", "", ""),
			service("web", "wbe", "80"), service("named", "web", "http"),
			service("zero", "zero", "80"), service("crashing", "p", "80"))
		s.expect("svc/web", "selects-nothing", "have the labels app=web")
		s.expect("svc/named", "unknown-target-port")
		s.expect("svc/zero", "scaled-to-zero")
		s.expect("svc/crashing", "no-ready-pods crash")
	},
	"budgets": func(s site) {
		s.apply(workload("Deployment", "web", "replicas: 2", spec(idle, "", "")),
			budget("web", "web", "minAvailable: 51%"), budget("none", "wbe", "minAvailable: 1"))
		name := s.awaitReady("web", 2)[0].Name
		s.expect("pdb/none", "selects-nothing")
		s.expect("pod/"+name, "budget-too-strict", "needs 2 healthy of 2 pods")
		s.apply(budget("web", "web", "minAvailable: 50%"))
		s.expect("pdb/web", "", "allows 1 eviction")
		s.apply(budget("more", "web", "maxUnavailable: 1"))
		s.expect("pod/"+name, "budgets-overlap", "more and web")
	},
	"budget spent": func(s site) {
		s.apply(workload("Deployment",
			"web", "replicas: 2", spec(idle, "readinessProbe: {tcpSocket: {port: 1}, periodSeconds: 1}", "")),
			budget("web", "web", "maxUnavailable: 1"))
		s.expect("pdb/web", "budget-spent readiness-failing", "In 2 pods")
	},
}

func TestCauses(t *testing.T) {
	t.Parallel()
	sideBySide(t, causes, func(s site, test func(site)) { test(s) })
}
