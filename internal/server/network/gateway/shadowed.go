package gateway

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// Shadowed returns a route's status with a further condition if the Ingress has one of its hosts on a shared port.
// None of the route's rules applies there, and that includes the closed ones.
func (p *Plan) Shadowed(status RouteStatus, ingress *router.Table) RouteStatus {
	own := routeOf(status.Route)
	lost := map[string]bool{}
	for _, port := range []*Port{p.Host[HTTPPort], p.Host[HTTPSPort]} {
		if port == nil {
			continue
		}
		for _, l := range port.listeners {
			for name, host := range l.table.Hosts {
				if name == "" || port.Takes(name, ingress) {
					continue
				}
				if slices.ContainsFunc(host.Rules, func(r *router.Rule) bool { return r.Route == own }) {
					lost[name] = true
				}
			}
		}
	}
	if len(lost) == 0 {
		return status
	}
	hosts := strings.Join(slices.Sorted(maps.Keys(lost)), ", ")
	shadowed := condition(status.Route, gatewayapi.OnHostCondition, false, gatewayapi.HostTaken,
		fmt.Sprintf("an Ingress has %s on ports 80 and 443, so none of this route's rules applies there", hosts))
	status.Parents = slices.Clone(status.Parents)
	for i, parent := range status.Parents {
		status.Parents[i].Conditions = slices.Concat(parent.Conditions, []metav1.Condition{shadowed})
	}
	return status
}

func routeOf(route *gatewayapi.Route) router.Route {
	return router.Route{Kind: string(route.Kind), Namespace: route.GetNamespace(), Name: route.GetName()}
}
