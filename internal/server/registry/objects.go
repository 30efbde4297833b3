package registry

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// Objects is the typed view of one built-in kind.
type Objects[T Object] struct {
	registry *Registry
	kind     *kube.Kind
	resource string
}

func (o *Objects[T]) bind(r *Registry) {
	o.registry, o.kind = r, builtInByType[reflect.TypeFor[T]()]
	o.resource = resourceOf(o.kind)
}

// Kind describes the objects' kind.
func (o Objects[T]) Kind() *kube.Kind { return o.kind }

// Get returns the named object. The namespace is empty for a cluster-wide kind.
func (o Objects[T]) Get(namespace, name string) (T, bool) {
	return o.getFrom(o.registry.store, namespace, name)
}

func (o Objects[T]) getFrom(from store.Reader, namespace, name string) (T, bool) {
	object, ok := from.Get(o.key(namespace, name))
	return as[T](object), ok
}

func (o Objects[T]) key(namespace, name string) store.Key {
	return store.Key{Resource: o.resource, Namespace: namespace, Name: name}
}

// List returns a namespace's objects (all, for ""), ordered by namespace and name.
func (o Objects[T]) List(namespace string) []T { return o.Select(namespace, labels.Everything()) }

// Select is List for the objects whose labels match.
func (o Objects[T]) Select(namespace string, selector labels.Selector) []T {
	return o.selectFrom(o.registry.store, namespace, selector)
}

func (o Objects[T]) selectFrom(from store.Reader, namespace string, selector labels.Selector) []T {
	var selected []T
	for _, object := range o.registry.candidates(from, o.resource, namespace, selector) {
		if selector.Matches(labels.Set(object.GetLabels())) {
			selected = append(selected, object.(T))
		}
	}
	return selected
}

// OwnedBy returns the objects that have an owner reference to uid.
func (o Objects[T]) OwnedBy(uid types.UID) []T { return o.lookup(ownerTerm(uid)) }

func (o Objects[T]) lookup(term string) []T {
	var found []T
	for _, entry := range o.registry.store.Lookup(term) {
		if entry.Key.Resource == o.resource {
			found = append(found, entry.Object.(T))
		}
	}
	return found
}

// Create stores a copy of object and returns it as stored.
func (o Objects[T]) Create(object T) (T, error) {
	created, err := o.registry.Create(o.kind, clone(object), WriteOptions{})
	return as[T](created), err
}

// Update changes everything but status. change gets a copy of the latest
// object, and is called again if another write comes between.
func (o Objects[T]) Update(namespace, name string, change func(T) error) (T, error) {
	return o.update(namespace, name, change, WriteOptions{})
}

// UpdateStatus is Update for status and annotations.
func (o Objects[T]) UpdateStatus(namespace, name string, change func(T) error) (T, error) {
	return o.update(namespace, name, change, WriteOptions{Subresource: Status})
}

func (o Objects[T]) update(namespace, name string, change func(T) error, options WriteOptions) (T, error) {
	updated, err := o.registry.Update(o.kind, namespace, name, func(current Object) (Object, error) {
		next := clone(current.(T))
		return next, change(next)
	}, options)
	return as[T](updated), err
}

// Delete removes the object, or begins to if it has a grace period or finalizers.
func (o Objects[T]) Delete(namespace, name string, options metav1.DeleteOptions) error {
	_, _, err := o.registry.Delete(o.kind, namespace, name, options)
	return err
}

// OnChange calls handle with each existing object, then with every change in
// order, before the write returns. old is nil for a creation and new for a
// deletion. handle may read, but must not block, write or call OnChange.
func (o Objects[T]) OnChange(handle func(old, new T)) (cancel func()) {
	return o.registry.store.Subscribe(o.resource, func(change store.Change) {
		handle(as[T](change.Old), as[T](change.New))
	})
}

// as turns an absent object into T's nil.
func as[T Object](object Object) T {
	typed, _ := object.(T)
	return typed
}

func clone[T Object](object T) T { return object.DeepCopyObject().(T) }
