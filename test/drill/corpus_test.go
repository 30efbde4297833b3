//go:build linux

package drill_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	drilled "github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

var corpus = flag.String("corpus", "", "measure how far drill gets with the repositories in this `directory`")

// TestCorpusGetsAsFarAsPulling counts the repositories in which every workload of every release asks for its image.
// The images are renamed to a registry on loopback, which never answers, so nothing of the corpus runs.
func TestCorpusGetsAsFarAsPulling(t *testing.T) {
	if *corpus == "" {
		t.Skip("give -corpus DIR")
	}
	repositories, err := os.ReadDir(*corpus)
	if err != nil {
		t.Fatal(err)
	}
	var releases, releasesThrough, counted, through int
	for _, repository := range slices.DeleteFunc(repositories, func(e os.DirEntry) bool { return !e.IsDir() }) {
		tried, stopped := 0, 0
		for _, paths := range releasesIn(t, filepath.Join(*corpus, repository.Name())) {
			obstacle, drillable := firstObstacle(t, paths)
			if drillable {
				tried++
			}
			if obstacle != "" {
				stopped++
				t.Logf("%s: %s", paths[0], obstacle)
			}
		}
		releases, releasesThrough = releases+tried, releasesThrough+tried-stopped
		if tried > 0 {
			counted++
		}
		if tried > 0 && stopped == 0 {
			through++
		}
	}
	t.Logf("%d of %d repositories, and %d of %d releases, get as far as pulling",
		through, counted, releasesThrough, releases)
	if through == 0 {
		t.Error("none does, so the measurement is broken")
	}
}

// releasesIn takes each directory for a release, with the directory "common" if that is beside it.
// Each file in a directory "rendered" is a release by itself.
func releasesIn(t *testing.T, repository string) (releases [][]string) {
	filesIn := func(dir string) []string {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.*")) // the pattern is well formed
		return slices.DeleteFunc(paths, func(path string) bool {
			info, err := os.Stat(path)
			return err != nil || info.IsDir()
		})
	}
	err := filepath.WalkDir(repository, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		switch files := filesIn(dir); {
		case len(files) == 0:
		case slices.Contains(files, filepath.Join(dir, "kustomization.yaml")):
			releases = append(releases, []string{dir})
		case entry.Name() == "rendered":
			releases = slices.AppendSeq(releases, slices.Chunk(files, 1))
		default:
			releases = append(releases, append(files, filesIn(filepath.Join(dir, "..", "common"))...))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return releases
}

// registry notes which images are asked for.
type registry struct {
	mu     sync.Mutex
	wanted map[string]string // the workloads that have not asked yet, by their image's repository
	all    chan struct{}
}

func (r *registry) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	name, _, isPull := strings.Cut(strings.TrimPrefix(request.URL.Path, "/v2/"), "/manifests/")
	if !isPull {
		return
	}
	r.mu.Lock()
	if r.wanted[name] != "" && len(r.wanted) == 1 {
		close(r.all)
	}
	delete(r.wanted, name)
	r.mu.Unlock()
	<-request.Context().Done()
}

// firstObstacle returns "" if all the workloads of a release ask for their images.
func firstObstacle(t *testing.T, paths []string) (obstacle string, drillable bool) {
	set, err := manifest.Read(paths, nil)
	at := slices.IndexFunc(set.Documents, func(d manifest.Document) bool { return drilled.Of(d.Object) != nil })
	if at < 0 {
		return "", false
	}
	if err != nil {
		return err.Error(), true
	}
	images := &registry{wanted: map[string]string{}, all: make(chan struct{})}
	server := httptest.NewServer(images)
	defer server.Close()
	target := drilled.Of(set.Documents[at].Defaulted())
	cmd := command(t, "drill", "rollout", "-f", "-", "--target", target.String())
	var output bytes.Buffer
	cmd.Stdin = strings.NewReader(contain(t, set, server.Listener.Addr().String(), images.wanted))
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // a drill without images never passes
		close(ended)
	}()
	select {
	case <-images.all:
	case <-ended:
	case <-time.After(15 * time.Second):
	}
	interrupt(cmd.Process)
	<-ended
	images.mu.Lock()
	defer images.mu.Unlock()
	if len(images.wanted) == 0 {
		return "", true
	}
	lines := slices.DeleteFunc(strings.Split(output.String(), "\n"), func(line string) bool {
		return strings.HasPrefix(line, "warning:") || strings.HasPrefix(line, "supplying")
	})
	return fmt.Sprintf("%v did not pull: %.900s", images.wanted, strings.Join(lines, " ")), true
}

// contain writes a release with its images at a registry, and with its host paths in a temporary directory.
func contain(t *testing.T, set *manifest.Set, registry string, wanted map[string]string) string {
	var text strings.Builder
	host := t.TempDir()
	move := func(path *corev1.HostPathVolumeSource) {
		if path != nil {
			path.Path, path.Type = filepath.Join(host, path.Path), new(corev1.HostPathDirectoryOrCreate)
		}
	}
	for i, document := range set.Documents {
		written := document.JSON
		spec, _ := kube.PodSpec(document.Object)
		volume, isVolume := document.Object.(*corev1.PersistentVolume)
		if isVolume {
			move(volume.Spec.HostPath)
		}
		if spec != nil {
			name := fmt.Sprint("image", i)
			for container := range kube.Containers(spec) {
				container.Image, container.ImagePullPolicy = registry+"/"+name+":1", corev1.PullAlways
			}
			for _, volume := range spec.Volumes {
				move(volume.HostPath)
			}
			w := drilled.Of(document.Defaulted())
			if w != nil && (w.Replicas > 0 || w.Kind == drilled.DaemonSet) {
				wanted[name] = w.String()
			}
			// A later definition of the same workload replaces this one.
			replaced := slices.ContainsFunc(set.Documents[i+1:], func(later manifest.Document) bool {
				return later.Name() == document.Name() && later.Namespace() == document.Namespace()
			})
			if replaced {
				delete(wanted, name)
				continue
			}
		}
		if spec != nil || isVolume {
			var err error
			if written, err = json.Marshal(document.Object); err != nil {
				t.Fatal(err)
			}
		}
		fmt.Fprintf(&text, "---\n%s\n", written)
	}
	return text.String()
}
