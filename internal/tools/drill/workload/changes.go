package workload

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// FieldManager is the name under which drill writes.
const FieldManager = "evenkeel-drill"

// SameManager reports whether two entries of managedFields are states of one.
func SameManager(a, b metav1.ManagedFieldsEntry) bool {
	return a.Manager == b.Manager && a.Operation == b.Operation &&
		a.APIVersion == b.APIVersion && a.Subresource == b.Subresource
}

// FieldsOf gives the fields that an entry owns. One that cannot be read owns none.
func FieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	text, err := json.Marshal(entry.FieldsV1)
	if err != nil || fields.FromJSON(bytes.NewReader(text)) != nil {
		return fieldpath.NewSet()
	}
	return fields
}

// DescribeChange says who changed which parts of the spec between two states, or returns "" if it is the same.
func DescribeChange(before, now *Workload) string {
	if before.Object.GetUID() != now.Object.GetUID() {
		return "someone deleted " + now.String() + " and created it again"
	}
	was, is := specFields(before), specFields(now)
	all := maps.Clone(was)
	maps.Copy(all, is)
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !bytes.Equal(was[name], is[name]) {
			changed = append(changed, "spec."+name)
		}
	}
	if len(changed) == 0 {
		return ""
	}
	return writers(before, now) + " changed " + strings.Join(changed, " and ") + " of " + now.String()
}

func specFields(w *Workload) map[string]json.RawMessage {
	var object struct {
		Spec map[string]json.RawMessage `json:"spec"`
	}
	text, _ := json.Marshal(w.Object) // an API type always encodes, and decodes again
	_ = json.Unmarshal(text, &object)
	return object.Spec
}

// writers names the field managers that have written the spec. A write that only removes fields leaves no name.
func writers(before, now *Workload) string {
	var names []string
	earlier := before.Object.GetManagedFields()
	for _, entry := range now.Object.GetManagedFields() {
		fields := FieldsOf(entry)
		inSpec := !fields.WithPrefix(fieldpath.PathElement{FieldName: new("spec")}).Empty()
		at := slices.IndexFunc(earlier, func(other metav1.ManagedFieldsEntry) bool { return SameManager(entry, other) })
		wrote := at < 0 || !entry.Time.Equal(earlier[at].Time) || !fields.Difference(FieldsOf(earlier[at])).Empty()
		switch {
		case !inSpec, !wrote:
		case entry.Manager == FieldManager:
			names = append(names, "another drill")
		case entry.Manager == "kube-controller-manager" && entry.Subresource == "scale":
			names = append(names, "an autoscaler")
		default:
			names = append(names, entry.Manager)
		}
	}
	if len(names) == 0 {
		return "someone else"
	}
	return strings.Join(names, " and ")
}
