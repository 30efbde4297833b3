package columns

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestPodColumns_STATUS1_to_STATUS5(t *testing.T) {
	const (
		spec     = `spec: {initContainers: [{name: side, restartPolicy: Always}, {name: setup}], containers: [{name: a}, {name: b}]}`
		side     = `{name: side, started: true, ready: true, restartCount: 1, state: {running: {}}}`
		initDone = `initContainerStatuses: [` + side + `, {name: setup, restartCount: 4, state: {terminated: {exitCode: 0}}}]`
		runs     = `{ready: true, state: {running: {}}}`
		done     = `{state: {terminated: {reason: Completed}}}`
		deleted  = `metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}, `
	)
	for want, pod := range map[string]string{
		"[0/3 Pending 0]":          `status: {phase: Pending}`,
		"[0/3 SchedulingGated 0]":  `status: {phase: Pending, conditions: [{type: PodScheduled, reason: SchedulingGated}]}`,
		"[0/3 DeadlineExceeded 0]": `status: {phase: Failed, reason: DeadlineExceeded}`,
		"[1/3 Init:1/2 1]":         `status: {initContainerStatuses: [` + side + `, {name: setup, state: {running: {}}}]}`,
		"[1/3 Init:ExitCode:3 3]":  `status: {initContainerStatuses: [` + side + `, {name: setup, restartCount: 2, state: {terminated: {exitCode: 3}}}]}`,
		"[3/3 Running 1]":          `status: {phase: Running, ` + initDone + `, containerStatuses: [` + runs + `, ` + runs + `]}`,
		"[2/3 CrashLoopBackOff 1]": `status: {phase: Running, ` + initDone + `, containerStatuses: [` + runs + `, {state: {waiting: {reason: CrashLoopBackOff}}}]}`,
		"[2/3 NotReady 1]":         `status: {phase: Running, ` + initDone + `, containerStatuses: [` + done + `, ` + runs + `]}`,
		"[3/3 Terminating 1]":      deleted + `status: {phase: Running, ` + initDone + `, containerStatuses: [` + runs + `, ` + runs + `]}`,
		"[0/3 Completed 0]":        deleted + `status: {phase: Succeeded, containerStatuses: [` + done + `, ` + done + `]}`,
	} {
		var object corev1.Pod
		testkit.Must(t, yaml.UnmarshalStrict([]byte("{"+spec+", "+pod+"}"), &object))
		if got := fmt.Sprint(For(&object).Table([]kube.Object{&object}).Rows[0].Cells[1:4]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEveryKindFillsItsColumnsFromDefaultsAlone(t *testing.T) {
	for _, kind := range kube.Kinds() {
		object := kind.New()
		defaults.Apply(object)
		table := For(object).Table([]kube.Object{object})
		if columns := len(table.ColumnDefinitions); columns < 2 || len(table.Rows[0].Cells) != columns {
			t.Errorf("%s: %d columns, cells %v", kind.Kind, columns, table.Rows[0].Cells)
		}
	}
}
