package follow

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// Observed says how an object came to be seen.
type Observed struct {
	Time time.Time
	// Old is set for an object that existed before anyone was watching.
	Old  bool
	Gone bool
}

// when dates a change. The API's own stamps have whole seconds and another
// machine's clock, so they are used only for what nobody saw happen.
func (s Observed) when(stamp metav1.Time) time.Time {
	if s.Old && !stamp.IsZero() && stamp.Time.Before(s.Time) {
		return stamp.Time
	}
	return s.Time
}

// Inference works out records from successive states of pods, EndpointSlices
// and events, for clusters that record none. It does no I/O and is not safe for concurrent use.
type Inference struct {
	pods   map[types.UID]*inferredPod
	gone   []types.UID
	slices map[types.UID]*discoveryv1.EndpointSlice
}

type inferredPod struct {
	object  *corev1.Pod
	records []timeline.Record
	goneAt  time.Time
	ready   bool
	routes  map[string]bool   // by Service
	waiting map[string]string // the reason, by container
	// recalled is set if only its events were ever seen.
	recalled bool
}

// NewInference returns an Inference that has seen nothing.
func NewInference() *Inference {
	return &Inference{pods: map[types.UID]*inferredPod{}, slices: map[types.UID]*discoveryv1.EndpointSlice{}}
}

// maxRecords bounds one pod's history; the oldest records go first.
const maxRecords = 2000

func (p *inferredPod) add(record timeline.Record) {
	record.Inferred = true
	if len(p.records) >= maxRecords {
		p.records = slices.Delete(p.records, 1, maxRecords/4)
	}
	p.records = append(p.records, record)
}

func (p *inferredPod) find(kind timeline.Kind, container string, attempt int32) (timeline.Record, bool) {
	for _, r := range slices.Backward(p.records) {
		if r.Kind == kind && r.Container == container && r.Attempt == attempt {
			return r, true
		}
	}
	return timeline.Record{}, false
}

func (p *inferredPod) addOnce(record timeline.Record) {
	if _, known := p.find(record.Kind, record.Container, record.Attempt); !known {
		p.add(record)
	}
}

// Histories returns the history of each pod that has existed at any time after since, oldest pod first.
func (in *Inference) Histories(since time.Time) []PodHistory {
	var histories []PodHistory
	for uid, pod := range in.pods {
		if !pod.goneAt.IsZero() && pod.goneAt.Before(since) {
			continue
		}
		records := slices.Clone(pod.records)
		sortRecords(records)
		ref := timeline.PodRef{Namespace: pod.object.Namespace, Name: pod.object.Name, UID: uid}
		histories = append(histories, PodHistory{
			Pod: timeline.Pod{PodRef: ref, Records: records}, Object: pod.object, Gone: !pod.goneAt.IsZero(),
			GoneAt: pod.goneAt, Recalled: pod.recalled,
		})
	}
	slices.SortFunc(histories, func(a, b PodHistory) int { return byAge(a.Object, b.Object) })
	return histories
}

// SawPod takes in one state of a pod.
func (in *Inference) SawPod(object *corev1.Pod, seen Observed) {
	pod := in.pods[object.UID]
	if pod != nil && pod.recalled { // its events were seen first
		in.gone = slices.DeleteFunc(in.gone, func(uid types.UID) bool { return uid == object.UID })
		pod = nil
	}
	if pod == nil {
		pod = &inferredPod{routes: map[string]bool{}, waiting: map[string]string{}}
		in.pods[object.UID] = pod
		pod.add(timeline.Record{Time: seen.when(object.CreationTimestamp), Kind: timeline.PodCreated})
		defer in.reroute(object.Namespace, seen)
	}
	pod.object = object
	if object.DeletionTimestamp != nil || seen.Gone {
		pod.sawDeletion(seen)
	}
	for _, status := range slices.Concat(object.Status.InitContainerStatuses, object.Status.ContainerStatuses) {
		pod.sawContainer(status, seen)
	}
	if ready, since := readiness(object); ready != pod.ready {
		pod.ready = ready
		kind := timeline.PodUnready
		if ready {
			kind = timeline.PodReady
		}
		pod.add(timeline.Record{Time: seen.when(since), Kind: kind})
	}
	if phase := object.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed || seen.Gone {
		pod.addOnce(timeline.Record{
			Time: seen.when(lastExit(object)), Kind: timeline.PodFinished, Reason: string(phase),
		})
	}
	if seen.Gone && pod.goneAt.IsZero() {
		in.markGone(pod, seen.Time)
	}
}

func (in *Inference) markGone(pod *inferredPod, at time.Time) {
	pod.goneAt = at
	in.gone = append(in.gone, pod.object.UID)
	if len(in.gone) > maxGone {
		delete(in.pods, in.gone[0])
		in.gone = in.gone[1:]
	}
}

// lastExit is when the last of a pod's containers ended, or zero.
func lastExit(pod *corev1.Pod) (last metav1.Time) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if exit := status.State.Terminated; exit != nil && last.Before(&exit.FinishedAt) {
			last = exit.FinishedAt
		}
	}
	return last
}

func readiness(pod *corev1.Pod) (ready bool, since metav1.Time) {
	return kube.IsReady(pod), kube.PodCondition(pod, corev1.PodReady).LastTransitionTime
}

func (p *inferredPod) sawDeletion(seen Observed) {
	if _, known := p.find(timeline.PodDeleted, "", 0); known {
		return
	}
	grace := time.Duration(ptr.Deref(p.object.DeletionGracePeriodSeconds, 0)) * time.Second
	at := seen.Time
	if deadline := p.object.DeletionTimestamp; deadline != nil {
		at = seen.when(metav1.NewTime(deadline.Add(-grace)))
	}
	p.add(timeline.Record{Time: at, Kind: timeline.PodDeleted, Duration: grace})
	for _, status := range slices.Concat(p.object.Status.InitContainerStatuses, p.object.Status.ContainerStatuses) {
		if status.State.Running != nil {
			p.addOnce(timeline.Record{
				Time:      at,
				Kind:      timeline.ContainerStopping,
				Container: status.Name,
				Attempt:   status.RestartCount,
				Reason:    timeline.StopDeleted,
				Duration:  grace,
			})
		}
	}
}

func (p *inferredPod) sawContainer(status corev1.ContainerStatus, seen Observed) {
	name, attempt := status.Name, status.RestartCount
	if last := status.LastTerminationState.Terminated; last != nil {
		if status.State.Waiting != nil {
			p.sawExit(name, attempt, last, seen)
		} else if attempt > 0 {
			p.sawExit(name, attempt-1, last, seen)
		}
	}
	switch state := status.State; {
	case state.Running != nil:
		p.addOnce(timeline.Record{
			Time:      seen.when(state.Running.StartedAt),
			Kind:      timeline.ContainerStarted,
			Container: name,
			Attempt:   attempt,
		})
		delete(p.waiting, name)
	case state.Terminated != nil:
		p.sawExit(name, attempt, state.Terminated, seen)
	case state.Waiting != nil && p.waiting[name] != state.Waiting.Reason:
		p.waiting[name] = state.Waiting.Reason
		since := kube.PodCondition(p.object, corev1.PodInitialized).LastTransitionTime
		if last := status.LastTerminationState.Terminated; last != nil {
			since = last.FinishedAt
		}
		p.add(timeline.Record{
			Time:      seen.when(since),
			Kind:      timeline.ContainerWaiting,
			Container: name,
			Attempt:   attempt,
			Reason:    state.Waiting.Reason,
			Message:   state.Waiting.Message,
		})
	}
}

const exitKilled = 137

func (p *inferredPod) sawExit(name string, attempt int32, exit *corev1.ContainerStateTerminated, seen Observed) {
	if _, known := p.find(timeline.ContainerExited, name, attempt); known || exit.Reason == "ContainerStatusUnknown" {
		return
	}
	p.addOnce(timeline.Record{
		Time: seen.when(exit.StartedAt), Kind: timeline.ContainerStarted, Container: name, Attempt: attempt,
	})
	at := seen.when(exit.FinishedAt)
	stop, stopped := p.find(timeline.ContainerStopping, name, attempt)
	// The node publishes an exit late (TERM-5), so the exit's own timestamp is used if it falls after the stop.
	if stamped := exit.FinishedAt.Add(time.Second); stopped && stamped.After(stop.Time) && stamped.Before(at) {
		at = stamped
	}
	if stopped {
		p.inferSignal(stop, at)
		if exit.ExitCode == exitKilled && exit.Reason != "OOMKilled" {
			p.add(timeline.Record{
				Time: at, Kind: timeline.SignalSent, Container: name, Attempt: attempt, Reason: "SIGKILL",
			})
		}
	}
	p.add(timeline.Record{
		Time:      at,
		Kind:      timeline.ContainerExited,
		Container: name,
		Attempt:   attempt,
		ExitCode:  exit.ExitCode,
		Reason:    exit.Reason,
	})
}

// inferSignal dates the stop signal where TERM-2 fixes it: with no hook, or one that only sleeps.
func (p *inferredPod) inferSignal(stop timeline.Record, exit time.Time) {
	signal := timeline.Record{
		Time: stop.Time, Kind: timeline.SignalSent, Container: stop.Container, Attempt: stop.Attempt, Reason: "SIGTERM",
	}
	for _, container := range slices.Concat(p.object.Spec.InitContainers, p.object.Spec.Containers) {
		if container.Name != stop.Container || container.Lifecycle == nil || container.Lifecycle.PreStop == nil {
			continue
		}
		p.add(timeline.Record{
			Time:      stop.Time,
			Kind:      timeline.HookStarted,
			Container: stop.Container,
			Attempt:   stop.Attempt,
			Reason:    "preStop",
		})
		if failed, ok := p.find(timeline.HookFailed, stop.Container, stop.Attempt); ok {
			signal.Time = failed.Time
		} else if sleep := container.Lifecycle.PreStop.Sleep; sleep != nil {
			signal.Time = stop.Time.Add(time.Duration(sleep.Seconds) * time.Second)
		} else {
			return
		}
	}
	if signal.Time.After(exit) {
		signal.Time = exit
	}
	p.add(signal)
}

// SawSlice takes in one state of an EndpointSlice.
func (in *Inference) SawSlice(slice *discoveryv1.EndpointSlice, seen Observed) {
	if seen.Gone {
		delete(in.slices, slice.UID)
	} else {
		in.slices[slice.UID] = slice
	}
	in.reroute(slice.Namespace, seen)
}

// reroute applies EP-4. The routes that it records are the slices': the proxies follow some time later.
func (in *Inference) reroute(namespace string, seen Observed) {
	ready, fallback := map[string][]types.UID{}, map[string][]types.UID{}
	for _, slice := range in.slices {
		service := slice.Labels[discoveryv1.LabelServiceName]
		for _, endpoint := range slice.Endpoints {
			switch conditions := endpoint.Conditions; {
			case slice.Namespace != namespace || endpoint.TargetRef == nil:
			case ptr.Deref(conditions.Ready, true):
				ready[service] = append(ready[service], endpoint.TargetRef.UID)
			case ptr.Deref(conditions.Serving, false) && ptr.Deref(conditions.Terminating, false):
				fallback[service] = append(fallback[service], endpoint.TargetRef.UID)
			}
		}
	}
	for service, pods := range fallback {
		if len(ready[service]) == 0 {
			ready[service] = pods
		}
	}
	for uid, pod := range in.pods {
		if pod.object.Namespace != namespace || pod.recalled {
			continue
		}
		for service := range pod.routes {
			if !slices.Contains(ready[service], uid) {
				delete(pod.routes, service)
				pod.add(timeline.Record{Time: seen.Time, Kind: timeline.RouteRemoved, Reason: service})
			}
		}
		for service, pods := range ready {
			if !pod.routes[service] && slices.Contains(pods, uid) {
				pod.routes[service] = true
				_, since := readiness(pod.object)
				pod.add(timeline.Record{Time: seen.when(since), Kind: timeline.RouteAdded, Reason: service})
			}
		}
	}
}

// SawEvent takes in an event about a pod that has been seen.
func (in *Inference) SawEvent(event *corev1.Event, seen Observed) {
	pod := in.pods[event.InvolvedObject.UID]
	record, ok := FromEvent(event)
	if pod == nil || pod.recalled || seen.Gone || !ok {
		return
	}
	record.Time = seen.when(event.LastTimestamp)
	if seen.Old && pod.hasLike(record) { // a new connection lists every event again
		return
	}
	for _, earlier := range pod.records {
		if earlier.Kind == timeline.ContainerStarted &&
			earlier.Container == record.Container && !earlier.Time.After(record.Time) {
			record.Attempt = earlier.Attempt
		}
	}
	record = AttributeStop(record, pod.object, pod.records)
	switch {
	case record.Kind == timeline.ProbeFailed ||
		record.Kind == timeline.ProbeErrored || record.Kind == timeline.HookFailed:
		pod.add(record)
	case record.Kind == timeline.ContainerStopping && isProbeStop(record.Reason):
		record.Duration = time.Duration(ptr.Deref(pod.object.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
		pod.addOnce(record)
	}
}

// hasLike allows for the whole seconds of an event's stamp, and for the time that it took to arrive.
func (p *inferredPod) hasLike(record timeline.Record) bool {
	const slack = 2 * time.Second
	return slices.ContainsFunc(p.records, func(known timeline.Record) bool {
		same := known.Kind == record.Kind && known.Container == record.Container && known.Reason == record.Reason
		return same && known.Message == record.Message && known.Time.Sub(record.Time).Abs() < slack
	})
}
