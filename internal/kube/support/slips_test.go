package support

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestASwitchThatIsNotOnAsWrittenWarns(t *testing.T) {
	for entry, want := range map[string]int{
		"evenkeel/rollback-on-failure=true": 0, "evenkeel/rollback-on-failure=false": 0, "other.test/rollback=true": 0,
		"evenkeel/rollback-on-failure=True": 1, "evenkeel/rollback-on-fail=true": 1, "evenkeel/restart_guard=true": 1,
		"evenkeel.io/rollback-on-failure=true": 1, "evenkel/rollback-on-failure=true": 1, "evenkeel/canary=x": 0,
	} {
		if got := switchWarnings(&appsv1.Deployment{ObjectMeta: annotated(entry)}); len(got) != want {
			t.Errorf("%s gives %q", entry, got)
		}
	}
	on := map[string]string{rollbackSwitch: "true"}
	misplaced := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Labels: on}}
	misplaced.Spec.Template.Annotations = on
	if got := switchWarnings(misplaced); len(got) != 2 {
		t.Errorf("as a label and on the template it gives %q", got)
	}
}
