// Package columns knows what `kubectl get` shows for each kind.
package columns

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

const none = "<none>"

// Set is one kind's columns.
type Set []column[kube.Object]

// A cell is a string, an integer or a boolean, which is why the API types it as any.
type column[T kube.Object] struct {
	metav1.TableColumnDefinition
	cell func(T) any
}

var sets = map[reflect.Type]Set{}

// For returns the columns of an object's kind.
func For(object kube.Object) Set {
	if set, ok := sets[reflect.TypeOf(object)]; ok {
		return set
	}
	return Set{name[kube.Object](), createdAt[kube.Object]()}
}

// Table lays objects out under the columns.
func (s Set) Table(objects []kube.Object) *metav1.Table {
	table := &metav1.Table{Rows: make([]metav1.TableRow, len(objects))}
	table.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("Table"))
	for _, column := range s {
		table.ColumnDefinitions = append(table.ColumnDefinitions, column.TableColumnDefinition)
		for i, object := range objects {
			table.Rows[i].Cells = append(table.Rows[i].Cells, column.cell(object))
		}
	}
	return table
}

// define gives a kind its name column and the listed ones after it.
func define[T kube.Object](columns ...column[T]) {
	defineAll(append([]column[T]{name[T]()}, columns...)...)
}

func defineAll[T kube.Object](columns ...column[T]) {
	var set Set
	for _, c := range columns {
		set = append(set, column[kube.Object]{
			c.TableColumnDefinition, func(object kube.Object) any { return c.cell(object.(T)) },
		})
	}
	sets[reflect.TypeFor[T]()] = set
}

func typed[T kube.Object, V any](title, cellType string, cell func(T) V) column[T] {
	return column[T]{
		metav1.TableColumnDefinition{Name: title, Type: cellType}, func(object T) any { return cell(object) },
	}
}

func text[T kube.Object, S ~string](title string, cell func(T) S) column[T] {
	return typed(title, "string", func(object T) string { return string(cell(object)) })
}

func number[T kube.Object, N int | int32 | int64](title string, cell func(T) N) column[T] {
	return typed(title, "integer", func(object T) int64 { return int64(cell(object)) })
}

func flag[T kube.Object](title string, cell func(T) bool) column[T] {
	return typed(title, "boolean", cell)
}

// wide hides a column unless `-o wide` is given.
func (c column[T]) wide() column[T] {
	c.Priority = 1
	return c
}

func name[T kube.Object]() column[T] {
	c := text("Name", func(object T) string { return object.GetName() })
	c.Format = "name"
	return c
}

func age[T kube.Object]() column[T] {
	return text("Age", func(object T) string { return since(object.GetCreationTimestamp().Time) })
}

func createdAt[T kube.Object]() column[T] {
	return typed("Created At", "date", func(object T) string {
		return object.GetCreationTimestamp().UTC().Format(time.RFC3339)
	})
}

func since(moment time.Time) string {
	if moment.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(time.Since(moment))
}

func ratio[N int | int32](part, whole N) string { return fmt.Sprintf("%d/%d", part, whole) }

func joined[E any](items []E, show func(E) string) string {
	var parts []string
	for _, item := range items {
		if part := show(item); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ",")
}

// abridged shows the first three items and counts the rest.
func abridged(items []string, empty string) string {
	const shown = 3
	if len(items) > shown {
		return fmt.Sprintf("%s + %d more...", strings.Join(items[:shown], ","), len(items)-shown)
	}
	return cmp.Or(strings.Join(items, ","), empty)
}
