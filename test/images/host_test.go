//go:build linux

package images

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

func TestACredentialHelperHasTheHostsNetwork(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "runc")
	registry, dir := testimage.NewRegistry(t), t.TempDir()
	ref, _ := registry.Push(t, "private:1", says(t, "private"))
	registry.Intercept(testimage.RequireLogin("ann", "right"))
	vault := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"Username": "ann", "Secret": "right"}`)
	}))
	defer vault.Close()
	helper := fmt.Sprintf("#!/bin/sh\nexec %s wget -Y off -qO- %s\n", testenv.Need(t, "busybox"), vault.URL)
	must(t, os.WriteFile(filepath.Join(dir, "docker-credential-vault"), []byte(helper), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(`{"credsStore": "vault"}`), 0o600))

	s := spaceIn(t, testenv.Start(t, "DOCKER_CONFIG="+dir, "PATH="+dir+":"+os.Getenv("PATH"), "--allow-egress=false"))
	s.create("private", corev1.Container{Image: ref})
	s.prints("private", "private")
}

func TestAnImagesVolumeAndArchitecture(t *testing.T) {
	s, registry := newSpace(t), testimage.NewRegistry(t)
	config, err := testimage.Busybox(t).ConfigFile()
	must(t, err)
	config = config.DeepCopy()
	config.Architecture, config.Config.Volumes = "s390x", map[string]struct{}{"/data": {}}
	img, err := mutate.ConfigFile(testimage.Busybox(t), config)
	must(t, err)
	ref, _ := registry.Push(t, "store:1", img)
	s.create("store", corev1.Container{
		Image: ref, Command: []string{"sh", "-c", "touch /data/x && echo written"},
		SecurityContext: &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true)},
	})
	s.prints("store", "written\n")
	s.event("store", "WrongArchitecture", "is for s390x")
}
