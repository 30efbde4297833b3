package loadpod

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

const target = `
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, sidecar.istio.io/inject: "true"}}
    spec:
      serviceAccountName: powerful
      securityContext: {runAsUser: 1234}
      imagePullSecrets: [{name: corp}]
      nodeSelector: {pool: shop}
      tolerations: [{key: dedicated, operator: Exists}]
      containers: [{name: app, resources: {requests: {cpu: 100m}}}]`

// namespace is a mock of the API. It maps a resource to its items, or to forbidden.
type namespace struct {
	lists map[string]string
	// admit may change a new pod, and returns why it is refused, or "".
	admit func(*corev1.Pod) string
}

const forbidden = "forbidden"

func (n namespace) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	items, refusal := n.lists[path.Base(r.URL.Path)], ""
	answer, _ := yaml.YAMLToJSON([]byte("items: [" + items + "]"))
	switch {
	case items == forbidden:
		refusal = forbidden
	case r.Method == http.MethodPost:
		var pod corev1.Pod
		_ = json.NewDecoder(r.Body).Decode(&pod)
		if n.admit != nil {
			refusal = n.admit(&pod)
		}
		answer, _ = json.Marshal(pod)
	case strings.Contains(r.URL.Path, "/pods/"):
		answer, _ = yaml.YAMLToJSON([]byte(n.lists["pod"]))
	}
	if refusal != "" {
		w.WriteHeader(http.StatusForbidden)
		answer = fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 403, `+
			`"reason": "Forbidden", "message": %q}`, refusal)
	}
	_, _ = w.Write(answer)
}

func (n namespace) open(t *testing.T, patch string) (kubernetes.Interface, Options) {
	server := httptest.NewServer(n)
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, QPS: -1}
	config.ContentType = "application/json"
	var deployment appsv1.Deployment
	testkit.Must(t, yaml.UnmarshalStrict([]byte(target), &deployment))
	options := Options{
		Target: workload.Of(&deployment), Port: &corev1.ContainerPort{Name: "http", ContainerPort: 8080},
		Image: "busybox", Binary: filepath.Join(t.TempDir(), agentName),
	}
	writeProgram(t, options.Binary, elf.EM_AARCH64)
	var err error
	options.Patch, err = ParsePatch(patch)
	testkit.Must(t, err)
	return kubernetes.NewForConfigOrDie(config), options
}

func policy(selector, direction, rules string) string {
	return fmt.Sprintf("{spec: {podSelector: {matchLabels: {%s}}, policyTypes: [%s], %s: [%s]}},",
		selector, direction, strings.ToLower(direction), rules)
}

func usersFrom(first, last int64) func(*corev1.Pod) string {
	return func(pod *corev1.Pod) string {
		if user := pod.Spec.Containers[0].SecurityContext.RunAsUser; user != nil && (*user < first || *user > last) {
			return "runAsUser: Invalid value: must be in the ranges"
		}
		return ""
	}
}

func TestThePodFits(t *testing.T) {
	type lists = map[string]string
	fromCallers := policy("app: web", "Ingress", "{from: [{podSelector: {matchLabels: {role: caller}}}]}")
	for name, tt := range map[string]struct {
		namespace
		patch string
		// Both are looked for in the pod's JSON, the notes and the error.
		want, not []string
	}{
		"the target's nodes": {
			want: []string{
				`"pool":"shop"`, `"kubernetes.io/arch":"arm64"`, `"key":"dedicated"`, `"name":"corp"`, "do-not-disrupt",
				`"sidecar.istio.io/inject":"true"`, `"runAsUser":65534`, `"limits":{"cpu":"1","memory":"256Mi"}`,
			},
			not: []string{"powerful", "NetworkPolicies"},
		},
		"a LimitRange": {
			namespace: namespace{lists: lists{"limitranges": `{spec: {limits: [{type: Container,
				min: {memory: 512Mi}, max: {cpu: 500m}, maxLimitRequestRatio: {cpu: 2}}]}}`}},
			want: []string{`"limits":{"cpu":"200m","memory":"512Mi"},"requests":{"cpu":"100m","memory":"512Mi"}`},
		},
		"a tight quota": {
			namespace: namespace{lists: lists{"resourcequotas": `{metadata: {name: q},
				spec: {hard: {limits.memory: 1Gi, pods: 4}}, status: {used: {limits.memory: 824Mi, pods: 3}}}`}},
			want: []string{`"memory":"100Mi"},"requests":{"cpu":"100m","memory":"100Mi"}`, "q (pods) has no room"},
		},
		"the target's user": {namespace: namespace{admit: usersFrom(1000, 2000)}, want: []string{`"runAsUser":1234`}},
		"OpenShift's user": {
			namespace: namespace{admit: usersFrom(1e9, 2e9)},
			want:      []string{"runAsNonRoot"}, not: []string{"runAsUser"},
		},
		"a refusal": {
			namespace: namespace{admit: func(*corev1.Pod) string { return "needs a team" }},
			want:      []string{"would refuse", "needs a team", "--load-patch"},
		},
		"a sidecar": {
			namespace: namespace{admit: func(pod *corev1.Pod) string {
				pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "istio-proxy"})
				return ""
			}},
			want: []string{"adds the sidecar istio-proxy"},
		},
		"policies both ways": {
			namespace: namespace{lists: lists{"networkpolicies": policy("", "Egress", "") + fromCallers +
				policy("out: any", "Egress", "{ports: [{port: http}]}") +
				policy("out: dns", "Egress", "{ports: [{port: 53}]}")}},
			want: []string{`"role":"caller"`, `"out":"any"`, "has the labels out=any,role=caller"},
		},
		"a caller's labels that a Service selects": {
			namespace: namespace{lists: lists{
				"networkpolicies": fromCallers,
				"services":        "{metadata: {name: front}, spec: {selector: {role: caller}}}",
			}},
			want: []string{"service/front would take"}, not: []string{`"role":"caller"`},
		},
		"a caller's labels that cannot be checked": {
			namespace: namespace{lists: lists{"networkpolicies": fromCallers, "jobs": forbidden}},
			want:      []string{"needs to list jobs"}, not: []string{`"role":"caller"`},
		},
		"a patch": {
			patch: "{metadata: {labels: {team: a}}, " +
				"spec: {nodeSelector: {pool: null}, securityContext: {runAsUser: 7}}}",
			want: []string{`"team":"a"`, `"runAsUser":7`}, not: []string{"pool", "65534"},
		},
		"a patch that a controller would adopt": {
			namespace: namespace{lists: lists{
				"replicasets": "{metadata: {name: old}, spec: {selector: {matchLabels: {team: a}}}}",
			}},
			patch: "{metadata: {labels: {team: a}}}",
			want:  []string{"replicaset/old would take"}, not: []string{"busybox"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, options := tt.open(t, tt.patch)
			planned, err := newPlan(t.Context(), client, options)
			got := fmt.Sprint(err)
			if err == nil {
				pod, _ := json.Marshal(planned.pod)
				got = fmt.Sprint(string(pod), planned.notes)
			}
			for _, part := range tt.want {
				if !strings.Contains(got, part) {
					t.Errorf("no %s in %s", part, got)
				}
			}
			for _, part := range tt.not {
				if strings.Contains(got, part) {
					t.Errorf("%s is in %s", part, got)
				}
			}
		})
	}
}

func TestTheTargetsNextPodKeepsItsRoom(t *testing.T) {
	var quota corev1.ResourceQuota
	testkit.Must(t, yaml.UnmarshalStrict(
		[]byte("{spec: {hard: {limits.cpu: 1}}, status: {used: {limits.cpu: 400m}}}"), &quota))
	var template corev1.PodTemplateSpec
	testkit.Must(t, yaml.UnmarshalStrict(
		[]byte("{spec: {containers: [{resources: {limits: {cpu: 400m}}}]}}"), &template))
	limits := budget{quotas: []corev1.ResourceQuota{quota}}.resources(&template).Limits
	if got := limits.Cpu().String(); got != "200m" {
		t.Errorf("of the 600m that are left, the load pod takes %s", got)
	}
}

func TestBadPatches(t *testing.T) {
	for patch, want := range map[string]string{
		"patch.yaml":                      "or @FILE",
		"@absent.yaml":                    "no such file",
		"{spec: {nodeSelectr: {a: b}}}":   "nodeSelectr",
		"{metadata: {name: mine}}":        "may not change",
		"{metadata: {labels: null}}":      "may not change",
		"{metadata: {finalizers: [a/b]}}": "finalizer",
		"{spec: {containers: null}}":      "may not remove",
	} {
		if _, err := ParsePatch(patch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", patch, err, want)
		}
	}
}

func TestAnUnscheduledPodSaysWhyAtOnce(t *testing.T) {
	client, options := namespace{lists: map[string]string{
		"pod": `{status: {conditions: [{type: PodScheduled, status: "False", message: untolerated taint}]}}`,
	}}.open(t, "")
	var said string
	options.Wait, options.Step = time.Second, func(step string) { said += step }
	pod := &Pod{client: client, namespace: "shop", name: "load"}
	err := pod.awaitRunning(t.Context(), agents{arm64: {}}, options)
	if strings.Count(said, "untolerated taint") != 1 || !strings.Contains(fmt.Sprint(err), "no agent for amd64") {
		t.Errorf("it said %q, and then %v", said, err)
	}
}
