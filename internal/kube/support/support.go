// Package support knows which kinds and fields evenkeel accepts without honouring, and warns of them.
package support

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Warnings lists what evenkeel accepts in obj and does not act on. Call it
// before defaults.Apply, which drops some of those fields.
func Warnings(obj kube.Object) []string {
	kind := kube.KindFor(obj.GetObjectKind().GroupVersionKind().GroupKind())
	if kind == nil {
		return nil
	}
	if effect, ok := storedOnly[kind.Kind]; ok {
		return []string{fmt.Sprintf("evenkeel stores this %s and does not act on it: %s", kind.Kind, effect)}
	}
	value := reflect.ValueOf(obj).Elem()
	warnings := searchFor(value.Type()).run(value, nil)
	if spec, at := kube.PodSpec(obj); spec != nil {
		for i, container := range spec.Containers {
			if container.RestartPolicy != nil {
				warnings = append(warnings,
					fmt.Sprintf("%s: %s", at.Child("containers").Index(i).Child("restartPolicy"), gateOff))
			}
		}
		for i, container := range spec.InitContainers {
			if container.RestartPolicy != nil && !kube.IsSidecar(&container) {
				warnings = append(warnings, fmt.Sprintf("%s: other than Always %s",
					at.Child("initContainers").Index(i).Child("restartPolicy"), gateOff))
			}
		}
	}
	warnings = append(warnings, switchWarnings(obj)...)
	switch obj := obj.(type) {
	case *networkingv1.Ingress:
		warnings = append(warnings, ingressWarnings(obj)...)
	case *gatewayv1.Gateway, *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute:
		warnings = append(warnings, gatewayWarnings(obj)...)
	case *corev1.Service:
		warnings = append(warnings, serviceWarnings(obj)...)
	}
	return warnings
}

// search finds the gaps in values of one struct type. It holds only the fields
// that are or lead to a gap, since it runs on every write.
type search []searchStep

type searchStep struct {
	name  string // empty for an inlined struct
	index int
	gaps  []gap
	inner search
}

var searches sync.Map // reflect.Type to search

func searchFor(structType reflect.Type) search {
	found, ok := searches.Load(structType)
	if !ok {
		found, _ = searches.LoadOrStore(structType, planSearch(structType, nil))
	}
	return found.(search)
}

func planSearch(structType reflect.Type, enclosing []reflect.Type) search {
	if structType.Kind() != reflect.Struct || slices.Contains(enclosing, structType) {
		return nil
	}
	var steps search
	for i := range structType.NumField() {
		member := structType.Field(i)
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if !member.IsExported() || name == "status" {
			continue
		}
		step := searchStep{
			name: name, index: i, inner: planSearch(elementType(member.Type), append(enclosing, structType)),
		}
		for _, g := range gaps {
			if g.in == structType && g.field == name {
				step.gaps = append(step.gaps, g)
			}
		}
		if len(step.gaps)+len(step.inner) > 0 {
			steps = append(steps, step)
		}
	}
	return steps
}

func elementType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t
}

func (s search) run(parent reflect.Value, parentAt *field.Path) (warnings []string) {
	for _, step := range s {
		value := parent.Field(step.index)
		emptyList := value.Kind() == reflect.Slice && value.Len() == 0
		if value.IsZero() || emptyList {
			continue
		}
		at := parentAt
		if step.name != "" {
			at = parentAt.Child(step.name)
		}
		for _, g := range step.gaps {
			if g.applies == nil || g.applies(parent) {
				warnings = append(warnings, fmt.Sprintf("%s: %s", at, strings.TrimSpace(g.condition+" "+g.effect)))
			}
		}
		switch {
		case step.inner == nil:
		case value.Kind() == reflect.Slice:
			for i := range value.Len() {
				warnings = append(warnings, step.inner.run(value.Index(i), at.Index(i))...)
			}
		default:
			warnings = append(warnings, step.inner.run(reflect.Indirect(value), at)...)
		}
	}
	return warnings
}
