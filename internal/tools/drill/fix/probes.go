package fix

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// handler writes a probe handler that asks what the load asks, in place of any other.
func (m *mender) handler(connectOnly bool) (body, description string) {
	plan, port := m.facts.Plan, m.facts.Port.String()
	handlers := map[string]string{"exec": "null", "httpGet": "null", "tcpSocket": "null", "grpc": "null"}
	number := m.facts.Port.IntVal
	for _, p := range m.container.Ports {
		if p.Name == port {
			number = p.ContainerPort
		}
	}
	switch {
	case !connectOnly && plan.Protocol == load.GRPC:
		handlers["grpc"], description = fmt.Sprintf("{port: %d}", number), "calls the gRPC health check"
	case !connectOnly && (plan.Protocol == load.HTTP1 || plan.Protocol == load.HTTP2):
		path, _, _ := strings.Cut(cmp.Or(plan.Path, "/"), "?")
		if len(plan.Body) > 0 || cmp.Or(plan.Method, http.MethodGet) != http.MethodGet {
			path = "/"
		}
		scheme := ""
		if strings.HasPrefix(port, "https") || plan.TLS && number%1000 == 443 {
			scheme = ", scheme: HTTPS"
		}
		handlers["httpGet"] = fmt.Sprintf("{path: %s, port: %s%s}", scalar(path), port, scheme)
		description = "gets " + path
	default:
		handlers["tcpSocket"], description = fmt.Sprintf("{port: %s}", port), "connects to port "+port
	}
	for _, name := range []string{"httpGet", "grpc", "tcpSocket", "exec"} {
		body += name + ": " + handlers[name] + "\n"
	}
	return body, description
}

var plainText = regexp.MustCompile(`^/[\w./-]*$`)

func scalar(text string) string {
	if plainText.MatchString(text) {
		return text
	}
	return fmt.Sprintf("%q", text)
}

func (m *mender) setHandler(field string, connectOnly bool, more string) error {
	if m.facts.Port == nil {
		return nil
	}
	body, does := m.handler(connectOnly)
	return m.patchContainer(nest(body+more, field), "a "+strings.TrimSuffix(field, "Probe")+" probe that "+does)
}

// probeLikeTheLoad gives a probe the load's own request. A new probe also gets timing.
func (m *mender) probeLikeTheLoad(field string, existing *corev1.Probe, timing string) error {
	if existing != nil {
		timing = ""
	} else if latency := m.scenario.Latency; latency != nil && latency.Median > 0.5 {
		timing += fmt.Sprintf("timeoutSeconds: %.0f\n", math.Ceil(float64(latency.Median))+1)
	}
	return m.setHandler(field, false, timing)
}

// probeForAnswer leaves alone a probe that already needs an answer.
func (m *mender) probeForAnswer(field string, existing *corev1.Probe, timing string) error {
	if existing != nil && (existing.HTTPGet != nil || existing.GRPC != nil) {
		return nil
	}
	return m.probeLikeTheLoad(field, existing, timing)
}

// containLiveness tries the load's own request first, since a bare connection would not notice a hang.
func (m *mender) containLiveness() error {
	if probe := m.container.LivenessProbe; probe == nil || probe.TCPSocket != nil {
		return nil
	}
	before := len(m.edits)
	if err := m.setHandler("livenessProbe", false, ""); err != nil || len(m.edits) > before {
		return err
	}
	return m.setHandler("livenessProbe", true, "")
}

func (m *mender) loosenLiveness() error {
	probe := m.container.LivenessProbe
	if probe == nil {
		return nil
	}
	// Twice the pause, so that the result does not hang on this one measurement.
	threshold := int32(math.Ceil(2*m.facts.Pause.Seconds()/float64(max(probe.PeriodSeconds, probe.TimeoutSeconds)))) + 1
	if threshold = max(threshold, 3); threshold <= probe.FailureThreshold {
		threshold = 2 * probe.FailureThreshold
	}
	return m.patchContainer(fmt.Sprintf("livenessProbe:\n  failureThreshold: %d\n", threshold),
		fmt.Sprintf("a liveness failureThreshold of %d", threshold))
}

func (m *mender) allowForStartup() error {
	seconds := int32(120)
	if took := m.scenario.Startup; took != nil {
		seconds = max(seconds, 10*int32(*took))
	}
	if probe := m.container.StartupProbe; probe != nil {
		threshold := max(seconds/probe.PeriodSeconds, 2*probe.FailureThreshold)
		return m.patchContainer(fmt.Sprintf("startupProbe:\n  failureThreshold: %d\n", threshold),
			fmt.Sprintf("a startup probe that allows %d s", threshold*probe.PeriodSeconds))
	}
	if m.container.LivenessProbe == nil {
		return nil
	}
	handler, err := m.writtenLivenessHandler()
	if err != nil {
		return err
	}
	const period = 2
	body := fmt.Sprintf("%speriodSeconds: %d\nfailureThreshold: %d\n", handler, period, seconds/period)
	if timeout := m.container.LivenessProbe.TimeoutSeconds; timeout > 1 {
		body += fmt.Sprintf("timeoutSeconds: %d\n", timeout)
	}
	return m.patchContainer(nest(body, "startupProbe"), fmt.Sprintf("a startup probe that allows %d s", seconds))
}

// writtenLivenessHandler returns the liveness probe's handler without the defaults.
func (m *mender) writtenLivenessHandler() (string, error) {
	handler := m.container.LivenessProbe.ProbeHandler
	spec, _ := kube.PodSpec(m.Files.Documents[m.document].Object)
	for written := range kube.Containers(spec) {
		if written.Name == m.container.Name {
			handler = written.LivenessProbe.ProbeHandler
		}
	}
	text, err := yaml.Marshal(handler)
	return strings.ReplaceAll(string(text), "  service: null\n", ""), err
}
