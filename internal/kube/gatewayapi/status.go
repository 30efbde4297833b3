package gatewayapi

import (
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
)

// StandIn is where a throwaway cluster serves, over plain HTTP, the routes whose Gateways it does not have.
var StandIn = netip.AddrPortFrom(addressing.Gateway, 61080)

// OnHostCondition is in the status of every Gateway that evenkeel is responsible for, and of no other.
// It says whether all the Gateway's ports are open on the host.
const OnHostCondition = "evenkeel/OnHost"

// HostTaken is the reason of OnHostCondition in a route's status, which has it only while an Ingress has its host.
const HostTaken = "HostTaken"

// AddressOf is the cluster IP that evenkeel has given a Gateway. It is not valid if there is none.
func AddressOf(gateway *gatewayv1.Gateway) netip.Addr {
	for _, entry := range gateway.Status.Addresses {
		address, err := netip.ParseAddr(entry.Value)
		if err == nil && addressing.Services.Contains(address) {
			return address
		}
	}
	return netip.Addr{}
}

// Pending gives the conditions of a GatewayClass or a Gateway that no controller has taken up.
func Pending(conditionTypes ...string) (conditions []metav1.Condition) {
	for _, conditionType := range conditionTypes {
		conditions = append(conditions, metav1.Condition{
			Type: conditionType, Status: metav1.ConditionUnknown, LastTransitionTime: metav1.Unix(0, 0),
			Reason: string(gatewayv1.GatewayReasonPending), Message: "no controller has taken this up",
		})
	}
	return conditions
}
