package kube

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

var fieldsByType sync.Map // reflect.Type to map[string]reflect.StructField

// JSONFields lists a struct's fields, those of inlined structs included, by their names in a manifest.
func JSONFields(structType reflect.Type) map[string]reflect.StructField {
	if known, ok := fieldsByType.Load(structType); ok {
		return known.(map[string]reflect.StructField)
	}
	fields := map[string]reflect.StructField{}
	for member := range structType.Fields() {
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name == "" && member.Anonymous && member.Type.Kind() == reflect.Struct {
			for innerName, inner := range JSONFields(member.Type) {
				inner.Index = slices.Concat(member.Index, inner.Index)
				fields[innerName] = inner
			}
		} else if name != "" && name != "-" {
			fields[name] = member
		}
	}
	fieldsByType.Store(structType, fields)
	return fields
}
