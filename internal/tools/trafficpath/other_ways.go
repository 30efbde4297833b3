package trafficpath

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

const targetGroupBinding = "TargetGroupBinding"

// bindingHop has no why for a TargetGroupBinding of another Service.
func (s *site) bindingHop(binding *graph.Node) hop {
	h := hop{node: binding}
	var object struct {
		Spec struct {
			ServiceRef          struct{ Name string }
			TargetGroupProtocol string
		}
	}
	_ = binding.Decode(&object) // what could be read is enough to match
	if !binding.Refers("", object.Spec.ServiceRef.Name, s.service.Node) {
		return h
	}
	h.path, h.why = NLB, fmt.Sprintf("%s puts %s in an AWS target group", binding.Name(), s.service.Name())
	h.caveat = "the target group's health check is not in the manifests; give it with --assume check=PATH"
	switch protocol := object.Spec.TargetGroupProtocol; {
	case protocol == "":
		h.path = ALB
		h.caveat += ". The group may be an NLB's, so check --behind nlb too"
	case strings.HasPrefix(protocol, "HTTP"):
		h.path = ALB
	}
	return h
}

// applyBinding returns the target type that a TargetGroupBinding gives, or "" if the hop is none.
func (b *builder) applyBinding() (targetType string) {
	if b.hop.node == nil || b.hop.node.Kind() != targetGroupBinding {
		return ""
	}
	b.p.HealthCheck.Path = ""
	if targetType = readTargetType(b.spec(b.hop.node), "targetType"); targetType != "" {
		return targetType
	}
	b.p.note("%s sets no targetType, so the targets are taken to be ip", b.hop.node.Name())
	return "ip"
}

// routingKind matches the names that kinds which carry traffic usually have.
var routingKind = regexp.MustCompile(
	`Route(TCP|UDP|Table)?$|Ingress$|Proxy$|Mapping$|Server$|Upstream$|Tunnel|Target[gG]roup|LoadBalancer|ServiceExport`)

// unreadWaysIn lists the objects that look like a way in and name the Service, and that no hop stands for.
func (s *site) unreadWaysIn(hops []hop) (found []*graph.Node) {
	if s.service == nil {
		return nil
	}
	// The name stands alone, or as the host of an address.
	mention := regexp.MustCompile(`("|//)` + regexp.QuoteMeta(s.service.Object.GetName()) + `(\\?"|[.:])`)
	for _, n := range s.graph.Nodes {
		isHop := slices.ContainsFunc(hops, func(h hop) bool { return h.node == n })
		// The rules of these kinds have been read, and so lead elsewhere.
		understood := slices.Contains([]string{"HTTPRoute", "GRPCRoute", targetGroupBinding}, n.Kind())
		if isHop || understood || !routingKind.MatchString(n.Kind()) {
			continue
		}
		if n.SharesNamespace(s.service.Node) && s.graph.Belongs(n, s.service.Node) && mentions(n, mention) {
			found = append(found, n)
		}
	}
	return found
}

// mentions searches an object's spec. Of an Ingress, whose rules have been read, it searches the ALB actions.
func mentions(n *graph.Node, mention *regexp.Regexp) bool {
	if n.Kind() != "Ingress" {
		var object struct{ Spec json.RawMessage }
		return n.Decode(&object) == nil && mention.Match(object.Spec)
	}
	for key, value := range n.Object.GetAnnotations() {
		if strings.HasPrefix(key, albPrefix+"actions.") && mention.MatchString(value) {
			return true
		}
	}
	return false
}
