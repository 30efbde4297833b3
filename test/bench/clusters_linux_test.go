package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type readings struct {
	start, idleMemory, idleCPU, pod, fiftyPods, memoryPerPod, rollout, leave, writes samples
}

// BenchmarkClusters runs one cluster at a time, so neither takes from the other.
func BenchmarkClusters(b *testing.B) {
	witness := witnessArchive(b)
	ours, runc, theirs := newEvenkeel(b).measure(witness), bareRunc(b), newKubernetes(b).measure(witness)

	heading("Measure", "evenkeel", "Kubernetes", "Times better")
	compare("empty start until the first pod is Ready, ms", ours.start, theirs.start, false)
	// The highest reading, since a kernel that reclaims cold pages flatters the side that idles better.
	compare("idle memory at its highest, MB", samples{slices.Max(ours.idleMemory)},
		samples{slices.Max(theirs.idleMemory)}, false)
	compare("idle CPU, % of a core", ours.idleCPU, theirs.idleCPU, false)
	compare("pod created until Ready, ms", ours.pod, theirs.pod, false)
	compare("the same, against a bare `runc run`", ours.pod, runc, false)
	compare("50 pods created until all are Ready, ms", ours.fiftyPods, theirs.fiftyPods, false)
	compare("memory added per pod, MB", ours.memoryPerPod, theirs.memoryPerPod, false)
	compare("rolling update of 10 replicas, ms", ours.rollout, theirs.rollout, false)
	row("readiness verdict until traffic leaves, ms", ours.leave.String(),
		theirs.leave.String(), figure(theirs.leave.median()/ours.leave.median()), "")
	compare("the same, at p99", samples{ours.leave.quantile(0.99)}, samples{theirs.leave.quantile(0.99)}, false)
	compare("durable writes a second, 16 clients", ours.writes, theirs.writes, true)
}

func (s *side) measure(witness string) (r readings) {
	const starts = 5
	for i := range starts {
		r.start = append(r.start, timed(func() {
			s.start()
			s.runPods("first", 1, sleeper)
		}))
		s.clearPods()
		if i < starts-1 {
			s.down()
		}
	}
	defer s.down()
	time.Sleep(10 * time.Second)
	for range 3 {
		r.idleCPU, r.idleMemory = append(r.idleCPU, s.cpuShare(10*time.Second)), append(r.idleMemory, s.memory())
	}

	// Only the first crowd shows its memory: later ones reuse that of the first.
	r.fiftyPods = repeat(3, func(i int) float64 {
		defer s.clearPods()
		took := s.runPods(fmt.Sprint("crowd", i), crowd, sleeper)
		if i == 0 {
			time.Sleep(15 * time.Second)
			r.memoryPerPod = samples{(s.memory() - r.idleMemory.median()) / crowd}
		}
		return took
	})
	r.pod = repeat(21, func(i int) float64 {
		time.Sleep(time.Duration(200+37*i) * time.Millisecond) // out of step with anything that polls
		return s.runPods(fmt.Sprint("single", i), 1, sleeper)
	})
	s.clearPods()

	s.rollOut(10, 0)
	r.rollout = repeat(5, func(i int) float64 { return s.rollOut(10, i+1) })
	check(s.client.AppsV1().Deployments(namespace).Delete(s.b.Context(), "web", metav1.DeleteOptions{}))
	s.awaitPodCount(0)

	s.load(witness)
	r.leave = s.timesToLeave()
	r.writes = repeat(5, func(int) float64 { return 3000 / s.writeMaps(3000) * 1000 })
	return r
}

// timesToLeave is seen from inside the pod:
// from its failing a probe to the end of the requests that it gets through its Service.
func (s *side) timesToLeave() (all samples) {
	const window = 100 * time.Second
	defer s.clearPods()
	apps := []string{"flap-a", "flap-b"}
	for _, app := range apps {
		service := parse[corev1.Service](
			`{metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: 8080}]}}`, app)
		service = must(s.client.CoreV1().Services(namespace).Create(s.b.Context(), service, metav1.CreateOptions{}))
		s.runPods(app, 1, `{containers: [{name: app, image: "witness:1", command: [witness, flap],
			readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1, failureThreshold: 1}}]}`)
		s.runPods("ask-"+app,
			1, `{containers: [{name: app, image: "witness:1", command: [witness, ask, "http://`+service.Spec.ClusterIP+`:8080/"]}]}`)
	}
	time.Sleep(window + 5*time.Second)
	for _, app := range apps {
		all = append(all, s.testimony(app, window)...)
	}
	return all
}
