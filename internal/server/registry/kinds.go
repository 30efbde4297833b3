package registry

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

var builtInByResource, builtInByType = func() (map[string]*kube.Kind, map[reflect.Type]*kube.Kind) {
	byResource, byType := map[string]*kube.Kind{}, map[reflect.Type]*kube.Kind{}
	for _, kind := range kube.Kinds() {
		byResource[resourceOf(kind)] = kind
		byType[reflect.TypeOf(kind.New())] = kind
	}
	return byResource, byType
}()

func builtInKindOf(object Object) *kube.Kind { return builtInByType[reflect.TypeOf(object)] }

func resourceOf(kind *kube.Kind) string { return kind.Resource().String() }

func keyOf(kind *kube.Kind, namespace, name string) store.Key {
	return store.Key{Resource: resourceOf(kind), Namespace: namespace, Name: name}
}

// kindTable is the built-in kinds and those of the definitions. It is replaced whole.
type kindTable struct {
	all        []*kube.Kind
	byVersion  map[schema.GroupVersionResource]*kube.Kind
	byResource map[string]*kube.Kind // the stored version
}

func (t *kindTable) add(kind *kube.Kind, served, stored bool) {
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
func (r *Registry) Kinds() []*kube.Kind { return r.kinds.Load().all }

// Lookup finds a served kind by its place in a URL, or returns nil.
func (r *Registry) Lookup(resource schema.GroupVersionResource) *kube.Kind {
	return r.kinds.Load().byVersion[resource]
}

// KindFor finds a kind by group and name, as an owner reference gives them, or returns nil.
func (r *Registry) KindFor(name schema.GroupKind) *kube.Kind {
	for _, kind := range r.Kinds() {
		if kind.GroupKind() == name {
			return kind
		}
	}
	return nil
}

func (r *Registry) storedKind(resource string) *kube.Kind {
	return r.kinds.Load().byResource[resource]
}
