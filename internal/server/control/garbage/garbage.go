// Package garbage deletes objects whose owners are gone, and carries out
// foreground and orphaning deletions (API-15), for every kind.
package garbage

import (
	"context"
	"log/slog"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

type collector struct {
	reg   *registry.Registry
	queue *loop.Queue[types.UID]
}

// Run collects garbage until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &collector{reg: reg}
	c.queue = loop.New(log, c.sync)
	defer reg.OnAnyChange(c.changed)()
	c.queue.Run(ctx)
}

func (c *collector) changed(_ *kube.Kind, old, now kube.Object) {
	var before, after []metav1.OwnerReference
	if old != nil {
		before = old.GetOwnerReferences()
	}
	if now != nil {
		after = now.GetOwnerReferences()
	}
	sameOwners := slices.EqualFunc(before, after, func(a, b metav1.OwnerReference) bool {
		return a.UID == b.UID && blocks(a) == blocks(b)
	})
	switch {
	case now == nil:
		c.queue.Add(old.GetUID())
	case !sameOwners, holds(now, metav1.FinalizerDeleteDependents), holds(now, metav1.FinalizerOrphanDependents):
		c.queue.Add(now.GetUID())
	}
	if sameOwners {
		return
	}
	for _, ref := range before {
		if owner, ok := c.reg.ByUID(ref.UID); ok && holds(owner.Object, metav1.FinalizerDeleteDependents) {
			c.queue.Add(ref.UID)
		}
	}
}

func blocks(ref metav1.OwnerReference) bool {
	return ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
}

// holds reports whether the object's deletion is waiting on a finalizer.
func holds(object kube.Object, finalizer string) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), finalizer)
}

func (c *collector) sync(uid types.UID) error {
	entry, exists := c.reg.ByUID(uid)
	switch {
	case !exists:
		return c.collectDependents(uid)
	case holds(entry.Object, metav1.FinalizerOrphanDependents):
		err := loop.Each(c.reg.Dependents(uid), func(dependent registry.Entry) error {
			return c.update(dependent, func(object kube.Object) { workload.Disown(object, entry.Object) })
		})
		if err != nil {
			return err
		}
		return c.release(entry, metav1.FinalizerOrphanDependents)
	case holds(entry.Object, metav1.FinalizerDeleteDependents):
		if err := c.collectDependents(uid); err != nil || c.blocked(uid) {
			return err
		}
		return c.release(entry, metav1.FinalizerDeleteDependents)
	}
	return c.collect(entry, "")
}

func (c *collector) collectDependents(owner types.UID) error {
	return loop.Each(c.reg.Dependents(owner), func(dependent registry.Entry) error {
		return c.collect(dependent, owner)
	})
}

// blocked reports whether a foreground deletion must wait. Objects that own
// each other would wait for ever, so a dependent that waits for the owner does not count.
func (c *collector) blocked(owner types.UID) bool {
	return slices.ContainsFunc(c.blockers(owner), func(blocker kube.Object) bool {
		return !c.waitsFor(blocker, owner, map[types.UID]bool{})
	})
}

func (c *collector) blockers(owner types.UID) []kube.Object {
	var blockers []kube.Object
	for _, dependent := range c.reg.Dependents(owner) {
		if slices.ContainsFunc(dependent.Object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return ref.UID == owner && blocks(ref)
		}) {
			blockers = append(blockers, dependent.Object)
		}
	}
	return blockers
}

func (c *collector) waitsFor(object kube.Object, target types.UID, seen map[types.UID]bool) bool {
	if seen[object.GetUID()] || !holds(object, metav1.FinalizerDeleteDependents) {
		return false
	}
	seen[object.GetUID()] = true
	return slices.ContainsFunc(c.blockers(object.GetUID()), func(blocker kube.Object) bool {
		return blocker.GetUID() == target || c.waitsFor(blocker, target, seen)
	})
}

// collect deletes an object that has owners but none that is staying, and
// otherwise drops its references to those that are leaving. known is an owner
// that has certainly existed, even if its kind no longer does.
func (c *collector) collect(entry registry.Entry, known types.UID) error {
	object := entry.Object
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	leaving := map[types.UID]bool{}
	policy := metav1.DeletePropagationBackground
	for _, ref := range object.GetOwnerReferences() {
		owner, exists := c.reg.ByUID(ref.UID)
		switch {
		case !exists:
			leaving[ref.UID] = ref.UID == known || c.resolvable(entry, ref)
		case owner.Kind.Namespaced && owner.Object.GetNamespace() != object.GetNamespace():
			// Ownership does not cross namespaces.
			leaving[ref.UID] = entry.Kind.Namespaced
		case holds(owner.Object, metav1.FinalizerDeleteDependents):
			leaving[ref.UID] = true
			if len(c.reg.Dependents(object.GetUID())) > 0 {
				policy = metav1.DeletePropagationForeground
			}
		}
	}
	isLeaving := func(ref metav1.OwnerReference) bool { return leaving[ref.UID] }
	switch int(workload.Count(object.GetOwnerReferences(), isLeaving)) {
	case 0:
		return nil
	case len(object.GetOwnerReferences()):
		if slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents) {
			policy = metav1.DeletePropagationOrphan
		}
		options := workload.DeleteOptions(object, policy)
		// it may have been adopted or orphaned since
		options.Preconditions.ResourceVersion = new(object.GetResourceVersion())
		_, _, err := c.reg.Delete(entry.Kind, object.GetNamespace(), object.GetName(), options)
		return workload.IgnoreGone(err)
	}
	return c.update(entry, func(object kube.Object) {
		object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), isLeaving))
	})
}

// resolvable reports whether a reference could name an object at all. If not, the dependent is kept.
func (c *collector) resolvable(dependent registry.Entry, ref metav1.OwnerReference) bool {
	kind := c.reg.KindFor(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	if kind == nil {
		return false
	}
	return dependent.Kind.Namespaced || !kind.Namespaced
}

func (c *collector) release(entry registry.Entry, finalizer string) error {
	return c.update(entry, func(object kube.Object) {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool {
			return name == finalizer
		}))
	})
}

func (c *collector) update(entry registry.Entry, change func(kube.Object)) error {
	_, err := c.reg.Update(entry.Kind, entry.Object.GetNamespace(),
		entry.Object.GetName(), func(current kube.Object) (kube.Object, error) {
			if current.GetUID() != entry.Object.GetUID() {
				return current, nil
			}
			next := current.DeepCopyObject().(kube.Object)
			change(next)
			return next, nil
		}, registry.WriteOptions{})
	return workload.IgnoreGone(err)
}
