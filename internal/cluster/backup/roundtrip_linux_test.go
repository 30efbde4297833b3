package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	testkit.Must(t, errors.Join(errs...))
}

// stoppedCluster returns a data directory with the volumes given, each bound to a claim of its own name.
func stoppedCluster(t *testing.T, volumes map[string]corev1.PersistentVolumeSource) cluster.Dir {
	t.Helper()
	dir := cluster.Dir(t.TempDir())
	objects, err := registry.Open(dir.Store(), slog.New(slog.DiscardHandler))
	must(t, err, os.Mkdir(dir.Volumes(), 0o700))
	for name, source := range volumes {
		v := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: source,
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: name},
		}}
		if source.Local != nil {
			anyNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpExists}
			v.Annotations = map[string]string{volume.AnnDynamicallyProvisioned: registry.LocalProvisioner}
			v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{
					{MatchExpressions: []corev1.NodeSelectorRequirement{anyNode}},
				},
			}}
		}
		_, err := objects.PersistentVolumes.Create(v)
		must(t, err)
	}
	must(t, objects.Close())
	return dir
}

type warnings []string

func (w *warnings) add(message string) { *w = append(*w, message) }

// want checks that there is exactly one warning for each text.
func (w *warnings) want(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !slices.ContainsFunc(*w, func(message string) bool { return strings.Contains(message, text) }) {
			t.Errorf("no warning has %q", text)
		}
	}
	if len(*w) != len(texts) {
		t.Errorf("the warnings are %q, want %d", *w, len(texts))
	}
}

func roundTrip(t *testing.T, dir cluster.Dir, claims bool) (restored cluster.Dir, atBackup, atRestore warnings) {
	t.Helper()
	var archive bytes.Buffer
	restored = cluster.Dir(filepath.Join(t.TempDir(), "restored"))
	must(t, Write(t.Context(), &archive, dir, claims, atBackup.add))
	must(t, Restore(&archive, restored, atRestore.add))
	return restored, atBackup, atRestore
}

// describeTree says of each file all that a restore should keep.
func describeTree(t *testing.T, top string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		stat := info.Sys().(*syscall.Stat_t)
		text := fmt.Sprint(info.Mode(), stat.Uid, stat.Gid, stat.Nlink)
		if target, err := os.Readlink(path); err == nil {
			text += " " + target
		} else {
			text += fmt.Sprint(" ", info.ModTime().Round(time.Second).Unix())
		}
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(path)
			must(t, err)
			text += fmt.Sprintf(" %x", sha256.Sum256(content))
		}
		value := make([]byte, 64)
		if size, err := unix.Lgetxattr(path, "user.note", value); err == nil {
			text += fmt.Sprintf(" %q", value[:size])
		}
		files[strings.TrimPrefix(path, top)] = text
		return nil
	}))
	return files
}

func TestEveryKindOfFileIsRestoredOrNamed(t *testing.T) {
	dir := stoppedCluster(t, nil)
	at := func(name string) string { return filepath.Join(dir.Volumes(), "data", name) }
	const hole = 16 << 20
	lastYear := time.Now().AddDate(-1, 0, 0)
	must(t,
		os.MkdirAll(at("caf\xe9"), 0o750), os.WriteFile(at("caf\xe9/menu"), []byte("not UTF-8"), 0o640),
		os.Chtimes(at("caf\xe9"), lastYear, lastYear),
		os.WriteFile(at("empty"), nil, 0o600), os.Chmod(at("empty"), fs.ModeSetuid|0o755),
		os.WriteFile(at("first"), []byte("shared"), 0o644), os.Link(at("first"), at("second")),
		os.Symlink("/etc/hostname", at("link")), unix.Mkfifo(at("pipe"), 0o620),
		unix.Mknod(at("socket"), unix.S_IFSOCK|0o600, 0),
		os.WriteFile(at("sparse"), []byte("head"), 0o600), os.Truncate(at("sparse"), hole),
	)
	sparse, err := os.OpenFile(at("sparse"), os.O_WRONLY, 0)
	must(t, err)
	_, err = sparse.WriteAt([]byte("across two blocks"), hole/2-5)
	must(t, err, sparse.Close())
	if err := unix.Setxattr(at("first"), "user.note", []byte("a\x00b"), 0); !errors.Is(err, unix.ENOTSUP) {
		must(t, err)
	}
	want := describeTree(t, dir.Volumes())
	delete(want, "/data/socket")

	restored, atBackup, atRestore := roundTrip(t, dir, true)
	atBackup.want(t, at("socket"))
	atRestore.want(t)
	if diff := cmp.Diff(want, describeTree(t, restored.Volumes())); diff != "" {
		t.Errorf("the restored files differ:\n%s", diff)
	}
	var stat unix.Stat_t
	must(t, unix.Stat(filepath.Join(restored.Volumes(), "data", "sparse"), &stat))
	if used := stat.Blocks * 512; used > hole/4 {
		t.Errorf("the sparse file takes %d bytes", used)
	}
}

func TestEveryVolumeIsArchivedOrNamed(t *testing.T) {
	provisioned := corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/an/earlier/place"}}
	dir := stoppedCluster(t, map[string]corev1.PersistentVolumeSource{
		"whole": provisioned, "gone": provisioned, "moved": provisioned,
		"by-hand": {HostPath: &corev1.HostPathVolumeSource{Path: t.TempDir()}},
	})
	must(t, os.Mkdir(filepath.Join(dir.Volumes(), "whole"), 0o777),
		os.Symlink(t.TempDir(), filepath.Join(dir.Volumes(), "moved")))

	_, atBackup, atRestore := roundTrip(t, dir, true)
	atBackup.want(t, "shop/by-hand", "shop/gone", "volumes/moved is a symbolic link")
	atRestore.want(t, "shop/gone")
	atRestore.want(t, "mkdir -p -m 777")

	_, atBackup, atRestore = roundTrip(t, dir, false)
	atBackup.want(t, "shop/by-hand", "shop/gone", "shop/moved", "shop/whole is not in the backup; give --claims")
	atRestore.want(t, "shop/gone", "shop/moved", "shop/whole")
}

func TestTheHostPathsOfWorkloadsWithNoPodAreNamed(t *testing.T) {
	dir := stoppedCluster(t, nil)
	labels := map[string]string{"app": "a"}
	template := func(policy corev1.RestartPolicy) corev1.PodTemplateSpec {
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: t.TempDir()}}
		return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			RestartPolicy: policy, Containers: []corev1.Container{{Name: "app", Image: "app"}},
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: source}},
		}}
	}
	named := metav1.ObjectMeta{Namespace: "default", Name: "idle"}
	nightly := &batchv1.CronJob{ObjectMeta: named, Spec: batchv1.CronJobSpec{Schedule: "@daily"}}
	nightly.Spec.JobTemplate.Spec.Template = template(corev1.RestartPolicyNever)
	objects, err := registry.Open(dir.Store(), slog.New(slog.DiscardHandler))
	must(t, err)
	_, cronJobErr := objects.CronJobs.Create(nightly)
	_, err = objects.Deployments.Create(&appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: template(corev1.RestartPolicyAlways),
	}})
	must(t, cronJobErr, err, objects.Close())

	_, atBackup, _ := roundTrip(t, dir, true)
	atBackup.want(t, "data of cronjob default/idle", "data of deployment default/idle")
}

func TestFilesThatChangeMeanwhileAreNamed(t *testing.T) {
	dir := stoppedCluster(t, nil)
	growing, deleted := filepath.Join(dir.Volumes(), "a-growing"), filepath.Join(dir.Volumes(), "b-deleted")
	noise, err := os.Open("/dev/urandom")
	must(t, err)
	defer noise.Close()
	file, err := os.Create(growing)
	must(t, err)
	defer file.Close()
	_, err = io.CopyN(file, noise, 2<<20)
	must(t, err, os.WriteFile(deleted, nil, 0o600))

	// Noise does not compress, so after 1 MiB of output the first file is being copied.
	var got warnings
	output := &countingWriter{after: 1 << 20, then: func() {
		_, err := file.WriteString("more")
		must(t, err, os.Remove(deleted))
	}}
	must(t, Write(t.Context(), output, dir, true, got.add))
	got.want(t, growing+" changed", deleted+" is not in the backup")
}

// countingWriter calls then once, when it has been given more than after bytes.
type countingWriter struct {
	after int
	then  func()
}

func (w *countingWriter) Write(data []byte) (int, error) {
	if w.after >= 0 && w.after < len(data) {
		w.then()
	}
	w.after -= len(data)
	return len(data), nil
}
