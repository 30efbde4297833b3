package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// gatewayWait is how long a Gateway that evenkeel has only just been given may take to open its ports.
const gatewayWait = 10 * time.Second

// entersFromOutside reports whether an Ingress or a Gateway's route leads to the port.
func (e *endpoint) entersFromOutside() bool {
	return e.route != nil || len(e.node.GatewayRulesTo(e.port)) > 0
}

// aimAtGateway sends the load through the first rule that it can both reach and match.
func (d *Drill) aimAtGateway(ctx context.Context) error {
	var obstacle error
	for _, rule := range d.endpoint.node.GatewayRulesTo(d.endpoint.port) {
		name := strings.ToLower(rule.Route.Kind()) + "/" + rule.Route.Object.GetName()
		plan, match, err := planForRule(d.plan, rule)
		if err == nil {
			err = d.enterByParent(ctx, &plan, rule.Route)
		}
		if err == nil {
			err = d.checkRivals(plan, rule, match)
		}
		if err != nil {
			obstacle = cmp.Or(obstacle, fmt.Errorf("--via ingress: %s: %w", name, err))
			continue
		}
		d.plan, d.destination = plan, name
		if plan.Address == gatewayapi.StandIn.String() {
			d.note("The Gateway of %s is not in the files, so a plain HTTP listener stood in for it.", name)
		}
		if rule.Share < 1 {
			d.note("%s gives service/%s %.3g%% of the load. "+
				"The rest went to its other backends, and counts in the totals.",
				name, d.endpoint.service.Name, 100*rule.Share)
		}
		return nil
	}
	return obstacle
}

// planForRule shapes the requests so that they meet one of a rule's matches. What the user chose stays.
func planForRule(plan load.Plan, rule graph.GatewayRule) (_ load.Plan, match gatewayv1.HTTPRouteMatch, _ error) {
	isGRPC := rule.Route.Spec.Kind == gatewayapi.GRPCRoute
	if isGRPC {
		plan.Protocol = cmp.Or(plan.Protocol, load.GRPC)
	}
	hasPath := plan.Path != "" || len(plan.Requests) > 0
	i := slices.IndexFunc(rule.Spec.Matches, func(match gatewayv1.HTTPRouteMatch) bool {
		// A gRPC service's name is no method that could be called.
		wholeService := isGRPC && *match.Path.Type == gatewayv1.PathMatchPathPrefix && *match.Path.Value != "/"
		needsPath := wholeService || *match.Path.Type == gatewayv1.PathMatchRegularExpression
		if needsPath && !hasPath {
			return false
		}
		takes := func(path string) bool { return graph.MatchesPath(match, path) }
		if hasPath && !slices.ContainsFunc(pathsOf(plan), takes) {
			return false
		}
		// A method that changes something is for the user to choose.
		return match.Method == nil || string(*match.Method) == cmp.Or(plan.Method, http.MethodGet)
	})
	if i < 0 {
		return plan, match, errors.New("its rule does not match the load; give --path or --method to meet it")
	}
	match = rule.Spec.Matches[i]
	plan.Header = plan.Header.Clone()
	for _, header := range match.Headers {
		switch {
		case plan.Header.Get(string(header.Name)) != "":
		case *header.Type != gatewayv1.HeaderMatchExact:
			return plan, match, fmt.Errorf("its rule asks for the header %s; give one with --header", header.Name)
		case plan.Header == nil:
			plan.Header = http.Header{}
			fallthrough
		default:
			plan.Header.Set(string(header.Name), header.Value)
		}
	}
	if hasPath {
		return plan, match, nil
	}
	query := url.Values{}
	for _, parameter := range match.QueryParams {
		if *parameter.Type != gatewayv1.QueryParamMatchExact {
			return plan, match,
				fmt.Errorf("its rule asks for the query parameter %s; give one with --path", parameter.Name)
		}
		query.Set(string(parameter.Name), parameter.Value)
	}
	if path := strings.TrimSuffix(*match.Path.Value+"?"+query.Encode(), "?"); path != "/" {
		plan.Path = path
	}
	return plan, match, nil
}

// pathsOf lists a plan's paths without their queries.
func pathsOf(plan load.Plan) (paths []string) {
	for _, request := range plan.EmptyTallies() {
		path, _, _ := strings.Cut(cmp.Or(request.Path, "/"), "?")
		paths = append(paths, path)
	}
	return paths
}

// checkRivals refuses a load of which no part is sure to reach the target, since it would pass whatever the pods do.
func (d *Drill) checkRivals(plan load.Plan, rule graph.GatewayRule, match gatewayv1.HTTPRouteMatch) (err error) {
	request := graph.Request{
		Host: plan.Host, Match: match, PastRedirects: plan.TLS || plan.Address == gatewayapi.StandIn.String(),
	}
	for _, request.Path = range pathsOf(plan) {
		if !graph.MatchesPath(match, request.Path) {
			continue
		}
		rival := rule.Rival(request, d.endpoint.node)
		if rival == nil {
			return nil
		}
		err = fmt.Errorf("a request for %s may go to another backend, by a rule of %s; give another with --path",
			request.Path, rival.Name())
	}
	return err
}

// rewrittenByRoutes is a plan as the pods get it from the Gateway API's rules.
func (e *endpoint) rewrittenByRoutes(plan load.Plan) load.Plan {
	// The rules with the longest paths come first, as they do in a Gateway.
	rules := e.node.GatewayRulesTo(e.port)
	slices.SortStableFunc(rules, func(a, b graph.GatewayRule) int {
		return len(*b.Spec.Matches[0].Path.Value) - len(*a.Spec.Matches[0].Path.Value)
	})
	return withPaths(plan, func(target string) string {
		path, _, _ := strings.Cut(target, "?")
		for _, rule := range rules {
			if rewritten, taken := rule.Rewrite(path); taken {
				return rewritten + target[len(path):]
			}
		}
		return target
	})
}

// followRouteRewrites does to the load what a route's filter would, since drill's model of a proxy has no filters.
func (d *Drill) followRouteRewrites() {
	if d.path.Entry == nil || !strings.HasPrefix(d.path.Entry.Object, gatewayapi.HTTPRoute+"/") {
		return
	}
	before := pathsOf(d.plan)
	d.plan = d.endpoint.rewrittenByRoutes(d.plan)
	for i, after := range pathsOf(d.plan) {
		if after != before[i] {
			d.note("%s rewrites %s to %s, so that is what the pods got.", d.destination, before[i], after)
		}
	}
}

// enterByParent gives the plan the address and host name of the first of a route's Gateways that takes it.
func (d *Drill) enterByParent(ctx context.Context, plan *load.Plan, route *graph.GatewayRoute) (obstacle error) {
	for _, parent := range route.Parents {
		var err error
		switch {
		case parent.Gateway == nil && d.cluster.Disposable:
			plan.Address, d.nearPods = gatewayapi.StandIn.String(), true
			plan.Host = hostAmong(gatewayapi.CommonHosts("", route.Spec.Hostnames))
			return nil
		case parent.Gateway == nil:
			err = fmt.Errorf("its Gateway %s does not exist or may not be read; give its address with --url",
				parent.Ref.Name)
		case parent.Refusal != nil:
			err = errors.New(parent.Refusal.Message)
		default:
			err = d.enterByGateway(ctx, plan, parent)
		}
		if err == nil {
			return nil
		}
		obstacle = cmp.Or(obstacle, err)
	}
	return obstacle
}

func hostAmong(hosts []string) string { return strings.Replace(hosts[0], "*", "drill", 1) }

func (d *Drill) enterByGateway(ctx context.Context, plan *load.Plan, parent graph.Parent) error {
	// HTTPS comes first, since a route of its own often redirects a plain listener's requests.
	attachment := parent.Attachments[0]
	for _, other := range slices.Backward(parent.Attachments) {
		if parent.Gateway.Spec.Listeners[other.Listener].Protocol == gatewayv1.HTTPSProtocolType {
			attachment = other
		}
	}
	listener := parent.Gateway.Spec.Listeners[attachment.Listener]
	plan.Host, plan.TLS = hostAmong(attachment.Hosts), listener.Protocol == gatewayv1.HTTPSProtocolType

	gateway, port := d.onceProgrammed(ctx, parent.Gateway), strconv.Itoa(int(listener.Port))
	own, onHost := gatewayapi.AddressOf(gateway), published(gateway.Annotations, port)
	fromInside := d.cluster.Local || d.fromPod
	switch {
	case d.cluster.Records && fromInside && own.IsValid():
		plan.Address, plan.VerifyTLS, d.nearPods = net.JoinHostPort(own.String(), port), false, true
	case d.cluster.Records && onHost != "":
		plan.Address = onHost
	case !d.cluster.Records && len(gateway.Status.Addresses) > 0:
		plan.Address = net.JoinHostPort(gateway.Status.Addresses[0].Value, port)
	default:
		return fmt.Errorf("its Gateway %s has no address that drill can reach; give one with --url", gateway.Name)
	}
	return nil
}

// onceProgrammed returns the latest state of a throwaway cluster's Gateway, once it serves or gatewayWait is over.
func (d *Drill) onceProgrammed(ctx context.Context, gateway *gatewayv1.Gateway) *gatewayv1.Gateway {
	if !d.cluster.Disposable {
		return gateway
	}
	// The caller reports a Gateway that has no address.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, gatewayWait, true,
		func(ctx context.Context) (bool, error) {
			latest, err := graph.ReadGateway(ctx, d.client, gateway.Namespace, gateway.Name)
			gateway = cmp.Or(latest, gateway)
			const programmed = string(gatewayv1.GatewayConditionProgrammed)
			return meta.IsStatusConditionTrue(gateway.Status.Conditions, programmed), err
		})
	return gateway
}

func (all inventory) noWayIn(service string) error {
	var unread string
	if slices.Contains(all.forbidden, gatewayapi.HTTPRoute) {
		unread = ", as far as drill can tell: it may not list HTTPRoutes; give the address with --url"
	}
	return fmt.Errorf("--via ingress: no Ingress leads to service/%s, and no HTTPRoute or GRPCRoute%s", service, unread)
}
