package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// An encoded object starts with one of these bytes.
const (
	encodedProtobuf = 'p' // built-in kinds
	encodedJSON     = 'j' // custom resources and the Gateway API
)

type protobufMessage interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
	Unmarshal([]byte) error
}

// storeSchema tells the store how to encode and index objects.
type storeSchema struct{}

func (storeSchema) Encode(object store.Object) ([]byte, error) {
	message, ok := object.(protobufMessage)
	if !ok {
		data, err := json.Marshal(object)
		return append([]byte{encodedJSON}, data...), err
	}
	data := make([]byte, 1+message.Size())
	data[0] = encodedProtobuf
	_, err := message.MarshalToSizedBuffer(data[1:])
	return data, err
}

func (storeSchema) Decode(resource string, data []byte) (store.Object, error) {
	if len(data) == 0 {
		return nil, errors.New("the record is empty")
	}
	kind := builtInByResource[resource]
	if data[0] == encodedJSON {
		if kind != nil && kind.IsGatewayAPI() {
			return decodeGatewayAPI(kind, data[1:])
		}
		object := &unstructured.Unstructured{}
		return object, object.UnmarshalJSON(data[1:])
	}
	if kind == nil || kind.IsGatewayAPI() || data[0] != encodedProtobuf {
		return nil, fmt.Errorf("unknown kind or encoding %q", data[0])
	}
	object := kind.New()
	err := object.(protobufMessage).Unmarshal(data[1:])
	// Protobuf has no place for the kind of an object inside another.
	if set, ok := object.(*appsv1.StatefulSet); ok {
		defaults.ClaimTemplateKinds(&set.Spec)
	}
	return object, err
}

// asStored returns a copy of object as it would be read from disk. The encodings do not keep all that
// a client can send, such as the difference between an empty list and none, or between 1.0 and 1.
func asStored(kind *kube.Kind, object Object) (Object, error) {
	object.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	record, err := storeSchema{}.Encode(object)
	if err != nil {
		return nil, apierrors.NewBadRequest("the object cannot be stored: " + err.Error())
	}
	stored, err := storeSchema{}.Decode(resourceOf(kind), record)
	if err != nil {
		return nil, apierrors.NewBadRequest("the object could not be read back once stored: " + err.Error())
	}
	if builtInKindOf(object) != nil {
		// The server's own times stay exact, for deadlines.
		stored.SetCreationTimestamp(object.GetCreationTimestamp())
		stored.SetDeletionTimestamp(object.GetDeletionTimestamp())
	}
	return stored, nil
}

// MemorySize estimates the bytes of heap that an object holds.
func MemorySize(object Object) int { return store.MemorySize(object) }

func (storeSchema) Terms(object store.Object) []string {
	terms := []string{uidTerm(object.GetUID())}
	for _, owner := range object.GetOwnerReferences() {
		terms = append(terms, ownerTerm(owner.UID))
	}
	if resource := labelIndexed(object); resource != "" {
		for key, value := range object.GetLabels() {
			terms = append(terms, labelTerm(resource, object.GetNamespace(), key, value))
		}
	}
	switch object := object.(type) {
	case *corev1.Pod:
		terms = append(terms, nodeTerm(object.Spec.NodeName))
	case *gatewayv1.Gateway:
		if address := gatewayapi.AddressOf(object); address.IsValid() {
			terms = append(terms, clusterIPTerm(address.String()))
		}
	case *corev1.Service:
		terms = append(terms, clusterIPTerm(object.Spec.ClusterIP))
		for _, port := range nodePortsOf(object) {
			terms = append(terms, nodePortTerm(port))
		}
	}
	return terms
}

func uidTerm(uid types.UID) string   { return "uid " + string(uid) }
func ownerTerm(uid types.UID) string { return "owner " + string(uid) }
func nodeTerm(name string) string    { return "node " + name }
func clusterIPTerm(ip string) string { return "ip " + ip }
func nodePortTerm(port int32) string { return "port " + strconv.Itoa(int(port)) }

func labelTerm(resource, namespace, key, value string) string {
	return "label " + resource + " " + namespace + " " + key + "=" + value
}

// labelIndexed names the resource of an object whose kind controllers select by label.
func labelIndexed(object store.Object) string {
	if kind := builtInKindOf(object); kind != nil && labelIndexedResources[resourceOf(kind)] {
		return resourceOf(kind)
	}
	return ""
}

var labelIndexedResources = map[string]bool{
	"pods": true, "replicasets.apps": true, "endpointslices.discovery.k8s.io": true,
}

// candidates narrows a listing through the label index, where the selector pins a label.
func (r *Registry) candidates(from store.Reader, resource, namespace string, selector labels.Selector) []store.Object {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	var terms []string
	for _, requirement := range requirements {
		if value, pinned := selector.RequiresExactMatch(requirement.Key()); pinned {
			terms = append(terms, labelTerm(resource, namespace, requirement.Key(), value))
		}
	}
	if len(terms) == 0 || namespace == "" || !labelIndexedResources[resource] {
		return from.List(resource, namespace)
	}
	rarest := slices.MinFunc(terms, func(a, b string) int { return r.store.Count(a) - r.store.Count(b) })
	var objects []store.Object
	for _, entry := range from.Lookup(rarest) {
		objects = append(objects, entry.Object)
	}
	return objects
}
