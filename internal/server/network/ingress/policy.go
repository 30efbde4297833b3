package ingress

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/access"
)

// maxNamedEntries keeps the message about a Secret of many unusable lines short.
const maxNamedEntries = 5

// policyOf returns nil if everyone may pass. broken says that an object which the rules need is missing or faulty.
func (c *compiler) policyOf(ingress *networkingv1.Ingress, wanted nginx.Access) (_ *access.Policy, broken bool) {
	if !wanted.Restricts() || c.cluster.ServeEverything || support.IgnoresAccessRules(ingress) {
		return nil, false
	}
	policy := &access.Policy{Allow: wanted.Allow, Deny: wanted.Deny, SatisfyAny: wanted.SatisfyAny}
	var err error
	if wanted.Basic != nil {
		policy.Basic, err = c.basicAuth(ingress, wanted.Basic)
	}
	if wanted.External != nil && err == nil {
		policy.External, err = c.externalAuth(ingress, wanted.External)
	}
	if err != nil {
		c.report(ingress, support.AccessRuleNotEnforced, "its paths answer 503, because %v", err)
		return nil, true
	}
	return policy, false
}

// ownName refuses an object of another namespace, which the Ingress's author may have no right to read.
func ownName(ingress *networkingv1.Ingress, annotation, reference string) (string, error) {
	name := strings.TrimPrefix(reference, ingress.Namespace+"/")
	if strings.Contains(name, "/") {
		return "", fmt.Errorf("%s names %q, in another namespace; copy it into %s",
			annotation, reference, ingress.Namespace)
	}
	return name, nil
}

func (c *compiler) basicAuth(ingress *networkingv1.Ingress, wanted *nginx.BasicAuth) (*access.Basic, error) {
	name, err := ownName(ingress, "auth-secret", wanted.Secret)
	if err != nil {
		return nil, err
	}
	secret, found := c.cluster.Secret(ingress.Namespace, name)
	if !found {
		return nil, fmt.Errorf("auth-secret names Secret %q, which does not exist", name)
	}
	key := usersKey{secret, wanted.IsMap}
	users := cmp.Or(c.users[key], c.previous.users[key])
	switch {
	case users != nil:
	case wanted.IsMap:
		users = access.ReadUserMap(secret.Data)
	case secret.Data["auth"] == nil:
		return nil, fmt.Errorf(`the Secret %q has no key "auth"; put an htpasswd file there, `+
			"or set auth-secret-type: auth-map if its keys are the users", name)
	default:
		users = access.ReadUserFile(secret.Data["auth"])
	}
	c.users[key] = users
	const remedy = "make entries with `htpasswd -nB NAME`"
	if users.Len() == 0 {
		return nil, fmt.Errorf("the Secret %q has no user with a hash that evenkeel can check; %s", name, remedy)
	}
	if unusable := users.Unusable; len(unusable) > 0 {
		c.report(ingress, support.AccessRuleNotEnforced,
			"some users cannot log in, because Secret %q has no hash that evenkeel can check in %s; %s",
			name, strings.Join(unusable[:min(len(unusable), maxNamedEntries)], ", "), remedy)
	}
	return access.NewBasic(users, wanted.Realm), nil
}

func (c *compiler) externalAuth(ingress *networkingv1.Ingress, wanted *nginx.ExternalAuth) (*access.External, error) {
	external := &access.External{ExternalAuth: *wanted, Transports: c.cluster.AuthTransports}
	external.Address, external.Inside = c.locate(ingress.Namespace, wanted.Origin.Hostname(), wanted.Origin.Port())
	if wanted.HeadersFrom == "" {
		return external, nil
	}
	name, err := ownName(ingress, "auth-proxy-set-headers", wanted.HeadersFrom)
	if err != nil {
		return nil, err
	}
	headers, found := c.cluster.ConfigMap(ingress.Namespace, name)
	if !found {
		return nil, fmt.Errorf("auth-proxy-set-headers names ConfigMap %q, which does not exist", name)
	}
	external.Headers = map[string]nginx.Template{}
	for _, header := range slices.Sorted(maps.Keys(headers.Data)) {
		value := strings.TrimSpace(headers.Data[header])
		if !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("the key %s of ConfigMap %q is not one line of text", header, name)
		}
		external.Headers[header], err = nginx.ParseTemplate(value)
		if err != nil {
			return nil, fmt.Errorf("the key %s of ConfigMap %q %w", header, name, err)
		}
	}
	return external, nil
}

// locate says where to connect for an auth-url's host, which is empty for the client's own.
// A host that this Ingress serves is asked directly, whatever the public DNS says.
func (c *compiler) locate(namespace, host, port string) (address string, inside bool) {
	servedHere := c.hostNames[host] && port == ""
	if host == "" || servedHere {
		return addressing.Gateway.String(), true
	}
	host = strings.TrimSuffix(host, ".")
	service, rest, _ := strings.Cut(strings.TrimSuffix(host, ".svc"), ".")
	namespace = cmp.Or(rest, namespace)
	_, isService := c.cluster.Service(namespace, service)
	if isService || strings.HasSuffix(host, ".svc") {
		host = service + "." + namespace + ".svc." + addressing.Domain
	}
	addr, _ := netip.ParseAddr(host) // a name is in no range
	inside = strings.HasSuffix(host, "."+addressing.Domain) || addressing.Services.Contains(addr)
	return strings.TrimSuffix(net.JoinHostPort(host, port), ":"), inside
}

// hidesPassword reports whether the Authorization header is the policy's alone, and so no business of the pod's.
func hidesPassword(policy *access.Policy) bool {
	replaced := policy.External != nil && slices.Contains(policy.External.ResponseHeaders, "Authorization")
	return policy.Basic != nil && !replaced
}

// Needs reports whether an Ingress's access rules may depend on a Secret or a ConfigMap.
func Needs(ingress *networkingv1.Ingress, object metav1.Object) bool {
	names := func(annotation string) bool {
		reference := strings.TrimSpace(ingress.Annotations[nginx.Prefix+annotation])
		return strings.TrimPrefix(reference, ingress.Namespace+"/") == object.GetName()
	}
	named := names("auth-secret") || names("auth-proxy-set-headers")
	return named && ingress.Namespace == object.GetNamespace()
}
