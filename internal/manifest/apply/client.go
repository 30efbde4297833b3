package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

const (
	fieldManager = "evenkeel"
	// A larger document is applied without a record of itself, which would pass the limit on annotations.
	maxRecordedBytes = 200 << 10
)

type client struct {
	typed kubernetes.Interface
	raw   rest.Interface
}

// target is a document with its place in the API.
type target struct {
	*manifest.Document
	kind      schema.GroupVersionKind // as written
	plural    string
	namespace string
}

func newClient(config *rest.Config) (*client, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, nil
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &client{typed, typed.CoreV1().RESTClient()}, nil
}

func groupPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

func (c *client) request(method string, t target) *rest.Request {
	collection := groupPath(t.kind.GroupVersion())
	if t.namespace != "" {
		collection = path.Join(collection, "namespaces", t.namespace)
	}
	request := c.raw.Verb(method).AbsPath(collection).Resource(t.plural).SetHeader("Accept", "application/json")
	if method != http.MethodPost {
		request = request.Name(t.Object.GetName())
	}
	return request
}

// resolve finds each document's place, and skips those of a kind that nothing defines.
func (c *client) resolve(ctx context.Context, set *manifest.Set, warn func(string)) ([]target, error) {
	var targets []target
	for i := range set.Documents {
		document := &set.Documents[i]
		var written metav1.TypeMeta
		if err := json.Unmarshal(document.JSON, &written); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Where(), err)
		}
		t := target{Document: document, kind: written.GroupVersionKind()}
		resource, err := c.resourceFor(ctx, set, t.kind)
		if err != nil {
			return nil, err
		}
		if resource.Name == "" {
			warn(fmt.Sprintf("%s: skipped, because nothing defines the kind %s in %s",
				document.Where(), t.kind.Kind, t.kind.GroupVersion()))
			continue
		}
		t.plural = resource.Name
		if resource.Namespaced {
			t.namespace = cmp.Or(document.Namespace(), metav1.NamespaceDefault)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (c *client) resourceFor(
	ctx context.Context, set *manifest.Set, kind schema.GroupVersionKind,
) (metav1.APIResource, error) {
	if builtIn := kube.KindFor(kind.GroupKind()); builtIn != nil {
		return metav1.APIResource{Name: builtIn.Plural, Namespaced: builtIn.Namespaced}, nil
	}
	if crd := definitionIn(set, kind.GroupKind()); crd != nil {
		return metav1.APIResource{
			Name: crd.Spec.Names.Plural, Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		}, nil
	}
	var served metav1.APIResourceList
	err := c.raw.Get().AbsPath(groupPath(kind.GroupVersion())).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return metav1.APIResource{}, err
	}
	for _, resource := range served.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return resource, nil
		}
	}
	return metav1.APIResource{}, nil
}

func (c *client) has(ctx context.Context, reference manifest.Reference) bool {
	return c.raw.Get().Namespace(reference.Namespace).Resource(strings.ToLower(reference.Kind)+"s").
		Name(reference.Name).
		Do(ctx).Error() == nil
}

// apply creates or patches one object. It keeps kubectl's record of the last
// applied form, so that either tool can follow the other.
func (c *client) apply(ctx context.Context, t target, dryRun bool) (outcome string, warnings []string, err error) {
	wanted, err := withRecord(t.JSON)
	if err != nil {
		return "", nil, err
	}
	outcome, request := "created",
		c.request(http.MethodPost, t).SetHeader("Content-Type", "application/json").Body(wanted)
	var before metav1.PartialObjectMetadata
	if t.Object.GetName() != "" {
		result := c.request(http.MethodGet, t).Do(ctx)
		if current, err := result.Raw(); err == nil {
			if err := json.Unmarshal(current, &before); err != nil {
				return "", nil, err
			}
			patchType, patch, err := threeWayPatch(t.kind,
				[]byte(before.Annotations[corev1.LastAppliedConfigAnnotation]), wanted, current)
			if err != nil {
				return "", nil, err
			}
			outcome = "configured"
			request = c.request(http.MethodPatch, t).SetHeader("Content-Type", string(patchType)).Body(patch)
		} else if !apierrors.IsNotFound(err) {
			return "", nil, result.Error()
		}
	}
	if dryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	result := request.Param("fieldManager", fieldManager).Do(ctx)
	stored, err := result.Raw()
	if err != nil {
		return "", nil, result.Error()
	}
	var after metav1.PartialObjectMetadata
	if err := json.Unmarshal(stored, &after); err != nil {
		return "", nil, err
	}
	if before.UID != "" && after.ResourceVersion == before.ResourceVersion {
		outcome = "unchanged"
	}
	if !dryRun {
		t.Object.SetName(after.Name) // a hook with a generated name is awaited under it
	}
	for _, warning := range result.Warnings() {
		warnings = append(warnings, warning.Text)
	}
	return outcome, warnings, nil
}

func withRecord(document []byte) ([]byte, error) {
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(document); err != nil {
		return nil, err
	}
	// A file saved from `kubectl get -o yaml` carries the identity of the object that it came from.
	object.SetResourceVersion("")
	object.SetUID("")
	object.SetManagedFields(nil)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	record, err := object.MarshalJSON()
	if err != nil || len(record) > maxRecordedBytes {
		return record, err
	}
	annotations, _, _ := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", "annotations")
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[corev1.LastAppliedConfigAnnotation] = string(record)
	object.SetAnnotations(annotations)
	return object.MarshalJSON()
}

func threeWayPatch(kind schema.GroupVersionKind, last, wanted, current []byte) (types.PatchType, []byte, error) {
	if !scheme.Scheme.Recognizes(kind) {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, wanted, current)
		return types.MergePatchType, patch, err
	}
	example, err := scheme.Scheme.New(kind)
	if err != nil {
		return "", nil, err
	}
	mergeKeys, err := strategicpatch.NewPatchMetaFromStruct(example)
	if err != nil {
		return "", nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(last, wanted, current, mergeKeys, true)
	return types.StrategicMergePatchType, patch, err
}
