package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// revisionCopy is a ReplicaSet or a ControllerRevision as the server sent it.
// Copies are not in the record, which has no room for a whole history.
type revisionCopy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              map[string]json.RawMessage `json:"spec,omitempty"`
	Data              json.RawMessage            `json:"data,omitempty"`
	Revision          int64                      `json:"revision,omitempty"`
}

func copyHistory(ctx context.Context, client kubernetes.Interface, w *workload.Workload) ([]revisionCopy, error) {
	text, err := client.AppsV1().RESTClient().Get().Namespace(w.Namespace).Resource(HistoryResource(w.Ref)).
		Param("labelSelector", w.Selector.String()).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []revisionCopy }
	err = json.Unmarshal(text, &list)
	return list.Items, err
}

// recreatePruned brings back the old revisions that made way for the drill's. That happens when someone,
// such as a GitOps controller, lowers revisionHistoryLimit again while a template is on trial.
func (c *Change) recreatePruned(ctx context.Context, now *object) (string, error) {
	if c.record == nil || len(c.record.Trials) == 0 {
		return "", nil
	}
	history, err := readHistory(ctx, c.client, now.view)
	if err != nil {
		return "", err
	}
	pruned, err := c.record.prunedEarly(now, history)
	if err != nil {
		return "", err
	}
	c.lost = nil
	for _, past := range pruned {
		err := c.recreate(ctx, past)
		if errors.Is(err, errNoCopy) || isFinal(err) {
			c.lost = append(c.lost, fmt.Sprintf("revision %d of %s was pruned while the drill's was in its history, "+
				"and cannot be brought back: %v", past.Number, c.ref, err))
		} else if err != nil {
			return "", err
		}
	}
	return "", nil
}

// prunedEarly lists the revisions that are gone, and that the limit would have kept had there been no drill.
func (r *record) prunedEarly(now *object, history []revision) (pruned []pastRevision, _ error) {
	spec, err := r.wayBack(now)
	if err != nil {
		return nil, err
	}
	restored, err := now.withSpec(spec)
	if err != nil || restored.HistoryLimit() == nil {
		return nil, err
	}
	room := int(*restored.HistoryLimit()) + 1 - len(history) // the limit does not count the current one
	for _, past := range slices.Backward(r.History) {
		isThere := slices.ContainsFunc(history, func(kept revision) bool { return kept.Name == past.Name })
		if !isThere && len(pruned) < room {
			pruned = append(pruned, past)
		}
	}
	return pruned, nil
}

var errNoCopy = errors.New("only the drill that was killed had a copy")

func (c *Change) recreate(ctx context.Context, past pastRevision) error {
	at := slices.IndexFunc(c.copies, func(saved revisionCopy) bool { return saved.Name == past.Name })
	if at < 0 {
		return errNoCopy
	}
	saved := c.copies[at]
	owners := saved.ManagedFields
	saved.APIVersion, saved.Kind = "apps/v1", "ControllerRevision"
	if c.ref.IsDeployment() {
		saved.Kind, saved.Spec["replicas"] = "ReplicaSet", json.RawMessage("0")
	}
	saved.ObjectMeta = metav1.ObjectMeta{
		Name: saved.Name, Labels: saved.Labels, Annotations: saved.Annotations, OwnerReferences: saved.OwnerReferences,
	}
	body, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	resource := HistoryResource(c.ref)
	err = c.client.AppsV1().RESTClient().Post().Namespace(c.ref.Namespace).Resource(resource).
		Param("fieldManager", ownManager(owners)).SetHeader("Content-Type", runtime.ContentTypeJSON).
		Body(body).Do(ctx).Error()
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil
	case err != nil || len(owners) > 0:
		return err
	}
	// A revision that had no owners, as on an evenkeel cluster, must not gain the drill as one.
	request, err := patchRequest(c.client, workload.FieldManager, set("/metadata/managedFields", noOwners))
	if err != nil {
		return err
	}
	return request.Namespace(c.ref.Namespace).Resource(resource).Name(saved.Name).Do(ctx).Error()
}
