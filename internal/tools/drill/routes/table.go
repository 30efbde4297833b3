package routes

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/balancer"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// table decides which pods a path sends to. It does no I/O and reads no clock.
type table struct {
	path    trafficpath.Path
	service *corev1.Service
	address func(*corev1.Pod) string
	// lagging is set while the path follows the pods late. Otherwise it follows them at once.
	lagging bool
	pods    []*entry
	changed time.Time
}

// entry is one pod. A skip moves its stays back, and leaves its records alone.
type entry struct {
	pod     *corev1.Pod
	gone    bool
	deleted time.Time
	// address outlives the pod, as it does in a proxy that has not heard of its end.
	address string
	// stays are the times in which the path sends to it, now and to come.
	stays   []timeline.Interval
	routed  bool
	records []timeline.Record
}

func (t *table) saw(pod *corev1.Pod, gone bool, now time.Time) {
	at := slices.IndexFunc(t.pods, func(e *entry) bool { return e.pod.UID == pod.UID })
	if at < 0 {
		at = len(t.pods)
		t.pods = append(t.pods, &entry{})
	}
	e := t.pods[at]
	e.pod, e.gone, t.changed = pod, gone, now
	if pod.Status.PodIP != "" {
		e.address = t.address(pod)
	}
	leaving := gone || pod.DeletionTimestamp != nil
	if leaving && e.deleted.IsZero() {
		e.deleted = now
	}
}

func (e *entry) ended() bool { return e.gone || kube.IsFinished(e.pod) }

// serves reports whether a pod is ready, but for the path's own gate.
func (t *table) serves(e *entry) bool {
	if e.ended() || e.address == "" {
		return false
	}
	if t.service.Spec.PublishNotReadyAddresses {
		return true
	}
	for _, gate := range e.pod.Spec.ReadinessGates {
		if string(gate.ConditionType) != t.path.Gate.Condition && !Holds(e.pod, gate.ConditionType) {
			return false
		}
	}
	return Holds(e.pod, corev1.ContainersReady)
}

// Holds reports whether a pod's condition is true.
func Holds(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return kube.PodCondition(pod, condition).Status == corev1.ConditionTrue
}

// update brings the routes up to a time, and returns the pods that the path then sends to.
func (t *table) update(now time.Time) (backends []balancer.Backend) {
	ready := func(e *entry) bool { return t.serves(e) && e.deleted.IsZero() }
	fallBack := t.path.FallsBack && !slices.ContainsFunc(t.pods, ready)
	for _, e := range t.pods {
		wanted := ready(e)
		if fallBack {
			wanted = t.serves(e)
		}
		t.plan(e, wanted, now)
		routed := slices.ContainsFunc(e.stays, func(stay timeline.Interval) bool { return stay.Contains(now) })
		if routed != e.routed {
			record := timeline.Record{Time: now, Kind: timeline.RouteRemoved, Reason: t.service.Name, Via: t.path.Name}
			if routed {
				record.Kind = timeline.RouteAdded
			}
			e.routed, e.records, t.changed = routed, append(e.records, record), now
		}
		if routed {
			backends = append(backends, balancer.Backend{
				Pod: e.pod.Name, UID: e.pod.UID, Address: e.address, Deleted: e.deleted, Silent: e.ended(),
				Established: !t.lagging,
			})
		}
	}
	return backends
}

// plan begins or ends a pod's stay, as late as the path does, and forgets the stays that are over.
func (t *table) plan(e *entry, wanted bool, now time.Time) {
	if !t.lagging {
		e.stays = nil
		if wanted {
			e.stays = []timeline.Interval{{From: now}}
		}
		return
	}
	last := len(e.stays) - 1
	open := last >= 0 && e.stays[last].To.IsZero()
	switch {
	case wanted && !open:
		e.stays = append(e.stays, timeline.Interval{From: now.Add(t.path.AddLag)})
	case !wanted && open:
		e.stays[last].To = now.Add(t.path.DropLag)
	}
	e.stays = slices.DeleteFunc(e.stays, func(stay timeline.Interval) bool {
		if stay.To.IsZero() {
			return false
		}
		return !stay.To.After(now) || !stay.To.After(stay.From)
	})
}

// next returns the first time after now at which the path changes by itself, or zero if it never will.
func (t *table) next(now time.Time) (next time.Time) {
	for _, e := range t.pods {
		var moments []time.Time
		for _, stay := range e.stays {
			moments = append(moments, stay.From, stay.To)
		}
		for _, moment := range moments {
			sooner := next.IsZero() || moment.Before(next)
			if moment.After(now) && sooner {
				next = moment
			}
		}
	}
	return next
}

// sidecarIsDue reports whether a classic sidecar that gets traffic had yet to stop taking it at some time.
// Its time is not skipped.
func (t *table) sidecarIsDue(at time.Time) bool {
	return t.path.Sidecar.Classic && slices.ContainsFunc(t.pods, func(e *entry) bool {
		return e.routed && !e.ended() && e.deleted.Add(t.path.Sidecar.Serves).After(at)
	})
}

func (t *table) skip(by time.Duration) {
	earlier := func(moment *time.Time) {
		if !moment.IsZero() {
			*moment = moment.Add(-by)
		}
	}
	for _, e := range t.pods {
		for i := range e.stays {
			earlier(&e.stays[i].From)
			earlier(&e.stays[i].To)
		}
	}
}

// gatesToOpen returns the pods that get traffic and that the path's gate still keeps unready.
func (t *table) gatesToOpen() (pods []*corev1.Pod) {
	gate := corev1.PodReadinessGate{ConditionType: corev1.PodConditionType(t.path.Gate.Condition)}
	for _, e := range t.pods {
		closed := slices.Contains(e.pod.Spec.ReadinessGates, gate) && !Holds(e.pod, gate.ConditionType)
		if closed && e.routed && !e.ended() {
			pods = append(pods, e.pod)
		}
	}
	return pods
}
