package store

import (
	"reflect"
	"time"
)

// MemorySize estimates the bytes of heap that an object holds. A decoded object can take
// many times the size of its encoding. Parts that it shares with others are counted too.
func MemorySize(object Object) int {
	return referencedBytes(reflect.ValueOf(object))
}

var timeType = reflect.TypeFor[time.Time]()

// referencedBytes counts what a value points to, and not the value itself.
func referencedBytes(value reflect.Value) (total int) {
	switch value.Kind() {
	case reflect.String:
		return value.Len()
	case reflect.Pointer, reflect.Interface:
		if value.IsNil() {
			return 0
		}
		return int(value.Elem().Type().Size()) + referencedBytes(value.Elem())
	case reflect.Struct:
		if value.Type() == timeType {
			return 0 // all times share their zone
		}
		for i := range value.NumField() {
			total += referencedBytes(value.Field(i))
		}
	case reflect.Slice:
		item := value.Type().Elem()
		total = value.Cap() * int(item.Size())
		if item.Kind() == reflect.Uint8 {
			return total
		}
		for i := range value.Len() {
			total += referencedBytes(value.Index(i))
		}
	case reflect.Map:
		if value.IsNil() {
			return 0
		}
		// A map has a header, at least eight slots, and up to twice as many slots as entries.
		const header, fewestSlots = 64, 8
		slot := int(value.Type().Key().Size()+value.Type().Elem().Size()) + 1
		total = header + max(fewestSlots, 2*value.Len())*slot
		for entry := value.MapRange(); entry.Next(); {
			total += referencedBytes(entry.Key()) + referencedBytes(entry.Value())
		}
	}
	return total
}
