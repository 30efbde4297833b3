package openapi

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// API-11: fields are owned and merged as in Kubernetes, whose schema client-go carries.
func TestMergingAgreesWithClientGo(t *testing.T) {
	objects := []runtime.Object{new(autoscalingv1.HorizontalPodAutoscaler), new(eventsv1.Event)}
	for _, kind := range kube.Kinds() {
		if scheme.Scheme.Recognizes(kind.GroupVersionKind) {
			objects = append(objects, kind.New())
		}
	}
	reference := applyconfigurations.NewTypeConverter(scheme.Scheme)
	seen := map[string]bool{}
	for _, object := range objects {
		names, _, err := scheme.Scheme.ObjectKinds(object)
		testkit.Must(t, err)
		object.GetObjectKind().SetGroupVersionKind(names[0])
		derived, err := TypeConverter(Kind{GroupVersionKind: names[0], Type: reflect.TypeOf(object).Elem()})
		testkit.Must(t, err)
		got, err := derived.ObjectToTyped(object)
		testkit.Must(t, err)
		want, err := reference.ObjectToTyped(object)
		testkit.Must(t, err)
		comparison{t, got.Schema(), want.Schema(), seen}.compare(names[0].Kind, got.TypeRef(), want.TypeRef())
	}
	if len(seen) < 200 {
		t.Errorf("compared only %d types", len(seen))
	}
}

type comparison struct {
	t         *testing.T
	got, want *smd.Schema
	seen      map[string]bool
}

func (c comparison) compare(id string, gotRef, wantRef smd.TypeRef) {
	if wantRef.NamedType != nil && wantRef.ElementRelationship == nil {
		id = *wantRef.NamedType
		if c.seen[id] {
			return
		}
		c.seen[id] = true
	}
	got, _ := c.got.Resolve(gotRef)
	want, _ := c.want.Resolve(wantRef)
	if want.Scalar != nil {
		if got.Scalar == nil {
			c.t.Errorf("%s: must take a scalar", id)
		}
		return
	}
	if g, w := describe(c.got, got), describe(c.want, want); g != w {
		c.t.Errorf("%s: got %s, want %s", id, g, w)
	}
	if want.List != nil && got.List != nil {
		c.compare(id+"[]", got.List.ElementType, want.List.ElementType)
	}
	if want.Map == nil || got.Map == nil {
		return
	}
	if wantRef.NamedType != nil {
		id = *wantRef.NamedType
	} else {
		c.compare(id+"{}", got.Map.ElementType, want.Map.ElementType)
	}
	for _, field := range want.Map.Fields {
		if ours, found := got.Map.FindField(field.Name); found {
			c.compare(id+"."+field.Name, ours.Type, field.Type)
		} else {
			c.t.Errorf("%s: lacks the field %s", id, field.Name)
		}
	}
}

func describe(schema *smd.Schema, atom smd.Atom) string {
	switch {
	case atom.Map != nil && atom.Map.ElementRelationship == smd.Atomic:
		return "an atomic map"
	case atom.Map != nil:
		return "a map"
	case atom.List == nil:
		return "a scalar"
	}
	text := fmt.Sprintf("an %s list", atom.List.ElementRelationship)
	item, _ := schema.Resolve(atom.List.ElementType)
	for _, key := range slices.Sorted(slices.Values(atom.List.Keys)) {
		text += " " + key
		if field, _ := item.Map.FindField(key); field.Default != nil && !reflect.ValueOf(field.Default).IsZero() {
			text += fmt.Sprint("=", field.Default)
		}
	}
	return text
}
