package routes

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func at(seconds int) time.Time { return time.Date(2030, 1, 1, 0, 0, seconds, 0, time.UTC) }

func readyPod(name string, gates ...corev1.PodConditionType) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	pod.Status.PodIP = "10.244.0.2"
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
	for _, gate := range gates {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
	}
	return pod
}

func deletedPod(name string) *corev1.Pod {
	pod := readyPod(name)
	pod.DeletionTimestamp = &metav1.Time{}
	return pod
}

// slowTable has the pod "old" in service, and adds a pod after 180 s and drops one after 120 s.
func slowTable(fallsBack bool) *table {
	t := &table{
		path: trafficpath.Path{
			DropLag: 120 * time.Second, AddLag: 180 * time.Second, FallsBack: fallsBack,
			Gate: trafficpath.Gate{Condition: "vendor/ready"},
		},
		service: &corev1.Service{}, address: func(pod *corev1.Pod) string { return pod.Status.PodIP },
	}
	t.saw(readyPod("old"), false, at(0))
	t.update(at(0))
	t.lagging = true
	return t
}

func wantRoutes(t *testing.T, routes *table, second int, want string) {
	t.Helper()
	var names []string
	for _, backend := range routes.update(at(second)) {
		if backend.Silent {
			backend.Pod += "(silent)"
		}
		names = append(names, backend.Pod)
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("at %d s the routes are %q, want %q", second, got, want)
	}
}

func TestPodsAreAddedAndDroppedLate(t *testing.T) {
	routes := slowTable(false)
	routes.saw(readyPod("new"), false, at(1))
	routes.saw(deletedPod("old"), false, at(1))
	wantRoutes(t, routes, 1, "old")
	routes.saw(deletedPod("old"), true, at(2))
	wantRoutes(t, routes, 120, "old(silent)")
	wantRoutes(t, routes, 121, "")
	wantRoutes(t, routes, 181, "new")
	if next := routes.next(at(181)); !next.IsZero() {
		t.Errorf("a change is still due at %v", next)
	}
}

func TestSkipKeepsTheOrderAndTheDistances(t *testing.T) {
	routes := slowTable(false)
	routes.saw(readyPod("new"), false, at(1))
	routes.saw(deletedPod("old"), false, at(1))
	routes.update(at(1))
	routes.skip(115 * time.Second)
	wantRoutes(t, routes, 5, "old")
	wantRoutes(t, routes, 6, "")
	if next := routes.next(at(6)); !next.Equal(at(66)) {
		t.Errorf("the new pod is due at %v, want a minute after the old one left", next)
	}
}

func TestOnlyAPathThatFallsBackKeepsTheLastPod(t *testing.T) {
	for fallsBack, want := range map[bool]string{true: "old", false: ""} {
		routes := slowTable(fallsBack)
		routes.saw(deletedPod("old"), false, at(1))
		routes.update(at(1))
		wantRoutes(t, routes, 500, want)
	}
}

func TestTheGateOpensWhenThePodIsAddedAndOtherGatesKeepItOut(t *testing.T) {
	routes := slowTable(false)
	routes.saw(readyPod("gated", "vendor/ready"), false, at(0))
	routes.saw(readyPod("held", "vendor/ready", "someone/else"), false, at(0))
	wantRoutes(t, routes, 0, "old")
	if open := routes.gatesToOpen(); len(open) > 0 {
		t.Errorf("the gate of %s opens before it gets traffic", open[0].Name)
	}
	wantRoutes(t, routes, 180, "old gated")
	if open := routes.gatesToOpen(); len(open) != 1 || open[0].Name != "gated" {
		t.Errorf("%d gates are to be opened, want only that of the pod that was added", len(open))
	}
}
