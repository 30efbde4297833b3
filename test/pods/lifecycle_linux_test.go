package pods_test

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// hold keeps a deleted pod's object, and with it the final status.
func (s site) hold(name string) {
	body := []byte(`{"metadata": {"finalizers": ["example.com/hold"]}}`)
	s.must(s.cluster.Client.CoreV1().Pods(s.namespace).Patch(s.Context(),
		name, types.MergePatchType, body, metav1.PatchOptions{}))
}

func TestTheStopSignalGoesToPIDOne(t *testing.T) { // TERM-2, TERM-3, POD-3
	onBothRuntimes(t, func(s site) {
		pods := map[string]struct{ settings, script, end string }{
			"handler": {
				"terminationGracePeriodSeconds: 600",
				"trap 'exit 0' TERM; echo up; sleep 3600 & wait", "Succeeded Completed:0",
			},
			"no-handler": {"terminationGracePeriodSeconds: 1", "echo up; exec sleep 3600", "Failed Error:137"},
			"shared": {
				"terminationGracePeriodSeconds: 600, shareProcessNamespace: true",
				"echo up; exec sleep 3600", "Failed Error:143",
			},
		}
		for name, p := range pods {
			s.create(name, `{`+p.settings+`, containers: [{name: app}]}`, p.script)
		}
		for name := range pods {
			s.awaitLog(name, "^up")
			s.hold(name)
			s.delete(name)
		}
		for name, p := range pods {
			s.awaitStatus(name, p.end)
		}
	})
}

func TestHooksAndSidecarsRunInOrder(t *testing.T) { // INIT-1, INIT-2, HOOK-1, HOOK-3, TERM-4
	onBothRuntimes(t, func(s site) {
		const mount = `volumeMounts: [{name: v, mountPath: /v}]`
		s.create("p", `{terminationGracePeriodSeconds: 600, volumes: [{name: v}], initContainers: [
			{name: side, restartPolicy: Always, `+mount+`, lifecycle: {postStart: {exec: {command: [busybox, sh, -c, "echo postStart >>/v/log"]}}}},
			{name: init, `+mount+`}],
			containers: [{name: app, `+mount+`, lifecycle: {preStop: {exec: {command: [busybox, sh, -c, "echo preStop >>/v/log"]}}}}]}`,
			`trap 'cat /v/log >/dev/termination-log; exit 1' TERM; touch /v/side; sleep 3600 & wait`,
			`echo init >>/v/log; until [ -e /v/side ]; do sleep 0.05; done`,
			`trap 'echo TERM >>/v/log; exit 0' TERM; echo up; sleep 3600 & wait`)
		s.awaitLog("p", "^up")
		s.hold("p")
		s.delete("p")
		s.awaitStatus("p", "^Succeeded Error:1:postStart\ninit\npreStop\nTERM\n Completed:0: Completed:0:$")
	})
}

func TestProbesReachTheContainer(t *testing.T) { // HTTP-1, TCP-1, EXEC-1, PROBE-8, RESTART-1
	onBothRuntimes(t, func(s site) {
		s.create("p", `containers: [{name: app, ports: [{name: web, containerPort: 8080}],
			startupProbe: {tcpSocket: {port: web}, periodSeconds: 1, failureThreshold: 90},
			readinessProbe: {httpGet: {port: web, path: /ready}, periodSeconds: 1, failureThreshold: 1},
			livenessProbe: {exec: {command: [busybox, test, "!", -e, /tmp/stuck]}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 1}}]`,
			`mkdir /tmp/www; touch /tmp/www/ready; busybox httpd -p 8080 -h /tmp/www; `+idle)
		s.awaitStatus("p", "ready=true restarts=0")
		ip := s.pod("p").Status.PodIP
		s.exec("p", "rm /tmp/www/ready")
		s.awaitStatus("p", "ready=false restarts=0")
		s.awaitEvent("p", "Unhealthy: Readiness probe failed: HTTP probe failed with statuscode: 404")

		// The restart may cut this command short.
		_ = s.cluster.Command("kubectl", "-n", s.namespace, "exec", "p", "--", "busybox", "touch", "/tmp/stuck").Run()
		s.awaitStatus("p", "ready=true restarts=1") // so the root filesystem is a fresh one
		if after := s.pod("p").Status.PodIP; after != ip {
			s.Errorf("the address changed from %s to %s", ip, after)
		}
	})
}

func TestATimedOutProbeLeavesNoProcess(t *testing.T) { // EXEC-1
	onBothRuntimes(t, func(s site) {
		s.create("p", `containers: [{name: app, readinessProbe: {periodSeconds: 1,
			exec: {command: [busybox, sh, -c, "[ -e /tmp/calm ] || { sleep 4321 & touch /tmp/forked; wait; }; [ -e /tmp/forked ]"]}}}]`,
			`until [ -e /tmp/forked ]; do sleep 0.05; done; touch /tmp/calm; exec sleep 3600`)
		s.awaitEvent("p", "Readiness probe failed: command timed out")
		s.await("the probe's child to be gone", "^0\n$", func() string {
			return s.exec("p", `busybox ps -o stat,args | busybox grep -c -e '^Z' -e 'sleep 432[1]$'; true`)
		})
	})
}

func TestAMissingProgramIsExplained(t *testing.T) { // EXIT-1, PROBE-11, HOOK-3
	onBothRuntimes(t, func(s site) {
		s.create("main", `{restartPolicy: Never, containers: [{name: app, command: [no-such-program]}]}`)
		s.create("probe", `containers: [{name: app, lifecycle: {preStop: {exec: {command: [/bin/absent]}}},
			livenessProbe: {exec: {command: [no-such-program]}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 1}}]`, idle)
		s.awaitStatus("main", `^Failed StartError:128:.*exec: "no-such-program": executable file not found in \$PATH`)
		s.awaitEvent("probe", `ProbeCannotRun: Liveness probe cannot run, .* no program "no-such-program"`)
		s.awaitEvent("probe", `Unhealthy: Liveness probe errored and resulted in unknown state`)
		s.awaitStatus("probe", "ready=true restarts=0")
		s.delete("probe")
		s.awaitEvent("probe", "FailedPreStopHook: PreStopHook failed\n")
	})
}

func TestBadImagesHarmNoOtherPod(t *testing.T) { // IMAGE-2
	t.Parallel()
	s := imageSite(t)
	s.create("invalid", `containers: [{name: app, image: "Not/A:Name:1"}]`)
	s.create("absent", `containers: [{name: app, image: "absent:1", imagePullPolicy: Never}]`)
	s.create("good", `containers: [{name: app}]`, idle)
	s.awaitStatus("invalid", "^Pending InvalidImageName:.*Not/A:Name:1")
	s.awaitStatus("absent",
		`^Pending ErrImageNeverPull:Container image "absent:1" is not present with pull policy of Never`)
	s.awaitStatus("good", "ready=true")
	if id := s.pod("good").Status.ContainerStatuses[0].ImageID; !strings.Contains(id, "@sha256:") {
		t.Errorf("imageID %q has no digest", id)
	}
}

func TestAHookSurvivesTheServer(t *testing.T) { // HOOK-3, TERM-2
	t.Parallel()
	s := newSite(t, testenv.Start(t, "--runtime", "process"), "process")
	s.create("p", `{terminationGracePeriodSeconds: 600, containers: [{name: app, lifecycle: {preStop: {exec: {command:
		[busybox, sh, -c, "echo began >>/tmp/log; until [ -e /tmp/go ]; do sleep 0.05; done; echo ended >>/tmp/log"]}}}}]}`,
		`trap 'cat /tmp/log >/dev/termination-log; exit 0' TERM; until [ -e /tmp/log ]; do echo up; sleep 0.05; done; echo hooked; sleep 3600 & wait`)
	s.awaitLog("p", "^up")
	s.hold("p")
	s.delete("p")
	s.awaitLog("p", "hooked")

	var status struct{ ServerPid int }
	s.must(nil, json.Unmarshal([]byte(s.cluster.Evenkeel(t, "status", "-o", "json")), &status))
	if status.ServerPid <= 1 {
		t.Fatalf("serverPid is %d", status.ServerPid)
	}
	s.must(nil, syscall.Kill(status.ServerPid, syscall.SIGKILL))
	testenv.Eventually(t, "the hook to be let go", func() error {
		pod, err := s.cluster.Client.CoreV1().Pods(s.namespace).Get(t.Context(), "p", metav1.GetOptions{})
		if err != nil || pod.Status.Phase != "Running" {
			return err
		}
		return s.cluster.Command("kubectl", "-n", s.namespace, "exec", "p", "--", "busybox", "touch", "/tmp/go").Run()
	})
	s.awaitStatus("p", "^Succeeded Completed:0:began\nended\n$")
}
