package crash

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// filler takes every block of the disk, and each one that comes free.
const filler = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: filler}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: filler}
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{name: data, VOLUME}]
  containers:
  - name: app
    image: sh
    command: [sh, -c, "while :; do cat /dev/zero >>/data/zeros 2>/dev/null; sleep 0.01; done"]
    volumeMounts: [{name: data, mountPath: /data}]
`

func TestWhatFillsTheDiskCanBeDeletedAgainAndAgain(t *testing.T) {
	t.Parallel()
	if os.Getenv(smallDiskVariable) == "" {
		rerunOnSmallDisk(t)
		return
	}
	s := newSite(t)
	awaitDisk := func(wantFull bool) {
		testenv.Eventually(t, fmt.Sprint("the disk being full to be ", wantFull), func() error {
			var disk syscall.Statfs_t
			check(syscall.Statfs(os.TempDir(), &disk))
			if wantFull && disk.Bavail > 0 {
				return errors.New("it has room")
			}
			if !wantFull && disk.Bavail < disk.Blocks/2 {
				return errors.New("more than half is in use")
			}
			return nil
		})
	}
	for round, volume := range []string{"emptyDir: {}", "persistentVolumeClaim: {claimName: filler}", "emptyDir: {}"} {
		s.Apply(t, strings.Replace(filler, "VOLUME", volume, 1))
		awaitDisk(true)
		// Other writes take all that the store lets them have.
		for i := 0; ; i++ {
			name, value := fmt.Sprintf("c-%d-%d", round, i), strings.Repeat("x", 32<<10)
			if s.Command("kubectl", "create", "configmap", name, "--from-literal=a="+value).Run() != nil {
				break
			}
		}
		switch round {
		case 1:
			s.killServer()
		case 2:
			// Another program takes whatever room the cluster gives up as it stops.
			check(s.Command("down").Run())
			other := filepath.Join(os.TempDir(), "other")
			if err := os.WriteFile(other, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("the disk did not fill: %v", err)
			}
			s.Up(t)
		}
		s.Kubectl(t, "delete", "pod/filler", "pvc/filler", "--timeout=2m")
		awaitDisk(false)
	}
}
