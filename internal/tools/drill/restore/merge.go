package restore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// difference is a change from one spec, or part of a spec, to another.
type difference struct{ from, to json.RawMessage }

// wayBack is the spec that the workload would have had there been no drill:
// the one from before, with all that others have done since done to it again.
func (r *record) wayBack(now *object) (json.RawMessage, error) {
	spec := r.Before
	for _, change := range append(r.appliedSince(now), difference{r.After, now.Spec}) {
		var err error
		spec, err = change.applyTo(spec, now.view.Kind)
		if err != nil {
			return nil, fmt.Errorf("tell drill's change from those of others: %w", err)
		}
	}
	return spec, nil
}

func (d difference) applyTo(spec json.RawMessage, kind string) (json.RawMessage, error) {
	if sameJSON(d.from, d.to) {
		return spec, nil
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(map[string]any{
		workload.Deployment:  appsv1.DeploymentSpec{},
		workload.Rollout:     appsv1.DeploymentSpec{},
		workload.StatefulSet: appsv1.StatefulSetSpec{},
		workload.DaemonSet:   appsv1.DaemonSetSpec{},
	}[kind])
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatchUsingLookupPatchMeta(d.from, d.to, schema)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(spec, patch, schema)
}

// appliedSince lists how the manifests that were applied have changed. A deploy of the very values that the
// drill is trying changes nothing in the spec, and shows only here.
func (r *record) appliedSince(now *object) (changes []difference) {
	earlier, earlierErr := specOf([]byte(r.LastApplied))
	latest, latestErr := specOf([]byte(now.Annotations[corev1.LastAppliedConfigAnnotation]))
	if earlierErr == nil && latestErr == nil {
		changes = append(changes, difference{earlier, latest})
	}
	for _, entry := range now.ManagedFields {
		if entry.Operation != metav1.ManagedFieldsOperationApply || entry.Subresource != "" {
			continue
		}
		// Only after a new apply does a field that the manager has lost mean that it left its manifest.
		was := entry
		if at := indexOf(r.Owners, entry); at >= 0 && !r.Owners[at].Time.Equal(entry.Time) {
			was = r.Owners[at]
		}
		earlier, earlierErr := ownedPart(now, r.Before, was)
		latest, latestErr := ownedPart(now, now.Spec, entry)
		if earlierErr == nil && latestErr == nil {
			changes = append(changes, difference{earlier, latest})
		}
	}
	return changes
}

// ownedPart is the part of a spec that one server-side applier owns.
func ownedPart(o *object, spec json.RawMessage, owner metav1.ManagedFieldsEntry) (json.RawMessage, error) {
	view, err := o.withSpec(spec)
	if err != nil {
		return nil, err
	}
	view.Object.SetManagedFields([]metav1.ManagedFieldsEntry{owner})
	var part any
	switch typed := view.Object.(type) {
	case *appsv1.Deployment:
		part, err = appsv1apply.ExtractDeployment(typed, owner.Manager)
	case *appsv1.StatefulSet:
		part, err = appsv1apply.ExtractStatefulSet(typed, owner.Manager)
	case *appsv1.DaemonSet:
		part, err = appsv1apply.ExtractDaemonSet(typed, owner.Manager)
	}
	if err != nil {
		return nil, err
	}
	return marshalSpec(part)
}

func marshalSpec(whole any) (json.RawMessage, error) {
	text, err := json.Marshal(whole)
	if err != nil {
		return nil, err
	}
	return specOf(text)
}

func sameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var first, second any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}
