package registry

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

var builtInByResource, builtInByType = func() (map[string]*manifest.Kind, map[reflect.Type]*manifest.Kind) {
	byResource, byType := map[string]*manifest.Kind{}, map[reflect.Type]*manifest.Kind{}
	for _, kind := range manifest.Kinds() {
		byResource[resourceOf(kind)] = kind
		byType[reflect.TypeOf(kind.New())] = kind
	}
	return byResource, byType
}()

func builtInKindOf(object Object) *manifest.Kind { return builtInByType[reflect.TypeOf(object)] }

func resourceOf(kind *manifest.Kind) string { return kind.Resource().String() }

func keyOf(kind *manifest.Kind, namespace, name string) store.Key {
	return store.Key{Resource: resourceOf(kind), Namespace: namespace, Name: name}
}

// kindTable is the built-in kinds and those of the definitions. It is replaced whole.
type kindTable struct {
	all        []*manifest.Kind
	byVersion  map[schema.GroupVersionResource]*manifest.Kind
	byResource map[string]*manifest.Kind // the stored version
}

func (t *kindTable) add(kind *manifest.Kind, served, stored bool) {
	if served {
		t.all = append(t.all, kind)
		t.byVersion[kind.GroupVersion().WithResource(kind.Plural)] = kind
	}
	if stored {
		t.byResource[resourceOf(kind)] = kind
	}
}

// Kinds lists the built-in kinds, then each served version of each custom kind.
// The same slice is returned until a definition changes.
func (r *Registry) Kinds() []*manifest.Kind { return r.kinds.Load().all }

// Lookup finds a served kind by its place in a URL, or returns nil.
func (r *Registry) Lookup(resource schema.GroupVersionResource) *manifest.Kind {
	return r.kinds.Load().byVersion[resource]
}

// KindFor finds a kind by group and name, as an owner reference gives them, or returns nil.
func (r *Registry) KindFor(name schema.GroupKind) *manifest.Kind {
	for _, kind := range r.Kinds() {
		if kind.GroupKind() == name {
			return kind
		}
	}
	return nil
}

func (r *Registry) storedKind(resource string) *manifest.Kind {
	return r.kinds.Load().byResource[resource]
}
