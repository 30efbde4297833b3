package fix

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// handler writes a probe handler that asks what the load asks, in place of any other.
func (f *fixer) handler(connectOnly bool) (body, description string) {
	plan, port := f.facts.Plan, f.facts.Port.String()
	handlers := map[string]string{"exec": "null", "httpGet": "null", "tcpSocket": "null", "grpc": "null"}
	number := f.facts.Port.IntVal
	for _, p := range f.container.Ports {
		if p.Name == port {
			number = p.ContainerPort
		}
	}
	if connectOnly {
		plan.Protocol = load.TCP
	}
	switch plan.Protocol {
	case load.GRPC:
		handlers["grpc"], description = fmt.Sprintf("{port: %d}", number), "calls the gRPC health check"
	case load.HTTP1, load.HTTP2:
		path := plan.ProbePath()
		scheme, tlsPort := "", plan.TLS && number%1000 == 443
		if tlsPort || strings.HasPrefix(port, "https") {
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

func (f *fixer) setHandler(field string, connectOnly bool, more string) error {
	if f.facts.Port == nil {
		return nil
	}
	body, does := f.handler(connectOnly)
	return f.patchContainer(nest(body+more, field), "a "+strings.TrimSuffix(field, "Probe")+" probe that "+does)
}

// probeLikeTheLoad gives a probe the load's own request. A new probe also gets timing.
func (f *fixer) probeLikeTheLoad(field string, existing *corev1.Probe, timing string) error {
	if existing != nil {
		timing = ""
	} else if latency := f.scenario.Latency; latency != nil && latency.Median > 0.5 {
		timing += fmt.Sprintf("timeoutSeconds: %.0f\n", math.Ceil(float64(latency.Median))+1)
	}
	return f.setHandler(field, false, timing)
}

// probeForAnswer makes a probe wait for a response, unless it already does.
func (f *fixer) probeForAnswer(field string, existing *corev1.Probe, timing string) error {
	if existing != nil && needsAnswer(existing) {
		return nil
	}
	return f.probeLikeTheLoad(field, existing, timing)
}

// detachLiveness tries the load's own request first, since a bare connection would not notice a hang.
func (f *fixer) detachLiveness() error {
	if probe := f.container.LivenessProbe; probe == nil || probe.TCPSocket != nil {
		return nil
	}
	before := len(f.edits)
	if err := f.setHandler("livenessProbe", false, ""); err != nil || len(f.edits) > before {
		return err
	}
	return f.setHandler("livenessProbe", true, "")
}

func (f *fixer) loosenLiveness() error {
	probe := f.container.LivenessProbe
	if probe == nil {
		return nil
	}
	// Twice the pause, so that the result does not depend on this one measurement.
	threshold := int32(math.Ceil(2*f.facts.Pause.Seconds()/float64(max(probe.PeriodSeconds, probe.TimeoutSeconds)))) + 1
	threshold = max(threshold, 3)
	if threshold <= probe.FailureThreshold {
		threshold = 2 * probe.FailureThreshold
	}
	return f.patchContainer(fmt.Sprintf("livenessProbe:\n  failureThreshold: %d\n", threshold),
		fmt.Sprintf("a liveness failureThreshold of %d", threshold))
}

func (f *fixer) allowForStartup() error {
	seconds := int32(120)
	if took := f.scenario.Startup; took != nil {
		seconds = max(seconds, 10*int32(*took))
	}
	if probe := f.container.StartupProbe; probe != nil {
		threshold := max(seconds/probe.PeriodSeconds, 2*probe.FailureThreshold)
		return f.patchContainer(fmt.Sprintf("startupProbe:\n  failureThreshold: %d\n", threshold),
			fmt.Sprintf("a startup probe that allows %d s", threshold*probe.PeriodSeconds))
	}
	if f.container.LivenessProbe == nil {
		return nil
	}
	handler, err := f.writtenLivenessHandler()
	if err != nil {
		return err
	}
	const period = 2
	body := fmt.Sprintf("%speriodSeconds: %d\nfailureThreshold: %d\n", handler, period, seconds/period)
	if timeout := f.container.LivenessProbe.TimeoutSeconds; timeout > 1 {
		body += fmt.Sprintf("timeoutSeconds: %d\n", timeout)
	}
	return f.patchContainer(nest(body, "startupProbe"), fmt.Sprintf("a startup probe that allows %d s", seconds))
}

// writtenLivenessHandler returns the liveness probe's handler without the defaults.
func (f *fixer) writtenLivenessHandler() (string, error) {
	handler := f.container.LivenessProbe.ProbeHandler
	spec, _ := kube.PodSpec(f.Files.Documents[f.document].Typed())
	for written := range kube.Containers(spec) {
		if written.Name == f.container.Name {
			handler = written.LivenessProbe.ProbeHandler
		}
	}
	text, err := yaml.Marshal(handler)
	return strings.ReplaceAll(string(text), "  service: null\n", ""), err
}

func needsAnswer(probe *corev1.Probe) bool { return probe.HTTPGet != nil || probe.GRPC != nil }
