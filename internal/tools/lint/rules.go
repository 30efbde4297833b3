package lint

import "slices"

// Rule is one kind of finding. Its ID is stable.
type Rule struct {
	ID string
	// Severity is the gravest that the rule reports.
	Severity Severity
	Summary  string
}

var rules []Rule

// Rules lists every rule.
func Rules() []Rule { return slices.Clone(rules) }

func define(id string, severity Severity, summary string) Rule {
	rules = append(rules, Rule{id, severity, summary})
	return rules[len(rules)-1]
}

// errorOnlyIf lowers an error to a warning where the failure is likely and not certain.
func (r Rule) errorOnlyIf(certain bool) Rule {
	if !certain {
		r.Severity = Warning
	}
	return r
}

var (
	invalidObject = define("invalid-object", Error, "The API server would refuse the object")

	noReadiness = define("no-readiness-probe", Warning,
		"A Service sends traffic to a container with no readiness probe")
	livenessFirst = define("liveness-before-readiness", Warning,
		"Liveness acts no later than readiness on the same check")
	noStartupAllowance = define("no-startup-allowance", Warning, "Liveness can kill a container that is still starting")
	livenessTooTight   = define("liveness-too-tight", Warning, "One short stall restarts the container")
	readinessTooTight  = define("readiness-too-tight", Info, "One short stall takes the pod out of its Service")
	timeoutAbovePeriod = define("timeout-above-period", Info, "A probe's timeout is longer than its period")
	firstProbeDelayed  = define("first-probe-delayed", Warning, "A long period delays the first probe that can pass")
	unknownPortName    = define("unknown-port-name", Error,
		"A probe or hook names a port that its container does not declare")
	hostAsHeader = define("probe-host-as-header", Warning,
		"httpGet.host sends the request somewhere other than the pod")
	execNeedsShell     = define("exec-needs-shell", Error, "An exec command is written for a shell, and none runs it")
	heavyExecProbe     = define("heavy-exec-probe", Warning, "A probe starts an interpreter or JVM every few seconds")
	livenessDependency = define("liveness-checks-dependency", Warning,
		"A liveness probe seems to check another service")
	tcpProbeOnHTTP = define("tcp-probe-on-http", Warning, "TCP is the only check of an HTTP server")

	noPreStopDelay = define("no-prestop-delay", Warning,
		"Nothing holds the stop signal back until the endpoint is removed")
	preStopUsesGrace = define("prestop-uses-up-grace", Error, "The preStop hook leaves no time to shut down")
	shellAsPID1      = define("shell-as-pid-1", Warning, "A shell runs as PID 1 and does not pass the stop signal on")
	preStopNoWait    = define("prestop-does-not-wait", Warning,
		"The preStop hook asks for a graceful stop and does not wait for it")
	graceDelaysRepair = define("grace-delays-restart", Warning, "A long grace period also delays restarts by liveness")
	programNotInImage = define("program-not-in-image", Error, "A probe or hook runs a program that the image lacks")
	tcpSocketHook     = define("tcp-socket-hook", Error, "A tcpSocket hook is accepted and always fails")

	rolloutTakesAll       = define("rollout-takes-all", Warning, "maxUnavailable comes to every replica")
	recreateBehindService = define("recreate-behind-service", Warning,
		"The Recreate strategy leaves a Service with no pods")
	singleReplica    = define("single-replica", Warning, "A Service depends on one pod")
	deadlineTooShort = define("progress-deadline-too-short", Error,
		"The progress deadline is below the time allowed for start-up")
	mutableTag = define("mutable-image-tag", Warning,
		"An image's tag moves, so a rollback does not bring the old image back")
	replicasUnderScaler = define("replicas-under-autoscaler", Warning,
		"Each apply resets the count that an autoscaler chose")
	serviceSelectsNothing = define("service-selects-nothing", Warning, "A Service's selector matches no pods")
	servicePortUnmatched  = define("service-port-unmatched", Error,
		"A Service's target port matches no port of its pods")

	noBudget             = define("no-budget", Warning, "No PodDisruptionBudget covers a replicated workload")
	budgetBlocks         = define("budget-blocks-eviction", Error, "A budget never allows an eviction")
	budgetAllowsAll      = define("budget-allows-all", Warning, "A budget allows every pod to be evicted at once")
	budgetSelectsNothing = define("budget-selects-nothing", Warning, "A budget's selector matches no pods")
	budgetSelectsJob     = define("budget-selects-job", Warning, "A budget also matches the pods of a Job")
	budgetsOverlap       = define("budgets-overlap", Error, "Two budgets match one pod")
)
