package scenario

import "fmt"

// doubtIfCrowdedOut keeps the room that drill's own pod takes from being held against the workload.
// With all its pods ready, a workload that has not settled waits for one that could not be created.
func (s *scenarioRun) doubtIfCrowdedOut() error {
	if s.CrowdedQuota == "" || len(s.readyPods()) < len(s.live()) {
		return nil
	}
	return inconclusive(fmt.Sprintf("beside drill's load pod, %s has no room for one more pod of %s (%s); "+
		"raise the quota, or send the load to --url", s.CrowdedQuota, s.Target.Ref, s.seen.Unsettled))
}
