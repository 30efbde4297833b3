package image_test

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

func TestAStoredImageCostsNoPull(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	ref, _ := registry.Push(t, "app:1", testimage.WithConfig(t, says(t, "old"), func(c *v1.Config) {
		c.Volumes = map[string]struct{}{"/data": {}}
	}))
	var counted atomic.Int32
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/") {
			counted.Add(1)
		}
		testimage.RequireLogin("ann", "right")(w, r, next)
	})
	useHelper(t, registry.Host, `echo '{"Username": "ann", "Secret": "right"}'`)
	for range 3 {
		if img := pull(t, store, ref); content(img, "word") != "old" || !slices.Equal(img.Volumes, []string{"/data"}) {
			t.Fatalf("got %+v", img)
		}
	}
	if n := counted.Load(); n != 1 {
		t.Errorf("three pulls made %d GETs of the manifest", n)
	}

	useHelper(t, registry.Host, "echo credentials not found in native keychain; exit 1")
	_, err := store.Pull(t.Context(), ref, nil, nil)
	wantError(t, err, "pull access denied")

	registry.Intercept(nil)
	registry.Push(t, "app:1", says(t, "new"))
	if got := content(pull(t, store, ref), "word"); got != "new" {
		t.Errorf("a tag that has moved gave %q", got)
	}
}

func useHelper(t *testing.T, host, script string) {
	dir := os.Getenv("DOCKER_CONFIG")
	config := fmt.Appendf(nil, `{"credHelpers": {%q: "test"}}`, host)
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	script = fmt.Sprintf("#!/bin/sh\n[ \"$1 $(cat)\" = 'get %s' ] || exit 9\n%s\n", host, script)
	must(t, os.WriteFile(filepath.Join(dir, "docker-credential-test"), []byte(script), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestABrokenCredentialHelper(t *testing.T) {
	for script, want := range map[string]string{
		"sleep 600":                    "did not answer in 200ms",
		"echo no route to AWS; exit 3": "exited with code 3: no route to AWS",
		"echo hello":                   "not JSON",
	} {
		options := image.Options{ConfigFile: os.DevNull}
		if strings.HasPrefix(script, "sleep") {
			options.HelperTimeout = 200 * time.Millisecond
		}
		store, err := image.Open(newStore(t, "").Dir(), options)
		must(t, err)
		registry := testimage.NewRegistry(t)
		ref, _ := registry.Push(t, "app:1", says(t, "word"))
		useHelper(t, registry.Host, script)
		pull(t, store, ref) // a public image needs no helper
		registry.Intercept(testimage.RequireLogin("ann", "right"))
		_, err = store.Pull(t.Context(), ref, nil, nil)
		wantError(t, err, "docker-credential-test", want)
	}
}

func TestACutDownloadGoesOn(t *testing.T) {
	for _, knowsRanges := range []bool{true, false} {
		store, registry, img := newStore(t, ""), testimage.NewRegistry(t), says(t, "whole")
		ref, _ := registry.Push(t, "app:1", img)
		digest := layerDigest(t, img, 0)
		registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !strings.HasSuffix(r.URL.Path, digest) {
				next.ServeHTTP(w, r)
				return
			}
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, httptest.NewRequest(http.MethodGet, r.URL.Path, nil))
			blob := whole.Body.Bytes()
			if r.Header.Get("Range") == "" {
				w.Header().Set("Content-Length", fmt.Sprint(len(blob)))
				_, _ = w.Write(blob[:len(blob)/2])
				return
			}
			if !knowsRanges {
				r.Header.Del("Range")
			}
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blob))
		})
		if got := content(pull(t, store, ref), "word"); got != "whole" {
			t.Errorf("got %q", got)
		}
	}
}

func TestDockersAuthorities(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	registry.Push(t, "app:1", says(t, "tls"))
	server := httptest.NewTLSServer(registry)
	defer server.Close()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	dir := filepath.Join(os.Getenv("XDG_CONFIG_HOME"), "docker", "certs.d", "example.com")
	must(t, os.MkdirAll(dir, 0o700))
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	must(t, os.WriteFile(filepath.Join(dir, "ca.crt"), authority, 0o600))
	routes := map[string]string{"example.com:443": server.Listener.Addr().String()}
	pull(t, routed(t, store, routes), "example.com/app:1")
}
