package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// object is a workload with its spec as the server sent it, so that fields which this build does not know survive.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
	Status            struct {
		ObservedGeneration int64 `json:"observedGeneration"`
	} `json:"status"`

	view *workload.Workload
}

func (o *object) observed() bool { return o.Status.ObservedGeneration >= o.Generation }

// withSpec gives the workload as it would be with another spec.
func (o *object) withSpec(spec json.RawMessage) (*workload.Workload, error) {
	text, err := json.Marshal(object{ObjectMeta: o.ObjectMeta, Spec: spec})
	if err != nil {
		return nil, err
	}
	return workload.Decode(o.view.Kind, text)
}

func specOf(text []byte) (json.RawMessage, error) {
	var o object
	err := json.Unmarshal(text, &o)
	return o.Spec, err
}

func read(ctx context.Context, client kubernetes.Interface, ref workload.Ref) (*object, error) {
	return exchange(ctx, client.AppsV1().RESTClient().Get(), ref)
}

func exchange(ctx context.Context, request *rest.Request, ref workload.Ref) (*object, error) {
	result := request.Namespace(ref.Namespace).Resource(ref.Resource()).Name(ref.Name).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	text, _ := result.Raw() // its error is the one above
	o := &object{}
	err := json.Unmarshal(text, o)
	if err == nil {
		o.view, err = workload.Decode(ref.Kind, text)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	return o, nil
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func set(path string, value any) operation { return operation{"add", path, value} }

// ifUnchanged makes a patch fail with a conflict if anyone has written the object since it was read.
func ifUnchanged(o metav1.Object) operation {
	return operation{"replace", "/metadata/resourceVersion", o.GetResourceVersion()}
}

func labelPath(key string) string { return "/metadata/labels/" + strings.ReplaceAll(key, "/", "~1") }

func patchRequest(client kubernetes.Interface, manager string, operations ...operation) (*rest.Request, error) {
	body, err := json.Marshal(operations)
	return client.AppsV1().RESTClient().Patch(types.JSONPatchType).Param("fieldManager", manager).Body(body), err
}

func patch(
	ctx context.Context, client kubernetes.Interface, ref workload.Ref, operations ...operation,
) (*object, error) {
	request, err := patchRequest(client, workload.FieldManager, operations...)
	if err != nil {
		return nil, err
	}
	return exchange(ctx, request, ref)
}

// without copies labels or annotations, less some keys. The copy is never nil.
func without(all map[string]string, keys ...string) map[string]string {
	left := map[string]string{}
	maps.Copy(left, all)
	for _, key := range keys {
		delete(left, key)
	}
	return left
}
