package node_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/node"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// loseKeeper ends the node as a power failure does: the containers and the files in memory go with it.
func (h *harness) loseKeeper() {
	h.stop()
	for _, uid := range h.uids {
		h.check(nil, h.sim.RemoveSandbox(h.Context(), string(uid)))
	}
	h.check(nil, os.RemoveAll(filepath.Join(h.config.DataDir, "node", "memory")))
}

func (h *harness) checkpointPath(pod string) string {
	return filepath.Join(h.config.DataDir, "node", "memory", string(h.uids[pod]), "state.json")
}

func (h *harness) starts(pod string) int { return strings.Count(h.story(pod), "start") }

func TestTheRestartPolicyHoldsAcrossEveryKindOfStop(t *testing.T) {
	stops := map[string]func(*harness){
		"down": func(h *harness) {
			h.node.StopPods(h.Context())
			h.loseKeeper()
		},
		"down --now": func(h *harness) {
			ctx, cancel := context.WithCancel(h.Context())
			cancel()
			h.node.StopPods(ctx)
			h.loseKeeper()
		},
		"power failure": (*harness).loseKeeper,
		"restore": func(h *harness) {
			h.loseKeeper()
			h.config.DataDir = h.TempDir()
		},
	}
	type outcome struct {
		starts int
		phase  corev1.PodPhase
	}
	const (
		succeeds = `containers: [{name: app, command: [term=2s]}]`
		fails    = `containers: [{name: app, command: [term=2s, term-exit=1]}]`
		prepared = `initContainers: [{name: init, command: [after=1s]}], `
		slowInit = `initContainers: [{name: init, command: [term=2s]}], `
		sidecar  = `initContainers: [{name: side, restartPolicy: Always, command: [serve]}], `
		hooked   = `containers: [{name: app, command: [term-exit=1, term=1s],
			lifecycle: {postStart: {sleep: {seconds: 20}}}}]`
	)
	for name, tt := range map[string]struct {
		policy, spec     string
		graceful, abrupt outcome
	}{
		"Never, exit 0":         {"Never", succeeds, outcome{1, "Succeeded"}, outcome{1, "Failed"}},
		"Never, exit 1":         {"Never", fails, outcome{1, "Failed"}, outcome{1, "Failed"}},
		"Never, after init":     {"Never", prepared + succeeds, outcome{2, "Succeeded"}, outcome{2, "Failed"}},
		"Never, during init":    {"Never", slowInit + succeeds, outcome{1, "Failed"}, outcome{1, "Failed"}},
		"Never, with a sidecar": {"Never", sidecar + succeeds, outcome{2, "Succeeded"}, outcome{2, "Failed"}},
		"Never, in postStart":   {"Never", hooked, outcome{1, "Failed"}, outcome{1, "Failed"}},
		"OnFailure, exit 0":     {"OnFailure", prepared + succeeds, outcome{2, "Succeeded"}, outcome{4, "Running"}},
		"OnFailure, exit 1":     {"OnFailure", fails, outcome{2, "Running"}, outcome{2, "Running"}},
		"OnFailure, a sidecar":  {"OnFailure", sidecar + succeeds, outcome{2, "Succeeded"}, outcome{4, "Running"}},
		"Always, exit 0":        {"Always", succeeds, outcome{2, "Running"}, outcome{2, "Running"}},
	} {
		for how, stop := range stops {
			t.Run(name+"/"+how, func(t *testing.T) {
				simulate(t, func(h *harness) {
					h.create("p", "{restartPolicy: "+tt.policy+", "+tt.spec+"}")
					h.at(3)
					stop(h)
					h.start()
					h.at(60)
					want := tt.abrupt
					if how == "down" {
						want = tt.graceful
					}
					h.want(h.story("p"), outcome{h.starts("p"), h.pod("p").Status.Phase}, want)
				})
			})
		}
	}
}

func TestAnExitEarlyInAShutdownSurvivesAPowerFailure(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p", `{restartPolicy: OnFailure,
			containers: [{name: quick, command: [serve]}, {name: slow, command: [ignore-term]}]}`)
		h.at(1)
		go h.node.StopPods(h.Context())
		h.at(3)
		h.loseKeeper()
		h.start()
		h.at(10)
		h.want("status", summarize(h.pod("p")), "Running Completed ready#1")
	})
}

func TestAPodThatHadNotBegunStartsAfterAShutdown(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p", `{restartPolicy: Never,
			containers: [{name: app, command: [serve], envFrom: [{configMapRef: {name: late}}]}]}`)
		h.at(1)
		h.node.StopPods(h.Context())
		h.loseKeeper()
		h.check(h.reg.ConfigMaps.Create(&corev1.ConfigMap{ObjectMeta: named("late")}))
		h.start()
		h.at(2)
		h.want("status", summarize(h.pod("p")), "Running ready")
	})
}

// unwritablePods refuses every status.
type unwritablePods struct{ node.Writable[*corev1.Pod] }

func (unwritablePods) UpdateStatus(_, _ string, _ func(*corev1.Pod) error) (*corev1.Pod, error) {
	return nil, errors.New("the disk is away")
}

func TestAStartThatNoStatusRecordedIsNotRepeated(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p", `{restartPolicy: Never, containers: [{name: app, command: [serve]}]}`)
		h.at(1)
		h.want("before", summarize(h.pod("p")), "Pending")
		h.loseKeeper()
		h.config.Registry.Pods = h.reg.Pods
		h.start()
		h.at(5)
		h.want("starts", h.starts("p"), 1)
		h.want("after", summarize(h.pod("p")), "Failed ContainerStatusUnknown")
	}, func(h *harness) { h.config.Registry.Pods = unwritablePods{h.reg.Pods} })
}

func TestAnUnusableCheckpointNeverRunsAContainerTwiceAtOnce(t *testing.T) {
	for _, content := range []string{`{"version": 1, "sta`, `{"version": 2}`, `{"version": 1, "state": {}}`} {
		simulate(t, func(h *harness) {
			h.create("p", server)
			h.at(1)
			h.stop()
			h.check(nil, os.WriteFile(h.checkpointPath("p"), []byte(content), 0o600))
			h.start()
			h.at(5)
			h.want(content, h.story("p"), "0 start, 1 exit 137, 1 start")
			h.wantEvents(1, "saved state was lost")
		})
	}
}

func TestNoContainerStartsWhileItsStateCannotBeSaved(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p", server)
		h.at(1)
		obstacle := h.checkpointPath("p") + ".new"
		h.check(nil, os.Mkdir(obstacle, 0o700))
		h.sim.Crash(h.uids["p"], 1)
		h.at(10)
		h.want("starts while unsaved", h.starts("p"), 1)
		h.check(nil, os.Remove(obstacle))
		h.at(15)
		h.want("starts afterwards", h.starts("p"), 2)
	})
}

// The fixture was written by the first release, for a running pod with one container, and is never made again.
func TestACheckpointOfVersion1IsCarriedOn(t *testing.T) {
	fixture, err := os.ReadFile("testdata/checkpoint-1.json")
	testkit.Must(t, err)
	simulate(t, func(h *harness) {
		h.create("p", `containers: [{name: app, image: "busybox:1.35", command: [serve]}]`)
		h.at(1)
		h.stop()
		h.check(nil, os.WriteFile(h.checkpointPath("p"), fixture, 0o600))
		h.start()
		h.at(5)
		h.want("story", h.story("p"), "0 start")
		h.want("status", summarize(h.pod("p")), "Running ready")
		h.want("the fixture's runtime", h.pod("p").Status.ContainerStatuses[0].ContainerID[:6], "oci://")
	})
}

func TestAnExitThatNoStatusRecordedOutlivesTheKeeper(t *testing.T) {
	const (
		succeeds = `containers: [{name: app, command: [after=2s]}]`
		fails    = `containers: [{name: app, command: [after=2s, exit=3]}]`
		prepared = `initContainers: [{name: init, command: [after=1s]}], `
	)
	for spec, want := range map[string]string{
		"Never, " + succeeds:                               "1 Succeeded 0",
		"Never, " + fails:                                  "1 Failed 3",
		"Never, " + prepared + succeeds:                    "2 Succeeded 0",
		"Never, activeDeadlineSeconds: 6, " + succeeds:     "1 Succeeded 0",
		"OnFailure, " + succeeds:                           "1 Succeeded 0",
		"OnFailure, " + prepared + succeeds:                "2 Succeeded 0",
		"OnFailure, activeDeadlineSeconds: 6, " + succeeds: "1 Succeeded 0",
	} {
		for _, obstacle := range []string{"a disk that is full from the start", "a disk that fills", "no server"} {
			t.Run(spec+"/"+obstacle, func(t *testing.T) {
				disk := &fullDisk{}
				simulate(t, func(h *harness) {
					disk.full.Store(obstacle == "a disk that is full from the start")
					h.create("p", "{restartPolicy: "+spec+"}")
					h.at(1.5)
					disk.full.Store(true)
					if obstacle == "no server" {
						h.stop()
					}
					h.at(8)
					h.loseKeeper()
					disk.full.Store(false)
					h.start()
					h.at(30)
					status := h.pod("p").Status
					code := status.ContainerStatuses[0].State.Terminated.ExitCode
					h.want("starts, phase and code", fmt.Sprintf("%d %s %d", h.starts("p"), status.Phase, code), want)
				}, func(h *harness) {
					disk.Writable, h.config.Registry.Pods = h.config.Registry.Pods, disk
				})
			})
		}
	}
}
