//go:build linux

package images

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// bystander starts a pod, and returns a check that it is unharmed and that new pods still start.
func (s space) bystander(ref string) (unharmed func()) {
	s.create("bystander", corev1.Container{
		Image: ref, Command: []string{"sh", "-c", "trap exit TERM; sleep 1000 & wait"},
	})
	s.await("bystander", "Ready")
	return func() {
		s.t.Helper()
		if got := s.Kubectl(s.t, "-n", s.namespace, "exec", "bystander", "--", "cat", "/word"); got != "fine" {
			s.t.Errorf("the bystander's file holds %q", got)
		}
		s.create("newcomer", corev1.Container{Image: ref})
		s.prints("newcomer", "fine")
	}
}

// IMAGE-2, EXIT-1.
func TestFaultsStayWithTheirPods(t *testing.T) {
	s, registry, stuck := newSpace(t), testimage.NewRegistry(t), testimage.NewRegistry(t)
	good, _ := registry.Push(t, "good:1", says(t, "fine"))
	unharmed := s.bystander(good)

	stuck.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	s.create("stuck", corev1.Container{Image: stuck.Host + "/stuck:1"})
	s.event("stuck", "Pulling")

	s.create("name", corev1.Container{Image: registry.Host + "/Capital:1"})
	s.await("name", "InvalidImageName")
	s.event("name", "InspectFailed", "must be lowercase")

	damaged := says(t, "damaged")
	manifest, err := damaged.Manifest()
	must(t, err)
	layer := manifest.Layers[1].Digest.String()
	ref, _ := registry.Push(t, "damaged:1", damaged)
	registry.Intercept(testimage.CorruptBlob(layer))
	s.create("corrupt", corev1.Container{Image: ref})
	s.await("corrupt", "ErrImagePull", "ImagePullBackOff")
	s.event("corrupt", "Failed", "layer "+layer+": it is corrupt")

	const missing = `exec: "absent": executable file not found in $PATH`
	s.create("program", corev1.Container{Image: good, Command: []string{"absent"}})
	end := s.await("program", "StartError").State.Terminated
	if end.ExitCode != 128 || !strings.Contains(end.Message, missing) {
		t.Errorf("the container is %s", end)
	}
	s.event("program", "Failed", missing)

	unharmed()
	s.Kubectl(t, "-n", s.namespace, "delete", "pod", "stuck", "--timeout=90s")
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	testenv.Need(t, "runc")
	registry := testimage.NewRegistry(t)
	good, _ := registry.Push(t, "good:1", says(t, "fine"))
	big, _ := registry.Push(t, "big:1", says(t, strings.Repeat("x", 20<<20)))
	next, _ := registry.Push(t, "next:1", says(t, strings.Repeat("y", 1<<20)))

	const smallStore = `mkdir -p "$EVENKEEL_IMAGE_DIR"; mount -t tmpfs -o size=16m small "$EVENKEEL_IMAGE_DIR"; exec "$@"`
	s := spaceIn(t, testenv.StartUnder(t, []string{
		testenv.Need(t, "unshare"), "--mount", "sh", "-ec", smallStore, "sh",
	}))
	unharmed := s.bystander(good)
	s.create("big", corev1.Container{Image: big})
	s.await("big", "ErrImagePull", "ImagePullBackOff")
	s.event("big", "Failed", "is full; free some space", "no space left on device")
	s.Kubectl(t, "-n", s.namespace, "delete", "pod", "big")
	unharmed()

	// The failed pull has given its room back.
	s.create("next", corev1.Container{Image: next, Command: []string{"wc", "-c", "/word"}})
	s.prints("next", "1048576 /word\n")
}
