package ingress

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// unenforced lists the access rules of an Ingress, or of a Service behind it, that close paths.
func (c *compiler) unenforced(ingress *networkingv1.Ingress, carrier metav1.Object) []support.AccessRule {
	if c.cluster.ServeEverything || support.IgnoresAccessRules(ingress) || support.IgnoresAccessRules(carrier) {
		return nil
	}
	return support.IngressAccessRules(carrier)
}

// checkAccess gives an Ingress its policy, or closes it.
func (c *compiler) checkAccess(from *source) {
	rules := c.unenforced(from.Ingress, from.Ingress)
	if len(rules) == 0 {
		from.policy, from.closed = c.policyOf(from.Ingress, from.settings.Access)
		return
	}
	from.closed = true
	from.closesHosts = slices.ContainsFunc(rules, func(r support.AccessRule) bool { return r.WholeHost })
	effect := "its paths answer 503"
	if from.closesHosts {
		effect = "every path of its hosts answers 503"
	}
	c.reportClosed(from.Ingress, effect, rules)
}

// checkServiceAccess reports whether the paths to a Service are closed. Some controllers read rules there too.
func (c *compiler) checkServiceAccess(ingress *networkingv1.Ingress, service *corev1.Service) (closed bool) {
	rules := c.unenforced(ingress, service)
	if len(rules) > 0 {
		c.reportClosed(ingress, "its paths to Service "+service.Name+" answer 503", rules)
	}
	return len(rules) > 0
}

// ServiceProblems says which of an Ingress's paths are closed by the access rules of the Services behind it.
func (c Cluster) ServiceProblems(ingress *networkingv1.Ingress) []Problem {
	var names []string
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			names = append(names, backend.Service.Name)
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			add(&path.Backend)
		}
	}
	slices.Sort(names)
	checker := &compiler{cluster: c}
	for _, name := range slices.Compact(names) {
		if service, found := c.Service(ingress.Namespace, name); found {
			checker.checkServiceAccess(ingress, service)
		}
	}
	return checker.problems
}

func (c *compiler) reportClosed(ingress *networkingv1.Ingress, effect string, rules []support.AccessRule) {
	var annotations []string
	for _, rule := range rules {
		if rule.Fault != "" {
			c.report(ingress, support.AccessRuleNotEnforced, "%s, because %s %s", effect, rule.Annotation, rule.Fault)
		} else {
			annotations = append(annotations, rule.Annotation)
		}
	}
	if len(annotations) > 0 {
		c.report(ingress, support.AccessRuleNotEnforced,
			`%s, because evenkeel does not enforce the access rule in %s; `+
				`to let everyone in, add the annotation %s: "true"`,
			effect, strings.Join(annotations, ", "), support.IgnoreAccessRules)
	}
}

// closedPattern matches all that a closed path may have guarded. Controllers read a path as a literal, a glob or a
// regular expression, and many applications ignore case and a final slash, so it takes each of those readings.
func closedPattern(path string, kind networkingv1.PathType) *regexp.Regexp {
	literal := strings.TrimRight(router.PlainForm(path), "/")
	if unescaped, err := url.PathUnescape(literal); err == nil {
		literal = strings.ToValidUTF8(unescaped, "\uFFFD")
	}
	pattern := regexp.QuoteMeta(literal)
	switch {
	case kind == networkingv1.PathTypeExact:
		pattern += "/?$"
	case kind == networkingv1.PathTypePrefix, strings.HasSuffix(path, "/"):
		pattern += "(/|$)"
	}
	if special := strings.IndexAny(path, `*?+|()[]{}^$\`); special >= 0 {
		glob := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(path))
		pattern += "|" + glob + "|" + asRegexp(path, special)
	}
	compiled, err := regexp.Compile("(?is)^(?:" + pattern + ")")
	if err != nil {
		return regexp.MustCompile("") // too long to compile, so everything is closed
	}
	return compiled
}

// asRegexp returns path if Go reads it as other controllers do, and otherwise the segments before the first
// special character. Go has no lookahead, and Traefik names parts of a path in braces.
func asRegexp(path string, special int) string {
	if _, err := regexp.Compile(path); err == nil && !strings.Contains(path, "{") {
		return "(?:" + path + ")"
	}
	return regexp.QuoteMeta(path[:strings.LastIndexByte(path[:special], '/')+1])
}
