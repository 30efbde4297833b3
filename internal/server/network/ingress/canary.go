package ingress

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// addCanary runs once the other Ingresses have their paths. A canary has none of its own: it only lends them its
// Services, so their access rules and rewrites apply to its requests too.
func (c *compiler) addCanary(from *source) {
	for _, spec := range from.Spec.Rules {
		for _, path := range ptr.Deref(spec.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			if obstacle := c.addCanaryPath(from, spec.Host, path); obstacle != "" {
				c.report(from.Ingress, support.PathUnusable,
					"this canary gets no requests for host %q and path %q, because %s", spec.Host, path.Path, obstacle)
			}
		}
	}
}

func (c *compiler) addCanaryPath(from *source, host string, path networkingv1.HTTPIngressPath) (obstacle string) {
	i := slices.IndexFunc(c.paths[host], func(other *pathRule) bool {
		samePath := strings.TrimRight(other.written, "/") == strings.TrimRight(path.Path, "/")
		return samePath && other.owner.Namespace == from.Namespace
	})
	if i < 0 {
		return "no other Ingress of its namespace serves them"
	}
	main, own := c.paths[host][i], c.newRule(from, path.Backend)
	sameAccess := reflect.DeepEqual(from.settings.Access, nginx.Read(main.owner.Annotations).Access)
	switch {
	case own.Closed:
		return "it has an access rule that is not enforced"
	case own.Access != nil && !sameAccess:
		return "its access rules differ from those of Ingress " + main.owner.Name
	case main.hasCanary:
		return "an older canary has them"
	case len(main.Backends) == 0 || len(own.Backends) == 0:
		return "they are redirected"
	case own.Backends[0].Port == nil:
		return "its Service cannot be used"
	}
	main.hasCanary = true
	c.paths[host] = slices.Insert(c.paths[host], i, main.share(from.settings.Canary, own.Backends[0])...)
	return ""
}

// share gives the canary its weight, and returns the rules that go before r for requests that choose a side.
func (r *pathRule) share(wanted *nginx.Canary, canary router.Backend) (choices []*pathRule) {
	stable := r.Backends[0]
	choose := func(backend router.Backend, by router.ValueMatch) {
		choice, rule := *r, *r.Rule
		rule.Match.Headers, rule.Backends = []router.ValueMatch{by}, []router.Backend{backend}
		choice.Rule = &rule
		choices = append(choices, &choice)
	}
	switch {
	case wanted.Header == "":
	case wanted.HeaderValue != nil:
		choose(canary, router.ValueMatch{Name: wanted.Header, Regexp: wanted.HeaderValue})
	default:
		choose(canary, router.ValueMatch{Name: wanted.Header, Value: "always"})
		choose(stable, router.ValueMatch{Name: wanted.Header, Value: "never"})
	}
	if wanted.Cookie != "" {
		choose(canary, hasCookie(wanted.Cookie, "always"))
		choose(stable, hasCookie(wanted.Cookie, "never"))
	}
	stable.Weight, canary.Weight = wanted.Total-wanted.Weight, wanted.Weight
	r.Backends = []router.Backend{stable, canary}
	return choices
}

func hasCookie(name, value string) router.ValueMatch {
	pattern := `(^|[;,] *)` + regexp.QuoteMeta(name+"="+value) + `($|[;,])`
	return router.ValueMatch{Name: "Cookie", Regexp: regexp.MustCompile(pattern)}
}
