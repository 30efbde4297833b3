package crash

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const smallDiskVariable = "EVENKEEL_TEST_SMALL_DISK"

// rerunOnSmallDisk runs the test again, in a mount namespace whose temporary directory holds 48 MB.
func rerunOnSmallDisk(t *testing.T) {
	testenv.NeedRoot(t)
	disk := t.TempDir()
	rerun := exec.Command(testenv.Need(t, "unshare"), "--mount", "sh",
		"-ec", `mount -t tmpfs -o size=48m small "$TMPDIR"; exec "$@"`, "sh",
		must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.v")
	rerun.Env = append(os.Environ(), smallDiskVariable+"=1", "TMPDIR="+disk, "EVENKEEL_TEST_BINARY="+testenv.Binary(t))
	if out, err := rerun.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestAFullDiskFailsWritesWhilePodsServe(t *testing.T) {
	t.Parallel()
	if os.Getenv(smallDiskVariable) == "" {
		rerunOnSmallDisk(t)
		return
	}
	s := newSite(t)
	s.Apply(t, web("steady", 2))
	s.settle("steady")
	untouched := s.watchUntouched("steady")
	check(s.create(script("talker", "trap exit TERM; while :; do seq 2000; sleep 0.2; done", "")))
	must(s.awaitPod("talker", ready))
	client := newTraffic(s.address("steady", 80), false)

	filler := filepath.Join(os.TempDir(), "filler")
	if err := os.WriteFile(filler, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	maps := s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	write := func(name string) error {
		_, err := maps.Create(t.Context(),
			&corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Data:       map[string]string{"text": strings.Repeat("x", 900<<10)},
			}, metav1.CreateOptions{})
		return err
	}
	if err := write("refused"); !strings.Contains(fmt.Sprint(err), "nothing was changed") ||
		!strings.Contains(err.Error(), "no space left on device") {
		t.Fatalf("a write to the full disk gave %v", err)
	}

	// Even a new server serves.
	s.killServer()
	load := newChores(t)
	load.repeat("requests", 20*time.Millisecond, client.send)
	testenv.Eventually(t, "some seconds of traffic and probes", func() error {
		if sent := load.done("requests"); sent < 150 {
			return fmt.Errorf("%d requests", sent)
		}
		return nil
	})
	load.stop()
	if err := client.failures(); err != nil {
		t.Error(err)
	}

	check(os.Remove(filler))
	check(write("accepted"))
	if _, err := maps.Get(t.Context(), "refused", metav1.GetOptions{}); err == nil {
		t.Error("the refused write is there")
	}
	check(s.exitOnce(0))
	if talker := must(s.awaitPod("talker", ready)); talker.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Error("the pod that could not write its log was restarted")
	}
	untouched()
}
