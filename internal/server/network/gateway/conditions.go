package gateway

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// Programmed is true once one of the listeners serves. listenErr is from opening the Gateway's own ports.
func (g *Gateway) Programmed(listenErr error) metav1.Condition {
	const programmed = gatewayv1.GatewayConditionProgrammed
	serves := slices.ContainsFunc(g.Listeners, func(l gatewayv1.ListenerStatus) bool {
		return meta.IsStatusConditionTrue(l.Conditions, string(gatewayv1.ListenerConditionProgrammed))
	})
	switch {
	case !serves:
		return condition(g.Object, programmed, false, gatewayv1.GatewayReasonInvalid, "none of its listeners works")
	case !gatewayapi.AddressOf(g.Object).IsValid():
		return condition(g.Object, programmed, false,
			gatewayv1.GatewayReasonAddressNotAssigned, "it has no address yet")
	case listenErr != nil:
		return condition(g.Object, programmed, false, gatewayv1.GatewayReasonAddressNotUsable, listenErr.Error())
	}
	return holds(g.Object, programmed)
}

// OnHostCondition is true if all the Gateway's ports are open on the host. open is how many are.
func (g *Gateway) OnHostCondition(open int) metav1.Condition {
	switch {
	case g.KeptOffHost != "":
		return condition(g.Object, gatewayapi.OnHostCondition, false, "KeptInside", g.KeptOffHost)
	case open < len(g.OnHost):
		return condition(g.Object, gatewayapi.OnHostCondition, false, "ListenFailed",
			"a port could not be opened on the host; the server's log says why")
	case open == 0:
		return condition(g.Object, gatewayapi.OnHostCondition, false, "NoPorts", "none of its listeners is served")
	}
	return condition(g.Object, gatewayapi.OnHostCondition, true, "Listening", "")
}

func condition[T, R ~string](of metav1.Object, kind T, isTrue bool, reason R, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{
		Type: string(kind), Status: status, Reason: string(reason), Message: message,
		ObservedGeneration: of.GetGeneration(),
	}
}

// holds is a condition that is true. The API gives it its own name as the reason.
func holds[T ~string](of metav1.Object, kind T) metav1.Condition {
	return condition(of, kind, true, kind, "")
}
