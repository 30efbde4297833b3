package certificates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// request is the certificate that a Secret should hold, for all the objects that name it.
type request struct {
	secret types.NamespacedName
	hosts  []string // sorted
	owners []registry.Object
	// asked says that an owner has cert-manager's annotation.
	asked bool
	// obstacle says why some host gets no certificate. If private is set, none does.
	obstacle string
	private  bool
}

type requests map[types.NamespacedName]*request

func (c *controller) wanted() []*request {
	all := requests{}
	classes := ingress.Cluster{Class: c.Registry.IngressClasses.Get}
	for _, object := range c.Registry.Ingresses.List("") {
		if classes.Serves(object) {
			all.addIngress(object)
		}
	}
	for _, object := range c.Registry.Gateways.List("") {
		if c.servesOnHost(object) {
			all.addGateway(object)
		}
	}
	for _, r := range all {
		slices.Sort(r.hosts)
		r.hosts = slices.Compact(r.hosts)
		if issuer := c.privateIssuerOf(r); issuer != "" {
			r.private = true
			r.obstacle = issuer + " is not an ACME issuer, so its hosts are not made known to the authority; " +
				"write the Secret yourself"
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *request) int {
		return cmp.Compare(a.secret.String(), b.secret.String())
	})
}

func (all requests) addIngress(object *networkingv1.Ingress) {
	for _, entry := range object.Spec.TLS {
		for _, host := range ingress.HostsOf(object, entry) {
			all.add(object, acme.SecretOf(object, entry), host)
		}
	}
}

func (c *controller) servesOnHost(object *gatewayv1.Gateway) bool {
	class, found := c.Registry.GatewayClasses.Get("", string(object.Spec.GatewayClassName))
	keptPrivate := len(support.PrivateGatewayRules(object)) > 0 && !support.IgnoresAccessRules(object)
	return found && class.Spec.ControllerName == kube.GatewayController && !keptPrivate
}

// addGateway leaves out a Secret of another namespace. A ReferenceGrant lets a Gateway read one, not have it written.
func (all requests) addGateway(object *gatewayv1.Gateway) {
	for _, listener := range object.Spec.Listeners {
		if listener.Protocol != gatewayv1.HTTPSProtocolType || listener.TLS == nil {
			continue
		}
		for _, ref := range listener.TLS.CertificateRefs {
			isSecret := ptr.Deref(ref.Group, "") == "" && ptr.Deref(ref.Kind, "Secret") == "Secret"
			if isSecret && cmp.Or(string(ptr.Deref(ref.Namespace, "")), object.Namespace) == object.Namespace {
				all.add(object, string(ref.Name), string(ptr.Deref(listener.Hostname, "")))
			}
		}
	}
}

func (all requests) add(owner registry.Object, secret, host string) {
	name := types.NamespacedName{Namespace: owner.GetNamespace(), Name: secret}
	r := cmp.Or(all[name], &request{secret: name})
	all[name] = r
	if !slices.Contains(r.owners, owner) {
		r.owners = append(r.owners, owner)
	}
	r.asked = r.asked || acme.AskedForBy(owner) != ""
	switch {
	case host == "":
		r.obstacle = "a rule or listener that uses it has no host name to get a certificate for"
	case strings.HasPrefix(host, "*"):
		r.obstacle = fmt.Sprintf("%s gets no certificate, because a wildcard needs a DNS challenge; "+
			"list the hosts, or write the Secret yourself", host)
	default:
		r.hosts = append(r.hosts, host)
	}
}
