package workload

import (
	"cmp"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Object is a pointer to a stored object of a known kind.
type Object interface {
	comparable
	kube.Object
}

// ControlledBy returns the references of an object that owner controls.
func ControlledBy(owner kube.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}

// ControllerKey returns the key of the object's controller, if that is of the given kind.
func ControllerKey(object metav1.Object, kind string) (loop.Key, bool) {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil || ref.Kind != kind {
		return loop.Key{}, false
	}
	return loop.Key{Namespace: object.GetNamespace(), Name: ref.Name}, true
}

// Controlled lists the objects that owner controls.
func Controlled[T Object](objects registry.Objects[T], owner metav1.Object) []T {
	return Filter(objects.OwnedBy(owner.GetUID()), func(object T) bool {
		return object.GetNamespace() == owner.GetNamespace() && metav1.IsControlledBy(object, owner)
	})
}

// Watch queues an owner when it changes, when an object that it controls
// does, and when one turns up that it could adopt.
func Watch[O, D Object](
	queue *loop.Queue[loop.Key],
	kind string,
	owners registry.Objects[O],
	selectorOf func(O) *metav1.LabelSelector,
	dependents registry.Objects[D],
) (stop func()) {
	var selectors loop.Selectors
	stopOwners := owners.OnChange(func(old, now O) {
		var absent O
		key := loop.KeyOf(cmp.Or(now, old))
		switch {
		case now == absent:
			selectors.Set(key, nil)
		case old == absent || old.GetUID() != now.GetUID(): // selectors are immutable
			selectors.Set(key, loop.Selector(selectorOf(now)))
		}
		queue.Add(key)
	})
	stopDependents := dependents.OnChange(loop.BothSides(func(dependent D) {
		if key, ok := ControllerKey(dependent, kind); ok {
			queue.Add(key)
		} else if metav1.GetControllerOfNoCopy(dependent) == nil {
			selectors.Matching(dependent, queue.Add)
		}
	}))
	return func() { stopOwners(); stopDependents() }
}

// Claim returns the objects that owner controls, after adopting those that
// match its selector and have no controller, and releasing those that no
// longer match (RS-2). An owner that is being deleted does neither.
func Claim[O, D Object](
	owners registry.Objects[O], owner O, selector labels.Selector, dependents registry.Objects[D],
) ([]D, error) {
	return ClaimIf(owners, owner, selector, dependents, func(object D) bool {
		return selector.Matches(labels.Set(object.GetLabels()))
	})
}

// ClaimIf is Claim with a test of membership that is stricter than the selector.
func ClaimIf[O, D Object](
	owners registry.Objects[O],
	owner O,
	selector labels.Selector,
	dependents registry.Objects[D],
	matches func(D) bool,
) ([]D, error) {
	free := func(object D) bool {
		return matches(object) && metav1.GetControllerOfNoCopy(object) == nil && object.GetDeletionTimestamp() == nil
	}
	controlled := Controlled(dependents, owner)
	changing := append(
		Filter(controlled, func(object D) bool { return !matches(object) }),
		Filter(dependents.Select(owner.GetNamespace(), selector), free)...)
	// The owner is read again after the orphans: its own deletion may have just orphaned them.
	latest, exists := owners.Get(owner.GetNamespace(), owner.GetName())
	deletedSince := exists && latest.GetDeletionTimestamp() != nil && owner.GetDeletionTimestamp() == nil
	if !exists || deletedSince || latest.GetUID() != owner.GetUID() {
		return nil, conflict(owner)
	}
	if len(changing) == 0 || owner.GetDeletionTimestamp() != nil {
		return Filter(controlled, matches), nil
	}
	err := loop.Each(changing, func(object D) error {
		_, err := Update(dependents, object, func(object D) {
			switch {
			case !matches(object):
				Disown(object, owner)
			case free(object):
				Disown(object, owner)
				object.SetOwnerReferences(append(object.GetOwnerReferences(), ControlledBy(owner)...))
			}
		})
		return IgnoreGone(err)
	})
	return Controlled(dependents, owner), err
}

// Disown removes the object's references to owner.
func Disown(object, owner metav1.Object) {
	object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.UID == owner.GetUID()
	}))
}

// Update changes the latest version of an object, and never a successor of the same name.
func Update[T Object](objects registry.Objects[T], object T, change func(T)) (T, error) {
	return objects.Update(object.GetNamespace(), object.GetName(), sameObject(object, change))
}

// UpdateStatus is Update for the status. An object that is gone is not an error.
func UpdateStatus[T Object](objects registry.Objects[T], object T, change func(T)) error {
	_, err := objects.UpdateStatus(object.GetNamespace(), object.GetName(), sameObject(object, change))
	return IgnoreGone(err)
}

func sameObject[T Object](object T, change func(T)) func(T) error {
	return func(latest T) error {
		if latest.GetUID() != object.GetUID() {
			return conflict(object)
		}
		change(latest)
		return nil
	}
}

func conflict(object kube.Object) error {
	kind := schema.GroupResource{Resource: object.GetObjectKind().GroupVersionKind().Kind}
	return apierrors.NewConflict(kind, object.GetName(), errors.New("the object has been deleted"))
}

// Delete deletes an object, never a successor of the same name, and leaves
// its dependents to the garbage collector.
func Delete[T Object](objects registry.Objects[T], object T) error {
	return IgnoreGone(objects.Delete(object.GetNamespace(), object.GetName(),
		DeleteOptions(object, metav1.DeletePropagationBackground)))
}

// DeleteOptions returns options that apply to this very object only.
func DeleteOptions(object metav1.Object, policy metav1.DeletionPropagation) metav1.DeleteOptions {
	return metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(object.GetUID())), PropagationPolicy: &policy,
	}
}

// IgnoreGone drops the error of a write to an object that no longer exists.
func IgnoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Closing reports whether a namespace is gone or being emptied, so that nothing can be created in it.
func Closing(reg *registry.Registry, namespace string) bool {
	found, ok := reg.Namespaces.Get("", namespace)
	return !ok || found.DeletionTimestamp != nil
}

// RemoveFinalizer removes one finalizer. An object that is gone is not an error.
func RemoveFinalizer[T Object](objects registry.Objects[T], object T, finalizer string) error {
	_, err := Update(objects, object, func(object T) {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool {
			return name == finalizer
		}))
	})
	return IgnoreGone(err)
}
