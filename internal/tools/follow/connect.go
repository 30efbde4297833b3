package follow

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// Follow starts to follow pods in a namespace, or in all if it is empty.
// It returns once it has seen those that exist. The caller must Close it.
func Follow(
	ctx context.Context, client kubernetes.Interface, namespace string, selector labels.Selector,
) (*Follower, error) {
	f := New(Scope{Namespace: namespace, Selector: selector})
	if err := f.Connect(ctx, client, nil); err != nil {
		return nil, err
	}
	return f, nil
}

// New returns a Follower that follows nothing until Connect.
func New(scope Scope) *Follower {
	return &Follower{scope: scope, stop: func() {}, inference: NewInference(), kept: map[types.UID]keptRecords{}}
}

// Connect follows a cluster until ctx ends, in place of any earlier connection, and keeps the histories so far.
// It returns once it has seen the pods that exist. onBreak is as in Source. It must not run beside itself or Close.
func (f *Follower) Connect(ctx context.Context, client kubernetes.Interface, onBreak func(error)) error {
	f.Close()
	recorded, err := Served(ctx, client)
	if err != nil {
		return err
	}
	ctx, f.stop = context.WithCancel(ctx)
	f.mu.Lock()
	f.client, f.recorded, f.forbidden = client, recorded, nil
	clear(f.inference.slices)
	f.mu.Unlock()

	from := Source{API: client.CoreV1().RESTClient(), Namespace: f.scope.Namespace, OnBreak: onBreak}
	err = f.followPods(ctx, from)
	if err == nil && f.scope.Recall {
		err = f.allowing("events", f.recall(ctx, client))
	}
	if err == nil && !recorded {
		slices := from
		slices.API, slices.Resource = client.DiscoveryV1().RESTClient(), "endpointslices"
		err = f.allowing(slices.Resource, observe(ctx, f, slices, &discoveryv1.EndpointSlice{}, f.inference.SawSlice))
	}
	if err == nil && !recorded {
		from.Resource, from.Filter = "events", podEvents
		err = f.allowing(from.Resource, observe(ctx, f, from, &corev1.Event{}, f.inference.SawEvent))
	}
	if err != nil {
		f.Close()
		return err
	}
	f.running.Go(func() {
		<-ctx.Done()
		f.lostAt = time.Now()
	})
	return nil
}

var podEvents = metav1.ListOptions{FieldSelector: "involvedObject.kind=Pod"}

// followPods also takes the pods that went since an earlier connection for gone.
func (f *Follower) followPods(ctx context.Context, from Source) error {
	missing := map[types.UID]*corev1.Pod{}
	for _, pod := range f.Pods() {
		missing[pod.UID] = pod
	}
	from.Resource, from.Filter.LabelSelector = "pods", f.scope.Selector.String()
	err := observe(ctx, f, from, &corev1.Pod{}, func(pod *corev1.Pod, seen Observed) {
		delete(missing, pod.UID)
		f.inference.SawPod(pod, seen)
	})
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pod := range missing { // nothing says that it outlived the last connection
		f.inference.SawPod(pod, Observed{Time: cmp.Or(f.lostAt, time.Now()), Gone: true})
	}
	return nil
}

func (f *Follower) recall(ctx context.Context, client kubernetes.Interface) error {
	events, err := client.CoreV1().Events(f.scope.Namespace).List(ctx, podEvents)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inference.Recall(events.Items, time.Now())
	return nil
}

// allowing drops a refusal that the scope can do without.
func (f *Follower) allowing(resource string, err error) error {
	if !f.scope.BestEffort || !apierrors.IsForbidden(err) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forbidden = append(f.forbidden, resource)
	return nil
}

func observe[T runtime.Object](ctx context.Context, f *Follower, from Source, kind T, saw func(T, Observed)) error {
	_, err := Watch(ctx, &f.running, from, kind, func(object T, observed Observed) {
		f.mu.Lock()
		defer f.mu.Unlock()
		saw(object, observed)
	})
	return err
}
