package deployment

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/canary"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// The annotations of DEPLOY-12.
const (
	revisionAnnotation        = "deployment.kubernetes.io/revision"
	revisionHistoryAnnotation = "deployment.kubernetes.io/revision-history"
	desiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas"
	maxReplicasAnnotation     = "deployment.kubernetes.io/max-replicas"

	formerRevisionsKept = 200
)

// notInherited are the annotations that a set does not take from its Deployment.
var notInherited = []string{
	corev1.LastAppliedConfigAnnotation, revisionAnnotation, revisionHistoryAnnotation,
	desiredReplicasAnnotation, maxReplicasAnnotation, completedAnnotation, canary.Annotation,
}

func newRollout(d *appsv1.Deployment, sets []*appsv1.ReplicaSet) *rollout {
	// Creation times are stored as whole seconds, so the first revision of each set breaks a tie.
	slices.SortFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(firstRevision(a), firstRevision(b)), cmp.Compare(a.Name, b.Name))
	})
	r := &rollout{Deployment: d, bounds: boundsOf(d), sets: sets}
	wanted := withoutHash(d.Spec.Template)
	for _, set := range sets {
		if equality.Semantic.DeepEqual(withoutHash(set.Spec.Template), wanted) {
			r.current = set // DEPLOY-2
			break
		}
	}
	return r
}

// withoutHash returns a template that shares all but its labels with the original.
func withoutHash(template corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return &template
}

// number reads a numeric annotation; one that is missing or malformed is 0.
func number(object metav1.Object, annotation string) int {
	n, _ := strconv.Atoi(object.GetAnnotations()[annotation])
	return n
}

func firstRevision(set *appsv1.ReplicaSet) int {
	if first, _, _ := strings.Cut(set.Annotations[revisionHistoryAnnotation], ","); first != "" {
		n, _ := strconv.Atoi(first)
		return n
	}
	return number(set, revisionAnnotation)
}

func (r *rollout) nextRevision() int {
	highest := 0
	for _, set := range r.sets {
		if set != r.current {
			highest = max(highest, number(set, revisionAnnotation))
		}
	}
	return highest + 1
}

// revisionChanged reports whether the Deployment has yet to name its current revision.
func (r *rollout) revisionChanged() bool {
	return r.current != nil && r.current.Annotations[revisionAnnotation] != r.Annotations[revisionAnnotation]
}

// rescaled reports whether spec.replicas has changed since a ReplicaSet in use was last sized.
func (r *rollout) rescaled() bool {
	return slices.ContainsFunc(r.sets, func(set *appsv1.ReplicaSet) bool {
		_, sized := set.Annotations[desiredReplicasAnnotation]
		return *set.Spec.Replicas > 0 && sized && number(set, desiredReplicasAnnotation) != r.bounds.replicas
	})
}

func (r *rollout) sizedFor(set *appsv1.ReplicaSet) bool {
	return number(set, desiredReplicasAnnotation) == r.bounds.replicas &&
		number(set, maxReplicasAnnotation) == r.bounds.ceiling()
}

func (r *rollout) setSize(set *appsv1.ReplicaSet, size int) {
	set.Spec.Replicas = new(int32(size))
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, desiredReplicasAnnotation, strconv.Itoa(r.bounds.replicas))
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, maxReplicasAnnotation, strconv.Itoa(r.bounds.ceiling()))
}

// makeCurrent gives a set the highest revision and what it inherits from the Deployment.
func (r *rollout) makeCurrent(set *appsv1.ReplicaSet) {
	set.Spec.MinReadySeconds = r.Spec.MinReadySeconds
	for name, value := range r.Annotations {
		if !slices.Contains(notInherited, name) {
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, name, value)
		}
	}
	former, next := number(set, revisionAnnotation), r.nextRevision()
	if former >= next {
		return
	}
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, revisionAnnotation, strconv.Itoa(next))
	if former > 0 {
		history := strings.FieldsFunc(set.Annotations[revisionHistoryAnnotation], func(c rune) bool { return c == ',' })
		history = append(history, strconv.Itoa(former))
		history = history[max(len(history)-formerRevisionsKept, 0):]
		set.Annotations[revisionHistoryAnnotation] = strings.Join(history, ",")
	}
}

func (c *controller) refreshCurrent(r *rollout) error {
	if r.current == nil {
		return nil
	}
	wanted := *r.current
	wanted.Annotations = maps.Clone(wanted.Annotations)
	r.makeCurrent(&wanted)
	if wanted.Spec.MinReadySeconds == r.current.Spec.MinReadySeconds &&
		maps.Equal(wanted.Annotations, r.current.Annotations) {
		return nil
	}
	return c.updateSet(r, r.current, r.makeCurrent)
}

// updateSet writes to one of the rollout's sets, and keeps the result for the rest of the pass.
func (c *controller) updateSet(r *rollout, set *appsv1.ReplicaSet, change func(*appsv1.ReplicaSet)) error {
	updated, err := workload.Update(c.reg.ReplicaSets, set, change)
	if err != nil {
		return err
	}
	r.sets[slices.Index(r.sets, set)] = updated
	if r.current == set {
		r.current = updated
	}
	return nil
}

func (c *controller) createCurrent(r *rollout, size int) error {
	if workload.Closing(c.reg, r.Namespace) {
		return nil
	}
	hash := workload.TemplateHash(&r.Spec.Template, r.Status.CollisionCount)
	template := r.Spec.Template.DeepCopy()
	metav1.SetMetaDataLabel(&template.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace, Name: workload.HashedName(r.Name, hash),
			Labels: maps.Clone(template.Labels), OwnerReferences: workload.ControlledBy(r.Deployment),
		},
		Spec: appsv1.ReplicaSetSpec{
			Selector: metav1.CloneSelectorAndAddLabel(r.Spec.Selector, appsv1.DefaultDeploymentUniqueLabelKey, hash),
			Template: *template,
		},
	}
	r.makeCurrent(set)
	r.setSize(set, size)

	created, err := c.reg.ReplicaSets.Create(set)
	if err != nil {
		return c.creationFailed(r, set.Name, err)
	}
	r.sets, r.current, r.created = append(r.sets, created), created, true
	c.recordScaling(r, created.Name, 0, size)
	return nil
}

func (c *controller) creationFailed(r *rollout, name string, cause error) error {
	change := func(d *appsv1.Deployment) {
		d.Status.CollisionCount = new(ptr.Deref(d.Status.CollisionCount, 0) + 1)
	}
	if !apierrors.IsAlreadyExists(cause) {
		message := fmt.Sprintf("Failed to create new replica set %q: %v", name, cause)
		c.events.Event(r.Deployment, corev1.EventTypeWarning, reasonCreateError, message)
		change = func(d *appsv1.Deployment) {
			setCondition(&d.Status, progressing(corev1.ConditionFalse, reasonCreateError, message), metav1.Now())
		}
	}
	return cmp.Or(workload.UpdateStatus(c.reg.Deployments, r.Deployment, change), cause)
}

// pruneHistory deletes empty old sets beyond the limit (DEPLOY-13).
func (c *controller) pruneHistory(r *rollout) error {
	rolling := !r.Spec.Paused && !r.complete(r.count())
	if rolling || r.Spec.RevisionHistoryLimit == nil {
		return nil
	}
	old := workload.Filter(r.sets, func(set *appsv1.ReplicaSet) bool {
		return set != r.current && set.DeletionTimestamp == nil
	})
	slices.SortStableFunc(old, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Compare(number(a, revisionAnnotation), number(b, revisionAnnotation))
	})
	excess := old[:max(len(old)-int(*r.Spec.RevisionHistoryLimit), 0)]
	return loop.Each(excess, func(set *appsv1.ReplicaSet) error {
		if *set.Spec.Replicas > 0 || set.Status.Replicas > 0 || set.Status.ObservedGeneration < set.Generation {
			return nil
		}
		return workload.Delete(c.reg.ReplicaSets, set)
	})
}
