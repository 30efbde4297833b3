package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const ledger = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ledger}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: ledger}
spec:
  volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]
  containers: [{name: app, image: app:1, command: [evenkeel, demo-server, --on-term=exit], volumeMounts: [{name: data, mountPath: /data}]}]
`

// inPod runs a shell command in a pod once it runs.
func inPod(t *testing.T, c *testenv.Cluster, pod, script string) (out []byte) {
	t.Helper()
	testenv.Eventually(t, "the pod to run "+script, func() (err error) {
		out, err = c.Command("kubectl", "exec", pod, "--", "sh", "-c", script).Output()
		return err
	})
	return out
}

func TestABackupOfALiveClusterRestoresElsewhere(t *testing.T) {
	t.Parallel()
	original := testenv.Start(t, "--runtime", "process")
	original.Apply(t, ledger)
	inPod(t, original, "ledger", "echo before >/data/entry; ln -sf entry /data/link")
	archive := filepath.Join(t.TempDir(), "backup.tar.gz")
	original.Evenkeel(t, "backup", "--claims", archive)
	inPod(t, original, "ledger", "echo after >/data/entry")
	testenv.MustFail(t, original.Command("restore", archive), 2, "already holds a cluster")

	restored := testenv.Start(t)
	restored.Evenkeel(t, "down", "--purge")
	whole := readFile(t, archive)
	testenv.MustFail(t,
		restored.Command("restore", writeFile(t, archive+".cut", string(whole[:len(whole)-4]))), 2, "damaged")
	restored.Evenkeel(t, "restore", archive)
	restored.Up(t)
	if got := inPod(t, restored, "ledger", "cat /data/link"); strings.TrimSpace(string(got)) != "before" {
		t.Errorf("the restored claim holds %q", got)
	}
}
