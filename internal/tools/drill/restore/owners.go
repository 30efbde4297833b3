package restore

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// noOwners has one empty entry, since the API takes an empty list for "leave them as they are".
var noOwners = []metav1.ManagedFieldsEntry{{}}

func isDrills(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == workload.FieldManager }

func indexOf(entries []metav1.ManagedFieldsEntry, wanted metav1.ManagedFieldsEntry) int {
	return slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return workload.SameManager(entry, wanted)
	})
}

// noteOwners takes in the managers that are new, or have applied another manifest, since the last write.
func noteOwners(known, now []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	known = slices.Clone(known)
	for _, entry := range now {
		at := indexOf(known, entry)
		switch {
		case isDrills(entry):
		case at < 0:
			known = append(known, entry)
		case entry.Operation == metav1.ManagedFieldsOperationApply && !entry.Time.Equal(known[at].Time):
			known[at] = entry
		}
	}
	return known
}

// disown takes the spec's fields from the drill, and adds them to those that it has disowned before.
// While the drill owns a field, anyone's server-side apply of another value is refused.
func disown(
	now []metav1.ManagedFieldsEntry, earlier *metav1.FieldsV1,
) (owners []metav1.ManagedFieldsEntry, disowned *metav1.FieldsV1, err error) {
	owners, all := slices.Clone(now), decodeFields(earlier)
	for i, entry := range owners {
		if !isDrills(entry) {
			continue
		}
		held := workload.FieldsOf(entry)
		kept := held.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("spec")))
		all = all.Union(held.Difference(kept))
		owners[i].FieldsV1, err = encodeFields(kept)
		if err != nil {
			return nil, nil, err
		}
	}
	disowned, err = encodeFields(all)
	return owners, disowned, err
}

func ownsSpec(entry metav1.ManagedFieldsEntry) bool {
	return !workload.FieldsOf(entry).WithPrefix(fieldpath.PathElement{FieldName: new("spec")}).Empty()
}

func decodeFields(fields *metav1.FieldsV1) *fieldpath.Set {
	return workload.FieldsOf(metav1.ManagedFieldsEntry{FieldsV1: fields})
}

func encodeFields(fields *fieldpath.Set) (*metav1.FieldsV1, error) {
	text, err := fields.ToJSON()
	if err != nil {
		return nil, err
	}
	encoded := &metav1.FieldsV1{}
	return encoded, encoded.UnmarshalJSON(text)
}

// giveBack returns each field that the drill owns, or has disowned, to the managers that had it before.
// Others' gains stay.
func giveBack(before, now []metav1.ManagedFieldsEntry, disowned *metav1.FieldsV1) ([]metav1.ManagedFieldsEntry, error) {
	taken := decodeFields(disowned)
	for _, entry := range now {
		taken = taken.Difference(workload.FieldsOf(entry))
	}
	for _, entry := range now {
		if isDrills(entry) {
			taken = taken.Union(workload.FieldsOf(entry))
		}
	}
	owners := slices.DeleteFunc(slices.Clone(now), isDrills)
	for _, entry := range before {
		owed := workload.FieldsOf(entry).Intersection(taken)
		if owed.Empty() || isDrills(entry) {
			continue
		}
		at := indexOf(owners, entry)
		if at >= 0 {
			owed = owed.Union(workload.FieldsOf(owners[at]))
		} else {
			at, owners = len(owners), append(owners, entry)
		}
		fields, err := encodeFields(owed)
		if err != nil {
			return nil, err
		}
		owners[at].FieldsV1 = fields
	}
	if len(owners) == 0 {
		return noOwners, nil
	}
	return owners, nil
}
