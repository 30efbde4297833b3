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
//
// It is an interface for the sake of the build: the methods of a generic struct are
// compiled again for every kind in each package that imports the Registry.
type Objects[T Object] interface {
	// Kind describes the objects' kind.
	Kind() *kube.Kind
	// Get returns the named object. The namespace is empty for a cluster-wide kind.
	Get(namespace, name string) (T, bool)
	// List returns a namespace's objects (all, for ""), ordered by namespace and name.
	List(namespace string) []T
	// Select is List for the objects whose labels match.
	Select(namespace string, selector labels.Selector) []T
	// OwnedBy returns the objects that have an owner reference to uid.
	OwnedBy(uid types.UID) []T
	// Create stores a copy of object and returns it as stored.
	Create(object T) (T, error)
	// Update changes everything but status. change gets a copy of the latest
	// object, and is called again if another write comes between.
	Update(namespace, name string, change func(T) error) (T, error)
	// UpdateStatus is Update for status and annotations.
	UpdateStatus(namespace, name string, change func(T) error) (T, error)
	// Delete removes the object, or begins to if it has a grace period or finalizers.
	Delete(namespace, name string, options metav1.DeleteOptions) error
	// OnChange calls handle with each existing object, then with every change in
	// order, before the write returns. old is nil for a creation and new for a
	// deletion. handle may read, but must not block, write or call OnChange.
	OnChange(handle func(old, new T)) (cancel func())

	getFrom(from store.Reader, namespace, name string) (T, bool)
	key(namespace, name string) store.Key
	selectFrom(from store.Reader, namespace string, selector labels.Selector) []T
	lookup(term string) []T
	update(namespace, name string, change func(T) error, options WriteOptions) (T, error)
}

type typedView[T Object] struct {
	registry *Registry
	kind     *kube.Kind
	resource string
}

func bind[T Object](r *Registry, field *Objects[T]) {
	kind := builtInByType[reflect.TypeFor[T]()]
	*field = &typedView[T]{registry: r, kind: kind, resource: resourceOf(kind)}
}

func (o *typedView[T]) Kind() *kube.Kind { return o.kind }

func (o *typedView[T]) Get(namespace, name string) (T, bool) {
	return o.getFrom(o.registry.store, namespace, name)
}

func (o *typedView[T]) getFrom(from store.Reader, namespace, name string) (T, bool) {
	object, ok := from.Get(o.key(namespace, name))
	return as[T](object), ok
}

func (o *typedView[T]) key(namespace, name string) store.Key {
	return store.Key{Resource: o.resource, Namespace: namespace, Name: name}
}

func (o *typedView[T]) List(namespace string) []T { return o.Select(namespace, labels.Everything()) }

func (o *typedView[T]) Select(namespace string, selector labels.Selector) []T {
	return o.selectFrom(o.registry.store, namespace, selector)
}

func (o *typedView[T]) selectFrom(from store.Reader, namespace string, selector labels.Selector) []T {
	var selected []T
	for _, object := range o.registry.candidates(from, o.resource, namespace, selector) {
		if selector.Matches(labels.Set(object.GetLabels())) {
			selected = append(selected, object.(T))
		}
	}
	return selected
}

func (o *typedView[T]) OwnedBy(uid types.UID) []T { return o.lookup(ownerTerm(uid)) }

func (o *typedView[T]) lookup(term string) []T {
	var found []T
	for _, entry := range o.registry.store.Lookup(term) {
		if entry.Key.Resource == o.resource {
			found = append(found, entry.Object.(T))
		}
	}
	return found
}

func (o *typedView[T]) Create(object T) (T, error) {
	created, err := o.registry.Create(o.kind, clone(object), WriteOptions{})
	return as[T](created), err
}

func (o *typedView[T]) Update(namespace, name string, change func(T) error) (T, error) {
	return o.update(namespace, name, change, WriteOptions{})
}

func (o *typedView[T]) UpdateStatus(namespace, name string, change func(T) error) (T, error) {
	return o.update(namespace, name, change, WriteOptions{Subresource: Status})
}

func (o *typedView[T]) update(namespace, name string, change func(T) error, options WriteOptions) (T, error) {
	updated, err := o.registry.Update(o.kind, namespace, name, func(current Object) (Object, error) {
		next := clone(current.(T))
		return next, change(next)
	}, options)
	return as[T](updated), err
}

func (o *typedView[T]) Delete(namespace, name string, options metav1.DeleteOptions) error {
	_, _, err := o.registry.Delete(o.kind, namespace, name, options)
	return err
}

func (o *typedView[T]) OnChange(handle func(old, new T)) (cancel func()) {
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
