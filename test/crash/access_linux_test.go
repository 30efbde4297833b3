package crash

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestKeysAndTheStoreAreTheOwnersAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	archive := filepath.Join(t.TempDir(), "backup.tar.gz")
	s.Evenkeel(t, "backup", archive)
	dir := cluster.Dir(s.DataDir)
	keys := must(filepath.Glob(filepath.Join(dir.Keys(), "*")))
	if len(keys) == 0 {
		t.Fatal("there are no keys")
	}
	for _, path := range append(keys, s.DataDir, dir.Keys(), dir.Store(), dir.Kubeconfig(), dir.Log(), archive) {
		if mode := must(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, mode)
		}
	}
}

func TestAPodSeesNeitherTheDataDirectoryNorTheKeeper(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	check(s.create(script("curious", fmt.Sprintf(`
for path in %[1]s/store.db %[1]s/run/keeper.sock /proc/1/root%[1]s/store.db; do [ -e $path ] && echo sees $path; done
grep -l 'evenkeel-[ks]e' /proc/[0-9]*/comm
ls -l /proc/$$$$/fd | grep -e socket -e %[1]s
env | grep EVENKEEL
echo done`, s.DataDir), "")))
	must(s.awaitPod("curious", finished))
	if log := must(s.log("curious")); log != "done\n" {
		t.Errorf("the pod found:\n%s", log)
	}
}

const password = "correct-horse-battery-staple"

// secretive uses a Secret in every way, and fails in every way that gets reported.
const secretive = `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}
---
apiVersion: v1
kind: Pod
metadata: {name: secretive}
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{name: login, secret: {secretName: login}}]
  containers:
  - name: app
    image: sh
    command: [sh, -c, "trap exit TERM; sleep 1000 & wait", "$(PASSWORD)"]
    env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]
    volumeMounts: [{name: login, mountPath: /login}]
    livenessProbe: {exec: {command: [sh, -c, "exit 1", "$(PASSWORD)"]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 60}
    lifecycle: {preStop: {exec: {command: [sh, -c, "exit 1", "$(PASSWORD)"]}}}
  - name: absent
    image: sh
    command: [no-such-program, "$(PASSWORD)"]
    env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]
`

func TestASecretIsInNoLogEventOrReport(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, secretive)
	must(s.awaitPod("secretive", func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) == 2 && pod.Status.ContainerStatuses[0].RestartCount > 0 &&
			pod.Status.ContainerStatuses[1].RestartCount > 0
	}))
	// its exit code says that the pod is unwell
	why, _ := s.Command("why", "pod/secretive", "-o", "json").CombinedOutput()
	told := map[string]string{
		"events":  s.Kubectl(t, "get", "events", "-o", "json"),
		"the pod": s.Kubectl(t, "get", "pod", "secretive", "-o", "json"),
		"metrics": s.Kubectl(t, "get", "--raw", "/metrics"), "why": string(why), "up": s.Output(),
	}
	testenv.Eventually(t, "the failures to be told", func() error {
		told["events"] = s.Kubectl(t, "get", "events", "-o", "json")
		if !strings.Contains(told["events"], "Liveness probe failed") {
			return fmt.Errorf("the events are %s", told["events"])
		}
		return nil
	})
	check(filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
		// The store holds the Secret, and run/ what the running containers were started with.
		if err == nil && entry.Name() == "run" {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() && entry.Name() != cluster.StoreFile {
			content, _ := os.ReadFile(path) // a log may just have been removed
			told[path] = string(content)
		}
		return nil
	}))
	for where, text := range told {
		if strings.Contains(text, password) ||
			strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(password))) {
			t.Errorf("the Secret is in %s", where)
		}
	}
}
