package diagnose

import "testing"

func TestAnEmptyServiceLeadsAStaleRoute(t *testing.T) {
	for lostToEmptyService, want := range map[int]ID{0: StoppedWhileRouted, 1: NoReadyPods, 500: NoReadyPods} {
		findings := []Finding{
			{ID: StoppedWhileRouted, Severity: Error, Lost: 100},
			{ID: NoReadyPods, Severity: Error, Lost: lostToEmptyService},
		}
		if sortByRoot(findings); findings[0].ID != want {
			t.Errorf("with %d lost to the empty Service, %s leads and not %s", lostToEmptyService, findings[0].ID, want)
		}
	}
}
