package trafficpath

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

const (
	nginxPrefix      = "nginx.ingress.kubernetes.io/"
	traefikPrefix    = "traefik.ingress.kubernetes.io/"
	jcmoraisjrPrefix = "haproxy-ingress.github.io/"
	contourPrefix    = "projectcontour.io/"
)

func (b *builder) setUpNginx() {
	p := b.p
	config, ingress := b.nginxConfigMap(), b.annotations(b.hop.node, nginxPrefix)
	config.duration("upstream-keepalive-timeout", &p.PoolIdle)
	if config.text("upstream-keepalive-connections") == "0" {
		p.PoolIdle = 0
	}
	conditions := settings{p: p, values: map[string]string{"proxy-next-upstream": "error timeout"}}
	for _, s := range []settings{config, ingress} {
		s.duration("proxy-connect-timeout", &p.ConnectTimeout)
		s.duration("proxy-read-timeout", &p.AnswerTimeout)
		if s.has("proxy-next-upstream") {
			conditions = s
		}
		var tries int
		if s.count("proxy-next-upstream-tries", 0, &tries) {
			p.Retry.Times = cmp.Or(tries, largestCount) - 1 // 0 sets no limit
		}
		if s.text("proxy-next-upstream-timeout") != "0" {
			s.unmodelled("proxy-next-upstream-timeout")
		}
		s.unmodelled("affinity", "upstream-hash-by", "load-balance", "canary", "configuration-snippet",
			"server-snippet", "proxy-request-buffering", "proxy-http-version", "default-backend", "custom-http-errors")
	}
	applyNextUpstream(conditions, config.isOn("retry-non-idempotent"))
	if ingress.isOn("service-upstream") || config.isOn("service-upstream") {
		b.throughService("service-upstream is on")
	}
}

func (b *builder) nginxConfigMap() settings {
	for _, n := range b.find("", "ConfigMap") {
		config, typed := n.Object.(*corev1.ConfigMap)
		if typed && strings.HasSuffix(config.Name, "ingress-nginx-controller") {
			return settings{p: b.p, owner: n.Name(), values: config.Data}
		}
	}
	return settings{p: b.p}
}

func applyNextUpstream(s settings, anyMethod bool) {
	const key = "proxy-next-upstream"
	conditions, methods := s.list(key), idempotentMethods()
	if anyMethod || slices.Contains(conditions, "non_idempotent") {
		methods = allMethods()
	}
	r := s.p.Retry.withoutConditions()
	for _, condition := range conditions {
		status, err := strconv.Atoi(strings.TrimPrefix(condition, "http_"))
		switch {
		case condition == "off":
			r.Times = 0
		case condition == "error":
			r.Refused, r.Broken = true, methods
		case condition == "timeout":
			r.Silent, r.TimedOut = true, methods
		case err == nil:
			r.Answered, r.Statuses = methods, append(r.Statuses, status)
		case condition != "non_idempotent" && condition != "invalid_header":
			s.unreadable(key)
			return
		}
	}
	s.p.Retry = r
}

func (b *builder) setUpTraefik() {
	service := b.serviceAnnotations(traefikPrefix + "service.")
	service.unmodelled("sticky.cookie")
	middlewares := b.annotations(b.hop.node, traefikPrefix).list("router.middlewares")
	transport, native := service.text("serverstransport"), service.isOn("nativelb")

	spec := b.spec(b.hop.node)
	route := spec.under("routes").under(strconv.Itoa(b.hop.rule))
	for _, middleware := range route.items("middlewares") {
		middlewares = append(middlewares, middleware.text("name"))
	}
	for _, backend := range route.items("services") {
		if backend.text("name") == b.service.Object.GetName() {
			transport, native = backend.text("serversTransport"), backend.isOn("nativeLB")
			backend.unmodelled("sticky", "healthCheck")
		}
	}
	for _, filter := range spec.under("rules").under(strconv.Itoa(b.hop.rule)).items("filters") {
		if filter.text("extensionRef.kind") == "Middleware" {
			middlewares = append(middlewares, filter.text("extensionRef.name"))
		}
	}

	for _, name := range middlewares {
		applyTraefikMiddleware(b.traefikObject("Middleware", name))
	}
	if transport != "" {
		timeouts := b.traefikObject("ServersTransport", transport).under("forwardingTimeouts")
		timeouts.duration("dialTimeout", &b.p.ConnectTimeout)
		timeouts.duration("responseHeaderTimeout", &b.p.AnswerTimeout)
		timeouts.duration("idleConnTimeout", &b.p.PoolIdle)
	}
	if native {
		b.throughService("nativeLB is on")
	}
}

// traefikObject follows a reference, which is NAME in a route and NAMESPACE-NAME@kubernetescrd in an annotation.
func (b *builder) traefikObject(kind, reference string) settings {
	qualified, isQualified := strings.CutSuffix(reference, "@kubernetescrd")
	for _, n := range b.find(graph.TraefikGroup, kind) {
		namespace, named := strings.CutSuffix(qualified, "-"+n.Object.GetName())
		byAnnotation := isQualified && named && n.MayBeIn(namespace)
		if byAnnotation || b.workload.Refers("", reference, n) {
			return b.spec(n)
		}
	}
	b.p.note("the %s %s is not in the manifests, so it is taken to change nothing", kind, reference)
	return settings{p: b.p}
}

func applyTraefikMiddleware(s settings) {
	s.unmodelled("chain", "circuitBreaker", "errors", "retry.status", "retry.disableRetryOnNetworkError")
	var attempts int
	if !s.count("retry.attempts", 1, &attempts) || attempts == 1 {
		return
	}
	r := &s.p.Retry
	r.Times, r.Refused, r.Silent = attempts-1, true, true
	r.SamePod, r.OnlyWithoutBody = false, false
	if !s.isOn("retry.retryNonIdempotentMethod") {
		r.Never = []string{http.MethodPost, http.MethodPatch}
	}
}

func (b *builder) setUpHAProxy() {
	p := b.p
	redispatches := b.hop.controller == jcmoraisjrController
	for _, prefix := range []string{"ingress.kubernetes.io/", "haproxy.com/", "haproxy.org/", jcmoraisjrPrefix} {
		for _, s := range []settings{b.annotations(b.hop.node, prefix), b.serviceAnnotations(prefix)} {
			if prefix == jcmoraisjrPrefix && annotationWith(s.values, prefix) != "" {
				redispatches = true
			}
			haproxyDuration(s, "timeout-connect", &p.ConnectTimeout)
			haproxyDuration(s, "timeout-server", &p.AnswerTimeout)
			haproxyDuration(s, "check-interval", &p.HealthCheck.Interval)
			haproxyDuration(s, "health-check-interval", &p.HealthCheck.Interval)
			s.checkPath("check-http")
			s.checkPath("health-check-uri")
			s.count("health-check-fall-count", 1, &p.HealthCheck.Failures)
			s.count("health-check-rise-count", 1, &p.HealthCheck.Passes)
			if s.text("check") == "false" {
				p.HealthCheck = HealthCheck{}
			}
			s.unmodelled("affinity", "cookie-persistence", "backend-config-snippet", "config-backend", "load-balance",
				"balance-algorithm", "health-check-port")
			if s.isOn("service-upstream") {
				b.throughService("service-upstream is on")
			}
		}
	}
	if redispatches && p.PerRequest {
		p.Retry.SamePod = false
	}
}

// haproxyDuration reads a time, in which a bare number is in milliseconds.
func haproxyDuration(s settings, key string, into *time.Duration) {
	if _, err := strconv.Atoi(s.text(key)); err == nil {
		s.values = map[string]string{s.prefix + key: s.text(key) + "ms"}
	}
	s.duration(key, into)
}

func (b *builder) setUpEnvoy() {
	if b.hop.node == nil {
		return
	}
	if b.hop.gateway != "" && !strings.HasPrefix(b.hop.controller, contourController) {
		b.applyBackendTrafficPolicy()
		return
	}
	p := b.p
	p.ConnectTimeout = 2 * time.Second // Contour's
	ingress := b.annotations(b.hop.node, contourPrefix)
	contourDuration(ingress, "response-timeout", &p.AnswerTimeout)
	ingress.unmodelled("per-try-timeout")
	if ingress.has("retry-on") {
		applyEnvoyRetry(ingress, retryKeys{times: "num-retries", on: "retry-on"}, 1, nil)
	}
	route := b.spec(b.hop.node).under("routes").under(strconv.Itoa(b.hop.rule))
	contourDuration(route, "timeoutPolicy.response", &p.AnswerTimeout)
	route.duration("timeoutPolicy.idleConnection", &p.PoolIdle)
	route.unmodelled("healthCheckPolicy", "loadBalancerPolicy", "retryPolicy.perTryTimeout")
	if route.has("retryPolicy") {
		keys := retryKeys{times: "count", on: "retryOn", statuses: "retriableStatusCodes"}
		applyEnvoyRetry(route.under("retryPolicy"), keys, 1, []string{"5xx"})
		p.Retry.Times = max(1, p.Retry.Times) // to Contour, 0 is the default and -1 is none
		if route.text("retryPolicy.count") == "-1" {
			p.Retry = Retry{}
		}
	}
}

func contourDuration(s settings, key string, into *time.Duration) {
	switch s.text(key) {
	case "infinity", "infinite":
		*into = 0
	case "0s": // the default
	default:
		s.duration(key, into)
	}
}

func (b *builder) applyBackendTrafficPolicy() {
	for _, n := range b.find("gateway.envoyproxy.io", "BackendTrafficPolicy") {
		b.spec(n).unmodelled("targetSelectors")
	}
	policy := b.spec(b.policyFor(b.hop))
	policy.duration("timeout.tcp.connectTimeout", &b.p.ConnectTimeout)
	policy.duration("timeout.http.connectionIdleTimeout", &b.p.PoolIdle)
	policy.duration("timeout.http.requestTimeout", &b.p.AnswerTimeout)
	policy.unmodelled("healthCheck", "loadBalancer", "circuitBreaker", "mergeType", "retry.perRetry")
	if policy.has("retry") {
		keys := retryKeys{times: "numRetries", on: "retryOn.triggers", statuses: "retryOn.httpStatusCodes"}
		applyEnvoyRetry(policy.under("retry"), keys, 2, []string{"connect-failure", "503"})
	}
	routesToService := policy.text("routingType") == "Service"
	for _, n := range b.find("gateway.envoyproxy.io", "EnvoyProxy") {
		b.spec(n).unmodelled("routingType")
	}
	if routesToService {
		b.throughService("the routingType is Service")
	}
}

// retryKeys are what one of Envoy's controllers calls the parts of a retry policy.
type retryKeys struct{ times, on, statuses string }

// applyEnvoyRetry takes the defaults that hold once there is a policy. Envoy pays no heed to the method.
func applyEnvoyRetry(s settings, keys retryKeys, times int, conditions []string) {
	r := s.p.Retry.withoutConditions()
	r.Times = times
	if s.text(keys.times) != "-1" {
		s.count(keys.times, 0, &r.Times)
	}
	if s.has(keys.on) {
		conditions = s.list(keys.on)
	}
	if keys.statuses != "" && slices.Contains(conditions, "retriable-status-codes") {
		conditions = append(conditions, s.list(keys.statuses)...)
	} else if keys.statuses != "" {
		s.unmodelled(keys.statuses)
	}
	for _, condition := range conditions {
		switch condition {
		case "5xx", "gateway-error":
			r.Statuses = append(r.Statuses, gatewayErrors()...)
			if condition == "5xx" {
				r.Statuses = append(r.Statuses, http.StatusInternalServerError)
			}
			r.Refused, r.Silent, r.Broken = true, true, allMethods()
		case "reset":
			r.Refused, r.Silent, r.Broken = true, true, allMethods()
		case "connect-failure":
			r.Refused, r.Silent = true, true
		case "reset-before-request":
			r.Unsent = true
		case "retriable-status-codes", "refused-stream", "unavailable", "cancelled":
		default:
			status, err := strconv.Atoi(condition)
			if err != nil {
				s.p.note("%s: the retry condition %.60q is not modelled", s.owner, condition)
				continue
			}
			r.Statuses = append(r.Statuses, status)
		}
	}
	if len(r.Statuses) > 0 {
		r.Answered = allMethods()
	}
	s.p.Retry = r
}
