package crash

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/exitfile"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// ledger writes a line to its claim when it starts, and another when it is asked to stop.
const ledger = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ledger}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: ledger}
spec:
  volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]
  containers:
  - name: app
    image: sh
    command: [sh, -c, "trap 'echo stop >>/data/ledger; exit' TERM; echo start >>/data/ledger; sleep 100000 & wait"]
    volumeMounts: [{name: data, mountPath: /data}]
`

func (s site) awaitLedger(want string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the ledger to read "+want, func() error {
		out, err := s.Command("kubectl", "exec", "ledger", "--", "cat", "/data/ledger").Output()
		if got := strings.Join(strings.Fields(string(out)), " "); got != want {
			return fmt.Errorf("it reads %q (%w)", got, err)
		}
		return nil
	})
}

func TestUpAfterAKilledKeeperAndAfterAShutdown(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--nodes", "2")
	s.Apply(t, ledger)
	s.awaitLedger("start")
	keeper := s.processes().KeeperPID
	traces := testenv.Traces(keeper)

	check(syscall.Kill(keeper, syscall.SIGKILL))
	s.Up(t)
	s.awaitLedger("start start")
	if !strings.Contains(s.Output(), "Kept from the last up: --nodes=2 --runtime=process") {
		t.Error("the flags were not remembered")
	}
	if left := testenv.Existing(traces); len(left) > 0 {
		t.Errorf("the killed keeper left %v", left)
	}

	// At a shutdown, init sends this to the keeper.
	check(syscall.Kill(s.processes().KeeperPID, syscall.SIGTERM))
	s.Up(t)
	s.awaitLedger("start start stop start")
}

func TestAnExitThatOnlyTheKeeperSawOutlivesIt(t *testing.T) {
	t.Parallel()
	s, shared := newSite(t), t.TempDir()
	pod := script("once", "echo run >>/shared/runs; until [ -e /shared/go ]; do sleep 0.05; done",
		"volumeMounts: [{name: shared, mountPath: /shared}]")
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	pod.Spec.Volumes = []corev1.Volume{{Name: "shared"}}
	pod.Spec.Volumes[0].HostPath = &corev1.HostPathVolumeSource{Path: shared}
	check(s.create(pod))
	uid := must(s.awaitPod("once", ready)).UID

	processes := s.processes()
	check(syscall.Kill(processes.ServerPID, syscall.SIGSTOP))
	check(os.WriteFile(filepath.Join(shared, "go"), nil, 0o600))
	testenv.Eventually(t, "the keeper's record of the exit", func() error {
		if _, found := exitfile.Read(filepath.Join(s.DataDir, "node", "pods", string(uid), "app.0.exit")); !found {
			return errors.New("there is none")
		}
		return nil
	})
	check(syscall.Kill(processes.KeeperPID, syscall.SIGKILL))
	s.Up(t)
	phase := must(s.awaitPod("once", finished)).Status.Phase
	runs := string(must(os.ReadFile(filepath.Join(shared, "runs"))))
	if runs != "run\n" || phase != corev1.PodSucceeded {
		t.Errorf("the pod is %s after %q", phase, runs)
	}
}

func TestUpRefusesWhatItCannotUseAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: precious}, data: {word: unmistakable}}")
	s.Down(t)
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	testenv.MustFail(t, s.Command("up", "--api-bind", taken.Addr().String()), 2, "the port is in use")

	for _, damage := range []struct{ file, old, new, said string }{
		{cluster.SettingsFile, `"format": 1`, `"format": 99`, "written by a newer evenkeel"},
		{cluster.SettingsFile, `{`, `<`, "is damaged"},
		{cluster.StoreFile, "format1", "format9", "written by a newer evenkeel"},
		{cluster.StoreFile, "unmistakable", "unmistakabl3", "restore a backup"},
	} {
		path := filepath.Join(s.DataDir, damage.file)
		whole := must(os.ReadFile(path))
		damaged := bytes.ReplaceAll(whole, []byte(damage.old), []byte(damage.new))
		check(os.WriteFile(path, damaged, 0o600))
		testenv.MustFail(t, s.Command("up", "--detach"), 2, damage.said, s.DataDir)
		if !bytes.Equal(must(os.ReadFile(path)), damaged) {
			t.Errorf("%s was written to", damage.file)
		}
		check(os.WriteFile(path, whole, 0o600))
	}
	s.Up(t)
	s.Kubectl(t, "get", "configmap", "precious")
}
