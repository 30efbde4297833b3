//go:build linux

package images

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// says is an image that prints a word.
func says(t *testing.T, word string) v1.Image {
	img := testimage.WithLayer(t, testimage.Busybox(t), testimage.File("word", 0o644, word))
	return testimage.WithConfig(t, img, func(c *v1.Config) { c.Cmd = []string{"cat", "/word"} })
}

// IMAGE-1, IMAGE-3.
func TestPullPolicies(t *testing.T) {
	s, registry := newSpace(t), testimage.NewRegistry(t)
	ref, oldDigest := registry.Push(t, "app:1", says(t, "old"))

	s.create("never", corev1.Container{Image: ref, ImagePullPolicy: corev1.PullNever})
	if got, want := s.await("never", "ErrImageNeverPull").State.Waiting.Message,
		`Container image "`+ref+`" is not present with pull policy of Never`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if n := registry.Requests("/"); n != 0 {
		t.Errorf("Never made %d requests", n)
	}

	s.create("first", corev1.Container{Image: ref})
	if got, want := s.prints("first", "old").ImageID, registry.Host+"/app@"+oldDigest; got != want {
		t.Errorf("imageID is %s, want %s", got, want)
	}
	s.event("first", "Pulling", `Pulling image "`+ref+`"`)
	s.event("first", "Pulled", `Successfully pulled image "`+ref+`" in `)

	_, newDigest := registry.Push(t, "app:1", says(t, "new"))
	s.create("present", corev1.Container{Image: ref})
	s.prints("present", "old")
	s.event("present", "Pulled", `Container image "`+ref+`" already present on machine`)

	s.create("always", corev1.Container{Image: ref, ImagePullPolicy: corev1.PullAlways})
	if got, want := s.prints("always", "new").ImageID, registry.Host+"/app@"+newDigest; got != want {
		t.Errorf("imageID is %s, want %s", got, want)
	}
	s.create("pinned", corev1.Container{Image: ref + "@" + oldDigest})
	s.prints("pinned", "old")
}

func TestPullSecrets(t *testing.T) {
	s, registry := newSpace(t), testimage.NewRegistry(t)
	ref, _ := registry.Push(t, "private:latest", says(t, "private"))
	registry.Intercept(testimage.RequireLogin("ann", "right"))
	for _, password := range []string{"wrong", "right"} {
		s.Kubectl(t, "-n", s.namespace, "create", "secret", "docker-registry", password,
			"--docker-server", registry.Host, "--docker-username", "ann", "--docker-password", password)
	}
	s.create("none", corev1.Container{Image: ref}, "absent")
	s.event("none", "FailedToRetrieveImagePullSecret", "absent")
	s.event("none", "Failed", "pull access denied", "add imagePullSecrets")
	s.create("both", corev1.Container{Image: ref}, "wrong", "right")
	s.prints("both", "private")
}

// IMAGE-2: a pod backs off even under restartPolicy Never, and runs once its image is there.
func TestMissingImageBacksOffAndRecovers(t *testing.T) {
	s, registry := newSpace(t), testimage.NewRegistry(t)
	ref := registry.Host + "/late:1"
	s.create("late", corev1.Container{Image: ref})
	s.event("late", "Failed", `Failed to pull image "`+ref+`"`, "not found")
	s.event("late", "Failed", "Error: ErrImagePull")
	s.await("late", "ImagePullBackOff")
	s.event("late", "BackOff", `Back-off pulling image "`+ref+`"`)
	registry.Push(t, "late:1", says(t, "late"))
	if status := s.prints("late", "late"); status.RestartCount != 0 {
		t.Errorf("restartCount is %d", status.RestartCount)
	}
}
