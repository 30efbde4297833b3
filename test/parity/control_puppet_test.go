//go:build linux

package parity

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Controllers know a pod only by its status. So most of their cases use puppets: pods that no
// scheduler takes, whose status the case writes. They start no container and are ready when it says so.
const (
	puppetFields = `schedulerName: nobody, containers: [{name: app, image: "busybox:1.35"}]`
	puppetSpec   = `spec: {` + puppetFields + `}`
)

// deafSpec is a real pod that outlasts its stop signal until it is dismissed. A deleted puppet
// cannot stand in for it: Kubernetes marks those Failed every 20 s.
const deafSpec = `spec: {terminationGracePeriodSeconds: 60, containers: [{name: app, image: "busybox:1.35",
	command: [sh, -c, "until [ -e /dev/shm/go ]; do sleep 1; done"]}]}`

func (s *Space) dismiss(pod string) {
	_, _ = s.TryExec(pod, "", "touch /dev/shm/go") // the pod may end before the command does
}

// workload creates a controller whose pods have the labels app=NAME and version=v1.
func (s *Space) workload(kind, name, fields, podSpec string) {
	s.Helper()
	s.create(strings.ToLower(kind)+"s",
		fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}},
		template: {metadata: {labels: {app: %[1]s, version: v1}}, %s}, %s}}`, name, podSpec, fields))
}

// release changes the template of a controller such as "deployments/web".
func (s *Space) release(place, version string) {
	s.Helper()
	s.merge(place, `{spec: {template: {metadata: {labels: {version: `+version+`}}}}}`)
}

func (s *Space) resize(place string, replicas int) {
	s.Helper()
	s.merge(place+"/scale", fmt.Sprintf(`{spec: {replicas: %d}}`, replicas))
}

func (s *Space) puppet(name, app string) {
	s.Helper()
	s.create("pods", fmt.Sprintf(`{metadata: {name: %s, labels: {app: %s}}, %s}`, name, app, puppetSpec))
}

func (s *Space) tryToPose(pod string, phase corev1.PodPhase, ready corev1.ConditionStatus) error {
	patch := fmt.Sprintf(
		`{"status": {"phase": %q, "conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`,
		phase, ready, time.Now().UTC().Format(time.RFC3339))
	_, err := s.Pods.Patch(s.ctx, pod, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return err
}

func (s *Space) poseReady(pods ...string) {
	s.Helper()
	for _, pod := range pods {
		s.Must(s.tryToPose(pod, corev1.PodRunning, corev1.ConditionTrue))
	}
}

// poseUnready leaves puppets in a phase.
func (s *Space) poseUnready(phase corev1.PodPhase, pods ...string) {
	s.Helper()
	for _, pod := range pods {
		s.Must(s.tryToPose(pod, phase, corev1.ConditionFalse))
	}
}

// readyAsTheyCome makes each new puppet of the versions ready.
func (s *Space) readyAsTheyCome(versions ...string) {
	s.Go(func() {
		for posed := map[types.UID]bool{}; s.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			for _, pod := range s.Sights("") {
				if !posed[pod.UID] && slices.Contains(versions, pod.Labels["version"]) {
					posed[pod.UID] = true
					_ = s.tryToPose(pod.Name, corev1.PodRunning, corev1.ConditionTrue) // it may be gone already
				}
			}
		}
	})
}

// activePods waits until just count pods that match a selector are neither deleted nor finished,
// and names them in order.
func (s *Space) activePods(selector string, count int) (names []string) {
	s.Helper()
	s.Until(fmt.Sprint(count, " pods with ", selector), func() error {
		names = nil
		for _, pod := range decoded[corev1.PodList](s.get("pods?labelSelector=" + selector)).Items {
			if pod.DeletionTimestamp == nil && !isFinal(Sight{Pod: &pod}) {
				names = append(names, pod.Name)
			}
		}
		if len(names) != count {
			return fmt.Errorf("got %q", names)
		}
		return nil
	})
	return names
}

// hold keeps an object, once it is deleted, until the returned function is called.
func (s *Space) hold(place string) (release func()) {
	s.Helper()
	s.merge(place, `{metadata: {finalizers: [example.com/hold]}}`)
	return func() { s.merge(place, `{metadata: {finalizers: null}}`) }
}

// rolledOut waits until the Deployment has only its current template's pods, all available.
func (s *Space) rolledOut(name string) {
	s.Helper()
	spec := s.get("deployments/" + name)
	s.reaches("deployments/"+name,
		"{.status.observedGeneration} {.status.replicas} {.status.updatedReplicas} {.status.availableReplicas} "+
			conditionOf("Progressing"),
		spec.pick(
			"{.metadata.generation} {.spec.replicas} {.spec.replicas} {.spec.replicas} True NewReplicaSetAvailable"))
}

// puppetDeployment is the Deployment web with all its puppets available, and a record of its sets' sizes from then on.
func (s *Space) puppetDeployment(fields string, readyVersions ...string) setSizes {
	s.Helper()
	s.readyAsTheyCome(append(readyVersions, "v1")...)
	return s.watchedDeployment(fields, puppetSpec)
}

func (s *Space) watchedDeployment(fields, podSpec string) setSizes {
	s.Helper()
	sets := Watch[appsv1.ReplicaSet](s, s.Client.AppsV1().RESTClient(), "replicasets")
	s.workload("Deployment", "web", fields, podSpec)
	s.rolledOut("web")
	return setSizes{sets}
}

type setSizes struct{ *History[appsv1.ReplicaSet] }

// steps lists each resize after the first set's first, as in "v2=3 v1=8".
func (h setSizes) steps() string {
	var steps []string
	sizes := map[string]int32{}
	for _, change := range h.All() {
		if set := change.Object; *set.Spec.Replicas != sizes[set.Name] {
			sizes[set.Name] = *set.Spec.Replicas
			steps = append(steps, fmt.Sprintf("%s=%d", set.Labels["version"], *set.Spec.Replicas))
		}
	}
	return strings.Join(steps[min(1, len(steps)):], " ")
}

// went waits for the resizes, and checks that no other follows.
func (h setSizes) went(want string) {
	h.space.Helper()
	h.space.Until("the sets to go "+want, func() error {
		if got := h.steps(); len(got) < len(want) {
			return fmt.Errorf("they went %s", got)
		}
		return nil
	})
	linger()
	Equal(h.space, "the sets' sizes", h.steps(), want)
}

func setOf(version string) string { return "replicasets?labelSelector=version=" + version }
