package registry

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/validate"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// Subresource says which part of an object an update may change.
type Subresource string

// The empty Subresource is everything but these.
const (
	Status   Subresource = "status"
	Finalize Subresource = "finalize" // a namespace's spec.finalizers
)

// WriteOptions qualify a create or an update.
type WriteOptions struct {
	// DryRun does every check and stores nothing.
	DryRun      bool
	Subresource Subresource
	// FromClient marks an object that came over the API. It is kept as it will be read from disk.
	FromClient bool
}

var (
	errOvertaken = errors.New("another write came first")
	errModified  = errors.New(
		"the object has been modified; please apply your changes to the latest version and try again")
)

// MaxFaults is how many of an invalid object's faults a refusal lists.
const MaxFaults = 200

const (
	generatedSuffix = 5
	generatedStem   = 63 - generatedSuffix
	nameAttempts    = 8
)

// Create stores object, which it takes over and returns completed.
func (r *Registry) Create(kind *kube.Kind, object Object, options WriteOptions) (Object, error) {
	if object.GetName() != "" || object.GetGenerateName() == "" {
		return r.create(kind, object, options)
	}
	stem := object.GetGenerateName()
	stem = stem[:min(len(stem), generatedStem)]
	for attempt := 1; ; attempt++ {
		named := clone(object)
		named.SetName(stem + rand.String(generatedSuffix))
		created, err := r.create(kind, named, options)
		if !apierrors.IsAlreadyExists(err) || attempt == nameAttempts {
			return created, err
		}
	}
}

func (r *Registry) create(kind *kube.Kind, object Object, options WriteOptions) (Object, error) {
	if object.GetResourceVersion() != "" {
		return nil, apierrors.NewBadRequest("resourceVersion should not be set on objects to be created")
	}
	object.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	if !kind.Namespaced {
		object.SetNamespace("")
	}
	object.SetUID(uuid.NewUUID())
	object.SetCreationTimestamp(metav1.Now())
	object.SetDeletionTimestamp(nil)
	object.SetDeletionGracePeriodSeconds(nil)
	object.SetSelfLink("")
	object.SetGeneration(firstGeneration(object))
	// A node registers with its status.
	if _, isNode := object.(*corev1.Node); kind.HasStatus && !isNode {
		copyStatus(object, kind.New())
	}
	if err := r.requireNamespace(r.store, kind, object); err != nil {
		return nil, err
	}
	object, err := r.admit(kind, object, nil, options)
	if err != nil {
		return nil, err
	}

	key := keyOf(kind, object.GetNamespace(), object.GetName())
	err = r.store.Write(func(tx *store.Tx) error {
		if err := r.requireNamespace(tx, kind, object); err != nil {
			return err
		}
		if builtInKindOf(object) == nil {
			if err := r.requireDefinition(tx, kind); err != nil {
				return err
			}
		}
		if _, exists := tx.Get(key); exists {
			return apierrors.NewAlreadyExists(kind.Resource(), key.Name)
		}
		return put(tx, key, object, options.DryRun)
	})
	if err != nil {
		return nil, statusError(err)
	}
	return object, nil
}

// Update replaces an object with what change makes of the latest one. change
// must not alter its argument, returns an object that Update takes over, and is
// called again if another write comes between. A resourceVersion or a UID on
// its result must match. An update that changes nothing is not stored.
func (r *Registry) Update(
	kind *kube.Kind, namespace, name string, change func(current Object) (Object, error), options WriteOptions,
) (Object, error) {
	return r.rewrite(kind, namespace, name, options.DryRun, func(old Object) (Object, error) {
		next, err := change(old)
		if err != nil {
			return nil, err
		}
		if next == old {
			return old, nil
		}
		if err := checkIdentity(kind, next, old); err != nil {
			return nil, err
		}
		return r.revise(kind, next, old, options)
	})
}

// rewrite stores what revise makes of an object, or removes the object if nothing holds it any longer.
func (r *Registry) rewrite(
	kind *kube.Kind, namespace, name string, dryRun bool, revise func(old Object) (Object, error),
) (Object, error) {
	key := keyOf(kind, namespace, name)
	for {
		stored, ok := r.store.Get(key)
		if !ok {
			return nil, apierrors.NewNotFound(kind.Resource(), name)
		}
		old := inVersion(kind, stored)
		next, err := revise(old)
		if err != nil {
			return nil, err
		}
		if next == old || unchanged(next, old) {
			return old, nil
		}
		err = r.store.Write(func(tx *store.Tx) error {
			if latest, _ := tx.Get(key); latest != stored {
				return errOvertaken
			}
			return put(tx, key, next, dryRun)
		})
		switch {
		case err == nil:
			return next, nil
		case !errors.Is(err, errOvertaken):
			return nil, statusError(err)
		}
	}
}

func checkIdentity(kind *kube.Kind, next, old Object) error {
	if next.GetName() != old.GetName() {
		return apierrors.NewBadRequest(fmt.Sprintf(
			"the name of the object (%s) does not match the name on the URL (%s)", next.GetName(), old.GetName()))
	}
	if uid := next.GetUID(); uid != "" {
		if err := checkPreconditions(kind, old, &metav1.Preconditions{UID: &uid}); err != nil {
			return err
		}
	}
	if version := next.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(kind.Resource(), old.GetName(), errModified)
	}
	return nil
}

// revise keeps in next only what the subresource may change, and checks it.
func (r *Registry) revise(kind *kube.Kind, next, old Object, options WriteOptions) (_ Object, err error) {
	if options.Subresource != "" {
		if options.FromClient {
			if next, err = asStored(kind, next); err != nil {
				return nil, err
			}
		}
		next = onlySubresource(next, old, options.Subresource)
		return next, invalid(kind, next, validate.Status(next, old))
	}
	next.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	next.SetNamespace(old.GetNamespace())
	next.SetUID(old.GetUID())
	next.SetResourceVersion(old.GetResourceVersion())
	next.SetGeneration(old.GetGeneration())
	next.SetCreationTimestamp(old.GetCreationTimestamp())
	next.SetDeletionTimestamp(old.GetDeletionTimestamp())
	next.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	next.SetSelfLink("")
	if kind.HasStatus {
		copyStatus(next, clone(old))
	}
	if next, err = r.admit(kind, next, old, options); err != nil {
		return nil, err
	}
	if raisesGeneration(kind, next, old) {
		next.SetGeneration(old.GetGeneration() + 1)
	}
	return next, nil
}

// admit defaults, completes and validates an object. old is nil for a new one.
func (r *Registry) admit(kind *kube.Kind, object, old Object, options WriteOptions) (Object, error) {
	defaults.Apply(object)
	if err := r.prepare(object, old); err != nil {
		return nil, err
	}
	if err := invalid(kind, object, validate.Object(object, old)); err != nil {
		return nil, err
	}
	if err := r.checkPodSecurity(object, old); err != nil {
		return nil, err
	}
	if !options.FromClient {
		return object, nil
	}
	stored, err := asStored(kind, object)
	if err == nil && old != nil && kind.HasStatus {
		copyStatus(stored, object) // it is the server's, with exact times
	}
	return stored, err
}

// put is the last step of every write.
func put(tx *store.Tx, key store.Key, object Object, dryRun bool) error {
	if service, ok := object.(*corev1.Service); ok {
		if err := allocate(tx, key, service); err != nil {
			return err
		}
	}
	switch {
	case dryRun:
		return nil
	case !released(object):
		return tx.Put(key, object)
	}
	if crd, ok := object.(*definition); ok {
		removeInstances(tx, crd)
	}
	tx.Delete(key, object)
	return nil
}

func (r *Registry) requireNamespace(from store.Reader, kind *kube.Kind, object Object) error {
	if !kind.Namespaced {
		return nil
	}
	namespace, ok := r.Namespaces.getFrom(from, "", object.GetNamespace())
	if !ok {
		return apierrors.NewNotFound(r.Namespaces.Kind().Resource(), object.GetNamespace())
	}
	if namespace.DeletionTimestamp == nil {
		return nil
	}
	refusal := apierrors.NewForbidden(kind.Resource(), object.GetName(),
		fmt.Errorf("unable to create new content in namespace %s because it is being terminated", namespace.Name))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    corev1.NamespaceTerminatingCause,
		Message: fmt.Sprintf("namespace %s is being terminated", namespace.Name),
		Field:   "metadata.namespace",
	}}
	return refusal
}

func invalid(kind *kube.Kind, object Object, faults field.ErrorList) error {
	if len(faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(kind.GroupKind(), object.GetName(), faults[:min(len(faults), MaxFaults)])
}

// statusError gives the store's errors their place in the API.
func statusError(err error) error {
	if _, ok := errors.AsType[*apierrors.StatusError](err); ok || err == nil {
		return err
	}
	switch {
	case errors.Is(err, store.ErrTooLarge):
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	case errors.Is(err, store.ErrClosed):
		return apierrors.NewServiceUnavailable("the server is stopping")
	}
	return apierrors.NewInternalError(err)
}
