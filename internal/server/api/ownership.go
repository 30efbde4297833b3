package api

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// owners makes, on first use, what keeps the managedFields of a resource or of one subresource (API-11).
func (r *resource) owners(
	subresource string, structure func() (managedfields.TypeConverter, error),
) func() (*managedfields.FieldManager, error) {
	return sync.OnceValues(func() (*managedfields.FieldManager, error) {
		types, err := structure()
		if err != nil {
			return nil, err
		}
		// Nobody owns a field through an endpoint that ignores it (API-12).
		writable := map[fieldpath.APIVersion]fieldpath.Filter{}
		for _, version := range r.versions {
			name := fieldpath.APIVersion(version.GroupVersion().String())
			switch {
			case subresource == "status":
				writable[name] = fieldpath.NewIncludeMatcherFilter(fieldpath.MakePrefixMatcherOrDie("status"))
			case version.HasStatus:
				writable[name] = fieldpath.NewExcludeSetFilter(fieldpath.NewSet(fieldpath.MakePathOrDie("status")))
			}
		}
		scheme := versionSet(r.versions)
		return managedfields.NewDefaultCRDFieldManager(types, scheme, scheme,
			scheme, r.GroupVersionKind, r.GroupVersion(), subresource, writable)
	})
}

// versionSet is the part of a runtime.Scheme that a field manager needs, for the versions of one kind.
type versionSet []*resource

func (v versionSet) find(kind schema.GroupVersionKind) (*resource, error) {
	at := slices.IndexFunc(v, func(r *resource) bool { return r.GroupVersionKind == kind })
	if at < 0 {
		// This error makes the field manager forget the owners in a version that is no longer served.
		return nil, runtime.NewNotRegisteredErrForKind("evenkeel", kind)
	}
	return v[at], nil
}

func (v versionSet) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	r, err := v.find(kind)
	if err != nil {
		return nil, err
	}
	return r.New(), nil
}

// Default does nothing: the registry fills in defaults, and an applier owns none of them.
func (v versionSet) Default(runtime.Object) {}

func (v versionSet) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	kind := in.GetObjectKind().GroupVersionKind()
	from, err := v.find(kind)
	if err != nil {
		return nil, err
	}
	to, err := v.find(target.(schema.GroupVersion).WithKind(kind.Kind))
	if err != nil {
		return nil, err
	}
	source := in.(object)
	if loose, ok := in.(*unstructured.Unstructured); ok {
		if from.defined != nil {
			renamed := &unstructured.Unstructured{Object: maps.Clone(loose.Object)}
			renamed.SetGroupVersionKind(to.GroupVersionKind)
			return renamed, nil
		}
		source = from.New()
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(loose.Object, source); err != nil {
			return nil, err
		}
	}
	if from == to {
		return source, nil
	}
	return to.fromStored(from.toStored(source)), nil
}

func (v versionSet) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (v versionSet) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
