package diagnose

import (
	"testing"
	"time"
)

func TestWhatHelmRestoresIsNotBlamedAfterItsRollback(t *testing.T) {
	began := time.Now()
	release := Release{Undone: began.Add(time.Minute), ByHelm: true, Changes: []Change{
		{Time: began, Name: "ConfigMap/settings", Outlasts: true, HelmRestores: true},
		{Time: began, Name: "the hook Job/migrate", Outlasts: true},
	}}
	if got := release.ChangesBefore(began.Add(time.Second)); got != "ConfigMap/settings, the hook Job/migrate" {
		t.Errorf("before the rollback: %s", got)
	}
	if got := release.ChangesBefore(release.Undone); got != "the hook Job/migrate" {
		t.Errorf("at the rollback: %s", got)
	}
}
