package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// snapshot is one namespace at one moment.
type snapshot struct {
	namespace string
	now       time.Time
	recorded  bool          // the cluster serves timelines
	objects   []kube.Object // by name; no events
	events    map[types.UID][]*corev1.Event
	seen      []follow.PodHistory
	allPods   []*pod // made on first use
	// configChanges holds, by name, when the ConfigMaps of troubled pods were last written.
	configChanges map[string]time.Time
	forbidden     map[string]bool // the kinds that the user may not list
	// elsewhere holds the Gateways of other namespaces that routes name, and the classes.
	elsewhere []kube.Object
	graph     *graph.Graph // made on first use

	mu    sync.Mutex
	notes []string
}

func (s *snapshot) addNote(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
		slices.Sort(s.notes)
	}
}

func (c *Cluster) readSnapshot(ctx context.Context, q Question) (*snapshot, error) {
	s := &snapshot{
		namespace: q.Namespace, seen: q.Seen, events: map[types.UID][]*corev1.Event{}, forbidden: map[string]bool{},
	}
	var err error
	if s.recorded, err = follow.Served(ctx, c.client); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, kind := range []string{
		"Pod", "Event", "Service", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob",
		"EndpointSlice", "PodDisruptionBudget", "HorizontalPodAutoscaler", "Ingress", "PersistentVolumeClaim",
	} {
		group.Go(func() error {
			objects, err := graph.List(ctx, c.client, q.Namespace, kind)
			switch {
			case err == nil:
				s.add(objects)
				return nil
			case kind == "Pod" || kind == q.Target.Kind || !apierrors.IsForbidden(err):
				return err
			}
			if s.isMissed(kind, q.Target) {
				s.addNote("You may not list %s, so they were left out.", strings.Replace(kind+"s", "sss", "sses", 1))
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.forbidden[kind] = true
			return nil
		})
	}
	group.Go(func() error { return c.readGatewayAPI(ctx, s, q.Target) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(s.objects, func(a, b kube.Object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return s, nil
}

// isMissed reports whether an answer is the poorer for a kind that cannot be listed.
func (s *snapshot) isMissed(kind string, asked Target) bool {
	if kind == "Ingress" { // only evenkeel notes on an Ingress what bears on the objects behind it
		return s.recorded || asked == Target{}
	}
	return kind != "PersistentVolumeClaim"
}

func (s *snapshot) add(objects []kube.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		if event, ok := object.(*corev1.Event); ok {
			s.events[event.InvolvedObject.UID] = append(s.events[event.InvolvedObject.UID], event)
		} else {
			s.objects = append(s.objects, object)
		}
	}
}

func all[T kube.Object](s *snapshot) (found []T) {
	for _, object := range s.objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func targetOf(object kube.Object) Target {
	return Target{object.GetObjectKind().GroupVersionKind().Kind, object.GetName()}
}

func (s *snapshot) find(target Target) kube.Object {
	for _, object := range s.objects {
		if targetOf(object) == target {
			return object
		}
	}
	return nil
}

// owners returns an object's controller, that one's controller, and so on, as far as they are in the snapshot.
func (s *snapshot) owners(object metav1.Object) (chain []kube.Object) {
	for ref := metav1.GetControllerOfNoCopy(object); ref != nil; {
		owner := s.find(Target{ref.Kind, ref.Name})
		if owner == nil || slices.Contains(chain, owner) {
			break
		}
		chain, ref = append(chain, owner), metav1.GetControllerOfNoCopy(owner)
	}
	return chain
}

// lastEvent returns the latest event about an object that has one of the reasons, or nil.
func (s *snapshot) lastEvent(about types.UID, reasons ...string) (last *corev1.Event) {
	for _, event := range s.events[about] {
		isLatest := last == nil || !event.LastTimestamp.Before(&last.LastTimestamp)
		if isLatest && slices.Contains(reasons, event.Reason) {
			last = event
		}
	}
	return last
}
