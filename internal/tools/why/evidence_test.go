package why

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func says(t *testing.T, name string, found []Finding, id string, words ...string) {
	t.Helper()
	var page strings.Builder
	err := (&Answer{Findings: found}).WriteText(&page, 0)
	lacks := slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(page.String(), word) })
	if err != nil || len(found) != 1 || found[0].ID != id || lacks {
		t.Errorf("%s: want %s and %q, got\n%s", name, id, words, &page)
	}
}

const noGRPCConnection = `timeout: failed to connect service "10.0.0.2:80" within 1s: context deadline exceeded`

// killedEarly is a pod whose liveness probe never passed. It logged a line at some second.
func killedEarly(answer string, second int, line string) *pod {
	p := restarted(100, 112, 143, "Error", failing(answer, 101, 111), killing(111, 111))
	p.logs = map[logName][]logLine{{"app", previousLog}: {{at(second).Time, line}}}
	if answer == noGRPCConnection {
		p.Spec.Containers[0].LivenessProbe.ProbeHandler = corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: 80}}
	}
	return p
}

func TestAKillIsNotBlamedOnASlowStartAgainstTheEvidence(t *testing.T) {
	mountsCertificate := func(p *pod) {
		p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "tls", MountPath: "/tls"}}
	}
	answersTLS := func(p *pod) { p.ports = map[int]portState{80: portSpeaksTLS} }
	const up, refusal = "listening on 80", "connection refused"
	for name, tt := range map[string]struct {
		pod      *pod
		id, says string
	}{
		"gRPC, tried": {with(killedEarly(noGRPCConnection, 0, ""), answersTLS), "probe-wrong-protocol", "handshake"},
		"gRPC, a sign": {
			with(killedEarly(noGRPCConnection, 101, up), mountsCertificate), "probe-wrong-protocol", "likely",
		},
		"gRPC, up":     {killedEarly(noGRPCConnection, 101, up), "cannot-tell", "speaks TLS, or"},
		"gRPC, silent": {killedEarly(noGRPCConnection, 0, ""), "killed-during-startup", "I cannot tell"},
		"HTTP at TLS": {
			with(killedEarly("HTTP probe failed with statuscode: 400", 0, ""), answersTLS),
			"probe-wrong-protocol", "Add scheme: HTTPS",
		},
		"both protocols": {
			with(killedEarly("HTTP probe failed with statuscode: 500", 0, ""), answersTLS), "liveness-kill", "500",
		},
		"TLS at HTTP": {
			killedEarly("http: server gave HTTP response to HTTPS client", 0, ""), "probe-wrong-protocol", "Remove",
		},
		"loopback":        {killedEarly(refusal, 101, "Listening at 127.0.0.1:80"), "probe-wrong-address", "0.0.0.0"},
		"refused, but up": {killedEarly(refusal, 101, up), "cannot-tell", "listens on port 80"},
		"up too late":     {killedEarly(refusal, 111, up), "killed-during-startup", "before anything listened"},
		"slow TLS start":  {with(killedEarly(refusal, 0, ""), answersTLS), "killed-during-startup", "startupProbe"},
		"another port":    {killedEarly(refusal, 101, "listening on 8080"), "cannot-tell", "listens on port 8080"},
		"another address": {killedEarly(refusal, 101, "Running on http://0.0.0.0:3000\n"), "cannot-tell", "port 3000"},
		"a side port":     {killedEarly(refusal, 101, "metrics listening on :9090"), "killed-during-startup", "longer"},
		"a time, no port": {killedEarly(refusal, 101, "started at 12:30:45"), "killed-during-startup", "probe's port"},
		"hangs up":        {killedEarly("read: connection reset by peer", 0, ""), "liveness-kill", "scheme: HTTPS"},
		"no connection":   {killedEarly("dial tcp 10.0.0.2:80: i/o timeout", 0, ""), "liveness-kill", "no connection"},
	} {
		says(t, name, tt.pod.diagnose(true), tt.id, tt.says)
	}
}

// unready is a pod that has run since second 1, with no restart and no event.
func unready(change func(*corev1.Container, *corev1.ContainerStatus)) *pod {
	p := restarted(0, 1, 0, "")
	p.CreationTimestamp, p.Status.Conditions = at(0), nil
	status := &p.Status.ContainerStatuses[0]
	status.Ready, status.RestartCount, status.LastTerminationState = false, 0, corev1.ContainerState{}
	change(&p.Spec.Containers[0], status)
	return p
}

func TestNoStockCauseStandsInForAnUnknownOne(t *testing.T) {
	waiting := func(reason, message string) *pod {
		return unready(func(_ *corev1.Container, s *corev1.ContainerStatus) {
			s.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		})
	}
	besideFinished := func(command ...string) *pod {
		p := unready(func(c *corev1.Container, s *corev1.ContainerStatus) { c.Command, s.Ready = command, true })
		p.Spec.RestartPolicy = corev1.RestartPolicyNever
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "work"})
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: "work", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: at(9)}},
		})
		return p
	}
	for name, tt := range map[string]struct {
		pod      *pod
		id, says string
	}{
		"creating":       {waiting("ContainerCreating", ""), "creating", "setting the pod up"},
		"unknown reason": {waiting("Novel", ""), "cannot-tell", "waiting (Novel)"},
		"not missing": {
			waiting("CreateContainerConfigError", "container has runAsNonRoot and image will run as root"),
			"cannot-start", "refuses its settings",
		},
		"endless helper": {besideFinished("sleep", "infinity"), "job-held-open", "native sidecar"},
		"second worker":  {besideFinished("import"), "cannot-tell", "still has work"},
		"no probe":       {unready(func(*corev1.Container, *corev1.ContainerStatus) {}), "cannot-tell", "no probe"},
		"no events": {
			unready(func(c *corev1.Container, _ *corev1.ContainerStatus) { c.ReadinessProbe = c.LivenessProbe }),
			"cannot-tell", "must have run by now",
		},
		"node restarted": {restarted(100, 200, 255, "Unknown"), "cannot-tell", "was not watching"},
	} {
		says(t, name, tt.pod.diagnose(true), tt.id, tt.says)
	}
}

func TestReadyPodsThatFailRequests(t *testing.T) {
	serving := func(requests, lately requestCount, line string) []Finding {
		p := unready(func(_ *corev1.Container, s *corev1.ContainerStatus) { s.Ready = true })
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		p.requests, p.lately = requests, lately
		p.logs = map[logName][]logLine{{"app", currentLog}: slices.Repeat([]logLine{{at(290).Time, line}}, 6)}
		return p.diagnose(true)
	}
	var none requestCount
	says(t, "log", serving(none, none, `"GET /cart HTTP/1.1" 502 12`), "ready-but-failing", "6 have a 5xx")
	says(t, "JSON log", serving(none, none, `{"status":500}`), "ready-but-failing")
	says(t, "just begun", serving(requestCount{9000, 20}, requestCount{9, 9}, ""), "ready-but-failing", "9 of 9")
	says(t, "over", serving(requestCount{50, 20}, requestCount{9, 0}, ""), "ready-but-failing", "Earlier")
	for _, found := range [][]Finding{
		serving(none, none, `"GET /500 HTTP/1.1" 200 503`),
		serving(none, none, `"GET /up HTTP/1.1" 503 0 "kube-probe/1.34"`),
		serving(requestCount{9000, 20}, requestCount{100, 1}, ""),
	} {
		if len(found) > 0 {
			t.Errorf("a healthy pod has %+v", found)
		}
	}
}

func TestARescaleIsBlamedOnStartUpOnlyWithoutTraffic(t *testing.T) {
	rescale := func(second int, recorded bool, connections int64) []Finding {
		p := unready(func(*corev1.Container, *corev1.ContainerStatus) {})
		p.recorded, p.connections = recorded, connections
		p.snapshot.events["hpa"] = []*corev1.Event{
			event("SuccessfulRescale", "New size: 2; reason: cpu resource utilization above target", second, second),
		}
		hpa := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{UID: "hpa"}}
		hpa.Status.LastScaleTime = new(at(second))
		return p.snapshot.lastRescale(hpa, []*pod{p})
	}
	says(t, "no traffic", rescale(40, true, 0), "scaled-on-startup", "No Service has sent")
	says(t, "traffic", rescale(40, true, 7), "rescaled", "I cannot tell")
	says(t, "only events", rescale(40, false, 0), "rescaled", "I cannot tell")
	says(t, "an old pod", rescale(280, true, 0), "rescaled", "if the load changed")
}

func TestReadyPodsThatRefuseConnections(t *testing.T) {
	refusing := func(refusals, lately, requests requestCount) []Finding {
		p := unready(func(_ *corev1.Container, s *corev1.ContainerStatus) { s.Ready = true })
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		p.refusals, p.latelyRefused, p.requests = refusals, lately, requests
		return p.diagnose(true)
	}
	var none requestCount
	says(t, "all", refusing(requestCount{8, 8}, none, none), "ready-but-failing", "targetPort", "may be well")
	says(t, "one port", refusing(requestCount{80, 40}, requestCount{4, 2}, none), "ready-but-failing", "40 could not")
	for name, found := range map[string][]Finding{
		"has answered since":    refusing(requestCount{21, 20}, none, requestCount{1, 0}),
		"accepts now":           refusing(requestCount{100, 98}, requestCount{2, 0}, none),
		"only while it started": refusing(requestCount{900, 20}, none, none),
	} {
		if len(found) > 0 {
			t.Errorf("%s: a healthy pod has %+v", name, found)
		}
	}
}

// crashed is a pod whose container ended at second 200, and has not run since.
func crashed() *pod {
	p := restarted(100, 200, 1, "Error")
	status := &p.Status.ContainerStatuses[0]
	p.CreationTimestamp, status.State, status.Ready = at(0), status.LastTerminationState, false
	return p
}

func TestACrashBesideAHelperSaysWhyTheJobWaits(t *testing.T) {
	p := crashed()
	p.Spec.RestartPolicy = corev1.RestartPolicyNever
	p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "proxy"})
	p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{
		Name: "proxy", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	})
	says(t, "helper", p.diagnose(true), "crash", "Container proxy runs on")
}

func TestAChangeAfterTheLastRunIsCleared(t *testing.T) {
	for second, cleared := range map[int]bool{50: false, 200: false, 250: true} {
		p := crashed()
		p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
			ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "c"}},
		}}
		p.snapshot.configChanges = map[string]time.Time{"c": at(second).Time}
		found := p.diagnose(true)
		says(t, "changed", found, "crash", "ConfigMap c")
		if got := strings.Contains(fmt.Sprint(found[0].Evidence), "did not cause"); got != cleared {
			t.Errorf("a change at second %d: cleared is %v, want %v", second, got, cleared)
		}
	}
}

func TestAYoungAutoscalerIsExcusedOnlyWhatTimeMends(t *testing.T) {
	faults := func(message string) []Finding {
		hpa := &autoscalingv2.HorizontalPodAutoscaler{}
		hpa.Status.Conditions = []autoscalingv2.HorizontalPodAutoscalerCondition{{
			Type: autoscalingv2.ScalingActive, Status: corev1.ConditionFalse, LastTransitionTime: at(290),
			Reason: "FailedGetResourceMetric", Message: message,
		}}
		return crashed().snapshot.faultsOfAutoscaler(hpa, false)
	}
	says(t, "no request", faults("missing request for cpu in container app"), "autoscaler-cannot-scale")
	if found := faults("no metrics returned"); len(found) > 0 {
		t.Errorf("an autoscaler that awaits its metrics has %+v", found)
	}
}
