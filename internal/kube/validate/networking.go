package validate

import (
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func (c *checker) ingress(ingress *networkingv1.Ingress, creating bool) {
	spec := &ingress.Spec
	if len(spec.Rules) == 0 && spec.DefaultBackend == nil {
		c.invalid(specPath, spec.Rules, "either `defaultBackend` or `rules` must be specified")
	}
	if spec.DefaultBackend != nil {
		c.ingressBackend(specPath.Child("defaultBackend"), spec.DefaultBackend)
	}
	for i, rule := range spec.Rules {
		at := specPath.Child("rules").Index(i)
		if netutils.ParseIPSloppy(rule.Host) != nil {
			c.invalid(at.Child("host"), rule.Host, "must be a DNS name, not an IP address")
		}
		c.matchIfSet(at.Child("host"), rule.Host, ingressHost)
		if rule.HTTP == nil {
			continue
		}
		if len(rule.HTTP.Paths) == 0 {
			c.required(at.Child("http", "paths"), "")
		}
		for j := range rule.HTTP.Paths {
			c.ingressPath(at.Child("http", "paths").Index(j), &rule.HTTP.Paths[j])
		}
	}
	for i, tls := range spec.TLS {
		for j, host := range tls.Hosts {
			c.match(specPath.Child("tls").Index(i).Child("hosts").Index(j), host, ingressHost)
		}
		c.matchIfSet(specPath.Child("tls").Index(i).Child("secretName"), tls.SecretName, dnsSubdomain)
	}
	if class := spec.IngressClassName; class != nil {
		c.match(specPath.Child("ingressClassName"), *class, dnsSubdomain)
		if annotated, ok := ingress.Annotations[kube.IngressClassAnnotation]; ok && creating && annotated != *class {
			c.invalid(field.NewPath("annotations", kube.IngressClassAnnotation), annotated,
				"must match `ingressClassName` when both are specified")
		}
	}
}

func ingressHost(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return dnsSubdomain(host)
}

func (c *checker) ingressPath(at *field.Path, rule *networkingv1.HTTPIngressPath) {
	if rule.PathType == nil {
		c.required(at.Child("pathType"), "pathType must be specified")
		return
	}
	oneOf(c, at.Child("pathType"), *rule.PathType, networkingv1.PathTypeExact,
		networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix)
	strict := *rule.PathType == networkingv1.PathTypeExact || *rule.PathType == networkingv1.PathTypePrefix
	mayBeEmpty := !strict && rule.Path == ""
	if !strings.HasPrefix(rule.Path, "/") && !mayBeEmpty {
		c.invalid(at.Child("path"), rule.Path, "must be an absolute path")
	}
	for _, sequence := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		if strict && strings.Contains(rule.Path, sequence) {
			c.invalid(at.Child("path"), rule.Path, fmt.Sprintf("must not contain '%s'", sequence))
		}
	}
	for _, suffix := range []string{"/..", "/."} {
		if strict && strings.HasSuffix(rule.Path, suffix) {
			c.invalid(at.Child("path"), rule.Path, fmt.Sprintf("cannot end with '%s'", suffix))
		}
	}
	c.ingressBackend(at.Child("backend"), &rule.Backend)
}

func (c *checker) ingressBackend(at *field.Path, backend *networkingv1.IngressBackend) {
	switch service := backend.Service; {
	case service != nil && backend.Resource != nil:
		c.invalid(at, "", "cannot set both resource and service backends")
	case backend.Resource != nil:
		c.mustMatch(at.Child("resource", "kind"), backend.Resource.Kind, pathSegment)
		c.mustMatch(at.Child("resource", "name"), backend.Resource.Name, pathSegment)
	case service == nil:
		c.invalid(at, "", "resource or service backend is required")
	default:
		c.mustMatch(at.Child("service", "name"), service.Name, validation.IsDNS1035Label)
		switch port := service.Port; {
		case port.Name != "" && port.Number != 0:
			c.invalid(at, "", "cannot set both port name & port number")
		case port.Name != "":
			c.match(at.Child("service", "port", "name"), port.Name, validation.IsValidPortName)
		case port.Number != 0:
			c.port(at.Child("service", "port", "number"), port.Number)
		default:
			c.required(at, "port name or number is required")
		}
	}
}

func (c *checker) ingressClass(class, old *networkingv1.IngressClass) {
	c.add(validation.IsDomainPrefixedPath(specPath.Child("controller"), class.Spec.Controller)...)
	if parameters := class.Spec.Parameters; parameters != nil {
		c.mustMatch(specPath.Child("parameters", "kind"), parameters.Kind, pathSegment)
		c.mustMatch(specPath.Child("parameters", "name"), parameters.Name, pathSegment)
		oneOfIfSet(c, specPath.Child("parameters", "scope"), parameters.Scope, "Cluster", "Namespace")
	}
	if old != nil {
		c.immutable(specPath.Child("controller"), class.Spec.Controller, old.Spec.Controller)
	}
}

func (c *checker) networkPolicy(spec *networkingv1.NetworkPolicySpec) {
	c.selector(specPath.Child("podSelector"), &spec.PodSelector)
	for i, rule := range spec.Ingress {
		c.policyPorts(specPath.Child("ingress").Index(i).Child("ports"), rule.Ports)
		c.policyPeers(specPath.Child("ingress").Index(i).Child("from"), rule.From)
	}
	for i, rule := range spec.Egress {
		c.policyPorts(specPath.Child("egress").Index(i).Child("ports"), rule.Ports)
		c.policyPeers(specPath.Child("egress").Index(i).Child("to"), rule.To)
	}
	for i, direction := range spec.PolicyTypes {
		oneOf(c, specPath.Child("policyTypes").Index(i), direction,
			networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
}

func (c *checker) policyPorts(listAt *field.Path, ports []networkingv1.NetworkPolicyPort) {
	for i, port := range ports {
		at := listAt.Index(i)
		oneOfIfSet(c, at.Child("protocol"), port.Protocol, "TCP", "UDP", "SCTP")
		if port.Port != nil {
			c.portOrName(at.Child("port"), *port.Port)
		}
		switch {
		case port.EndPort == nil:
		case port.Port == nil:
			c.invalid(at.Child("endPort"), *port.EndPort, "may not be specified when `port` is not specified")
		case port.Port.Type == intstr.String:
			c.invalid(at.Child("endPort"), *port.EndPort, "may not be specified when `port` is non-numeric")
		case *port.EndPort < port.Port.IntVal:
			c.invalid(at.Child("endPort"), port.Port.IntVal, "must be greater than or equal to `port`")
		default:
			c.port(at.Child("endPort"), *port.EndPort)
		}
	}
}

func (c *checker) policyPeers(listAt *field.Path, peers []networkingv1.NetworkPolicyPeer) {
	for i, peer := range peers {
		at := listAt.Index(i)
		c.selector(at.Child("podSelector"), peer.PodSelector)
		c.selector(at.Child("namespaceSelector"), peer.NamespaceSelector)
		selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
		if peer.IPBlock == nil {
			if !selects {
				c.required(at, "must specify a peer")
			}
			continue
		}
		if selects {
			c.forbidden(at, "may not specify both ipBlock and another peer")
		}
		if c.present(at.Child("ipBlock", "cidr"), peer.IPBlock.CIDR) {
			c.add(validation.IsValidCIDRForLegacyField(at.Child("ipBlock", "cidr"), peer.IPBlock.CIDR, false, nil)...)
		}
		for j, block := range peer.IPBlock.Except {
			c.add(validation.IsValidCIDRForLegacyField(at.Child("ipBlock", "except").Index(j), block, false, nil)...)
		}
	}
}
