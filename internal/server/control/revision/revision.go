// Package revision keeps the template history of StatefulSets and DaemonSets,
// as the ControllerRevisions that `kubectl rollout history` and `undo` read.
package revision

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// History is an owner's revisions, oldest first.
type History []*appsv1.ControllerRevision

// Source is what a revision is made from.
type Source struct {
	Owner      kube.Object
	Template   *corev1.PodTemplateSpec
	HashLabel  string
	Collisions int32
}

// Record makes the source's template the latest of the revisions, adding it
// if it is new. It raises Collisions for each name that it finds taken.
func Record(reg *registry.Registry, source *Source, revisions []*appsv1.ControllerRevision) (History, error) {
	history := History(revisions)
	slices.SortFunc(history, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	next := int64(1)
	if len(history) > 0 {
		next = history.Latest().Revision + 1
	}
	for i, known := range slices.Backward(history) {
		if template, err := Template(known); err != nil || !equality.Semantic.DeepEqual(template, source.Template) {
			continue
		}
		if known == history.Latest() {
			return history, nil
		}
		renewed, err := workload.Update(reg.ControllerRevisions, known, func(r *appsv1.ControllerRevision) {
			r.Revision = next
		})
		return append(slices.Delete(history, i, i+1), renewed), err
	}

	data, err := patchFor(source.Template)
	if err != nil {
		return nil, err
	}
	for ; ; source.Collisions++ {
		hash := workload.TemplateHash(source.Template, &source.Collisions)
		created, err := reg.ControllerRevisions.Create(&appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: source.Owner.GetNamespace(), Name: workload.HashedName(source.Owner.GetName(), hash),
				Labels:          labels.Merge(source.Template.Labels, labels.Set{source.HashLabel: hash}),
				Annotations:     maps.Clone(source.Owner.GetAnnotations()),
				OwnerReferences: workload.ControlledBy(source.Owner),
			},
			Data: runtime.RawExtension{Raw: data}, Revision: next,
		})
		if !apierrors.IsAlreadyExists(err) {
			return append(history, created), err
		}
	}
}

type patch[T any] struct {
	Spec struct {
		Template T `json:"template"`
	} `json:"spec"`
}

// patchFor returns the strategic merge patch that restores a template.
// kubectl compares it byte for byte with its own, whose keys are sorted.
func patchFor(template *corev1.PodTemplateSpec) ([]byte, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
	if err != nil {
		return nil, err
	}
	fields["$patch"] = "replace"
	var p patch[map[string]any]
	p.Spec.Template = fields
	return json.Marshal(p)
}

// Template returns the template that a revision holds.
func Template(revision *appsv1.ControllerRevision) (*corev1.PodTemplateSpec, error) {
	var p patch[corev1.PodTemplateSpec]
	if err := json.Unmarshal(revision.Data.Raw, &p); err != nil {
		return nil, fmt.Errorf("read revision %s: %w", revision.Name, err)
	}
	return &p.Spec.Template, nil
}

// Latest returns the revision that pods are being brought to.
func (h History) Latest() *appsv1.ControllerRevision { return h[len(h)-1] }

// Prune deletes the oldest of the revisions not in use, down to limit.
func (h History) Prune(reg *registry.Registry, limit *int32, inUse func(*appsv1.ControllerRevision) bool) error {
	unused := slices.DeleteFunc(slices.Clone(h[:len(h)-1]), inUse)
	if limit == nil || *limit < 0 || len(unused) <= int(*limit) {
		return nil
	}
	return loop.Each(unused[:len(unused)-int(*limit)], func(r *appsv1.ControllerRevision) error {
		return workload.Delete(reg.ControllerRevisions, r)
	})
}
