package kube

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const (
	// GatewayController is the controllerName of a GatewayClass whose Gateways evenkeel serves.
	GatewayController = "evenkeel/gateway"
	// DefaultGatewayClass is such a class, which every cluster has.
	DefaultGatewayClass = "evenkeel"
)

var gatewayVersion = schema.GroupVersion(gatewayv1.GroupVersion)

// olderGatewayVersions have the same fields as v1.
var olderGatewayVersions = map[string][]string{
	"GatewayClass":   {"v1beta1"},
	"Gateway":        {"v1beta1"},
	"HTTPRoute":      {"v1beta1"},
	"GRPCRoute":      {"v1alpha2"},
	"ReferenceGrant": {"v1beta1", "v1alpha2"},
}

// Versions lists the versions of a built-in kind that its Go type can hold, the newest first.
func (k *Kind) Versions() []string {
	return append([]string{k.Version}, olderGatewayVersions[k.Kind]...)
}

// IsGatewayAPI reports whether the kind is of the Gateway API. Kubernetes has these kinds only as custom resources,
// so they have no protobuf encoding, and users may bring definitions of them.
func (k *Kind) IsGatewayAPI() bool { return k.Group == gatewayv1.GroupName }
