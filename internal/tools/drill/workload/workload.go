// Package workload reads and changes Deployments, StatefulSets and DaemonSets alike, through the API.
package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// The values of Ref.Kind. A Service stands for the workload that it selects.
const (
	Deployment  = "deployment"
	StatefulSet = "statefulset"
	DaemonSet   = "daemonset"
	Service     = "service"
	// Rollout is an Argo Rollout, for which a Deployment stands in.
	Rollout = "rollout"
)

// Kinds are the kinds of workload, as the API spells them.
var Kinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

// Ref names a workload.
type Ref struct{ Kind, Namespace, Name string }

func (r Ref) String() string { return r.Kind + "/" + r.Name }

// RefOf names any object as a workload would be named.
func RefOf(object kube.Object) Ref {
	return Ref{strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind), object.GetNamespace(), object.GetName()}
}

// IsDeployment reports whether the workload is a Deployment in the cluster.
func (r Ref) IsDeployment() bool { return r.Kind == Deployment || r.Kind == Rollout }

// Resource is where the API serves the workload, in the group apps.
func (r Ref) Resource() string {
	if r.IsDeployment() {
		return "deployments"
	}
	return r.Kind + "s"
}

// Names reports whether an object from a file, which may have no namespace, is this workload.
func (r Ref) Names(object kube.Object) bool {
	w := Of(object)
	return w != nil && w.Kind == r.Kind && w.Name == r.Name && cmp.Or(w.Namespace, r.Namespace) == r.Namespace
}

// ParseRef reads KIND/NAME as kubectl does. The empty text gives the zero Ref.
func ParseRef(text string) (Ref, error) {
	if text == "" {
		return Ref{}, nil
	}
	kind, name, _ := strings.Cut(text, "/")
	kind = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(kind), ".apps"), ".argoproj.io")
	for short, full := range map[string]string{
		"deploy": Deployment, "sts": StatefulSet, "ds": DaemonSet, "svc": Service, "ro": Rollout,
	} {
		if name != "" && slices.Contains([]string{short, full, full + "s"}, kind) {
			return Ref{Kind: full, Name: name}, nil
		}
	}
	return Ref{}, fmt.Errorf(
		"%q is not deployment/NAME, statefulset/NAME, daemonset/NAME, rollout/NAME or service/NAME", text)
}

// Workload is one state of a workload.
type Workload struct {
	Ref
	Object   kube.Object
	Template *corev1.PodTemplateSpec
	Selector labels.Selector
	Replicas int
	// Pending says what its rollout still waits for, and is empty when that is complete.
	Pending string
	// Manual says why a new template would not replace all its pods, if it would not.
	Manual string
}

// Of views an object as a workload, or returns nil for another kind.
func Of(object kube.Object) *Workload {
	w := &Workload{Ref: Ref{Namespace: object.GetNamespace(), Name: object.GetName()}, Object: object}
	w.Template, _ = kube.PodTemplate(object)
	var selector *metav1.LabelSelector
	var observed int64
	var wanted, total, updated, available int32
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.Kind, selector, observed = Deployment, o.Spec.Selector, o.Status.ObservedGeneration
		wanted = ptr.Deref(o.Spec.Replicas, 1)
		total = o.Status.Replicas
		updated = o.Status.UpdatedReplicas
		available = o.Status.AvailableReplicas
		if o.Annotations[manifest.StandsForRollout] != "" {
			w.Kind = Rollout
		}
		if o.Spec.Paused {
			w.Manual = "its rollout is paused"
		}
	case *appsv1.StatefulSet:
		w.Kind, selector, observed = StatefulSet, o.Spec.Selector, o.Status.ObservedGeneration
		wanted = ptr.Deref(o.Spec.Replicas, 1)
		total = o.Status.Replicas
		updated = o.Status.UpdatedReplicas
		available = o.Status.AvailableReplicas
		s := o.Spec.UpdateStrategy
		partitioned := s.RollingUpdate != nil && ptr.Deref(s.RollingUpdate.Partition, 0) > 0
		if s.Type == appsv1.OnDeleteStatefulSetStrategyType || partitioned {
			w.Manual = "its update strategy is OnDelete or has a partition"
		}
	case *appsv1.DaemonSet:
		w.Kind, selector, observed = DaemonSet, o.Spec.Selector, o.Status.ObservedGeneration
		wanted = o.Status.DesiredNumberScheduled
		total = o.Status.CurrentNumberScheduled
		updated = o.Status.UpdatedNumberScheduled
		available = o.Status.NumberAvailable
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			w.Manual = "its update strategy is OnDelete"
		}
	default:
		return nil
	}
	var err error
	if w.Selector, err = metav1.LabelSelectorAsSelector(selector); err != nil {
		w.Selector = labels.Nothing()
	}
	w.Replicas = int(wanted)
	switch {
	case observed < object.GetGeneration():
		w.Pending = "its controller has not seen the change"
	case total > updated && w.Manual == "":
		w.Pending = fmt.Sprintf("%d of %d pods are new, %d available", updated, total, available)
	case available < wanted || total > wanted:
		w.Pending = fmt.Sprintf("%d of %d replicas are available", available, wanted)
	}
	return w
}

// Revision is the hash of the template that a pod was made from.
func Revision(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], pod.Labels[appsv1.ControllerRevisionHashLabelKey])
}

// Owns tells the workload's pods from others that bear its labels, such as a migration Job's.
func (w *Workload) Owns(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || pod.Namespace != w.Namespace {
		return false
	}
	if w.IsDeployment() {
		return owner.Kind == "ReplicaSet" && owner.Name == w.Name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	}
	return owner.UID == w.Object.GetUID()
}

// SelectedBy reports whether a Service sends to the workload's pods.
func (w *Workload) SelectedBy(service *graph.Service) bool {
	return service.Object.GetNamespace() == w.Namespace && graph.Selects(service.Object, w.Template.Labels)
}

func blank(kind string) kube.Object {
	switch kind {
	case StatefulSet:
		return &appsv1.StatefulSet{}
	case DaemonSet:
		return &appsv1.DaemonSet{}
	default:
		return &appsv1.Deployment{}
	}
}

// Decode reads a workload of a kind from JSON.
func Decode(kind string, text []byte) (*Workload, error) {
	object := blank(kind)
	if err := json.Unmarshal(text, object); err != nil {
		return nil, err
	}
	return Of(object), nil
}

// HistoryLimit points into the object at its revisionHistoryLimit, and is nil if it has none.
func (w *Workload) HistoryLimit() *int32 {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return o.Spec.RevisionHistoryLimit
	case *appsv1.StatefulSet:
		return o.Spec.RevisionHistoryLimit
	case *appsv1.DaemonSet:
		return o.Spec.RevisionHistoryLimit
	}
	return nil
}

// MinReady is its minReadySeconds.
func (w *Workload) MinReady() time.Duration {
	var seconds int32
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		seconds = o.Spec.MinReadySeconds
	case *appsv1.StatefulSet:
		seconds = o.Spec.MinReadySeconds
	case *appsv1.DaemonSet:
		seconds = o.Spec.MinReadySeconds
	}
	return time.Duration(seconds) * time.Second
}

// Turnover is how long its spec lets one pod take to stop, and the next to count as available.
func (w *Workload) Turnover() time.Duration {
	return time.Duration(ptr.Deref(w.Template.Spec.TerminationGracePeriodSeconds, 0))*time.Second + w.MinReady()
}

// Get reads a workload.
func Get(ctx context.Context, client kubernetes.Interface, ref Ref) (*Workload, error) {
	object := blank(ref.Kind)
	err := client.AppsV1().RESTClient().Get().Namespace(ref.Namespace).Resource(ref.Resource()).Name(ref.Name).Do(ctx).
		Into(object)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	return Of(object), nil
}

// List reads the workloads of a namespace, or of all if it is empty.
func List(ctx context.Context, client kubernetes.Interface, namespace string) ([]*Workload, error) {
	objects, err := graph.List(ctx, client, namespace, Kinds...)
	var all []*Workload
	for _, object := range objects {
		all = append(all, Of(object))
	}
	return all, err
}

// Undo puts back what a Change changed, and leaves alone what others have changed since.
type Undo func(context.Context) error

// Change patches a workload with what edit does to a copy of it. The Undo is
// valid whenever it is not nil, even beside an error, since the patch may have arrived.
func Change(ctx context.Context, client kubernetes.Interface, ref Ref, edit func(*Workload)) (Undo, error) {
	before, err := Get(ctx, client, ref)
	if err != nil {
		return nil, err
	}
	after := Of(before.Object.DeepCopyObject().(kube.Object))
	edit(after)
	undo := func(ctx context.Context) error { return patch(ctx, client, after, before) }
	return undo, patch(ctx, client, before, after)
}

// RollBack gives a workload the pod template that it had before, as `kubectl rollout undo` does.
func RollBack(ctx context.Context, client kubernetes.Interface, before, now *Workload) error {
	undone := Of(now.Object.DeepCopyObject().(kube.Object))
	*undone.Template = *before.Template
	return patch(ctx, client, now, undone)
}

func patch(ctx context.Context, client kubernetes.Interface, from, to *Workload) error {
	old, err := json.Marshal(from.Object)
	if err != nil {
		return err
	}
	next, err := json.Marshal(to.Object)
	if err != nil {
		return err
	}
	difference, err := strategicpatch.CreateTwoWayMergePatch(old, next, from.Object)
	if err == nil {
		err = client.AppsV1().RESTClient().Patch(types.StrategicMergePatchType).Namespace(from.Namespace).
			Resource(from.Resource()).Name(from.Name).
			Param("fieldManager", FieldManager).Body(difference).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("change %s: %w", from.Ref, err)
	}
	return nil
}

// ScaleToZero is an edit for Change. A DaemonSet has no count, so it is sent to nodes that do not exist.
func ScaleToZero(w *Workload) {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		o.Spec.Replicas = new(int32)
	case *appsv1.StatefulSet:
		o.Spec.Replicas = new(int32)
		// Its data must be there when it comes back.
		if policy := o.Spec.PersistentVolumeClaimRetentionPolicy; policy != nil {
			policy.WhenScaled = appsv1.RetainPersistentVolumeClaimRetentionPolicyType
		}
	default:
		w.Template.Spec.NodeSelector = labels.Merge(w.Template.Spec.NodeSelector, labels.Set{
			"evenkeel/drill-outage": "true",
		})
	}
}

// Become takes the template, rollout settings and any replica count of a defaulted workload of the same kind.
func (w *Workload) Become(next *Workload) {
	*w.Template = *next.Template.DeepCopy()
	switch n := next.Object.(type) {
	case *appsv1.Deployment:
		spec := &w.Object.(*appsv1.Deployment).Spec
		spec.Strategy, spec.MinReadySeconds = n.Spec.Strategy, n.Spec.MinReadySeconds
		spec.Replicas = cmp.Or(n.Spec.Replicas, spec.Replicas)
	case *appsv1.StatefulSet:
		spec := &w.Object.(*appsv1.StatefulSet).Spec
		spec.UpdateStrategy, spec.MinReadySeconds = n.Spec.UpdateStrategy, n.Spec.MinReadySeconds
		// The claims of replicas that go must be there when they are put back.
		retention := spec.PersistentVolumeClaimRetentionPolicy
		if retention == nil || retention.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
			spec.Replicas = cmp.Or(n.Spec.Replicas, spec.Replicas)
		}
	case *appsv1.DaemonSet:
		spec := &w.Object.(*appsv1.DaemonSet).Spec
		spec.UpdateStrategy, spec.MinReadySeconds = n.Spec.UpdateStrategy, n.Spec.MinReadySeconds
	}
}

// OfRelease is Of for the defaulted form of an object as written. A replica count that is not written stays unset.
func OfRelease(written, defaulted kube.Object) *Workload {
	defaulted = defaulted.DeepCopyObject().(kube.Object)
	switch o := written.(type) {
	case *appsv1.Deployment:
		defaulted.(*appsv1.Deployment).Spec.Replicas = o.Spec.Replicas
	case *appsv1.StatefulSet:
		defaulted.(*appsv1.StatefulSet).Spec.Replicas = o.Spec.Replicas
	}
	return Of(defaulted)
}
