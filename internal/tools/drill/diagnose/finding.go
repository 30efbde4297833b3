package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// ID names a cause. Programs rely on these, so none is ever renamed.
type ID string

// The causes that drill reports. Package cause describes each.
var (
	NotReadyWhenRouted  = ID(cause.NotReadyWhenRouted.Drill)
	StoppedWhileRouted  = ID(cause.StoppedWhileRouted.Drill)
	CutInFlight         = ID(cause.CutInFlight.Drill)
	KeepAliveClosed     = ID(cause.KeepAliveClosed.Drill)
	SignalIgnored       = ID(cause.SignalIgnored.Drill)
	GraceTooShort       = ID(cause.GraceTooShort.Drill)
	PreStopFailed       = ID(cause.PreStopFailed.Drill)
	NoReadyPods         = ID(cause.NoReadyPods.Drill)
	EvictionBlocked     = ID(cause.BudgetBlocksEviction.Drill)
	LivenessCascade     = ID(cause.LivenessCascade.Drill)
	LivenessTooTight    = ID(cause.LivenessTooTight.Drill)
	HangUnnoticed       = ID(cause.HangUnnoticed.Drill)
	KilledDuringStartup = ID(cause.KilledDuringStartup.Drill)
	ProbeWrongProtocol  = ID(cause.ProbeWrongProtocol.Drill)
	GRPCNeverConnected  = ID(cause.GRPCNeverConnected.Drill)
	UncleanExit         = ID(cause.UncleanExit.Drill)
	Crashed             = ID(cause.Crash.Drill)
	NeverReady          = ID(cause.NeverReady.Drill)
	Unexplained         = ID(cause.Unexplained.Drill)
	SignalNotForwarded  = ID(cause.SignalNotForwarded.Drill)
	ChildKilled         = ID(cause.ChildKilled.Drill)
	ServiceMismatch     = ID(cause.ServiceMismatch.Drill)
	SiblingExitedFirst  = ID(cause.SiblingExitedFirst.Drill)
	CapacityLost        = ID(cause.CapacityLost.Drill)
	OldVersionBroken    = ID(cause.OldVersionBroken.Drill)
	NewVersionBroken    = ID(cause.NewVersionBroken.Drill)
	RollbackBroken      = ID(cause.RollbackBroken.Drill)
	LatencyTooHigh      = ID(cause.LatencyTooHigh.Drill)
	VolumeBlocksRollout = ID(cause.VolumeBlocksRollout.Drill)
	IdleTimeoutTooShort = ID(cause.IdleTimeoutTooShort.Drill)
	RoutedTooLate       = ID(cause.RoutedTooLate.Drill)
	PathCheckFails      = ID(cause.PathCheckFails.Drill)
	WorkDropped         = ID(cause.WorkDropped.Drill)
	WorkRepeated        = ID(cause.WorkRepeated.Drill)
)

// injected marks losses that the drill's own fault causes, which are no finding.
const injected ID = ""

// Severity says whether a finding fails its scenario.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one cause, with its evidence.
type Finding struct {
	ID       ID       `json:"id"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy"`
	// Lost counts the requests put down to this cause. No request is counted twice.
	Lost      int      `json:"lost"`
	Pods      []string `json:"pods,omitempty"`
	Container string   `json:"container,omitempty"`
	// ServingContainer is the one that failed requests after Container had exited.
	ServingContainer string `json:"servingContainer,omitempty"`
	// Inferred is set if losses were put down to this cause by their timing, because their pod is unknown.
	Inferred bool `json:"inferred,omitempty"`
	// Command is that of the child that was killed with PID 1, with Secrets masked.
	Command []string `json:"command,omitempty"`
	// Jobs are the ids of the first jobs that were lost, or done twice.
	Jobs []string `json:"jobs,omitempty"`
	// NeedsGrace is a grace period in which the worker could have finished its job, if it had too little.
	NeedsGrace time.Duration `json:"-"`
	// Template is where a Helm chart defines the target: a file, with a line if that is known.
	Template string `json:"template,omitempty"`
	// Evidence is the timeline of the pod that Message names, which is the first of Pods.
	Evidence []timeline.Record `json:"evidence,omitempty"`
	// EarlyLoss is how a pod that was ready too soon failed drill's own request, where the path hid that.
	EarlyLoss *load.Loss `json:"-"`

	instances []*instance // the gravest first
}

func (f Finding) has(holds func(*instance) bool) bool { return slices.ContainsFunc(f.instances, holds) }
