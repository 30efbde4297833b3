package support

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
)

// This file is the one list of the annotations that restrict who may reach a workload.
// evenkeel closes what they guard, unless package nginx can read them and they stand on an Ingress.

// IgnoreAccessRules, set to "true" on an Ingress or a Service, serves it in spite of its access rules.
const IgnoreAccessRules = "evenkeel/ignore-access-rules"

// AccessRule is an annotation that restricts access, or may.
type AccessRule struct {
	Annotation string
	// Purpose completes the sentence "the annotation ...".
	Purpose string
	// WholeHost says that the rule guards every path of the Ingress's hosts, other Ingresses' paths included.
	WholeHost bool
	// Fault is set for a rule that would be enforced if it were sound. It follows the annotation in a sentence.
	Fault string
}

// accessPattern recognises access rules by the part of the key after the slash, since controllers borrow each
// other's names and several let their prefix be changed.
type accessPattern struct {
	name      *regexp.Regexp
	purpose   string
	wholeHost bool
	// open, if set, matches the values that let everyone in.
	open *regexp.Regexp
}

const (
	authenticates   = "asks for authentication"
	limitsSources   = "limits the clients' addresses"
	keepsPrivate    = "asks for a private network"
	filtersRequests = "lets only some requests through"
	mayHoldRule     = "can hold an access rule"

	everyAddress = `(::/0 *, *)?0\.0\.0\.0/0( *, *::/0)?`
)

var (
	// notAccess are names that resemble an access rule's: exemptions, and details that mean nothing alone.
	notAccess = regexp.MustCompile(`^(limit-|rate-limit|global-rate-limit|cors-|proxy-ssl-|allow_public_)|-realm$|` +
		`^auth-(cache-(key|duration)|keepalive(-requests|-timeout|-share-vars)?)$|` +
		`^auth-tls-(verify-depth|error-page|pass-certificate-to-upstream|cert-header)$`)
)

func pattern(purpose, name string) accessPattern {
	return accessPattern{purpose: purpose, name: regexp.MustCompile(name)}
}

func (p accessPattern) forWholeHost() accessPattern {
	p.wholeHost = true
	return p
}

func (p accessPattern) unless(openValue string) accessPattern {
	p.open = regexp.MustCompile("^(" + openValue + ")$")
	return p
}

// ingressPatterns are tried in order.
var ingressPatterns = []accessPattern{
	pattern("can ask for client certificates",
		`auth-tls|mutual-auth|client[-_]ca($|[-_])|mtls|tls\.options|ssl-profile`).forWholeHost(),
	pattern(mayHoldRule, `^(server-snippets?|skipper-routes|frontend-config-snippet|config-frontend)$`).forWholeHost(),

	pattern(authenticates, `(^|[-_.])(o?auth[nz2]?|authentication|authorization|authenticated)($|[-_.])`),
	pattern(authenticates, `basicauth|jwt|oidc|api-?key|^allowed_`),
	pattern(limitsSources, `(white|allow)[-_]?list|inbound-cidrs`).unless(everyAddress),
	pattern(limitsSources, `(black|block|deny)[-_]?list|source-?range|^security-group`),
	pattern(keepsPrivate, `^(scheme|use-private-ip|address-type)$`).unless(`internet-facing|internet`),
	pattern("can ask for a private network", `entry-?points$`).unless(`((web|websecure|https?)[ ,]*)+`),
	pattern(filtersRequests, `^(http-(allow|block)-)?methods$|^(headers|conditions)\.|^http-header-match`),
	pattern(filtersRequests, `^route-acl$|^skipper-predicate$|(^|[-_.])waf|^app-protect-(enable|policy)$|csrf$`),
	pattern(filtersRequests, `modsec|owasp|coraza|crowdsec|antibot|dnsbl|greylist|firewall|(^|-)acls?($|-)`),
	pattern(filtersRequests, `(^|-)match-(method|header|query|pseudo-header)|allowed-methods$`),
	pattern("can answer in place of the Service", `^actions\.`).unless(`(?s:.*"type"\s*:\s*"(forward|redirect)".*)`),
	pattern("lets the pod check client certificates", `(ssl|tls)[-.]?passthrough$`),

	pattern(mayHoldRule, `snippet|middleware|plugin|^(skipper-filter|policy|policies|traffic-policy|modules)$`),
	pattern(mayHoldRule, `^(config-backend|backend-config|cr-backend|override|configuration\.konghq\.com)$`),
}

// loadBalancerPatterns are the cloud providers' annotations of a Service of type LoadBalancer.
var loadBalancerPatterns = []accessPattern{
	pattern(keepsPrivate, `(^|balancer-)internal$|internal-load-?balancer$|^disable-public-network$`),
	pattern(keepsPrivate, `^load-balancer-type$|balancer-(scheme|address-type)$|-provider-ip-type$`).
		unless(`external|internet|internet-facing|public`),
	pattern(limitsSources, `allowed-ip-ranges$|source-?ranges?$`).unless(everyAddress),
	pattern(limitsSources, `allowed-service-tags$|(allow|deny)-rules$|firewall-(acl|id)$`),
	pattern(limitsSources, `balancer-security-group(s|-prefix-lists)$`),
}

var loadBalancerPrefix = regexp.MustCompile(
	`^(service\.(beta\.)?kubernetes\.io|networking\.(gke|istio)\.io|cloud\.google\.com|` +
		`load-balancer\.hetzner\.cloud|oci-network-load-balancer\.oraclecloud\.com)/`)

// IngressAccessRules lists the access rules that an Ingress, or a Service behind one, has for an ingress controller
// and that evenkeel cannot enforce.
func IngressAccessRules(object metav1.Object) []AccessRule {
	if _, isIngress := object.(*networkingv1.Ingress); !isIngress {
		return findAccessRules(object, isForIngressController, ingressPatterns)
	}
	isForeign := func(key string) bool { return isForIngressController(key) && !nginx.Knows(key) }
	rules := findAccessRules(object, isForeign, ingressPatterns)
	for _, fault := range nginx.Read(object.GetAnnotations()).Faults {
		if fault.Closes {
			rules = append(rules, AccessRule{Annotation: fault.Annotation, Fault: fault.Message})
		}
	}
	return rules
}

// LoadBalancerAccessRules lists the access rules that a Service has for a cloud's load balancer.
// Source ranges are not among them, because they are enforced.
func LoadBalancerAccessRules(service *corev1.Service) []AccessRule {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil
	}
	isForeign := func(key string) bool {
		return loadBalancerPrefix.MatchString(key) && key != corev1.AnnotationLoadBalancerSourceRangesKey
	}
	return findAccessRules(service, isForeign, loadBalancerPatterns)
}

// IgnoresAccessRules reports whether the owner chose to serve the object without its access rules.
func IgnoresAccessRules(object metav1.Object) bool {
	return object.GetAnnotations()[IgnoreAccessRules] == "true"
}

func findAccessRules(object metav1.Object, relevant func(key string) bool, patterns []accessPattern) []AccessRule {
	var rules []AccessRule
	annotations := object.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name := key[strings.IndexByte(key, '/')+1:]
		names := append(spellings(name), rulesMeant(name)...)
		value := strings.ToLower(strings.TrimSpace(annotations[key]))
		if !relevant(key) || slices.ContainsFunc(names, notAccess.MatchString) || nginx.SwitchedOff.MatchString(value) {
			continue
		}
		i := slices.IndexFunc(patterns, func(p accessPattern) bool {
			return slices.ContainsFunc(names, p.name.MatchString)
		})
		if i < 0 {
			continue
		}
		if p := patterns[i]; p.open == nil || !p.open.MatchString(value) {
			rules = append(rules, AccessRule{Annotation: key, Purpose: p.purpose, WholeHost: p.wholeHost})
		}
	}
	return rules
}

// usualRules are the names of the rules that are written most often, and so mistyped most often.
var usualRules = []string{
	"auth-url", "auth-type", "auth-secret", "auth-tls-secret", "configuration-snippet", "server-snippet",
	"whitelist-source-range", "allowlist-source-range", "denylist-source-range", "router.middlewares",
}

// rulesMeant lists the usualRules that a name is, or is a slip of.
func rulesMeant(name string) []string {
	written := letters(name)
	return slices.DeleteFunc(slices.Clone(usualRules), func(rule string) bool { return !isSlip(written, letters(rule)) })
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// spellings gives a name in lower case, both as it is and with hyphens between its words.
// So USE_AUTH_BASIC, useAuthBasic and use.auth.basic all read as use-auth-basic.
func spellings(name string) []string {
	hyphenated := strings.NewReplacer("_", "-", ".", "-").Replace(wordStart.ReplaceAllString(name, "$1-$2"))
	return []string{strings.ToLower(name), strings.ToLower(hyphenated)}
}

// warning says what follows from the rule on object. closed is the effect, such as "its paths answer 503".
func (r AccessRule) warning(object metav1.Object, closed string) string {
	start := fmt.Sprintf("metadata.annotations[%s]: %s, which evenkeel does not enforce", r.Annotation, r.Purpose)
	if r.Fault != "" {
		start = fmt.Sprintf("metadata.annotations[%s]: %s", r.Annotation, r.Fault)
	}
	if IgnoresAccessRules(object) {
		return fmt.Sprintf("%s; because of %s, everyone is let in", start, IgnoreAccessRules)
	}
	if r.Fault != "" {
		return fmt.Sprintf("%s; %s, %s", start, untilCorrected, closed)
	}
	return fmt.Sprintf(`%s, so %s; to let everyone in, add the annotation %s: "true"`, start, closed, IgnoreAccessRules)
}
