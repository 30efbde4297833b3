package support

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// GatewayProblems reads from the status of a Gateway or a route what keeps it from being served as written.
func GatewayProblems(object kube.Object) []Problem {
	if gateway, isGateway := object.(*gatewayv1.Gateway); isGateway {
		return problemsOfGateway(gateway)
	}
	route := gatewayapi.RouteOf(object)
	if route == nil {
		return nil
	}
	if len(route.Status.Parents) == 0 && slices.ContainsFunc(route.Parents, gatewayapi.IsGateway) {
		return []Problem{{Reason: "NoGateway", Message: "none of the Gateways in its parentRefs exists and is served"}}
	}
	var problems []Problem
	for _, parent := range route.Status.Parents {
		problems = appendFaults(problems, "", parent.Conditions)
	}
	return problems
}

func problemsOfGateway(gateway *gatewayv1.Gateway) (problems []Problem) {
	conditions := gateway.Status.Conditions
	accepted := meta.FindStatusCondition(conditions, string(gatewayv1.GatewayConditionAccepted))
	switch {
	case accepted == nil || accepted.Status == metav1.ConditionUnknown:
		message := fmt.Sprintf("it is not served, because its class %q is not evenkeel's", gateway.Spec.GatewayClassName)
		return []Problem{{Reason: ClassNotServed, Message: message}}
	case accepted.Status == metav1.ConditionFalse && accepted.Reason != string(gatewayv1.GatewayReasonListenersNotValid):
		return []Problem{{Reason: accepted.Reason, Message: "it is not served: " + accepted.Message}}
	}
	for _, listener := range gateway.Status.Listeners {
		problems = appendFaults(problems, fmt.Sprintf("listener %s: ", listener.Name), listener.Conditions)
	}
	onHost := meta.FindStatusCondition(conditions, gatewayapi.OnHostCondition)
	if onHost != nil && onHost.Reason != "NoPorts" { // which its listeners have explained
		problems = appendFaults(problems, "not all of it is on the host: ", []metav1.Condition{*onHost})
	}
	return problems
}

// appendFaults leaves out a message that is there already.
func appendFaults(problems []Problem, prefix string, conditions []metav1.Condition) []Problem {
	for _, condition := range conditions {
		faulty := metav1.ConditionFalse
		switch condition.Type {
		case string(gatewayv1.RouteConditionPartiallyInvalid), string(gatewayv1.ListenerConditionConflicted):
			faulty = metav1.ConditionTrue
		}
		message := prefix + condition.Message
		said := slices.ContainsFunc(problems, func(p Problem) bool { return p.Message == message })
		if condition.Status == faulty && !said {
			problems = append(problems, Problem{Reason: condition.Reason, Message: message})
		}
	}
	return problems
}
