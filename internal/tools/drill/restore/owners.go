package restore

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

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

// giveBack returns each field that the drill owns to the managers that had it before. Others' gains stay.
func giveBack(before, now []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
	taken := fieldpath.NewSet()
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
		text, err := owed.ToJSON()
		if err != nil {
			return nil, err
		}
		owners[at].FieldsV1 = &metav1.FieldsV1{}
		if err := owners[at].FieldsV1.UnmarshalJSON(text); err != nil {
			return nil, err
		}
	}
	if len(owners) == 0 {
		// The API takes an empty list for "leave them as they are", and one empty entry for "none".
		return []metav1.ManagedFieldsEntry{{}}, nil
	}
	return owners, nil
}
