package support

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Each entry is KEY or KEY=VALUE.
var ingressAnnotations = map[string]string{
	"host": `
nginx.ingress.kubernetes.io/server-snippet nginx.ingress.kubernetes.io/auth-tls-secret nginx.org/server-snippets
traefik.ingress.kubernetes.io/router.tls.options alb.ingress.kubernetes.io/mutual-authentication
haproxy-ingress.github.io/auth-tls-secret haproxy.org/client-ca appgw.ingress.kubernetes.io/appgw-ssl-profile
ingress.pomerium.io/tls_downstream_client_ca_secret zalando.org/skipper-routes
nginx.ingress.kubernetes.io/server-snipet`,
	"paths": `
nginx.ingress.kubernetes.io/auth-type nginx.ingress.kubernetes.io/auth-url ingress.kubernetes.io/auth-secret
nginx.ingress.kubernetes.io/whitelist-source-range nginx.ingress.kubernetes.io/allowlist-source-range
nginx.ingress.kubernetes.io/denylist-source-range=0.0.0.0/0 nginx.ingress.kubernetes.io/configuration-snippet
nginx.ingress.kubernetes.io/modsecurity-snippet nginx.ingress.kubernetes.io/enable-global-auth=true
nginx.org/basic-auth-secret nginx.com/jwt-key nginx.org/location-snippets nginx.org/policies
appprotect.f5.com/app-protect-policy traefik.ingress.kubernetes.io/router.middlewares traefik.frontend.auth.basic
traefik.ingress.kubernetes.io/router.entrypoints=websecure,vpn haproxy.org/allow-list haproxy.com/blacklist
haproxy.org/backend-config-snippet haproxy.org/cr-backend haproxy-ingress.github.io/oauth haproxy-ingress.github.io/waf
haproxy-ingress.github.io/config-backend haproxy.router.openshift.io/ip_whitelist konghq.com/plugins konghq.com/methods
plugins.konghq.com konghq.com/headers.x-key alb.ingress.kubernetes.io/auth-type=oidc
alb.ingress.kubernetes.io/inbound-cidrs alb.ingress.kubernetes.io/scheme=internal
alb.ingress.kubernetes.io/security-groups alb.ingress.kubernetes.io/wafv2-acl-arn
alb.ingress.kubernetes.io/conditions.web cloud.google.com/backend-config beta.cloud.google.com/backend-config
appgw.ingress.kubernetes.io/use-private-ip=true appgw.ingress.kubernetes.io/waf-policy-for-path
k8s.apisix.apache.org/auth-uri k8s.apisix.apache.org/blocklist-source-range k8s.apisix.apache.org/plugin-config-name
k8s.apisix.apache.org/http-block-methods ingress.pomerium.io/policy ingress.pomerium.io/allowed_domains
ingress.pomerium.io/allow_any_authenticated_user zalando.org/skipper-filter zalando.org/skipper-predicate
alb.ingress.kubernetes.io/actions.web={"type":"fixed-response"} nginx.ingress.kubernetes.io/enable-modsecurity
nginx.ingress.kubernetes.io/enable-owasp-core-rules nginx.ingress.kubernetes.io/ssl-passthrough higress.io/match-method
higress.io/exact-match-header-x-key higress.io/prefix-match-query-key bunkerweb.io/USE_AUTH_BASIC
bunkerweb.io/ALLOWED_METHODS bunkerweb.io/USE_ANTIBOT Nginx.Org/useAuthBasic nginx.org/SOURCE_RANGE
nginx.ingress.kubernetes.io/authurl nginx.ingress.kubernetes.io/auht-url kubernetes.io/auth-url
nginx.ingress.kubernetes.io/configuration-snipet nginx.kubernetes.io/whitelist-source-range
traefik.ingress.kubernetes.io/router.midlewares`,
	"nothing": `
haproxy-ingress.github.io/path-type checksum/nginx-auth prometheus.io/auth-type
team.example.test/auth-owner cert-manager.io/cluster-issuer cert-manager.io/private-key-rotation-policy
nginx.ingress.kubernetes.io/rewrite-target nginx.ingress.kubernetes.io/limit-whitelist
nginx.ingress.kubernetes.io/cors-allow-methods nginx.ingress.kubernetes.io/enable-global-auth=false
nginx.ingress.kubernetes.io/configuration-snippet= nginx.ingress.kubernetes.io/whitelist-source-range=0.0.0.0/0,::/0
nginx.ingress.kubernetes.io/proxy-body-size nginx.org/client-max-body-size traefik.ingress.kubernetes.io/router.tls
traefik.ingress.kubernetes.io/router.entrypoints=web,websecure traefik.ingress.kubernetes.io/service.serversscheme
alb.ingress.kubernetes.io/auth-type=none alb.ingress.kubernetes.io/scheme=internet-facing
alb.ingress.kubernetes.io/ssl-policy alb.ingress.kubernetes.io/ip-address-type konghq.com/strip-path
projectcontour.io/response-timeout ingress.pomerium.io/allow_public_unauthenticated_access
alb.ingress.kubernetes.io/actions.ssl-redirect={"Type":"redirect"} bunkerweb.io/USE_AUTH_BASIC=no bunkerweb.io/USE_GZIP
alb.ingress.kubernetes.io/actions.split={"type":"forward"} nginx.ingress.kubernetes.io/enable-modsecurity=false`,
}

func annotated(entry string) metav1.ObjectMeta {
	key, value, hasValue := strings.Cut(entry, "=")
	if !hasValue {
		value = "something"
	}
	return metav1.ObjectMeta{Annotations: map[string]string{key: value}}
}

func TestWhatEachIngressAnnotationGuards(t *testing.T) {
	for want, entries := range ingressAnnotations {
		for entry := range strings.FieldsSeq(entries) {
			got := "nothing"
			for _, rule := range IngressAccessRules(new(annotated(entry))) {
				got = map[bool]string{true: "host", false: "paths"}[rule.WholeHost]
			}
			if got != want {
				t.Errorf("%s guards %s, want %s", entry, got, want)
			}
		}
	}
}

func TestWhichLoadBalancersArePrivate(t *testing.T) {
	for entry, want := range map[string]int{
		"service.beta.kubernetes.io/aws-load-balancer-internal=true":          1,
		"service.beta.kubernetes.io/aws-load-balancer-scheme=internal":        1,
		"service.beta.kubernetes.io/azure-allowed-ip-ranges=10.0.0.0/8":       1,
		"service.beta.kubernetes.io/load-balancer-source-range=10.0.0.0/8":    1,
		"networking.gke.io/load-balancer-type=Internal":                       1,
		"service.beta.kubernetes.io/aws-load-balancer-scheme=internet-facing": 0,
		"service.beta.kubernetes.io/aws-load-balancer-type=nlb":               0,
		"service.beta.kubernetes.io/azure-load-balancer-internal=false":       0,
		"service.beta.kubernetes.io/load-balancer-source-ranges=10.0.0.0/8":   0,
	} {
		service := &corev1.Service{ObjectMeta: annotated(entry)}
		service.Spec.Type = corev1.ServiceTypeLoadBalancer
		if got := LoadBalancerAccessRules(service); len(got) != want {
			t.Errorf("%s gives %v, want %d rules", entry, got, want)
		}
	}
}
