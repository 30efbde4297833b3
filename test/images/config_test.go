//go:build linux

package images

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// ENV-1, ENV-2, ENV-3.
func TestImageConfiguration(t *testing.T) {
	s := newSpace(t)
	const ref = "configured:1"
	testimage.Load(t, s.ImageDir, ref, testimage.WithConfig(t, testimage.Busybox(t), func(c *v1.Config) {
		c.Entrypoint, c.Cmd, c.WorkingDir = []string{"echo", "entry"}, []string{"cmd"}, "/made/here"
		c.Env = append(c.Env, "A=image", "B=image")
	}))
	for name, tt := range map[string]struct {
		corev1.Container
		want string
	}{
		"plain":   {corev1.Container{}, "entry cmd\n"},
		"args":    {corev1.Container{Args: []string{"args", "$(A)"}}, "entry args $(A)\n"},
		"command": {corev1.Container{Command: []string{"pwd"}}, "/made/here\n"},
		"dir":     {corev1.Container{Command: []string{"pwd"}, WorkingDir: "/tmp"}, "/tmp\n"},
		"env": {
			corev1.Container{
				Command: []string{"sh", "-c", "echo $A $B $HOME"}, Env: []corev1.EnvVar{{Name: "B", Value: "pod"}},
			},
			"image pod /root\n",
		},
	} {
		tt.Image, tt.ImagePullPolicy = ref, corev1.PullNever
		s.create(name, tt.Container)
		s.prints(name, tt.want)
	}
}

func TestImageUser(t *testing.T) {
	testenv.NeedRoot(t)
	s := newSpace(t)
	for _, user := range []string{"nginx", "absent"} {
		testimage.Load(t, s.ImageDir, "user:"+user,
			testimage.WithConfig(t, testimage.Busybox(t), func(c *v1.Config) { c.User, c.Cmd = user, []string{"id"} }))
		s.create(user, corev1.Container{Image: "user:" + user, ImagePullPolicy: corev1.PullNever})
	}
	s.prints("nginx", "uid=101(nginx) gid=101(nginx) groups=101(nginx)\n")
	s.event("absent", "Failed", `the user "absent" is not in`)
	s.create("overridden", corev1.Container{
		Image:           "user:nginx",
		ImagePullPolicy: corev1.PullNever,
		SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(1234))},
	})
	s.prints("overridden", "uid=1234 gid=0(root) groups=0(root)\n")
}

// TERM-2.
func TestImageStopSignal(t *testing.T) {
	s := newSpace(t)
	testimage.Load(t, s.ImageDir,
		"signalled:1", testimage.WithConfig(t, testimage.Busybox(t), func(c *v1.Config) { c.StopSignal = "SIGUSR1" }))
	s.create("app", corev1.Container{
		Image: "signalled:1", ImagePullPolicy: corev1.PullNever,
		Command: []string{
			"sh", "-c", `trap 'exit 1' TERM; trap 'exit 0' USR1; touch /tmp/ready; sleep 1000 & wait`,
		},
		ReadinessProbe: &corev1.Probe{
			PeriodSeconds:  1,
			TimeoutSeconds: 30,
			ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"cat", "/tmp/ready"}}},
		},
	})
	s.await("app", "Ready")
	// The finalizer keeps the last status to be read.
	s.Kubectl(t, "-n", s.namespace, "patch", "pod", "app", "-p", `{"metadata":{"finalizers":["example.com/keep"]}}`)
	must(t, s.Client.CoreV1().Pods(s.namespace).Delete(t.Context(), "app", metav1.DeleteOptions{}))
	s.prints("app", "")
}
