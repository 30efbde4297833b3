// Package follow watches a cluster and builds each pod's timeline: from the node's records
// on evenkeel, and by inference from objects and events on any other cluster.
package follow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

const (
	// A gone pod's records are read for lateRecords more, and then for as long as its
	// routes outlive it, up to the time for which the cluster keeps them.
	lateRecords, keptRecordsFor = 5 * time.Second, time.Hour
	// maxGone bounds what a Follower remembers of pods that no longer exist.
	maxGone = 500
)

// PodHistory is what is known of one pod.
type PodHistory struct {
	timeline.Pod
	// Object is the pod as last seen. It is shared: do not change it.
	Object *corev1.Pod `json:"-"`
	Gone   bool        `json:"gone,omitempty"`
	GoneAt time.Time   `json:"-"`
	// Recalled is set for a pod that was gone before anyone watched. Its Object has only its names.
	Recalled bool `json:"-"`
}

// Scope says what a Follower follows.
type Scope struct {
	Namespace string // empty means all
	Selector  labels.Selector
	// BestEffort goes on without the events or EndpointSlices that the user may not list.
	BestEffort bool
	// Recall adds the pods that are already gone and have left events, whatever the selector is.
	Recall bool
}

// Follower keeps the histories of the pods that match a selector.
type Follower struct {
	scope   Scope
	running sync.WaitGroup
	stop    context.CancelFunc
	// lostAt is when the last connection ended.
	lostAt time.Time

	mu        sync.Mutex
	client    kubernetes.Interface
	recorded  bool
	forbidden []string
	inference *Inference
	kept      map[types.UID]keptRecords
}

// keptRecords are the node's records of a pod that is gone, as last read.
type keptRecords struct {
	timeline.Pod
	final bool // read too late for any more to come
}

// Served reports whether the cluster records timelines and takes faults, as evenkeel does.
func Served(ctx context.Context, client kubernetes.Interface) (bool, error) {
	var resources metav1.APIResourceList
	if err := client.CoreV1().RESTClient().Get().Do(ctx).Into(&resources); err != nil {
		return false, fmt.Errorf("ask the cluster what it serves: %w", err)
	}
	return slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool {
		return r.Name == "pods/timeline"
	}), nil
}

// Close stops following.
func (f *Follower) Close() {
	f.stop()
	f.running.Wait()
}

// Recorded reports whether histories come from the node's own records. If not, they are inferred.
func (f *Follower) Recorded() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.recorded
}

// Forbidden names the resources that Scope.BestEffort went on without.
func (f *Follower) Forbidden() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.forbidden)
}

// Pods returns the pods that exist, oldest first. They are shared: do not change them.
func (f *Follower) Pods() []*corev1.Pod {
	f.mu.Lock()
	defer f.mu.Unlock()
	var pods []*corev1.Pod
	for _, pod := range f.inference.pods {
		if pod.goneAt.IsZero() {
			pods = append(pods, pod.object)
		}
	}
	slices.SortFunc(pods, byAge)
	return pods
}

func byAge(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// Histories returns the history of each pod that has existed at any time after since, oldest pod first.
func (f *Follower) Histories(ctx context.Context, since time.Time) ([]PodHistory, error) {
	histories := f.Inferred(since)
	for i := range histories {
		if err := f.ReadRecords(ctx, &histories[i]); err != nil {
			return nil, err
		}
	}
	return histories, nil
}

// Inferred is Histories without a request to the cluster, and so without the node's records.
func (f *Follower) Inferred(since time.Time) []PodHistory {
	f.mu.Lock()
	defer f.mu.Unlock()
	for uid := range f.kept {
		if f.inference.pods[uid] == nil {
			delete(f.kept, uid)
		}
	}
	return f.inference.Histories(since)
}

// ReadRecords puts the node's records in place of a history's inferred ones, where the cluster has any.
func (f *Follower) ReadRecords(ctx context.Context, history *PodHistory) error {
	if !f.Recorded() {
		return nil
	}
	f.mu.Lock()
	client := f.client
	kept, known := f.kept[history.UID]
	seen := f.inference.pods[history.UID]
	goneFor := keptRecordsFor
	if seen != nil {
		goneFor = time.Since(seen.goneAt)
	}
	f.mu.Unlock()
	if kept.final {
		history.Pod = kept.Pod
		return nil
	}
	pod, err := Get(ctx, client, history.PodRef)
	switch {
	case apierrors.IsNotFound(err) && known:
		pod = kept.Pod
	case apierrors.IsNotFound(err): // no node has seen it, so the inferred records stand
		return nil
	case err != nil:
		return err
	}
	history.Pod = pod
	if history.Gone {
		routes := pod.Routes("")
		routed := len(routes) > 0 && routes[len(routes)-1].To.IsZero()
		complete := goneFor > lateRecords && !routed
		f.mu.Lock()
		f.kept[history.UID] = keptRecords{pod, complete || goneFor >= keptRecordsFor}
		f.mu.Unlock()
	}
	return nil
}

// Get reads the node's records of one pod from a cluster that serves them.
func Get(ctx context.Context, client kubernetes.Interface, ref timeline.PodRef) (timeline.Pod, error) {
	request := client.CoreV1().RESTClient().Get().Namespace(ref.Namespace).Resource("pods").Name(ref.Name).
		SubResource("timeline")
	if ref.UID != "" {
		request = request.Param("uid", string(ref.UID))
	}
	var pod timeline.Pod
	body, err := request.SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &pod)
	}
	if err != nil {
		return timeline.Pod{}, fmt.Errorf("read the timeline of pod %s: %w", ref.Name, err)
	}
	sortRecords(pod.Records)
	return pod, nil
}

// SetFaults replaces a pod's faults, on a cluster that serves timelines.
func SetFaults(ctx context.Context, client kubernetes.Interface, namespace, name string, faults timeline.Faults) error {
	body, err := json.Marshal(faults)
	if err != nil {
		return err
	}
	return client.CoreV1().RESTClient().Put().Namespace(namespace).Resource("pods").Name(name).SubResource("faults").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}

func sortRecords(records []timeline.Record) {
	slices.SortStableFunc(records, func(a, b timeline.Record) int { return a.Time.Compare(b.Time) })
}
