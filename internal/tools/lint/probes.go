package lint

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

// What the rules take as too little or too much, in seconds.
const (
	usualStartup   = 30 // a cold start on a busy node
	defaultStartup = 20 // what a liveness probe allows if it sets no number
	shortStall     = 5  // a garbage collection or a throttled CPU
	briefStall     = 2
	needlessWait   = 15
	frequentPeriod = 15
)

func (l *linter) checkProbes(c *container) {
	if s := c.service(); s != nil && c.ReadinessProbe == nil {
		message := fmt.Sprintf("%s sends %s traffic 0 s after it starts, "+
			"so each new pod refuses requests until it listens, and a rollout waits for none of them", s.Name(), c.Name)
		if c.StartupProbe != nil {
			message = fmt.Sprintf("once %s has started, %s keeps sending it traffic for as long as it runs, "+
				"even when it cannot answer", c.Name, s.Name())
		}
		moot := l.whyHandoverIsMoot(c)
		l.add(infoIf(moot != "", cause.NotReadyWhenRouted), c.of.Node, c.at, message+mattersLittle(moot),
			"add a readinessProbe on the port that it serves")
	}
	for _, p := range c.probes() {
		l.checkSchedule(c, p)
		if program := heavyProgram(p.Exec); program != "" && p.PeriodSeconds <= frequentPeriod && p.kind != "startup" {
			l.add(cause.HeavyExecProbe, c.of.Node, p.at.Child("exec"),
				fmt.Sprintf("the %s probe starts %s every %d s, within the container's own CPU and memory limits, "+
					"and fails if that takes over %d s", p.kind, program, p.PeriodSeconds, p.TimeoutSeconds),
				generalRemedy)
		}
	}
	if c.LivenessProbe != nil && c.LivenessProbe.PeriodSeconds > 0 {
		l.checkLiveness(c)
	}
	if noticed := hangNoticed(c.ReadinessProbe); noticed != nil && noticed.Min <= briefStall && c.service() != nil {
		l.add(cause.ReadinessTooTight, c.of.Node, c.at.Child("readinessProbe"),
			fmt.Sprintf("a stall of %d s can take the pod out of %s, which moves its load onto the others",
				noticed.Min, c.service().Name()), generalRemedy)
	}
	l.checkTCPOnly(c)
	l.checkPlainGRPC(c)
}

func (l *linter) checkPlainGRPC(c *container) {
	probes := c.probes()
	i := slices.IndexFunc(probes, func(p probe) bool { return p.GRPC != nil })
	if i >= 0 && role.SignOfTLS(c.Container) != "" {
		l.add(cause.ProbeWrongProtocol, c.of.Node, probes[i].at.Child("grpc"),
			fmt.Sprintf("%s shows signs of TLS, and a gRPC probe speaks only plain text; if port %d needs TLS, "+
				"no such probe can pass, however long it waits", c.Name, probes[i].GRPC.Port),
			"if so, serve the health service on a second port without TLS, or use an exec probe that speaks TLS")
	}
}

func (l *linter) checkSchedule(c *container, p probe) {
	if p.TimeoutSeconds > p.PeriodSeconds {
		l.add(cause.TimeoutAbovePeriod, c.of.Node, p.at.Child("timeoutSeconds"),
			fmt.Sprintf("attempts never overlap, so on a hung container the %s probe runs every %d s, "+
				"not every %d s, and takes %d s to fail",
				p.kind, p.TimeoutSeconds, p.PeriodSeconds, int(p.FailureThreshold)*int(p.TimeoutSeconds)),
			fmt.Sprintf("raise periodSeconds to %d, or lower timeoutSeconds to %d", p.TimeoutSeconds, p.PeriodSeconds))
	}
	// PROBE-4: the delay skips ticks. The tick at 0 s comes too soon for any server.
	period, delay := int(p.PeriodSeconds), int(p.InitialDelaySeconds)
	first := max(1, (delay+period-1)/period) * period
	gatesReadiness := p.Probe == cmp.Or(c.StartupProbe, c.ReadinessProbe) // PROBE-7
	if gatesReadiness && first-delay >= needlessWait {
		l.add(cause.FirstProbeDelayed, c.of.Node, p.at.Child("periodSeconds"),
			fmt.Sprintf("probes run on ticks of %d s and initialDelaySeconds (%d) only skips ticks, "+
				"so even a container that is up at once can stay unready for %d s", period, delay, first),
			generalRemedy)
	}
}

func (l *linter) checkLiveness(c *container) {
	live, at := c.LivenessProbe, c.at.Child("livenessProbe")
	actsAfter := func(p *corev1.Probe) int { return int(p.FailureThreshold) * int(p.PeriodSeconds) }
	ready := c.ReadinessProbe
	if ready != nil && ready.PeriodSeconds > 0 && c.sameCheck(live, ready) && actsAfter(live) <= actsAfter(ready) {
		l.add(cause.LivenessBeforeReadiness, c.of.Node, at,
			fmt.Sprintf("on the same check, liveness restarts %s within %d s and readiness needs up to %d s, "+
				"so an overloaded pod is killed instead of being given a rest",
				c.Name, actsAfter(live), actsAfter(ready)),
			fmt.Sprintf("raise the liveness failureThreshold to %d or more",
				(2*actsAfter(ready)-1)/int(live.PeriodSeconds)+1))
	}
	if allowed := c.startupAllowed(); c.StartupProbe == nil && allowed.Min < usualStartup {
		enough := allowed.Min >= defaultStartup && !c.startsSlowly()
		if live.TCPSocket != nil && c.listensAtOnce() {
			enough = allowed.Min > shortStall
		}
		remedy := "add a startupProbe with the same check, periodSeconds: 2 and failureThreshold: 60"
		if live.GRPC != nil && role.SignOfTLS(c.Container) != "" {
			remedy = fmt.Sprintf("first make sure that port %d speaks gRPC without TLS, "+
				"or a startup probe will fail too; then %s", live.GRPC.Port, remedy)
		}
		l.add(infoIf(enough, cause.KilledDuringStartup), c.of.Node, at,
			fmt.Sprintf("a start-up longer than %d s can be killed by liveness, again at every restart", allowed.Min),
			remedy)
	}
	if noticed := hangNoticed(live); noticed != nil && noticed.Min <= shortStall {
		l.add(cause.LivenessTooTight, c.of.Node, at,
			fmt.Sprintf("a stall of %d s, such as a garbage collection, can restart %s", noticed.Min, c.Name),
			"use at least periodSeconds: 5, timeoutSeconds: 3 and failureThreshold: 3, which survive 13 s")
	}
	if evidence := dependencyCheck(live); evidence != "" {
		// Spring's page covers whatever the application connects to, which may be nothing.
		unlikely := live.HTTPGet != nil && springHealth.MatchString(live.HTTPGet.Path) && !c.mayHaveDependency()
		l.add(infoIf(unlikely, cause.LivenessCascade), c.of.Node, at,
			fmt.Sprintf("%s looks like a check of another service; "+
				"if that is down for %d s, every replica restarts at once", evidence, actsAfter(live)),
			"have liveness check only the process itself")
	}
}

var (
	springHealth      = regexp.MustCompile(`^/actuator/health/?$`)
	dependencySetting = regexp.MustCompile(`(?i)spring|datasource|db|database|sql|mongo|redis|rabbit|url|uri|host`)
)

// mayHaveDependency reports whether the container gets settings that could name another service.
func (c *container) mayHaveDependency() bool {
	named := slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return dependencySetting.MatchString(v.Name) })
	fromFile := slices.ContainsFunc(c.of.Pod.Volumes, func(v corev1.Volume) bool {
		return v.ConfigMap != nil || v.Secret != nil
	})
	return named || fromFile || len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Args, dependencySetting.MatchString)
}

// sameCheck compares handlers, taking a port's name and its number as one.
func (c *container) sameCheck(a, b *corev1.Probe) bool {
	resolved := func(p *corev1.Probe) *corev1.ProbeHandler {
		handler := p.ProbeHandler.DeepCopy()
		if handler.HTTPGet != nil {
			handler.HTTPGet.Port = intstr.FromInt32(c.port(handler.HTTPGet.Port).ContainerPort)
		}
		if handler.TCPSocket != nil {
			handler.TCPSocket.Port = intstr.FromInt32(c.port(handler.TCPSocket.Port).ContainerPort)
		}
		return handler
	}
	return equality.Semantic.DeepEqual(resolved(a), resolved(b))
}

// port resolves a probe's port (HTTP-1). The number is 0 for a name that the container does not declare.
func (c *container) port(ref intstr.IntOrString) corev1.ContainerPort {
	for _, port := range c.Ports {
		if ref == intstr.FromString(port.Name) || ref == intstr.FromInt32(port.ContainerPort) {
			return port
		}
	}
	return corev1.ContainerPort{ContainerPort: ref.IntVal, Protocol: corev1.ProtocolTCP}
}

var interpreter = regexp.MustCompile(`^(java|jcmd|python[\d.]*|node|npm|npx|yarn|ruby|bundle|rails|rake|php|dotnet|pwsh|celery|airflow|manage\.py|mongosh|nodetool|cqlsh|rabbitmqctl|rabbitmq-diagnostics|kafka-[\w-]+(\.sh)?|zkServer\.sh)$`)

func heavyProgram(exec *corev1.ExecAction) string {
	if exec != nil {
		for _, s := range stepsOf(exec.Command) {
			if interpreter.MatchString(s.program()) {
				return s.program()
			}
		}
	}
	return ""
}

var (
	dependencyPath = regexp.MustCompile(`(?i)(^|[^a-z])(db|database|postgres(ql)?|mysql|mongo(db)?|redis|kafka|rabbitmq|elasticsearch|dependenc(y|ies)|deps|upstreams?|downstreams?|deep|full)([^a-z]|$)|^/actuator/health/?$`)
	remoteHost     = regexp.MustCompile(`(?:\bhttps?://|\b(?:pg_isready|psql|mysql|mysqladmin|redis-cli|mongosh)\b.* (?:-h ?|--host[= ])|\bnc (?:-\w+ (?:\d+ )?)*)([a-zA-Z][\w.-]*|\$[({]?\w*(?:DB|DATABASE|REDIS|POSTGRES|MYSQL)\w*)`)
)

// dependencyCheck returns the part of a probe that suggests that it reaches past its own process, or "".
func dependencyCheck(p *corev1.Probe) string {
	if p.HTTPGet != nil && !strings.Contains(p.HTTPGet.Path, "exclude=") && dependencyPath.MatchString(p.HTTPGet.Path) {
		return "the path " + p.HTTPGet.Path
	}
	if p.Exec != nil {
		for _, s := range stepsOf(p.Exec.Command) {
			match := remoteHost.FindStringSubmatch(strings.Join(s.words, " "))
			if match != nil && match[1] != "localhost" {
				return fmt.Sprintf("running %s against %s", s.program(), match[1])
			}
		}
	}
	return ""
}

func (l *linter) checkTCPOnly(c *container) {
	probes := c.probes()
	if len(probes) > 1 && probes[0].kind == "startup" { // it never runs again once it has passed
		probes = probes[1:]
	}
	if len(probes) == 0 || slices.ContainsFunc(probes, func(p probe) bool { return p.TCPSocket == nil }) {
		return
	}
	last := probes[len(probes)-1]
	if port := c.port(last.TCPSocket.Port); l.speaksHTTP(c, port) {
		l.add(cause.HangUnnoticed, c.of.Node, last.at.Child("tcpSocket"),
			fmt.Sprintf("port %d serves HTTP, and the kernel accepts connections even while the server hangs or "+
				"answers 500, so such a pod keeps its traffic with no time limit", port.ContainerPort),
			"use httpGet on a path that the server itself answers")
	}
}

func (l *linter) speaksHTTP(c *container, port corev1.ContainerPort) bool {
	isHTTP := func(name string) bool {
		return slices.Contains([]kube.Protocol{kube.HTTP, kube.HTTPS, kube.H2C}, kube.GuessProtocol(name))
	}
	if role.StoreOnPort(port.ContainerPort) != "" { // some charts call every port http
		return false
	}
	usualPort := port.Name == "" && slices.Contains([]int32{80, 443, 8080}, port.ContainerPort)
	if isHTTP(port.Name) || usualPort {
		return true
	}
	if p := c.StartupProbe; p != nil && p.HTTPGet != nil && c.port(p.HTTPGet.Port).ContainerPort == port.ContainerPort {
		return true
	}
	return slices.ContainsFunc(c.of.Services, func(s *graph.Service) bool {
		return slices.ContainsFunc(s.Spec.Ports, func(from corev1.ServicePort) bool {
			servesHTTP := isHTTP(from.Name) || isHTTP(ptr.Deref(from.AppProtocol, "")) ||
				s.RouteTo(from) != nil || hasHTTPRoute(s, from)
			return servesHTTP && graph.LeadsTo(from, port)
		})
	})
}
