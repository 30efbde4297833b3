package node_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// images is a store and the one registry behind it.
type images struct {
	h             *harness
	mu            sync.Mutex
	local, remote map[string]image.Image
	pulls         []int
}

func (s *images) install(h *harness) {
	s.h, h.config.Images, h.config.DefaultRuntime = h, s, runtime.OCI
}

func (s *images) load(ref string, img image.Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.local == nil {
		s.local = map[string]image.Image{}
	}
	s.local[ref] = img
}

func (s *images) Get(ref string) (image.Image, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	img, found := s.local[ref]
	return img, found, nil
}

func (s *images) Pull(
	_ context.Context, ref string, _ []image.Credential, _ func(image.Progress),
) (image.Image, error) {
	s.pulls = append(s.pulls, s.h.second(time.Now()))
	img, found := s.remote[ref]
	if !found {
		return img, errors.New("manifest unknown")
	}
	s.load(ref, img)
	return img, nil
}

func (h *harness) container(name string) runtime.ContainerSpec {
	h.Helper()
	running := h.sim.Running(h.uids[name])
	if len(running) == 0 {
		h.Fatalf("pod %s runs nothing: %v", name, h.pod(name).Status.ContainerStatuses)
	}
	return running[0]
}

func (h *harness) waiting(name string) string {
	h.Helper()
	if w := h.pod(name).Status.ContainerStatuses[0].State.Waiting; w != nil {
		return w.Reason + ": " + w.Message
	}
	return "not waiting"
}

// read returns a file as the pod's container would see it.
func (h *harness) read(name, mountPath, file string) string {
	h.Helper()
	mounts := h.container(name).Mounts
	data, err := os.ReadFile(filepath.Join(mounts[slices.IndexFunc(mounts,
		func(m runtime.Mount) bool { return m.Destination == mountPath })].Source, file))
	if err != nil {
		return "unreadable"
	}
	return string(data)
}

func (h *harness) leftoverFiles() []string {
	paths, _ := filepath.Glob(filepath.Join(h.config.DataDir, "node", "*", "*"))
	return paths
}

func TestFailedPullsBackOff(t *testing.T) { // IMAGE-2, IMAGE-3
	store := &images{}
	simulate(t, func(h *harness) {
		h.create("p", `{restartPolicy: Never, containers: [{name: app}]}`)
		h.at(0.5)
		h.want("at first", h.waiting("p"), "ErrImagePull: manifest unknown")
		h.at(100)
		h.want("later", h.waiting("p"),
			`ImagePullBackOff: Back-off pulling image "app:1": ErrImagePull: manifest unknown`)
		h.want("pulls", store.pulls, []int{0, 10, 30, 70})
		h.wantEvents(4, `Warning Failed: Failed to pull image "app:1": manifest unknown`)

		store.load("app:1", image.Image{Cmd: []string{"serve"}})
		h.at(111)
		h.want("an image that is loaded meanwhile does not wait for the back-off", summarize(h.pod("p")),
			"Running ready")
	}, store.install)
}

func TestPullPolicies(t *testing.T) { // IMAGE-1, IMAGE-2
	crashing := image.Image{Cmd: []string{"after=1s"}}
	for _, tt := range []struct {
		container, waiting string
		pulls              int
	}{
		{`image: "app:1"`, "CrashLoopBackOff", 1},
		{`image: app`, "CrashLoopBackOff", 2},
		{`image: preloaded`, "CrashLoopBackOff", 0},
		{
			`image: "app:1", imagePullPolicy: Never`,
			`ErrImageNeverPull: Container image "app:1" is not present with pull policy of Never`, 0,
		},
		{`image: "Bad Name"`, "InvalidImageName", 0},
	} {
		store := &images{
			remote: map[string]image.Image{"app:1": crashing, "app": crashing},
			local:  map[string]image.Image{"preloaded": crashing},
		}
		simulate(t, func(h *harness) {
			h.create("p", `containers: [{name: app, `+tt.container+`}]`)
			h.at(5)
			if got := h.waiting("p"); !strings.HasPrefix(got, tt.waiting) || len(store.pulls) != tt.pulls {
				h.Errorf("%s: %s after %d pulls, want %s after %d",
					tt.container, got, len(store.pulls), tt.waiting, tt.pulls)
			}
		}, store.install, func(h *harness) {
			h.config.PreloadedImages = []string{"docker.io/library/preloaded:latest"}
		})
	}
}

func TestTheImagesConfigurationIsHonoured(t *testing.T) { // ENV-1, ENV-2, TERM-2
	store := &images{local: map[string]image.Image{"app:1": {
		Entrypoint: []string{"serve"}, Cmd: []string{"default"}, Env: []string{"A=image", "B=image"},
		User: "web", WorkingDir: "/srv", StopSignal: "QUIT", RepoDigest: "app@sha256:1",
	}}}
	simulate(t, func(h *harness) {
		h.create("p", `containers: [{name: app, args: ["$(A)", "$(B)"], env: [{name: A, value: pod}]}]`)
		h.at(1)
		spec := h.container("p")
		h.want("spec", fmt.Sprint(spec.Argv, spec.Env[0], spec.Security.ImageUser, spec.WorkingDir),
			"[serve pod $(B)]B=imageweb/srv")
		h.want("imageID", h.pod("p").Status.ContainerStatuses[0].ImageID, "app@sha256:1")
		h.delete("p", nil)
		h.at(2)
		h.want("story", h.story("p"), "0 start, 1 signal 3, 1 exit 0")
	}, store.install)
}

func TestLocalPrograms(t *testing.T) {
	for container, want := range map[string]string{
		`image: "shop/api:7", args: [-v]`:                "[/build/api -v]",
		`image: "shop/api:8"`:                            "[/build/eight]",
		`image: "shop/api:7", command: [/only/in/image]`: "[/build/api]",
		`image: "shop/api:7", command: [sh, -c, x]`:      "[sh -c x]",
		`image: "redis:7"`:                               "[redis]",
	} {
		simulate(t, func(h *harness) {
			h.create("p", `containers: [{name: app, `+container+`}]`)
			h.at(1)
			h.want(container, fmt.Sprint(h.container("p").Kind, h.container("p").Argv), "process"+want)
		}, (&images{}).install, func(h *harness) {
			h.config.Local = map[string]string{
				"shop/api": "/build/api", "docker.io/shop/api:8": "/build/eight", "redis": "",
			}
		})
	}
}

func TestContainersThatMayNotStart(t *testing.T) {
	store := &images{local: map[string]image.Image{"root:1": {}, "named:1": {User: "web"}, "app:1": {User: "1000:0"}}}
	for container, want := range map[string]string{
		`command: [x], image: "root:1", securityContext: {runAsNonRoot: true}`:                    "CreateContainerConfigError: container has runAsNonRoot and image will run as root",
		`command: [x], image: "named:1", securityContext: {runAsNonRoot: true}`:                   "CreateContainerConfigError: container has runAsNonRoot and image has non-numeric user (web)",
		`command: [x], securityContext: {runAsNonRoot: true, runAsUser: 0}`:                       "CreateContainerConfigError: container's runAsUser breaks non-root policy",
		`command: [x], securityContext: {runAsNonRoot: true}`:                                     "not waiting",
		`command: [x], securityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}`: "CreateContainerConfigError: seccompProfile type Localhost cannot be enforced",
		`image: "root:1"`: "CreateContainerError: no command specified",
		`command: [x], env: [{name: UP, value: a/../..}], volumeMounts: [{name: v, mountPath: /v, subPathExpr: $(UP)}]`: "CreateContainerConfigError: the subPath of the mount at /v must be relative",
	} {
		simulate(t, func(h *harness) {
			h.create("p", `{volumes: [{name: v}], containers: [{name: app, `+container+`}]}`)
			if h.at(1); !strings.HasPrefix(h.waiting("p"), want) {
				h.Errorf("%s:\n got %s\nwant %s", container, h.waiting("p"), want)
			}
		}, store.install)
	}
}

func TestMissingSourcesAreWaitedFor(t *testing.T) { // ENV-1
	simulate(t, func(h *harness) {
		h.create("env", `containers: [{name: app, command: [serve], envFrom: [{configMapRef: {name: settings}}]}]`)
		h.create("volume",
			`{volumes: [{name: v, configMap: {name: settings}}], containers: [{name: app, command: [serve], volumeMounts: [{name: v, mountPath: /v}]}]}`)
		h.at(44)
		h.want("env", h.waiting("env"), `CreateContainerConfigError: configmap "settings" not found`)
		h.want("warned",
			h.countEvents(`Warning FailedMount: MountVolume.SetUp failed for volume "v" : configmap "settings" not found`) > 0, true)

		h.check(h.reg.ConfigMaps.Create(&corev1.ConfigMap{
			ObjectMeta: named("settings"), Data: map[string]string{"a": "1"},
		}))
		h.at(45)
		h.want("both start at once", h.story("env")+", "+h.story("volume"), "44 start, 44 start")

		h.check(h.reg.ConfigMaps.Update(namespace, "settings", func(c *corev1.ConfigMap) error {
			c.Data["a"] = "2"
			return nil
		}))
		h.at(46)
		h.want("after an update", h.read("volume", "/v", "a"), "2")
		h.check(nil, h.reg.ConfigMaps.Delete(namespace, "settings", metav1.DeleteOptions{}))
		h.at(47)
		h.want("after a deletion", h.read("volume", "/v", "a"), "2")
	})
}

func TestTokensAndDownwardFilesAreKeptFresh(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p",
			`{containers: [{name: app, command: [serve], volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, projected: {sources: [
			{serviceAccountToken: {path: token, expirationSeconds: 1000}},
			{downwardAPI: {items: [{path: meta/labels, fieldRef: {fieldPath: metadata.labels}}]}}]}}]}`)
		token := func(issued int64) string { return fmt.Sprint("p until ", h.began.Unix()+issued+1000) }
		h.at(1)
		h.edit("p", func(p *corev1.Pod) { p.Labels = map[string]string{"b": "2", "a": "1"} })
		h.at(799)
		h.want("labels", h.read("p", "/v", "meta/labels"), "a=\"1\"\nb=\"2\"")
		h.want("token", h.read("p", "/v", "token"), token(0))
		h.at(1601)
		h.want("token", h.read("p", "/v", "token"), token(1600))
	})
}

func TestHostsAndResolver(t *testing.T) {
	simulate(t, func(h *harness) {
		h.create("p",
			`{hostname: db-0, subdomain: db, hostAliases: [{ip: 192.0.2.1, hostnames: [a, b]}], containers: [{name: app, command: [serve]}],
			dnsConfig: {searches: [example.test], options: [{name: ndots, value: "2"}, {name: edns0}]}}`)
		h.at(1)
		hosts := h.read("p", "/etc/hosts", "")
		for _, line := range []string{"10.244.0.2\tdb-0.db.default.svc.cluster.local\tdb-0\n", "192.0.2.1\ta\tb\n"} {
			h.want(hosts+" has "+line, strings.Contains(hosts, line), true)
		}
		h.want("resolv.conf", h.read("p", "/etc/resolv.conf", ""),
			"search default.svc.cluster.local svc.cluster.local cluster.local example.test\nnameserver "+
				"10.96.0.10\noptions ndots:2 edns0\n")
	})
}
