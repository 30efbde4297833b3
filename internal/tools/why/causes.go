package why

// Cause is the stable id of a kind of finding. docs/why.md describes each.
type Cause string

// Before a container runs.
const (
	Unschedulable    Cause = "unschedulable"
	ImageUnavailable Cause = "image-unavailable"
	ConfigMissing    Cause = "config-missing"
	VolumeNotMounted Cause = "volume-not-mounted"
	CannotStart      Cause = "cannot-start"
	PostStartRunning Cause = "poststart-running"
	InitRunning      Cause = "init-running"
	Creating         Cause = "creating"
)

// Why a container ended.
const (
	Crash               Cause = "crash"
	OOMKill             Cause = "oom-kill"
	ExitsWhenDone       Cause = "exits-when-done"
	Killed              Cause = "killed"
	PostStartFailed     Cause = "poststart-failed"
	KilledDuringStartup Cause = "killed-during-startup"
	LivenessKill        Cause = "liveness-kill"
	LivenessTimeout     Cause = "liveness-timeout"
	LivenessCascade     Cause = "liveness-cascade"
	PodFailed           Cause = "pod-failed"
)

// What the probes of a running container say.
const (
	Starting         Cause = "starting"
	AwaitingProbe    Cause = "awaiting-probe"
	ReadinessFailing Cause = "readiness-failing"
	ReadinessCascade Cause = "readiness-cascade"
	LivenessFailing  Cause = "liveness-failing"
	UnknownPortName  Cause = "unknown-port-name"
	ProbeCannotRun   Cause = "probe-cannot-run"
	ProbeStalled     Cause = "probe-stalled"
	ProbeRedirected  Cause = "probe-redirected"
	ReadinessGate    Cause = "readiness-gate"
	NodeLost         Cause = "node-lost"
)

// How a pod stops.
const (
	PreStopRunning     Cause = "prestop-running"
	PreStopFailed      Cause = "prestop-failed"
	PreStopOverran     Cause = "prestop-overran"
	SignalHeld         Cause = "signal-held"
	ShellAsPID1        Cause = "shell-as-pid-1"
	GraceTooShort      Cause = "grace-too-short"
	OutlivesSignal     Cause = "outlives-signal"
	StoppedWhileRouted Cause = "stopped-while-routed"
	Finalizers         Cause = "finalizers"
)

// Workloads, Services and budgets.
const (
	RolloutStuck      Cause = "rollout-stuck"
	RolloutWaiting    Cause = "rollout-waiting"
	RolloutTookAll    Cause = "rollout-took-all"
	RolloutPaused     Cause = "rollout-paused"
	StalePod          Cause = "stale-pod"
	PodsRefused       Cause = "pods-refused"
	JobFailed         Cause = "job-failed"
	SelectsNothing    Cause = "selects-nothing"
	ScaledToZero      Cause = "scaled-to-zero"
	UnknownTargetPort Cause = "unknown-target-port"
	NoReadyPods       Cause = "no-ready-pods"
	BudgetTooStrict   Cause = "budget-too-strict"
	BudgetSpent       Cause = "budget-spent"
	BudgetsOverlap    Cause = "budgets-overlap"
	BudgetCannotCount Cause = "budget-cannot-count"
)
