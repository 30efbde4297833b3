package node_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node"
)

const server = `containers: [{name: app, command: [serve, log=hello]}]`

func TestAStartTakesTwoStatusWritesAndLeavesNothingBehind(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p", server)
		h.at(5)
		h.want("writes, with the creation", h.writes, 3)
		var kinds []corev1.PodConditionType
		for _, c := range h.pod("p").Status.Conditions {
			kinds = append(kinds, c.Type)
		}
		h.want("POD-4", kinds, "[PodReadyToStartContainers Initialized Ready ContainersReady PodScheduled]")
		h.wantEvents(1, "spec.containers{app} Normal Created: Created container: app") // EVENT-1

		h.delete("p", nil)
		h.at(6)
		sandboxes, _ := h.sim.Sandboxes(h.Context())
		h.want("sandboxes", len(sandboxes), 0)
		h.want("files", h.leftoverFiles(), []string{})
		var records []timeline.Kind
		for _, r := range h.records {
			records = append(records, r.Kind)
		}
		h.want("timeline", records,
			"[pod-created container-started pod-ready pod-deleted container-stopping signal-sent container-exited "+
				"pod-finished pod-unready]")
	})
}

func TestReadinessGates(t *testing.T) { // POD-7
	simulate(t, func(h *harness) {
		h.create("p",
			`{readinessGates: [{conditionType: example.com/ok}], containers: [{name: app, command: [serve]}]}`)
		h.at(1)
		h.want("Ready", h.condition("p", corev1.PodReady),
			`False ReadinessGatesNotReady corresponding condition of pod readiness gate "example.com/ok" does not exist.`)
		h.check(h.reg.Pods.UpdateStatus(namespace, "p", func(p *corev1.Pod) error {
			p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{
				Type: "example.com/ok", Status: corev1.ConditionTrue,
			})
			return nil
		}))
		h.at(2)
		h.want("Ready", h.condition("p", corev1.PodReady), "True")
	})
}

func TestACrashKeepsReadiness(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p",
			`containers: [{name: app, command: [serve], startupProbe: {exec: {command: [startup]}, periodSeconds: 1},
			readinessProbe: {exec: {command: [quiet]}}}]`)
		h.at(3)
		writes := h.writes
		h.crash()
		h.at(30)
		h.want("writes", h.writes, writes)
		h.want("story", h.story("p"), "0 start, 1 exec startup")
		h.want("Ready", h.condition("p", corev1.PodReady), "True")
	})
}

func TestWhatHappensWhileTheServerIsDownIsCaughtUpWith(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("exits", `{restartPolicy: Never, containers: [{name: app, command: [exit=9, after=2s, message=bye]}]}`)
		h.create("removed", server)
		h.at(1)
		h.stop()
		h.delete("removed", new(int64(0)))
		h.at(5)
		h.start()
		exit := h.pod("exits").Status.ContainerStatuses[0].State.Terminated
		h.want("exit", fmt.Sprint(exit.ExitCode, h.second(exit.FinishedAt.Time), exit.Message), "9 2bye")
		h.want("containers of the removed pod", len(h.sim.Running(h.uids["removed"])), 0)
	})
}

func TestPodsRunAgainAfterAShutdown(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p",
			`{initContainers: [{name: init, command: [after=1s]}], containers: [{name: app, command: [term=2s]}]}`)
		h.create("done", `{restartPolicy: Never, containers: [{name: app, command: [after=1s]}]}`)
		h.at(3)
		h.node.StopPods(h.Context())
		h.want("stopped at", h.second(time.Now()), 5)
		h.want("status", summarize(h.pod("p")), "Running PodInitializing PodInitializing")

		h.stop()
		h.config.DataDir = h.TempDir() // the checkpoints go with the keeper
		h.start()
		h.at(8)
		h.want("story", h.story("p"),
			"0 init start, 1 init exit 0, 1 start, 3 TERM, 5 exit 0, 5 init start, 6 init exit 0, 6 start")
		h.want("status", summarize(h.pod("p")), "Running Completed#1 ready#1")
		h.want("a finished pod", h.story("done"), "0 start, 1 exit 0")
	})
}

func TestCancellingAShutdownKillsAtOnce(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p", `containers: [{name: app, command: [ignore-term]}]`)
		h.at(1)
		ctx, cancel := context.WithTimeout(h.Context(), 2*time.Second)
		defer cancel()
		h.node.StopPods(ctx)
		h.crash() // the next server is not shutting down
		h.at(5)
		h.want("story", h.story("p"), "0 start, 1 TERM, 3 KILL, 3 exit 137, 3 start")
	})
}

func TestAFailedNodeKillsAndFallsSilent(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("stays", server)
		h.create("deleted", server)
		h.create("once", `{restartPolicy: Never, containers: [{name: app, command: [serve]}]}`)
		h.at(1)
		h.setNodeFailed("true")
		h.at(2)
		h.delete("deleted", nil)
		h.crash()
		h.at(60)
		h.want("while failed", h.history("deleted"), "Pending ContainerCreating, Running ready")
		h.setNodeFailed("false")
		h.at(61)
		h.want("story", h.story("stays"), "0 start, 1 exit 137, 60 start")
		h.want("deleted", h.history("deleted"), started+"Failed ContainerStatusUnknown, gone")
		h.want("under Never", summarize(h.pod("once")), "Failed ContainerStatusUnknown")
	})
}

func TestNodesOfALargerClusterAreRetired(t *testing.T) {
	simulate(t, func(h *harness) {
		h.want("nodes", len(h.reg.Nodes.List("")), 3)
		h.create("p", server, func(p *corev1.Pod) { p.Spec.NodeName = "node-3" })
		h.at(1)
		h.config.Nodes = 2
		h.crash()
		h.want("nodes", len(h.reg.Nodes.List("")), 2)
		h.want("its pod", h.history("p"), started+"gone")
	}, func(h *harness) { h.config.Nodes = 3 })
}

func TestSafeTraffic(t *testing.T) {
	const hooked = `{name: app, command: [serve], ports: [{containerPort: 80}], lifecycle: {preStop: {sleep: {seconds: 2}}}}`
	for name, tt := range map[string]struct {
		containers   string
		drain        time.Duration
		deleted      bool
		calls, story string
	}{
		"the signal waits for the hook, then the drain": {
			hooked, 3 * time.Second, true, "1 withdraw, 3 drain", "0 start, 6 TERM, 6 exit 0",
		},
		"a drain gets half the grace period": {
			`{name: app, command: [ignore-term]}`, time.Hour, true,
			"1 withdraw, 1 drain", "0 start, 6 TERM, 11 KILL, 11 exit 137",
		},
		"a helper does not take the route during the server's hook": {
			hooked + `, {name: helper, command: [serve]}`, 0, true, "1 withdraw, 3 drain",
			"0 start, 0 helper start, 1 helper TERM, 1 helper exit 0, 3 TERM, 3 exit 0",
		},
		"a restart takes the route and gives it back": {
			`{name: app, command: [serve], livenessProbe: {exec: {command: [quiet, exit=1]}, periodSeconds: 8, failureThreshold: 1}}`,
			time.Second, false, "8 withdraw, 8 drain, 9 restore", "0 start, 9 TERM, 9 exit 0, 9 start",
		},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := &traffic{drain: tt.drain}
			simulate(t, func(h *harness) {
				h.create("p", `{terminationGracePeriodSeconds: 10, containers: [`+tt.containers+`]}`)
				if h.at(1); tt.deleted {
					h.delete("p", nil)
				}
				h.at(15)
				h.want("calls", strings.Join(proxy.calls, ", "), tt.calls)
				h.want("story", h.story("p"), tt.story)
			}, func(h *harness) { proxy.harness, h.config.Traffic = h, proxy })
		})
	}
}

func TestRestartGuard(t *testing.T) {
	// Each replica fails from the start, gets its verdict at 3 s and takes 2 s to stop.
	for name, tt := range map[string]struct {
		guarded        string
		failing        int
		at4, at9, at30 int // the pods that have been stopped by then
	}{
		"all restart together without it":                           {"false", 3, 3, 3, 3},
		"a lone failure restarts as usual":                          {"true", 1, 1, 1, 1},
		"a shared failure goes one at a time, and each gets a turn": {"true", 3, 1, 2, 3},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(h *harness) {
				h.createReplicas(tt.guarded, tt.failing)
				for _, step := range [][2]int{{4, tt.at4}, {9, tt.at9}, {30, tt.at30}} {
					h.at(float64(step[0]) + 0.5)
					h.want(fmt.Sprint("stopped by ", step[0]), h.stoppedReplicas(), step[1])
				}
				explained := h.countEvents("RestartGuard: 3 of the 3 replicas of ReplicaSet web are failing") > 0
				h.want("explained", explained, tt.guarded == "true" && tt.failing == 3)
			})
		})
	}
	t.Run("those who waited are spared when the cause goes", func(t *testing.T) {
		simulate(t, func(h *harness) {
			h.createReplicas("true", 3)
			h.at(4.5)
			for _, uid := range h.uids {
				h.sim.SetFailing(uid, "quiet", false)
			}
			h.at(60)
			h.want("stopped", h.stoppedReplicas(), 1)
		})
	})
}

func (h *harness) createReplicas(guarded string, failing int) {
	for i := range 3 {
		name := fmt.Sprint("web-", i)
		h.create(name,
			`containers: [{name: app, command: [term=2s], livenessProbe: {exec: {command: [quiet]}, periodSeconds: 1}}]`, func(
				p *corev1.Pod,
			) {
				p.Annotations = map[string]string{node.GuardAnnotation: guarded}
				p.OwnerReferences = []metav1.OwnerReference{
					{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "1", Controller: new(true)},
				}
			})
		h.sim.SetFailing(h.uids[name], "quiet", i < failing)
		time.Sleep(time.Millisecond)
	}
}

func (h *harness) stoppedReplicas() (count int) {
	for name := range h.uids {
		if strings.Contains(h.story(name), "TERM") {
			count++
		}
	}
	return count
}

func TestFaultsAndMetrics(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p", `{terminationGracePeriodSeconds: 2, containers: [{name: app, command: [cpu=800m],
			livenessProbe: {exec: {command: [quiet]}, periodSeconds: 5, failureThreshold: 1}}]}`,
			func(p *corev1.Pod) { p.Annotations = map[string]string{kube.ThrottleAnnotation: "300"} })
		h.at(1)
		usage, _ := h.node.Usage(h.pod("p"))
		h.want("throttled CPU", usage.Containers[0].Usage.Cpu(), "300m")
		total, _ := h.node.NodeUsage("node-1")
		h.want("the node's memory", total.Usage.Memory(), "1Mi")

		h.check(nil, h.node.SetFaults(h.Context(), h.pod("p"), timeline.Faults{Frozen: true}))
		h.at(12)
		h.want("a frozen container is replaced by one that runs", h.story("p"),
			"0 start, 6 TERM, 8 KILL, 8 exit 137, 8 start")
		h.want("restarts", h.counter("evenkeel_container_restarts_total", "liveness"), 1)
		h.want("failures", h.counter("prober_probe_total", "failed"), 1)
		h.want("passes", h.counter("prober_probe_total", "successful"), 1)
		h.delete("p", nil)
		h.at(20)
		h.want("passes, once the pod is gone", h.counter("prober_probe_total", "successful"), 0)
	})
}

// counter sums the series of a metric that have a label of that value.
func (h *harness) counter(name, value string) (sum float64) {
	families, err := h.metrics.Gather()
	h.check(nil, err)
	for _, family := range families {
		for _, metric := range family.Metric {
			for _, label := range metric.Label {
				if family.GetName() == name && label.GetValue() == value {
					sum += metric.Counter.GetValue()
				}
			}
		}
	}
	return sum
}

func TestLogsFollowTheStatus(t *testing.T) {
	simulate(t, func(h *harness) {
		read := func(previous bool) string {
			stream, err := h.node.Logs(h.Context(), h.pod("p"), &corev1.PodLogOptions{
				Container: "app", Previous: previous,
			})
			if err != nil {
				return err.Error()
			}
			text, _ := io.ReadAll(stream)
			return string(text)
		}
		h.create("p",
			`containers: [{name: app, command: [log=run, exit=1, after=2s], terminationMessagePolicy: FallbackToLogsOnError}]`)
		h.want("before the start", read(false), `container "app" in pod "p" is waiting to start: ContainerCreating`)
		h.at(1)
		h.want("first run", read(false)+read(true),
			"run 0\n"+`previous terminated container "app" in pod "p" not found`)
		h.at(3)
		h.want("second run", read(false)+read(true), "run 1\nrun 0\n")
		h.want("EXIT-2", h.pod("p").Status.ContainerStatuses[0].LastTerminationState.Terminated.Message, "run 0\n")
		h.at(8)
		h.want("in back-off", read(false)+read(true), "run 1\nrun 1\n")
		h.at(100)
		containers, _ := h.sim.Containers(h.Context())
		h.want("instances kept", len(containers), 2)
	})
}
