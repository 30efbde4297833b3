package columns

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
)

func init() {
	type class = *gatewayv1.GatewayClass
	define(
		text("Controller", func(c class) gatewayv1.GatewayController { return c.Spec.ControllerName }),
		text("Accepted", func(c class) string { return conditionStatus(c.Status.Conditions, "Accepted") }),
		age[class](),
		text("Description", func(c class) string { return ptr.Deref(c.Spec.Description, "") }).wide(),
	)

	type gateway = *gatewayv1.Gateway
	define(
		text("Class", func(g gateway) gatewayv1.ObjectName { return g.Spec.GatewayClassName }),
		text("Address", func(g gateway) string {
			return joined(g.Status.Addresses, func(a gatewayv1.GatewayStatusAddress) string { return a.Value })
		}),
		text("Programmed", func(g gateway) string { return conditionStatus(g.Status.Conditions, "Programmed") }),
		age[gateway](),
		text("On Host", func(g gateway) string { return cmp.Or(g.Annotations[hostaddr.Annotation], none) }).wide(),
	)

	define(
		text("Hostnames", func(r *gatewayv1.HTTPRoute) string { return hostnames(r.Spec.Hostnames) }),
		age[*gatewayv1.HTTPRoute](),
	)
	define(
		text("Hostnames", func(r *gatewayv1.GRPCRoute) string { return hostnames(r.Spec.Hostnames) }),
		age[*gatewayv1.GRPCRoute](),
	)
	define(age[*gatewayv1.ReferenceGrant]())
}

func conditionStatus(conditions []metav1.Condition, kind string) string {
	if condition := meta.FindStatusCondition(conditions, kind); condition != nil {
		return string(condition.Status)
	}
	return string(metav1.ConditionUnknown)
}

func hostnames(names []gatewayv1.Hostname) string {
	return cmp.Or(joined(names, func(name gatewayv1.Hostname) string { return string(name) }), "*")
}
