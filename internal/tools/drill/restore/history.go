package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

const (
	revisionAnnotation        = "deployment.kubernetes.io/revision"
	formerRevisionsAnnotation = "deployment.kubernetes.io/revision-history"

	replicaSets         = "replicasets"
	controllerRevisions = "controllerrevisions"
)

// HistoryResource is where a workload keeps its revisions, in the API group apps.
func HistoryResource(ref workload.Ref) string {
	if ref.IsDeployment() {
		return replicaSets
	}
	return controllerRevisions
}

// revision is a ReplicaSet or a ControllerRevision.
type revision struct {
	metav1.ObjectMeta
	resource string
	number   int64
	// template is a digest.
	template string
	// scaledUp is set for a ReplicaSet that has pods, or is to have them.
	scaledUp bool
}

func templateDigest(template *corev1.PodTemplateSpec) string {
	template = template.DeepCopy()
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	text, _ := json.Marshal(template) // an API type always encodes
	return digest(text)
}

// readHistory lists the revisions that a workload controls, oldest first.
func readHistory(ctx context.Context, client kubernetes.Interface, w *workload.Workload) ([]revision, error) {
	list := listControllerRevisions
	if w.IsDeployment() {
		list = listReplicaSets
	}
	history, err := list(ctx, client, w)
	history = slices.DeleteFunc(history, func(r revision) bool {
		return !metav1.IsControlledBy(&r, w.Object) || r.DeletionTimestamp != nil
	})
	slices.SortFunc(history, func(a, b revision) int { return cmp.Compare(a.number, b.number) })
	return history, err
}

func selecting(w *workload.Workload) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: w.Selector.String()}
}

func listReplicaSets(ctx context.Context, client kubernetes.Interface, w *workload.Workload) ([]revision, error) {
	sets, err := client.AppsV1().ReplicaSets(w.Namespace).List(ctx, selecting(w))
	if err != nil {
		return nil, err
	}
	var history []revision
	for _, set := range sets.Items {
		number, _ := strconv.ParseInt(set.Annotations[revisionAnnotation], 10, 64) // its controller reads 0 too
		history = append(history, revision{
			ObjectMeta: set.ObjectMeta, resource: replicaSets, number: number,
			template: templateDigest(&set.Spec.Template),
			scaledUp: ptr.Deref(set.Spec.Replicas, 1) > 0 || set.Status.Replicas > 0,
		})
	}
	return history, nil
}

func listControllerRevisions(
	ctx context.Context, client kubernetes.Interface, w *workload.Workload,
) ([]revision, error) {
	revisions, err := client.AppsV1().ControllerRevisions(w.Namespace).List(ctx, selecting(w))
	if err != nil {
		return nil, err
	}
	var history []revision
	for _, stored := range revisions.Items {
		found := revision{ObjectMeta: stored.ObjectMeta, resource: controllerRevisions, number: stored.Revision}
		// One that cannot be read is not the drill's.
		if data, err := workload.Decode(w.Kind, stored.Data.Raw); err == nil {
			found.template = templateDigest(data.Template)
		}
		history = append(history, found)
	}
	return history, nil
}

func (r *revision) remember() pastRevision {
	past := pastRevision{Name: r.Name, Number: r.number}
	if r.resource == replicaSets {
		past.Annotations = without(r.Annotations, RecordKey)
	}
	return past
}

// made reports whether a pod was made from a ControllerRevision.
func (r *revision) made(pod *corev1.Pod) bool {
	hash := workload.Revision(pod)
	return hash != "" && slices.Contains([]string{r.Name, r.Labels[appsv1.ControllerRevisionHashLabelKey]}, hash)
}

// renumber gives a revision its old place in the history.
func (r *revision) renumber(ctx context.Context, client kubernetes.Interface, past pastRevision, isCurrent bool) error {
	if r.resource == controllerRevisions {
		return r.patch(ctx, client, set("/revision", past.Number))
	}
	annotations := without(past.Annotations)
	if isCurrent {
		// The rest follow the Deployment as it is today.
		annotations = without(r.Annotations, formerRevisionsAnnotation)
		if former := past.Annotations[formerRevisionsAnnotation]; former != "" {
			annotations[formerRevisionsAnnotation] = former
		}
	}
	annotations[revisionAnnotation] = strconv.FormatInt(past.Number, 10)
	return r.patch(ctx, client, set("/metadata/annotations", annotations))
}

// patch writes under the name of the revision's own manager, which so keeps its fields.
func (r *revision) patch(ctx context.Context, client kubernetes.Interface, change operation) error {
	request, err := patchRequest(client, ownManager(r.ManagedFields), ifUnchanged(r), change)
	if err != nil {
		return err
	}
	return goneIsFine(request.Namespace(r.Namespace).Resource(r.resource).Name(r.Name).Do(ctx).Error())
}

func ownManager(owners []metav1.ManagedFieldsEntry) string {
	for _, entry := range owners {
		if entry.Subresource == "" && entry.Operation == metav1.ManagedFieldsOperationUpdate {
			return entry.Manager
		}
	}
	return workload.FieldManager
}

func (r *revision) delete(ctx context.Context, client kubernetes.Interface) error {
	options := &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &r.UID, ResourceVersion: &r.ResourceVersion},
	}
	return goneIsFine(client.AppsV1().RESTClient().Delete().Namespace(r.Namespace).Resource(r.resource).Name(r.Name).
		Body(options).Do(ctx).Error())
}

func goneIsFine(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}
