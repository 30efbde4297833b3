package why

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
)

// pod is what is known of one pod.
type pod struct {
	*corev1.Pod
	snapshot *snapshot
	owners   []kube.Object
	gone     bool
	// records are the node's if recorded, a Follower's if watched, and else each event's first and last occurrence.
	records           []timeline.Record
	recorded, watched bool
	replies           map[probeName]reply
	ports             map[int]portState // as seen from inside the pod, where a probe fails
	logs              map[logName][]logLine
	// connections, requests and lately are the proxy's counts, if recorded.
	connections      int64
	requests, lately requestCount
	// refusals and latelyRefused count connections, of a pod that has yet to answer a request.
	refusals, latelyRefused requestCount
	node                    *corev1.Node // read only for a pod that seems to have lost it
}

func (s *snapshot) newPod(object *corev1.Pod) *pod {
	p := &pod{Pod: object, snapshot: s, owners: s.owners(object)}
	for _, event := range s.events[object.UID] {
		if record, ok := follow.FromEvent(event); ok {
			p.records = append(p.records, record)
			if event.Count > 1 {
				record.Time = event.FirstTimestamp.Time
				p.records = append(p.records, record)
			}
		}
	}
	slices.SortStableFunc(p.records, func(a, b timeline.Record) int { return a.Time.Compare(b.Time) })
	for i, record := range p.records {
		p.records[i] = follow.AttributeStop(record, object, p.records)
	}
	return p
}

func (p *pod) lastRecordTime() time.Time {
	if len(p.records) == 0 {
		return time.Time{}
	}
	return p.records[len(p.records)-1].Time
}

func (p *pod) restarts() (n int) {
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		n += int(status.RestartCount)
	}
	return n
}

func (p *pod) finding(c cause.Cause, statement string) Finding {
	f := newFinding(c, statement)
	f.Pods, f.Past, f.pod = []string{p.Name}, p.gone, p
	return f
}

func (p *pod) ago(t time.Time) string { return span(p.snapshot.now.Sub(t)) + " ago" }

// container is one container of a pod.
type container struct {
	*corev1.Container
	pod    *pod
	status corev1.ContainerStatus
	init   bool
}

func (p *pod) containers() (found []*container) {
	specs := slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
	for _, r := range p.records { // all that is left of a bare pod that is gone
		if r.Container != "" && len(p.Spec.Containers) == 0 &&
			!slices.ContainsFunc(specs, func(c corev1.Container) bool { return c.Name == r.Container }) {
			specs = append(specs, corev1.Container{Name: r.Container})
		}
	}
	for i := range specs {
		c := &container{Container: &specs[i], pod: p, init: i < len(p.Spec.InitContainers)}
		for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if status.Name == c.Name {
				c.status = status
			}
		}
		found = append(found, c)
	}
	return found
}

func (c *container) oneShot() bool { return c.init && !kube.IsSidecar(c.Container) }

func (c *container) title() string {
	if c.oneShot() {
		return "Init container " + c.Name
	}
	return "Container " + c.Name
}

func (c *container) finding(of cause.Cause, statement string) Finding {
	f := c.pod.finding(of, statement)
	f.Container = c.Name
	return f
}

// startedAt is when the running instance began, or zero.
func (c *container) startedAt() time.Time {
	if running := c.status.State.Running; running != nil {
		return c.exactly(timeline.ContainerStarted, running.StartedAt)
	}
	return time.Time{}
}

// exactly adds the fraction of a second that a status leaves out, where the node recorded it.
func (c *container) exactly(kind timeline.Kind, stamp metav1.Time) time.Time {
	r, ok := c.last(timeline.Interval{From: stamp.Time, To: stamp.Add(time.Second)}, "", kind)
	if ok && c.pod.recorded {
		return r.Time
	}
	return stamp.Time
}

// during returns the container's records of some kinds. An empty reason matches any.
func (c *container) during(when timeline.Interval, reason string, kinds ...timeline.Kind) (found []timeline.Record) {
	for _, r := range c.pod.records {
		if r.Container == c.Name && slices.Contains(kinds, r.Kind) &&
			r.Reason == cmp.Or(reason, r.Reason) && when.Contains(r.Time) {
			found = append(found, r)
		}
	}
	return found
}

func (c *container) last(when timeline.Interval, reason string, kinds ...timeline.Kind) (timeline.Record, bool) {
	if found := c.during(when, reason, kinds...); len(found) > 0 {
		return found[len(found)-1], true
	}
	return timeline.Record{}, false
}

func since(t time.Time) timeline.Interval { return timeline.Interval{From: t} }

var ever timeline.Interval

// lintResult is lint's timings and findings for one container.
type lintResult struct {
	lint.ContainerTiming
	findings []lint.Finding
}

func (c *container) lintResult() lintResult {
	alone := &corev1.Pod{TypeMeta: metav1.TypeMeta{Kind: "Pod", APIVersion: "v1"}, Spec: c.pod.Spec}
	alone.Spec.InitContainers, alone.Spec.Containers = nil, []corev1.Container{*c.Container}
	report := lint.Objects([]kube.Object{alone}, lint.Options{Explain: true})
	return lintResult{report.Workloads[0].Containers[0], report.Findings}
}

func (a lintResult) has(rule cause.Cause) bool {
	return slices.ContainsFunc(a.findings, func(f lint.Finding) bool { return f.ID == rule.Lint })
}
