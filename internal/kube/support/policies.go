package support

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// GuardsAnnotation is where the server lists, as JSON, the policies that close a Gateway or a route.
const GuardsAnnotation = "evenkeel/unenforced-policies"

// Guard is one entry of GuardsAnnotation.
type Guard struct {
	// Policy is KIND NAMESPACE/NAME.
	Policy string `json:"policy"`
	// Section is the listener or the rule that it guards. It is empty for all of them.
	Section gatewayv1.SectionName `json:"section,omitempty"`
}

// String can follow "because".
func (g Guard) String() string {
	return g.Policy + " can hold an access rule, which evenkeel does not enforce"
}

// Policy is a custom resource that attaches to Gateways or routes for another controller, and may restrict access.
type Policy struct {
	name    string
	targets []policyTarget
}

// policyTarget names objects, or selects them by their labels if it has no Name.
type policyTarget struct {
	Kind        string                `json:"kind"`
	Namespace   string                `json:"namespace"`
	Name        string                `json:"name"`
	SectionName gatewayv1.SectionName `json:"sectionName"`
	MatchLabels map[string]string     `json:"matchLabels"`
	Expressions []labelRequirement    `json:"matchExpressions"`
}

type labelRequirement = metav1.LabelSelectorRequirement

// policySpec is the ways in which controllers' policies attach.
type policySpec struct {
	TargetRef       *policyTarget  `json:"targetRef"`
	TargetRefs      []policyTarget `json:"targetRefs"`
	TargetSelectors []policyTarget `json:"targetSelectors"`
}

// guardingFields lists, for the kinds that are mostly about something else, the only fields that restrict access.
// A kind that is not here may restrict it with any field.
var guardingFields = map[string][]string{
	"ClientTrafficPolicy": {"spec.tls.clientValidation"},
	"GCPBackendPolicy":    {"spec.default.iap", "spec.default.securityPolicy"},

	"BackendLBPolicy": nil, "BackendTLSPolicy": nil, "BackendTrafficPolicy": nil, "XBackendTrafficPolicy": nil,
	"ClientSettingsPolicy": nil, "ProxySettingsPolicy": nil, "UpstreamSettingsPolicy": nil, "BackendConfigPolicy": nil,
	"DNSPolicy": nil, "TLSPolicy": nil, "GCPGatewayPolicy": nil, "HealthCheckPolicy": nil, "RateLimitPolicy": nil,
	"ObservabilityPolicy": nil, "Telemetry": nil,
}

// PolicyOf returns nil for an object that guards no Gateway or route.
func PolicyOf(object kube.Object) *Policy {
	custom, isCustom := object.(*unstructured.Unstructured)
	if !isCustom || !mayRestrict(custom) {
		return nil
	}
	targets := slices.DeleteFunc(targetsOf(custom), func(target policyTarget) bool {
		if target.isFor("Service") { // which much else than policies refers to
			return !strings.HasSuffix(custom.GetKind(), "Policy")
		}
		kinds := []string{"GatewayClass", "Gateway", gatewayapi.HTTPRoute, gatewayapi.GRPCRoute}
		return !slices.ContainsFunc(kinds, target.isFor)
	})
	if len(targets) == 0 {
		return nil
	}
	for i := range targets {
		targets[i].Namespace = cmp.Or(targets[i].Namespace, custom.GetNamespace())
	}
	name := strings.TrimPrefix(custom.GetNamespace()+"/"+custom.GetName(), "/")
	return &Policy{name: custom.GetKind() + " " + name, targets: targets}
}

func mayRestrict(custom *unstructured.Unstructured) bool {
	if IgnoresAccessRules(custom) {
		return false
	}
	fields, known := guardingFields[custom.GetKind()]
	return !known || slices.ContainsFunc(fields, func(path string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(custom.Object, strings.Split(path, ".")...)
		return found
	})
}

func targetsOf(custom *unstructured.Unstructured) []policyTarget {
	written, _ := custom.Object["spec"].(map[string]any)
	var spec policySpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(written, &spec) != nil {
		return nil // its fields of these names mean something else
	}
	targets := slices.Concat(spec.TargetRefs, spec.TargetSelectors)
	if spec.TargetRef != nil {
		targets = append(targets, *spec.TargetRef)
	}
	if len(targets) > 0 || !isIstioAuthorization(custom) {
		return targets
	}
	// It selects pods, and Istio runs a Gateway's pods in the Gateway's namespace.
	selector, _, _ := unstructured.NestedStringMap(written, "selector", "matchLabels")
	return []policyTarget{{Kind: "Gateway", MatchLabels: selector}}
}

func isIstioAuthorization(custom *unstructured.Unstructured) bool {
	return custom.GroupVersionKind().GroupKind().String() == "AuthorizationPolicy.security.istio.io"
}

func (t policyTarget) isFor(kind string) bool { return strings.EqualFold(t.Kind, kind) }

func (t policyTarget) covers(kind, namespace, name string, own labels.Set) bool {
	inScope := t.Namespace == "" || t.Namespace == namespace
	if !t.isFor(kind) || !inScope {
		return false
	}
	if t.Name != "" {
		return t.Name == name
	}
	selector, err := metav1.LabelSelectorAsSelector(
		&metav1.LabelSelector{MatchLabels: t.MatchLabels, MatchExpressions: t.Expressions})
	return err != nil || selector.Matches(own)
}

// Guards says which parts of a Gateway or a route the policy guards.
func (p *Policy) Guards(object kube.Object) (guards []Guard) {
	for _, target := range p.targets {
		var sections []gatewayv1.SectionName
		if gateway, isGateway := object.(*gatewayv1.Gateway); isGateway {
			sections = target.listenersOf(gateway)
		} else if route := gatewayapi.RouteOf(object); route != nil {
			sections = target.rulesOf(route)
		}
		for _, section := range sections {
			guards = append(guards, Guard{Policy: p.name, Section: section})
		}
	}
	return guards
}

// everySection is also the answer for a section that does not exist, since its name may be a slip.
var everySection = []gatewayv1.SectionName{""}

func (t policyTarget) listenersOf(gateway *gatewayv1.Gateway) []gatewayv1.SectionName {
	if t.isFor("GatewayClass") && t.Name == string(gateway.Spec.GatewayClassName) {
		return everySection
	}
	if !t.covers("Gateway", gateway.Namespace, gateway.Name, podLabelsOf(gateway)) {
		return nil
	}
	if slices.ContainsFunc(gateway.Spec.Listeners, func(l gatewayv1.Listener) bool { return l.Name == t.SectionName }) {
		return []gatewayv1.SectionName{t.SectionName}
	}
	return everySection
}

// podLabelsOf gives a Gateway's labels, and those that other controllers put on its pods.
func podLabelsOf(gateway *gatewayv1.Gateway) labels.Set {
	all := labels.Merge(gateway.Labels, labels.Set{
		"gateway.networking.k8s.io/gateway-name": gateway.Name, "istio.io/gateway-name": gateway.Name,
	})
	if infrastructure := gateway.Spec.Infrastructure; infrastructure != nil {
		for key, value := range infrastructure.Labels {
			all[string(key)] = string(value)
		}
	}
	return all
}

func (t policyTarget) rulesOf(route *gatewayapi.Route) (sections []gatewayv1.SectionName) {
	whole := t.covers(string(route.Kind), route.GetNamespace(), route.GetName(), route.GetLabels())
	for _, rule := range route.Rules {
		name := gatewayapi.NameOf(rule)
		if whole && name == t.SectionName {
			return []gatewayv1.SectionName{name}
		}
		if slices.ContainsFunc(rule.BackendRefs, func(backend gatewayv1.HTTPBackendRef) bool {
			return t.covers("Service", gatewayapi.NamespaceOf(backend.Namespace, route), string(backend.Name), nil)
		}) {
			sections = append(sections, name)
		}
	}
	if whole {
		return everySection
	}
	return sections
}

// GuardOf finds, in GuardsAnnotation, a policy that guards a listener or a rule.
func GuardOf(object metav1.Object, section gatewayv1.SectionName) (_ Guard, found bool) {
	var guards []Guard
	_ = json.Unmarshal([]byte(object.GetAnnotations()[GuardsAnnotation]), &guards) // the server has just written it
	for _, guard := range guards {
		if guard.Section == "" || guard.Section == section {
			return guard, true
		}
	}
	return Guard{}, false
}

// EncodeGuards gives the value that an object's GuardsAnnotation should have, which is empty if no policy guards it.
func EncodeGuards(object kube.Object, policies []*Policy) string {
	var guards []Guard
	for _, policy := range policies {
		for _, guard := range policy.Guards(object) {
			// One policy for each section is enough, and keeps the annotation small.
			if !slices.ContainsFunc(guards, func(g Guard) bool { return g.Section == guard.Section }) {
				guards = append(guards, guard)
			}
		}
	}
	if len(guards) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(guards) //nolint:errchkjson // only strings
	return string(encoded)
}

// Warning tells whoever writes a policy, or what it guards, that the latter is closed.
func (p *Policy) Warning(guarded string) string {
	return fmt.Sprintf(`%s, so %s is closed; to let everyone in, add the annotation %s: "true" to either`,
		Guard{Policy: p.name}, guarded, IgnoreAccessRules)
}
