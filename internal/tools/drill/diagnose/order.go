package diagnose

import (
	"cmp"
	"slices"
	"time"
)

// roots are the causes that can bring others about, with those that lead to later ones first.
var roots = []ID{
	ServiceMismatch, VolumeBlocksRollout, OldVersionBroken, NewVersionBroken, RollbackBroken, PreStopFailed,
	SignalNotForwarded, ChildKilled, SiblingExitedFirst, LivenessCascade, LivenessTooTight, KilledDuringStartup,
	ProbeWrongProtocol, GRPCNeverConnected, Crashed, PathCheckFails,
}

// sortByRoot puts errors first, and among them a cause ahead of what follows from it.
func sortByRoot(findings []Finding) {
	var firstRestart time.Time
	for _, f := range findings {
		for _, in := range f.instances {
			earlier := firstRestart.IsZero() || in.began.Before(firstRestart)
			if in.restart && earlier {
				firstRestart = in.began
			}
		}
	}
	stalled := func(f Finding) bool { return f.ID == NeverReady }
	// No preStop sleep helps while the Service is empty, whichever of the two lost more.
	emptied := slices.ContainsFunc(findings, func(f Finding) bool { return f.ID == NoReadyPods && f.Lost > 0 })
	rank := func(f Finding) int {
		// Overload makes probes fail, and restarts take capacity, so the earlier of the two is the root.
		overloadCameFirst := f.ID == CapacityLost &&
			f.has(func(in *instance) bool { return in.began.Before(firstRestart) })
		follows := f.has(func(in *instance) bool { return in.followsFrom != nil && in.followsFrom.reported() })
		switch at := slices.Index(roots, f.ID); {
		case f.ID == RollbackBroken && slices.ContainsFunc(findings, stalled):
			return 2*len(roots) + 2 // what broke the rollout comes before what broke its undo
		case at >= 0:
			return 2 * at
		case overloadCameFirst:
			return 2*slices.Index(roots, LivenessCascade) - 1
		case f.ID == Unexplained:
			return 2*len(roots) + 2
		case f.ID == NeverReady, follows, f.ID == StoppedWhileRouted && emptied:
			return 2*len(roots) + 1
		default:
			return 2 * len(roots)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		// "error" sorts before "warning".
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), rank(a)-rank(b), b.Lost-a.Lost)
	})
}
