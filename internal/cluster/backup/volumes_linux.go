package backup

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// storage is a place on the host where a cluster's workloads keep data.
type storage struct {
	// name says whose it is, as in "PersistentVolumeClaim shop/orders".
	name string
	// path is empty for a type of volume that evenkeel does not mount.
	path string
}

// listStorage finds the PersistentVolumes and the hostPath volumes in the content of a store file.
func listStorage(storeFile []byte, dir cluster.Dir) ([]storage, error) {
	// Opening a store writes to it, so this opens a copy. The copy is in memory because it holds Secrets.
	fd, err := unix.MemfdCreate("store", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	inMemory := os.NewFile(uintptr(fd), cluster.StoreFile)
	defer inMemory.Close()
	if _, err := inMemory.Write(storeFile); err != nil {
		return nil, err
	}
	objects, err := registry.Open(fmt.Sprint("/proc/self/fd/", fd), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer objects.Close()

	var found []storage
	for _, v := range objects.PersistentVolumes.List("") {
		found = append(found, storage{name: describeVolume(v), path: volumePath(v, dir)})
	}
	hostPaths, err := listHostPaths(objects)
	return append(found, hostPaths...), err
}

// listHostPaths also reads templates, since a workload keeps its data while it has no pod.
func listHostPaths(objects *registry.Registry) (found []storage, err error) {
	byPath := map[string]storage{}
	for _, kind := range kube.Kinds() {
		page, err := objects.List(kind, "", metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, object := range page.Items {
			spec, _ := kube.PodSpec(object)
			if spec == nil {
				continue
			}
			owner := strings.ToLower(kind.Kind) + " " + object.GetNamespace() + "/" + object.GetName()
			for _, v := range spec.Volumes {
				if v.HostPath == nil {
					continue
				}
				// A path is named once, and by the object that its user wrote if there is one.
				path := filepath.Clean(v.HostPath.Path)
				if _, named := byPath[path]; !named || metav1.GetControllerOf(object) == nil {
					byPath[path] = storage{name: "hostPath volume " + v.Name + " of " + owner, path: path}
				}
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		found = append(found, byPath[path])
	}
	return found, nil
}

func describeVolume(v *corev1.PersistentVolume) string {
	if claim := v.Spec.ClaimRef; claim != nil {
		return "PersistentVolumeClaim " + claim.Namespace + "/" + claim.Name
	}
	return "PersistentVolume " + v.Name
}

func volumePath(v *corev1.PersistentVolume, dir cluster.Dir) string {
	switch {
	case v.Spec.Local != nil && v.Annotations[volume.AnnDynamicallyProvisioned] == registry.LocalProvisioner:
		return filepath.Join(dir.Volumes(), v.Name) // it moves with the data directory
	case v.Spec.Local != nil:
		return filepath.Clean(v.Spec.Local.Path)
	case v.Spec.HostPath != nil:
		return filepath.Clean(v.Spec.HostPath.Path)
	}
	return ""
}

// warnOfOmittedStorage names each volume whose data a backup does not hold.
func warnOfOmittedStorage(storeFile []byte, dir cluster.Dir, claims bool, warn Warn) {
	all, err := listStorage(storeFile, dir)
	if err != nil {
		warn(fmt.Sprintf("the backup's copy of %s does not open, so it may not restore: %v", dir.Store(), err))
	}
	for _, s := range all {
		omitted := "the data of " + s.name + " is not in the backup"
		_, err := os.Lstat(s.path)
		switch {
		case s.path == "":
			warn(omitted + ": its volume is neither local nor hostPath")
		case !mounts.Within(s.path, dir.Volumes()):
			warn(omitted + ": evenkeel did not make that volume, so copy " + s.path + " yourself")
		case !claims:
			warn(omitted + "; give --claims to include it")
		case err != nil:
			warn(omitted + ": " + err.Error())
		}
	}
}

// warnOfMissingStorage names each volume that has no data after a restore.
func warnOfMissingStorage(dir cluster.Dir, warn Warn) {
	var all []storage
	storeFile, err := os.ReadFile(dir.Store())
	if err == nil {
		all, err = listStorage(storeFile, dir)
	}
	if err != nil {
		warn(fmt.Sprintf("the restored %s does not open: %v", dir.Store(), err))
	}
	for _, s := range all {
		if _, err := os.Stat(s.path); s.path == "" || err == nil {
			continue
		}
		advice := fmt.Sprintf("the data of %s was not in the backup; before you start the cluster, "+
			"put it at %s with its owners and modes, as `cp -a` does", s.name, s.path)
		if mounts.Within(s.path, dir.Volumes()) {
			// A pod that is not root can write to a new claim only because of this mode.
			advice += "; for an empty volume, make that directory with `mkdir -p -m 777`"
		}
		warn(advice)
	}
}
