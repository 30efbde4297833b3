//go:build linux

package images

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// loadNginx goes through standard input, so the cluster's user needs no access to the archive.
// The page is readable only by the user that nginx switches to.
func (s space) loadNginx() {
	img := testimage.WithLayer(s.t, testimage.Nginx(s.t),
		testimage.File("usr/share/nginx/html/own", 0o400, "owned").OwnedBy(101, 101))
	archive, err := os.ReadFile(testimage.Archive(s.t, testimage.NginxName, img))
	must(s.t, err)
	load := s.Command("image", "load")
	load.Stdin = bytes.NewReader(archive)
	if out, err := load.CombinedOutput(); err != nil || string(out) != "Loaded docker.io/library/nginx:1.25\n" {
		s.t.Fatalf("image load: %v\n%s", err, out)
	}
	s.create("nginx", corev1.Container{
		Image: testimage.NginxName, ImagePullPolicy: corev1.PullNever,
		ReadinessProbe: &corev1.Probe{
			PeriodSeconds: 1,
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/own", Port: intstr.FromInt(80)}},
		},
	})
}

// stored maps each image's name to whether it is in use.
func (s space) stored() map[string]bool {
	var list struct {
		Images []struct {
			Name  string
			InUse bool
		}
	}
	must(s.t, json.Unmarshal([]byte(s.Evenkeel(s.t, "image", "list", "-o", "json")), &list))
	inUse := map[string]bool{}
	for _, img := range list.Images {
		inUse[img.Name] = img.InUse
	}
	return inUse
}

func TestCommandsRootless(t *testing.T) {
	t.Parallel()
	s := spaceIn(t, testenv.StartUnder(t, testenv.Nobody(t, true, "runc")))
	s.loadNginx()
	s.await("nginx", "Ready")
	const nginx = "docker.io/library/nginx:1.25"

	ref, digest := testimage.NewRegistry(t).Push(t, "idle:1", says(t, "idle"))
	if got, want := s.Evenkeel(t, "image", "pull", ref), "Pulled "+ref+" ("+digest+")\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if stored := s.stored(); len(stored) != 2 || !stored[nginx] || stored[ref] {
		t.Errorf("the store has %v", stored)
	}
	remove := s.Command("image", "rm", "nginx:1.25")
	out, _ := remove.CombinedOutput()
	if remove.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "is in use") {
		t.Errorf("rm exited with %d: %s", remove.ProcessState.ExitCode(), out)
	}
	s.Evenkeel(t, "image", "prune", "--all")
	if stored := s.stored(); len(stored) != 1 || !stored[nginx] {
		t.Errorf("after prune the store has %v", stored)
	}
	s.Evenkeel(t, "image", "rm", "--force", "nginx:1.25")
	if got := s.Kubectl(t, "-n", s.namespace, "exec", "nginx", "--",
		"wget", "-qO-", "http://127.0.0.1/"); !strings.Contains(got, "Welcome") {
		t.Errorf("without its image's name nginx serves %q", got)
	}
	if stored := s.stored(); len(stored) != 0 {
		t.Errorf("after rm the store has %v", stored)
	}
}

func TestWithoutSubordinateIDsEventsSayWhy(t *testing.T) {
	t.Parallel()
	s := spaceIn(t, testenv.StartUnder(t, testenv.Nobody(t, false, "runc")))
	s.loadNginx()
	s.await("nginx", "Error")
	s.event("nginx", "NotEnforced", "without subordinate ids", "/etc/subuid")
	s.create("other", corev1.Container{
		Image:           testimage.NginxName,
		ImagePullPolicy: corev1.PullNever,
		SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(101))},
	})
	s.event("other", "Failed", "cannot run as user 101", "/etc/subuid")
}
