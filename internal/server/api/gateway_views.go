package api

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1alpha2 "sigs.k8s.io/gateway-api/apis/v1alpha2"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

var (
	gatewayBeta  = schema.GroupVersion(gatewayv1beta1.GroupVersion)
	gatewayAlpha = schema.GroupVersion(gatewayv1alpha2.GroupVersion)
)

// gatewayViews serve the older versions that kube.Kind.Versions lists.
var gatewayViews = map[string][]*view{
	"GatewayClass": {sameFields[gatewayv1.GatewayClass, gatewayv1beta1.GatewayClass](gatewayBeta)},
	"Gateway":      {sameFields[gatewayv1.Gateway, gatewayv1beta1.Gateway](gatewayBeta)},
	"HTTPRoute":    {sameFields[gatewayv1.HTTPRoute, gatewayv1beta1.HTTPRoute](gatewayBeta)},
	"GRPCRoute":    {sameFields[gatewayv1.GRPCRoute, gatewayv1alpha2.GRPCRoute](gatewayAlpha)},
	"ReferenceGrant": {
		sameFields[gatewayv1.ReferenceGrant, gatewayv1beta1.ReferenceGrant](gatewayBeta),
		sameFields[gatewayv1.ReferenceGrant, gatewayv1alpha2.ReferenceGrant](gatewayAlpha),
	},
}

func viewsOf(kind *kube.Kind) []*view {
	if only := views[kind.GroupKind()]; only != nil {
		return []*view{only}
	}
	return gatewayViews[kind.Kind]
}

// sameFields is the view of a version whose Go type differs from the stored one only in name.
func sameFields[Stored, Served any, P interface {
	*Served
	object
}](version schema.GroupVersion) *view {
	return &view{served: kindOf[Served, P](version, "", true), fromStored: copyAs[Served], toStored: copyAs[Stored]}
}

func copyAs[T any](from object) object {
	to := reflect.New(reflect.TypeFor[T]())
	to.Elem().Set(reflect.ValueOf(from).Elem().Convert(reflect.TypeFor[T]()))
	return to.Interface().(object)
}
