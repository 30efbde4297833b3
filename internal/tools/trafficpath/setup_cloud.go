package trafficpath

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	albPrefix        = "alb.ingress.kubernetes.io/"
	nlbPrefix        = "service.beta.kubernetes.io/aws-load-balancer-"
	agicPrefix       = "appgw.ingress.kubernetes.io/"
	gkeGroup         = "networking.gke.io"
	gkeNEG           = "cloud.google.com/neg"
	gkeBackendConfig = "cloud.google.com/backend-config"
)

func (b *builder) setUpALB() {
	p := b.p
	ingress, service := b.annotations(b.hop.node, albPrefix), b.serviceAnnotations(albPrefix)
	attributes := ingress.attributes("load-balancer-attributes")
	attributes.duration("idle_timeout.timeout_seconds", &p.PoolIdle)
	p.AnswerTimeout = p.PoolIdle
	registration := p.AddLag - p.HealthCheck.Interval
	targetType := b.applyBinding()
	for _, s := range []settings{ingress, service} { // the Service's annotations win
		targetType = cmp.Or(readTargetType(s, "target-type"), targetType)
		s.checkPath("healthcheck-path")
		s.duration("healthcheck-interval-seconds", &p.HealthCheck.Interval)
		s.duration("healthcheck-timeout-seconds", &p.HealthCheck.Timeout)
		s.count("healthy-threshold-count", 1, &p.HealthCheck.Passes)
		s.count("unhealthy-threshold-count", 1, &p.HealthCheck.Failures)
		s.checkStatuses("success-codes")
		s.attributes("target-group-attributes").
			unmodelled("deregistration_delay.*", "slow_start.*", "stickiness.enabled", "load_balancing.*")
	}
	ingress.checkPort("healthcheck-port")
	service.checkPort("healthcheck-port")
	p.AddLag = registration + p.HealthCheck.Interval
	b.applyAWSGate()
	b.noteGatewayConfiguration()
	switch {
	case targetType == "instance":
		b.throughService("the target-type is instance")
	case targetType != "" || b.hop.assumed:
	case b.service.Spec.Type == corev1.ServiceTypeClusterIP:
		p.note("no target-type is set, and %s has no node port, so the targets are taken to be ip", b.service.Name())
	default:
		b.throughService("the target-type is instance by default")
	}
}

func readTargetType(s settings, key string) string {
	if value := s.text(key); value == "ip" || value == "instance" {
		return value
	}
	if s.has(key) {
		s.unreadable(key)
	}
	return ""
}

func (b *builder) noteGatewayConfiguration() {
	for _, kind := range []string{"TargetGroupConfiguration", "LoadBalancerConfiguration"} {
		for _, n := range b.find("gateway.k8s.aws", kind) {
			b.p.note("%s is not modelled", n.Name())
		}
	}
}

func (b *builder) applyAWSGate() {
	b.p.Gate.On = slices.ContainsFunc(b.workload.Pod.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return strings.HasPrefix(string(gate.ConditionType), "target-health.")
	})
	switch namespace := b.namespace(); {
	case b.p.Gate.On:
	case namespace != nil:
		b.p.Gate.On = namespace.Object.GetLabels()[awsGateLabel] == "enabled"
	default:
		b.p.Gate.Guessed = true
		b.p.note("the Namespace is not in the manifests, so its readiness gate is taken to be off; " +
			"if it is on, give --assume gate=on")
	}
}

func (b *builder) setUpNLB() {
	p, s := b.p, b.serviceAnnotations(nlbPrefix)
	if s.has("healthcheck-path") || strings.HasPrefix(strings.ToLower(s.text("healthcheck-protocol")), "http") {
		p.HealthCheck.Path = "/"
		s.checkPath("healthcheck-path")
	}
	s.duration("healthcheck-interval", &p.HealthCheck.Interval)
	s.duration("healthcheck-timeout", &p.HealthCheck.Timeout)
	s.count("healthcheck-healthy-threshold", 1, &p.HealthCheck.Passes)
	s.count("healthcheck-unhealthy-threshold", 1, &p.HealthCheck.Failures)
	s.checkStatuses("healthcheck-success-codes")
	s.checkPort("healthcheck-port")
	s.unmodelled("listener-attributes*")
	s.attributes("target-group-attributes").
		unmodelled("deregistration_delay.*", "target_health_state.*", "stickiness.enabled")
	b.noteGatewayConfiguration()

	targetType := cmp.Or(b.applyBinding(), readTargetType(s, "nlb-target-type"))
	ipByDefault := s.text("type") == "nlb-ip" || b.hop.assumed || b.hop.gateway != ""
	if targetType == "" && ipByDefault {
		targetType = "ip"
	}
	if targetType == "ip" {
		b.applyAWSGate()
		return
	}
	b.throughService("the targets are instances")
	if b.service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		// Two checks of a node, 10 s apart, and then the 40 s that users saw traffic go on for.
		p.AddLag = 20 * time.Second
		p.DropLag = p.AddLag + 40*time.Second
		p.note("with externalTrafficPolicy Local, the lags are those of a node that loses its last pod " +
			"or gets its first")
	}
}

func (b *builder) setUpGKE() {
	p, service := b.p, b.serviceAnnotations("")
	change := p.AddLag - p.HealthCheck.Interval
	if b.hop.gateway == "" {
		probe := b.httpProbe(func(c corev1.Container) *corev1.Probe { return c.ReadinessProbe })
		if probe != nil && b.isServed(probe.HTTPGet.Port) {
			p.HealthCheck.Path = probe.HTTPGet.Path
		}
		b.applyBackendConfig(service)
	} else {
		policy := b.spec(b.policyOfService(gkeGroup, "GCPBackendPolicy")).under("default")
		policy.duration("timeoutSec", &p.AnswerTimeout)
		policy.unmodelled("connectionDraining", "sessionAffinity")
		check := b.spec(b.policyOfService(gkeGroup, "HealthCheckPolicy")).under("default")
		applyGKECheck(check, "config.httpHealthCheck.requestPath", "config.type")
		check.checkPort("config.httpHealthCheck.port")
	}
	p.AddLag = change + p.HealthCheck.Interval

	var neg struct{ Ingress *bool }
	if service.has(gkeNEG) && json.Unmarshal([]byte(service.text(gkeNEG)), &neg) != nil {
		service.unreadable(gkeNEG)
	}
	if neg.Ingress != nil && !*neg.Ingress && b.hop.gateway == "" {
		b.throughService(b.service.Name() + " turns network endpoint groups off")
	}
}

func (b *builder) applyBackendConfig(service settings) {
	key := gkeBackendConfig
	if !service.has(key) {
		key = "beta." + key
	}
	if !service.has(key) {
		return
	}
	var configs struct {
		Default string
		Ports   map[string]string
	}
	if json.Unmarshal([]byte(service.text(key)), &configs) != nil {
		service.unreadable(key)
		return
	}
	// A port's own configuration wins over the default.
	names := slices.Compact(slices.Sorted(maps.Values(configs.Ports)))
	if len(names) == 0 {
		names = []string{configs.Default}
	}
	if len(names) > 1 {
		b.p.note("%s has several BackendConfigs, of which only %s is modelled", b.service.Name(), names[0])
	}
	object := b.lookUp("cloud.google.com", "BackendConfig", names[0])
	if object == nil {
		b.p.note("BackendConfig/%s is not in the manifests, so the defaults are assumed", names[0])
	}
	config := b.spec(object)
	config.duration("timeoutSec", &b.p.AnswerTimeout)
	config.unmodelled("connectionDraining", "sessionAffinity")
	applyGKECheck(config.under("healthCheck"), "requestPath", "type")
	config.checkPort("healthCheck.port")
}

func applyGKECheck(s settings, pathKey, typeKey string) {
	check := &s.p.HealthCheck
	s.checkPath(pathKey)
	s.duration("checkIntervalSec", &check.Interval)
	s.duration("timeoutSec", &check.Timeout)
	s.count("healthyThreshold", 1, &check.Passes)
	s.count("unhealthyThreshold", 1, &check.Failures)
	if s.text(typeKey) == "TCP" {
		check.Path = ""
	}
}

// httpProbe returns the first container's probe of one kind that is an httpGet, or nil.
func (b *builder) httpProbe(of func(corev1.Container) *corev1.Probe) *corev1.Probe {
	for _, c := range b.workload.Pod.Containers {
		if probe := of(c); probe != nil && probe.HTTPGet != nil {
			return probe
		}
	}
	return nil
}

func (b *builder) setUpAGIC() {
	check, s := &b.p.HealthCheck, b.annotations(b.hop.node, agicPrefix)
	probe := cmp.Or(
		b.httpProbe(func(c corev1.Container) *corev1.Probe { return c.ReadinessProbe }),
		b.httpProbe(func(c corev1.Container) *corev1.Probe { return c.LivenessProbe }))
	if probe != nil {
		check.Path, check.Failures = probe.HTTPGet.Path, int(probe.FailureThreshold)
		check.Interval = time.Duration(probe.PeriodSeconds) * time.Second
		check.Timeout = time.Duration(probe.TimeoutSeconds) * time.Second
	}
	s.checkPath("health-probe-path")
	s.checkStatuses("health-probe-status-codes")
	s.checkPort("health-probe-port")
	if probe != nil && !b.isServed(probe.HTTPGet.Port) {
		check.Path = ""
		b.p.note("the health check goes to the probe's port, which is not modelled, so it only connects")
	}
	s.duration("health-probe-interval", &check.Interval)
	s.duration("health-probe-timeout", &check.Timeout)
	s.count("health-probe-unhealthy-threshold", 1, &check.Failures)
	s.duration("request-timeout", &b.p.AnswerTimeout)
	s.unmodelled("connection-draining", "cookie-based-affinity")
	b.p.note("Microsoft advises a preStop sleep of 90 s, and publishes no idle timeout towards pods")
}
