package validate

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// The Gateway API's limits on the lengths of lists.
const (
	maxListeners    = 64
	maxCertificates = 64
	maxGrantEntries = 16
)

func (c *checker) atMost(at *field.Path, length, limit int) {
	if length > limit {
		c.add(field.TooMany(at, length, limit))
	}
}

func (c *checker) oneToMany(at *field.Path, length, limit int) {
	if length == 0 {
		c.required(at, "must have at least one item")
	}
	c.atMost(at, length, limit)
}

func (c *checker) gatewayClass(class, old *gatewayv1.GatewayClass) {
	at, controller := specPath.Child("controllerName"), string(class.Spec.ControllerName)
	c.add(validation.IsDomainPrefixedPath(at, controller)...)
	if old != nil {
		c.immutable(at, class.Spec.ControllerName, old.Spec.ControllerName)
	}
}

func (c *checker) gateway(spec *gatewayv1.GatewaySpec) {
	c.present(specPath.Child("gatewayClassName"), string(spec.GatewayClassName))
	c.oneToMany(specPath.Child("listeners"), len(spec.Listeners), maxListeners)
	for i, address := range spec.Addresses {
		at := specPath.Child("addresses").Index(i).Child("value")
		if *address.Type == gatewayv1.IPAddressType && address.Value != "" {
			c.ip(at, address.Value)
		} else if *address.Type == gatewayv1.HostnameAddressType {
			c.matchIfSet(at, address.Value, hostOrWildcard)
		}
	}
	names, places := map[gatewayv1.SectionName]bool{}, map[string]bool{}
	for i, listener := range spec.Listeners {
		at := specPath.Child("listeners").Index(i)
		c.listener(at, listener)
		unique(c, at.Child("name"), names, listener.Name)
		place := fmt.Sprintf("%s %s:%d", listener.Protocol, ptr.Deref(listener.Hostname, "*"), listener.Port)
		unique(c, at, places, place)
	}
}

func (c *checker) listener(at *field.Path, listener gatewayv1.Listener) {
	c.mustMatch(at.Child("name"), string(listener.Name), dnsSubdomain)
	c.port(at.Child("port"), listener.Port)
	c.present(at.Child("protocol"), string(listener.Protocol))
	if listener.Hostname != nil {
		c.match(at.Child("hostname"), string(*listener.Hostname), hostOrWildcard)
	}
	plainStream := listener.Protocol == gatewayv1.TCPProtocolType || listener.Protocol == gatewayv1.UDPProtocolType
	if plainStream && listener.Hostname != nil {
		c.forbidden(at.Child("hostname"), "a TCP or UDP listener sees no host name")
	}
	namespaces := listener.AllowedRoutes.Namespaces
	oneOfIfSet(c, at.Child("allowedRoutes", "namespaces", "from"), namespaces.From,
		gatewayv1.NamespacesFromAll, gatewayv1.NamespacesFromSelector, gatewayv1.NamespacesFromSame)
	c.selector(at.Child("allowedRoutes", "namespaces", "selector"), namespaces.Selector)

	switch {
	case listener.TLS == nil:
	case plainStream || listener.Protocol == gatewayv1.HTTPProtocolType:
		c.forbidden(at.Child("tls"), "needs the protocol HTTPS or TLS")
	default:
		c.listenerTLS(at.Child("tls"), listener.TLS, listener.Protocol)
	}
}

func (c *checker) listenerTLS(at *field.Path, tls *gatewayv1.ListenerTLSConfig, protocol gatewayv1.ProtocolType) {
	modes := []gatewayv1.TLSModeType{gatewayv1.TLSModeTerminate}
	if protocol != gatewayv1.HTTPSProtocolType {
		modes = append(modes, gatewayv1.TLSModePassthrough)
	}
	oneOf(c, at.Child("mode"), *tls.Mode, modes...)
	if *tls.Mode == gatewayv1.TLSModeTerminate && len(tls.CertificateRefs)+len(tls.Options) == 0 {
		c.required(at.Child("certificateRefs"), "name the Secret that holds the certificate")
	}
	c.atMost(at.Child("certificateRefs"), len(tls.CertificateRefs), maxCertificates)
	for i, ref := range tls.CertificateRefs {
		c.reference(at.Child("certificateRefs").Index(i), ref.Name, ref.Namespace)
	}
}

func (c *checker) reference(at *field.Path, name gatewayv1.ObjectName, namespace *gatewayv1.Namespace) {
	c.present(at.Child("name"), string(name))
	if namespace != nil {
		c.match(at.Child("namespace"), string(*namespace), dnsLabel)
	}
}

func hostOrWildcard(name string) []string { return dnsSubdomain(strings.TrimPrefix(name, "*.")) }

func (c *checker) referenceGrant(spec *gatewayv1.ReferenceGrantSpec) {
	c.oneToMany(specPath.Child("from"), len(spec.From), maxGrantEntries)
	for i, from := range spec.From {
		at := specPath.Child("from").Index(i)
		c.present(at.Child("kind"), string(from.Kind))
		c.mustMatch(at.Child("namespace"), string(from.Namespace), dnsLabel)
	}
	c.oneToMany(specPath.Child("to"), len(spec.To), maxGrantEntries)
	for i, to := range spec.To {
		c.present(specPath.Child("to").Index(i).Child("kind"), string(to.Kind))
	}
}
