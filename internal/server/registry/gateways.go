package registry

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// restatesBuiltIn reports whether a definition is of a Gateway API kind that is built in. Charts and the
// upstream bundle hold such definitions, so they are stored, and change nothing about what is served.
func restatesBuiltIn(crd *definition) bool {
	kind := builtInByResource[crd.Name]
	return kind != nil && kind.IsGatewayAPI()
}

// decodeGatewayAPI also reads a record that was stored as a custom resource, under any definition of the kind.
// A spec that the Go type cannot hold whole is kept in an annotation. The controller writes the status anew.
func decodeGatewayAPI(kind *kube.Kind, record []byte) (Object, error) {
	object := kind.New()
	unknown, err := strictjson.UnmarshalStrict(record, object)
	if err != nil || len(unknown) > 0 {
		var parts struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     json.RawMessage   `json:"spec,omitempty"`
		}
		if err := json.Unmarshal(record, &parts); err != nil {
			return nil, err
		}
		withoutStatus, err := json.Marshal(parts)
		if err != nil {
			return nil, err
		}
		object = kind.New()
		// After a value of the wrong type, the rest is still read.
		unknown, err = strictjson.UnmarshalStrict(withoutStatus, object)
		if err != nil || len(unknown) > 0 {
			metav1.SetMetaDataAnnotation(&parts.Metadata, support.StoredSpecAnnotation, string(parts.Spec))
			object.SetAnnotations(parts.Metadata.Annotations)
		}
	}
	object.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	defaults.Apply(object)
	return object, nil
}

// AssignGatewayAddress writes a free cluster IP into the status of a Gateway that has none of its own.
// Gateways and Services draw on one range, inside the write, so no address is given twice.
func (r *Registry) AssignGatewayAddress(namespace, name string) error {
	return statusError(r.store.Write(func(tx *store.Tx) error {
		gateway, found := r.Gateways.getFrom(tx, namespace, name)
		if !found {
			return nil
		}
		// An address that another controller left there may be a Service's.
		if own := gatewayapi.AddressOf(gateway); own.IsValid() && len(tx.Lookup(clusterIPTerm(own.String()))) == 1 {
			return nil
		}
		address, err := freeClusterIP(func(term string) bool { return len(tx.Lookup(term)) > 0 })
		if err != nil {
			return err
		}
		gateway = clone(gateway)
		gateway.Status.Addresses = []gatewayv1.GatewayStatusAddress{
			{Type: new(gatewayv1.IPAddressType), Value: address},
		}
		return tx.Put(r.Gateways.key(namespace, name), gateway)
	}))
}
