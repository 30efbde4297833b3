package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// test/explain drives the page itself in a browser.

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// momentOf is an evenkeel cluster at noon. Each object is its kind, a space and its YAML.
func momentOf(t *testing.T, objects ...string) *moment {
	t.Helper()
	m := &moment{at: noon, onEvenkeel: true}
	for _, text := range objects {
		kind, body, _ := strings.Cut(text, " ")
		object := kube.KindNamed(kind).New()
		testkit.Must(t, yaml.Unmarshal([]byte(body), object))
		object.SetNamespace("shop")
		defaults.Apply(object)
		if pod, ok := object.(*corev1.Pod); ok {
			names := timeline.PodRef{Namespace: "shop", Name: pod.Name}
			m.pods = append(m.pods, follow.PodHistory{Pod: timeline.Pod{PodRef: names}, Object: pod})
		} else {
			m.objects = append(m.objects, object)
		}
	}
	return m
}

// told has a line for each card, with all that it says.
func told(m *moment) string {
	var lines []string
	for _, c := range m.cards() {
		line := c.Object() + " " + c.Health.Word() + ": " + c.Status
		for _, f := range c.Facts {
			line += " | " + f.Text
		}
		for _, one := range c.Chips {
			line += " [" + one.Object() + " " + one.Status + "]"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

const (
	web = `Deployment {metadata: {name: web, uid: web, annotations: {evenkeel/rollback-on-failure: "true", ` +
		`deployment.kubernetes.io/revision: "3"}}, spec: {template: {metadata: {labels: {app: web}}}}, ` +
		`status: {replicas: 1, readyReplicas: 1, updatedReplicas: 1}}`
	webService = `Service {metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`
	webRules   = `rules: [{host: shop.example, http: {paths: [{backend: {service: {name: web}}}]}}]`
	tlsIngress = `Ingress {metadata: {name: door, uid: door}, spec: {tls: [{secretName: tls}], ` + webRules + `}}`
	closed     = `Ingress {metadata: {name: door, annotations: {evenkeel/problems: ` +
		`'[{"reason": "AccessRuleNotEnforced", "message": "its paths answer 503"}]'}}, spec: {` + webRules + `}}`
)

func webPod(status string) string {
	return `Pod {metadata: {name: web-1-a, labels: {pod-template-hash: "1"}, ownerReferences: ` +
		`[{kind: ReplicaSet, name: web-1, controller: true}]}, status: {` + status + `}}`
}

func restarted(count int, from, to string) string {
	return webPod(fmt.Sprintf(`containerStatuses: [{restartCount: %d, state: {running: {}}, lastState: {terminated: `+
		`{startedAt: "2026-01-01T%s:00Z", finishedAt: "2026-01-01T%s:00Z"}}}]`, count, from, to))
}

func replicaSet(revision int, annotations string) string {
	return fmt.Sprintf(`ReplicaSet {metadata: {name: web-%d, ownerReferences: [{uid: web, controller: true}], `+
		`annotations: {deployment.kubernetes.io/revision: "%[1]d", %s}}, status: {replicas: 1, readyReplicas: 1}}`,
		revision, annotations)
}

func failedCanary(revision int, at string) string {
	return replicaSet(revision, fmt.Sprintf(`evenkeel/canary: '{"revision": "%d", "outcome": "CanaryFailed", `+
		`"message": "7 of 7 failed", "time": "2026-01-01T%s:00Z"}'`, revision, at))
}

func event(about, reason, at string) string {
	return fmt.Sprintf(`Event {involvedObject: {uid: %s}, reason: %s, message: details, `+
		`lastTimestamp: "2026-01-01T%s:00Z"}`, about, reason, at)
}

func TestWhatCardsSay(t *testing.T) {
	returned := replicaSet(3, `deployment.kubernetes.io/revision-history: "1"`)
	rolling := strings.Replace(web, "replicas: 1,", "replicas: 2,", 1)
	for name, tt := range map[string]struct {
		objects     []string
		elsewhere   bool
		forbidden   string
		says, never string
	}{
		"ready between kills": {objects: []string{web, restarted(3, "11:58", "11:59")}, says: "web failing: 1 of 1"},
		"one restart":         {objects: []string{web, restarted(1, "11:58", "11:59")}, says: "web to watch"},
		"after a long run":    {objects: []string{web, restarted(9, "09:00", "11:59")}, says: "web to watch"},
		"restarts of old":     {objects: []string{web, restarted(9, "11:00", "11:01")}, says: "web healthy"},
		"a container that is being made": {
			objects: []string{web, webPod(`containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]`)},
			says:    "web healthy",
		},
		"an init container that cannot run": {
			objects: []string{web, webPod(`initContainerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]`)},
			says:    "web failing: 1 of 1 ready | Pod web-1-a cannot run (ErrImagePull).",
		},
		"a canary on trial": {objects: []string{rolling, replicaSet(3, "")}, says: "revision 3 is a canary"},
		"no canary elsewhere": {
			objects: []string{rolling, replicaSet(3, "")}, elsewhere: true, says: "web to watch", never: "canary",
		},
		"a failed canary": {
			objects: []string{web, failedCanary(3, "11:59")}, says: "is being rolled back. 7 of 7 failed",
		},
		"a rollback for errors": {
			objects: []string{web, returned, failedCanary(2, "11:59")}, says: "rolled back, since its canary failed",
		},
		"a rollback of old": {objects: []string{web, returned, failedCanary(2, "09:00")}, says: "web healthy"},
		"a release after a rollback": {
			objects: []string{web, replicaSet(3, ""), failedCanary(2, "11:59")}, says: "web healthy",
		},
		"a rollback at the deadline": {
			objects: []string{web, returned, replicaSet(2, ""), event("web", "RolledBack", "11:59")},
			says:    "A release was rolled back at",
		},
		"a closed Ingress": {
			objects: []string{web, webService, closed}, says: "ingress/door failing: closed | Its paths answer 503.",
		},
		"a workload behind it": {
			objects: []string{web, webService, closed}, says: "In front of it, ingress/door is failing: closed.",
		},
		"a stale note elsewhere": {
			objects: []string{web, webService, closed}, elsewhere: true, says: "[ingress/door shop.example]",
		},
		"a missing backend": {objects: []string{tlsIngress}, says: "Service web does not exist"},
		"unread backends":   {objects: []string{tlsIngress}, forbidden: "services", says: "ingress/door healthy"},
		"unread endpoints": {
			objects: []string{web, webService}, forbidden: "endpointslices",
			says: "web healthy: 1 of 1 ready [service/web endpoints unknown]",
		},
		"a certificate's status": {
			objects: []string{webService, tlsIngress,
				`ConfigMap {data: {a: '{"namespace": "shop", "secret": "tls", "problem": "refused"}'}}`},
			says: `ingress/door failing: certificate not issued | Its certificate was not issued. Secret "tls": refused`,
		},
		"a certificate's event": {
			objects:   []string{webService, tlsIngress, event("door", "CertificateNotIssued", "11:58")},
			forbidden: certificateStatuses, says: "Its certificate was not issued. details",
		},
		"a certificate that came later": {
			objects: []string{webService, tlsIngress,
				event("door", "CertificateNotIssued", "11:58"), event("door", "CertificateIssued", "11:59")},
			forbidden: certificateStatuses, says: "ingress/door healthy",
		},
		"a route that is not accepted": {
			objects: []string{web, webService, `HTTPRoute {metadata: {name: r}, spec: {parentRefs: [{name: edge}], ` +
				`rules: [{backendRefs: [{name: web, port: 80}]}]}, status: {parents: [{parentRef: {name: edge}, ` +
				`conditions: [{type: Accepted, status: "False", message: closed}]}]}}`},
			says: "[httproute/r broken or closed]",
		},
		"a listener without its certificate": {
			objects: []string{`Gateway {metadata: {name: edge}, status: {listeners: [{name: https, conditions: ` +
				`[{type: ResolvedRefs, status: "False", message: no Secret}]}]}}`},
			says: "Listener https: no Secret.",
		},
		"a policy": {
			objects: []string{web, `NetworkPolicy {metadata: {name: shut}, spec: {policyTypes: [Ingress, Egress], ` +
				`egress: [{}]}}`},
			says: "[networkpolicy/shut allows no traffic in, allows all traffic out]",
		},
	} {
		m := momentOf(t, tt.objects...)
		m.onEvenkeel, m.forbidden = !tt.elsewhere, []string{tt.forbidden}
		got := told(m)
		unwanted := tt.never != "" && strings.Contains(got, tt.never)
		if unwanted || !strings.Contains(got, tt.says) {
			t.Errorf("%s: want %q and not %q in\n%s", name, tt.says, tt.never, got)
		}
	}
}

func TestFilter(t *testing.T) {
	m := momentOf(t, web, webService, webPod(""), strings.Replace(webPod(""), "web-1-a", "web-1-b", 1))
	for words, pods := range map[string]int{
		"": 2, "shop": 2, "SHOP/web": 2, "deploy/web": 2, "service/web": 2, "svc/web": 2,
		"web-1-b": 1, "pod/web-1-b": 1, "po/web-1-b": 1, "shop/web-1-b": 1, "deployment 1-b": 1,
		"billing/web": 0, "job/web": 0, "web nothing": 0,
	} {
		c := m.cards()[0]
		if kept := parseFilter(words).keeps(c); kept != (pods > 0) || len(c.histories) != pods {
			t.Errorf("%q: kept is %t, with %d pods; want %d", words, kept, len(c.histories), pods)
		}
	}
}

func TestWhatIsUnwellKeepsItsLanes(t *testing.T) {
	ready := &corev1.Pod{
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	v := &view{}
	for i := range mostCards + 5 {
		c := &card{state: state{ref: ref{Name: fmt.Sprint(i)}}}
		for range mostLanesInCard {
			c.histories = append(c.histories, &follow.PodHistory{Object: ready})
		}
		v.Cards = append(v.Cards, c)
	}
	last, unready := v.Cards[len(v.Cards)-1], &follow.PodHistory{Object: &corev1.Pod{}}
	last.Health, last.histories = busy, append(last.histories, unready)
	slices.SortFunc(v.Cards, worstFirst)
	v.trim(noon)

	lanes := 0
	for _, c := range v.Cards {
		lanes += len(c.histories)
	}
	if lanes != mostLanes || v.Omitted != 5 || v.Cards[0] != last ||
		last.MorePods != 1 || last.histories[len(last.histories)-1] != unready {
		t.Errorf("%d lanes, %d cards omitted, and the unwell card is %+v", lanes, v.Omitted, last)
	}
}

func TestProseKeepsMarkupAsText(t *testing.T) {
	if got := prose("run `<b>` \x1b<i>"); got != `run <code>&lt;b&gt;</code> \x1b&lt;i&gt;` {
		t.Errorf("got %s", got)
	}
}

func TestAWorkloadThatIsDownLeadsTheFailing(t *testing.T) {
	m := momentOf(t,
		`Job {metadata: {name: a}, status: {conditions: [{type: Failed, status: "True"}]}}`,
		`Deployment {metadata: {name: b}, `+
			`status: {readyReplicas: 1, conditions: [{reason: ProgressDeadlineExceeded}]}}`,
		`Deployment {metadata: {name: c}}`)
	var order string
	for _, c := range m.cards() {
		order += c.Name + " " + c.Health.Word() + ", "
	}
	if order != "c failing, b failing, a failing, " {
		t.Errorf("got %s", order)
	}
}
