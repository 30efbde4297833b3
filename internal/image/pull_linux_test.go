package image_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

func says(t testing.TB, word string) v1.Image { return build(t, layer{file("word", 0o644, word)}) }

func pull(t *testing.T, store *image.Store, ref string, credentials ...image.Credential) image.Image {
	t.Helper()
	img, err := store.Pull(t.Context(), ref, credentials, nil)
	must(t, err)
	return img
}

func index(platforms map[string]v1.Image) v1.ImageIndex {
	var list v1.ImageIndex = empty.Index
	for name, img := range platforms {
		platform, _ := v1.ParsePlatform(name)
		list = mutate.AppendManifests(list, mutate.IndexAddendum{
			Add: img, Descriptor: v1.Descriptor{Platform: platform},
		})
	}
	return list
}

// routed reopens a store so that it reaches only the given hosts, each at a test's own server.
func routed(t *testing.T, store *image.Store, routes map[string]string) *image.Store {
	options := image.Options{ConfigFile: filepath.Join(store.Dir(), "..", "images.yaml")}
	options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if routes[address] == "" {
			return nil, errors.New("no route to " + address)
		}
		return new(net.Dialer).DialContext(ctx, network, routes[address])
	}
	store, err := image.Open(store.Dir(), options)
	must(t, err)
	return store
}

func TestPullByTagAndDigest(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	ref, digest := registry.Push(t, "a:1", says(t, "old"))
	byDigest := registry.Host + "/a@" + digest
	if img := pull(t, store, ref); img.RepoDigest != byDigest || content(img, "word") != "old" {
		t.Errorf("got %+v, want %s", img, byDigest)
	}
	registry.Push(t, "a:1", says(t, "new"))
	pull(t, store, ref)
	for ref, want := range map[string]string{ref: "new", byDigest: "old", ref + "@" + digest: "old"} {
		if img, ok, err := store.Get(ref); !ok || content(img, "word") != want {
			t.Errorf("Get(%s): %+v, %v; want %s", ref, img, err, want)
		}
	}
	if img := pull(t, newStore(t, ""), ref+"@"+digest); content(img, "word") != "old" {
		t.Error("the tag overruled the digest")
	}
	_, err := store.Pull(t.Context(), registry.Host+"/a:2", nil, nil)
	wantError(t, err, "not found")
}

func TestPullChoosesThisPlatform(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	here := "linux/" + runtime.GOARCH
	ref, digest := registry.Push(t, "multi:1", index(map[string]v1.Image{
		"linux/mips":                says(t, "mips"),
		"windows/" + runtime.GOARCH: says(t, "windows"),
		here:                        says(t, "here"),
		here + "/v9":                says(t, "newer"),
	}))
	if img := pull(t, store, ref); content(img, "word") != "here" || img.Digest != digest {
		t.Errorf("got %q with digest %s, want the index's %s", content(img, "word"), img.Digest, digest)
	}
	ref, _ = registry.Push(t, "foreign:1", index(map[string]v1.Image{"linux/mips": says(t, "mips")}))
	_, err := store.Pull(t.Context(), ref, nil, nil)
	wantError(t, err, "no match for platform", "linux/mips")
}

func TestLayersAreDownloadedOnce(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	base := says(t, "base")
	first, _ := registry.Push(t, "first:1", testimage.WithLayer(t, base, file("a", 0o644, "")))
	second, _ := registry.Push(t, "second:1", testimage.WithLayer(t, base, file("b", 0o644, "")))
	var replicas sync.WaitGroup
	for range 5 {
		replicas.Go(func() {
			if _, err := store.Pull(t.Context(), first, nil, nil); err != nil {
				t.Error(err)
			}
		})
	}
	replicas.Wait()
	pull(t, store, second)
	downloads, layers := registry.Requests(layerDigest(t, base, 0)), count(t, store, "layers")
	if downloads != 1 || layers != 3 {
		t.Errorf("the base was downloaded %d times and %d layers are stored, want 1 and 3", downloads, layers)
	}
}

func TestPullLogsIn(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	ref, _ := registry.Push(t, "private:1", says(t, "secret"))
	registry.Intercept(testimage.RequireLogin("ann", "right"))
	login := func(scope, password string) image.Credential {
		return image.Credential{Scope: scope, Auth: authn.AuthConfig{Username: "ann", Password: password}}
	}
	_, err := store.Pull(t.Context(), ref, []image.Credential{login("other.example", "right")}, nil)
	wantError(t, err, "pull access denied", "add imagePullSecrets")
	_, err = store.Pull(t.Context(), ref, []image.Credential{login(registry.Host, "wrong")}, nil)
	wantError(t, err, "refused every login")
	pull(t, store, ref, login(registry.Host, "wrong"), login(registry.Host, "right"))

	docker := fmt.Sprintf(`{"auths":{%q:{"username":"ann","password":"right"}}}`, registry.Host)
	must(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(docker), 0o600))
	pull(t, store, ref)
}

func TestMirrorsComeFirst(t *testing.T) {
	mirror, origin := testimage.NewRegistry(t), testimage.NewRegistry(t)
	mirror.Push(t, "hub/library/nginx:1", says(t, "mirrored"))
	origin.Push(t, "only:1", says(t, "origin"))
	store := routed(t, newStore(t, `registries:
  docker.io: {mirrors: ["https://down.example", "http://mirror.example:5000/hub"]}
  origin.example:5000: {plainHTTP: true, mirrors: ["http://mirror.example:5000"]}`),
		map[string]string{"mirror.example:5000": mirror.Host, "origin.example:5000": origin.Host})
	if img := pull(t, store, "nginx:1"); img.Name != "docker.io/library/nginx:1" || content(img, "word") != "mirrored" {
		t.Errorf("got %+v", img)
	}
	if img := pull(t, store, "origin.example:5000/only:1"); content(img, "word") != "origin" {
		t.Errorf("got %+v", img)
	}
	_, err := store.Pull(t.Context(), "nginx:2", nil, nil)
	wantError(t, err, "no route to index.docker.io", "mirror down.example", "mirror mirror.example:5000", "not found")
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error) { return m, nil }

func TestAMirrorsRefusedLayerLeavesNoFiles(t *testing.T) {
	mirror, origin := testimage.NewRegistry(t), testimage.NewRegistry(t)
	right, wrong := says(t, "right"), build(t, layer{file("stray", 0o644, "stray")})
	ref, _ := origin.Push(t, "app:1", right)
	mirror.Push(t, "app:right", right)
	mirror.Push(t, "app:wrong", wrong)
	manifest, err := wrong.Manifest()
	must(t, err)
	rightManifest, err := right.Manifest()
	must(t, err)
	manifest.Config = rightManifest.Config
	mixed, err := json.Marshal(manifest)
	must(t, err)
	mirror.Push(t, "app:1", rawManifest(mixed))

	img := pull(t, newStore(t, fmt.Sprintf("registries: {%q: {mirrors: [%q]}}", origin.Host, "http://"+mirror.Host)),
		ref)
	if mirror.Requests(layerDigest(t, wrong, 0)) == 0 {
		t.Fatal("the mirror's layer was never fetched")
	}
	if word, stray := content(img, "word"), content(img, "stray"); word != "right" || stray != "" {
		t.Errorf("the image holds %q from the origin and %q from the mirror", word, stray)
	}
}

func TestPlainHTTPNeedsConsent(t *testing.T) {
	registry := testimage.NewRegistry(t)
	registry.Push(t, "app:1", says(t, "plain"))
	store := routed(t, newStore(t, ""), map[string]string{"192.168.7.7:5000": registry.Host})
	_, err := store.Pull(t.Context(), "192.168.7.7:5000/app:1", nil, nil)
	wantError(t, err, "set plainHTTP")
	if n := registry.Requests("/"); n != 0 {
		t.Errorf("%d requests went out in the clear", n)
	}
}

func TestPrivateAuthority(t *testing.T) {
	registry := testimage.NewRegistry(t)
	registry.Push(t, "app:1", says(t, "tls"))
	server := httptest.NewTLSServer(registry)
	defer server.Close()
	routes := map[string]string{"example.com:443": server.Listener.Addr().String()}
	_, err := routed(t, newStore(t, ""), routes).Pull(t.Context(), "example.com/app:1", nil, nil)
	wantError(t, err, "set caFile")

	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(t,
		os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	pull(t, routed(t, newStore(t, "registries: {example.com: {caFile: "+ca+"}}"), routes), "example.com/app:1")
}

func TestBadConfiguration(t *testing.T) {
	for config, want := range map[string]string{
		"registrys: {}": `unknown field "registrys"`,
		"registries: {docker.io: {mirrors: [mirror.example]}}": "registries[docker.io].mirrors[0]",
		"maxImageSize: -1": "maxImageSize",
	} {
		_, err := routed(t, newStore(t, config), nil).Pull(t.Context(), "app:1", nil, nil)
		wantError(t, err, "images.yaml", want)
	}
}

func TestCorruptLayerIsRefused(t *testing.T) {
	store, registry, img := newStore(t, ""), testimage.NewRegistry(t), says(t, "word")
	ref, _ := registry.Push(t, "app:1", img)
	registry.Intercept(testimage.CorruptBlob(layerDigest(t, img, 0)))
	_, err := store.Pull(t.Context(), ref, nil, nil)
	wantError(t, err, "layer "+layerDigest(t, img, 0), "it is corrupt")
	wantEmpty(t, store)
	registry.Intercept(nil)
	pull(t, store, ref)
}

func TestLongPullReportsProgressAndCanBeInterrupted(t *testing.T) {
	store, registry := newStore(t, ""), testimage.NewRegistry(t)
	var noise strings.Builder
	for noise.Len() < 1<<16 {
		noise.WriteString(rand.Text())
	}
	img := says(t, noise.String())
	ref, _ := registry.Push(t, "app:1", img)
	slow := layerDigest(t, img, 0)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, slow) {
			next.ServeHTTP(w, r)
			return
		}
		for r.Context().Err() == nil {
			fmt.Fprint(w, "x")
			w.(http.Flusher).Flush()
			time.Sleep(50 * time.Millisecond)
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen image.Progress
	_, err := store.Pull(ctx, ref, nil, func(p image.Progress) {
		seen = p
		cancel()
	})
	if !errors.Is(err, context.Canceled) || seen.Done == 0 || seen.Done >= seen.Total {
		t.Errorf("got %v after %+v", err, seen)
	}
	wantEmpty(t, store)
}
