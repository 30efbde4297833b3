package scenario

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// fakeCluster runs one Deployment in virtual time. Its pods start and stop in an instant.
type fakeCluster struct {
	*Setup
	t *testing.T

	mu         sync.Mutex
	deployment *appsv1.Deployment
	pods       []follow.PodHistory
	// requests lists the changes that the API was asked for.
	requests []string
	// answers holds a body for each path, and for each subresource, that has no behaviour here.
	answers map[string]string

	crashes, refusesEviction, deleted bool
	// applied is called for each object of an Apply.
	applied func(*manifest.Document)
	// added, if it is set, is called with the index of each new pod.
	added func(pod int)
}

func deploymentYAML(image string, replicas int, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default},
  spec: {replicas: %d, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: app, image: %s}], %s}}}}`, replicas, image, podSpec)
}

func filesOf(t *testing.T, documents ...string) *manifest.Set {
	t.Helper()
	set, err := manifest.ReadUpgrade([]string{"-"}, strings.NewReader("---\n"+strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// withCluster runs a test against a throwaway cluster that has the given Deployment, and no Service.
func withCluster(t *testing.T, deployment string, test func(*testing.T, *fakeCluster)) {
	synctest.Test(t, func(t *testing.T) {
		files := filesOf(t, deployment)
		c := &fakeCluster{t: t, answers: map[string]string{}, applied: func(*manifest.Document) {}}
		c.setDeployment(files.Documents[0].Defaulted().(*appsv1.Deployment))
		c.Setup = &Setup{
			Settings: Settings{
				Baseline: time.Second, Pause: 3 * time.Second, Wait: 2 * time.Minute, Progress: silence{},
			},
			Capabilities: Capabilities{Disposable: true, Records: true},
			Client:       kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://fake", Transport: c, QPS: -1}),
			Follower:     c, Files: files, Apply: c.apply, Mask: strings.NewReplacer("hunter2", "[secret]").Replace,
			Target: workload.Of(c.deployment.DeepCopy()), Container: "app",
			AwaitOthers: func(context.Context) error { return nil },
		}
		time.Sleep(time.Minute)
		test(t, c)
	})
}

func (c *fakeCluster) run(scenario *Scenario) report.Scenario {
	c.t.Helper()
	result, err := scenario.Run(c.t.Context(), c.Setup, true)
	if err != nil {
		c.t.Fatal(err)
	}
	return result
}

// expect runs a scenario, and checks its verdict and that its findings, reason or notes say each of the texts.
func (c *fakeCluster) expect(scenario *Scenario, verdict report.Verdict, texts ...string) {
	c.t.Helper()
	result := c.run(scenario)
	said := append(result.Notes, result.Reason)
	for _, finding := range result.Findings {
		said = append(said, fmt.Sprint(finding.Severity, " ", finding.ID, ": ", finding.Message, finding.Command),
			finding.Remedy)
	}
	all := strings.Join(said, "\n")
	if result.Verdict != verdict ||
		slices.ContainsFunc(texts, func(s string) bool { return !strings.Contains(all, s) }) {
		c.t.Errorf("want %s with %q, got %s:\n%s", verdict, texts, result.Verdict, all)
	}
}

func (c *fakeCluster) releaseTo(documents ...string) {
	c.Release = filesOf(c.t, documents...)
	for _, document := range c.Release.Documents {
		if c.Target.Names(document.Object) {
			c.NewVersion = workload.OfRelease(document.Object, document.Defaulted())
		}
	}
}

func (c *fakeCluster) apply(_ context.Context, set *manifest.Set, options apply.Options) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range set.Documents {
		document := &set.Documents[i]
		c.applied(document)
		if deployment, ok := document.Defaulted().(*appsv1.Deployment); ok {
			c.setDeployment(deployment)
		}
		if options.Applied != nil {
			options.Applied(document, "configured")
		}
	}
	return nil
}

// setDeployment replaces the pods if the template is new. If new pods crash, the old ones stay.
func (c *fakeCluster) setDeployment(next *appsv1.Deployment) {
	template := &next.Spec.Template
	revision := fmt.Sprint(template.Spec.Containers[0].Image, template.Annotations[restartedAt])
	same := c.deployment != nil && workload.Revision(c.pods[len(c.pods)-1].Object) == revision
	replicas := *next.Spec.Replicas
	next.Status = appsv1.DeploymentStatus{Replicas: replicas, UpdatedReplicas: replicas, AvailableReplicas: replicas}
	next.ResourceVersion, next.Status.ObservedGeneration = "1", next.Generation
	c.deployment = next
	switch {
	case same:
	case c.crashes:
		next.Status.Replicas++
		c.addPod(revision)
	default:
		for i := range c.pods {
			c.stopPod(i)
		}
		for range replicas {
			c.addPod(revision)
		}
	}
}

func (c *fakeCluster) addPod(revision string) {
	name := fmt.Sprint("web-", len(c.pods))
	pod := &corev1.Pod{Spec: c.deployment.Spec.Template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now(),
		Labels:          map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision},
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-" + revision, Controller: new(true)}},
	}}
	c.pods = append(c.pods, follow.PodHistory{
		Object: pod, Pod: timeline.Pod{PodRef: timeline.PodRef{Namespace: "default", Name: name, UID: pod.UID}},
	})
	last := len(c.pods) - 1
	pod.Spec.NodeName = fmt.Sprint("node-", last%2)
	c.record(last, timeline.Record{Kind: timeline.PodCreated}, ofApp(timeline.ContainerStarted, ""))
	if c.added != nil {
		c.added(last)
	}
	if c.crashes {
		pod.Status = crashLooping
		return
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	c.record(last, timeline.Record{Kind: timeline.PodReady}, timeline.Record{Kind: timeline.RouteAdded, Reason: "web"})
}

var crashLooping = corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
	Name: "app", RestartCount: 2,
	State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
	LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}},
}}}

func (c *fakeCluster) crashLoop(pod int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pods[pod].Object = c.pods[pod].Object.DeepCopy()
	c.pods[pod].Object.Status = crashLooping
}

func (c *fakeCluster) stopPod(i int) {
	if !c.pods[i].Gone {
		c.pods[i].Gone = true
		c.record(i, timeline.Record{Kind: timeline.PodDeleted}, timeline.Record{
			Kind: timeline.RouteRemoved, Reason: "web",
		},
			ofApp(timeline.ContainerStopping, timeline.StopDeleted), ofApp(timeline.SignalSent, "SIGTERM"),
			ofApp(timeline.ContainerExited, "Completed"))
	}
}

// setReady changes every pod's readiness.
func (c *fakeCluster) setReady(status corev1.ConditionStatus, kind timeline.Kind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.pods {
		c.pods[i].Object = c.pods[i].Object.DeepCopy()
		c.pods[i].Object.Status.Conditions[0].Status = status
		c.record(i, timeline.Record{Kind: kind})
	}
}

func ofApp(kind timeline.Kind, reason string) timeline.Record {
	return timeline.Record{Kind: kind, Container: "app", Reason: reason}
}

func (c *fakeCluster) record(pod int, records ...timeline.Record) {
	for _, record := range records {
		record.Time = time.Now()
		c.pods[pod].Records = append(c.pods[pod].Records, record)
	}
}

func (c *fakeCluster) Pods() (pods []*corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pod := range pick.If(c.pods, func(pod follow.PodHistory) bool { return !pod.Gone }) {
		pods = append(pods, pod.Object)
	}
	return pods
}

func (c *fakeCluster) Histories(context.Context, time.Time) ([]follow.PodHistory, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.pods {
		c.pods[i].Connections++
	}
	return slices.Clone(c.pods), nil
}

func (c *fakeCluster) RoundTrip(request *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body)
	}
	_, path, _ := strings.Cut(request.URL.Path, "/default/")
	if request.Method != http.MethodGet {
		c.requests = append(c.requests, fmt.Sprintf("%s %s %s", request.Method, path, body))
	}
	status, answer := c.serve(path, body)
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	response.WriteHeader(status)
	response.Body = bytes.NewBufferString(answer)
	return response.Result(), nil
}

func (c *fakeCluster) serve(path string, body []byte) (status int, answer string) {
	parts := strings.Split(path, "/")
	last := parts[len(parts)-1]
	pod := slices.IndexFunc(c.pods, func(pod follow.PodHistory) bool { return slices.Contains(parts, pod.Name) })
	switch {
	case path == "deployments/web" && c.deleted:
		return http.StatusNotFound, ""
	case path == "deployments/web":
		if len(body) > 0 {
			c.patch(body)
		}
		return http.StatusOK, c.encode(c.deployment)
	case path == "replicasets":
		return http.StatusOK, "{}"
	case last == "eviction" && c.refusesEviction:
		return http.StatusTooManyRequests, ""
	case last == "eviction":
		c.stopPod(pod)
		c.addPod(workload.Revision(c.pods[pod].Object))
	case last == "faults" && pod >= 0 && string(body) == "{}":
		c.record(pod, timeline.Record{Kind: timeline.FaultCleared})
	case last == "faults" && pod >= 0:
		c.record(pod, timeline.Record{Kind: timeline.FaultSet})
	case c.answers[last] == "":
		return http.StatusNotFound, ""
	}
	return http.StatusOK, c.answers[last]
}

func (c *fakeCluster) patch(patch []byte) {
	next := &appsv1.Deployment{}
	patched, err := strategicpatch.StrategicMergePatch([]byte(c.encode(c.deployment)), patch, next)
	if operations, notJSONPatch := jsonpatch.DecodePatch(patch); notJSONPatch == nil {
		patched, err = operations.Apply([]byte(c.encode(c.deployment)))
	}
	if err != nil || json.Unmarshal(patched, next) != nil {
		c.t.Errorf("patch %s: %v", patch, err)
	}
	c.setDeployment(next)
}

func (c *fakeCluster) encode(object any) string {
	text, err := json.Marshal(object)
	if err != nil {
		c.t.Error(err)
	}
	return string(text)
}

// steadyLoad is a Source whose every request gets the same answer.
type steadyLoad struct {
	load.Source
	status  int
	latency func(sent time.Time) time.Duration
	start   time.Time
	// loses, if it is set, says whether one of the requests sent at a time is lost.
	loses   func(sent time.Time) bool
	failure load.Failure
}

func (c *fakeCluster) serveWith(status int) *steadyLoad {
	source := &steadyLoad{status: status, latency: func(time.Time) time.Duration { return time.Millisecond }}
	c.Service, c.Source, c.Plan = "web", source, load.Plan{Rate: 100, Timeout: 5 * time.Second, Connections: 8}
	return source
}

func (l *steadyLoad) Start(context.Context, load.Plan) error {
	l.start = time.Now()
	return nil
}

func (l *steadyLoad) Stop(ctx context.Context) (load.Tally, error) { return l.Tally(ctx) }

func (l *steadyLoad) Tally(context.Context) (load.Tally, error) {
	tally := load.Tally{Start: l.start}
	for sent := l.start; sent.Before(time.Now()); sent = sent.Add(load.SliceWidth) {
		tally.Slices = append(tally.Slices, load.Slice{Sent: 10, Slowest: l.latency(sent)})
		tally.Latency.Add(l.latency(sent))
		if l.loses != nil && l.loses(sent) {
			tally.Slices[len(tally.Slices)-1].Lost++
			failure := cmp.Or(l.failure, load.BadStatus)
			tally.Losses = append(tally.Losses, load.Loss{Sent: sent, Ended: sent, Failure: failure})
		}
	}
	tally.Paths = []load.PathTally{{Sent: tally.Sent(), Statuses: map[int]int{l.status: tally.Sent()}}}
	return tally, nil
}

type silence struct{}

func (silence) Step(string)                                     {}
func (silence) Happened(time.Duration, string, timeline.Record) {}
func (silence) Counted(*load.Tally)                             {}
