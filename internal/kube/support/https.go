package support

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
)

// httpsOnly has other controllers' annotations that keep an Ingress off plain HTTP, with the values that do so.
var httpsOnly = map[string]*regexp.Regexp{
	"kubernetes.io/ingress.allow-http":                 regexp.MustCompile(`^false$`),
	"ingress.kubernetes.io/force-ssl-redirect":         regexp.MustCompile(`^true$`),
	"traefik.ingress.kubernetes.io/router.tls":         regexp.MustCompile(`^true$`),
	"traefik.ingress.kubernetes.io/router.entrypoints": regexp.MustCompile(`^((websecure|https)[ ,]*)+$`),
	"konghq.com/protocols":                             regexp.MustCompile(`^((https|grpcs|wss)[ ,]*)+$`),
}

// HTTPSOnlyAnnotations lists those by which an Ingress tells another controller not to serve it over plain HTTP.
func HTTPSOnlyAnnotations(ingress *networkingv1.Ingress) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(httpsOnly)), func(key string) bool {
		return !httpsOnly[key].MatchString(strings.ToLower(strings.TrimSpace(ingress.Annotations[key])))
	})
}
