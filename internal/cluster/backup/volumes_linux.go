package backup

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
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

// listStorage finds the PersistentVolumes and the pods' hostPath volumes in the content of a store file.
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
	hostPaths := map[string]storage{}
	for _, pod := range objects.Pods.List("") {
		for _, v := range pod.Spec.Volumes {
			if v.HostPath != nil {
				name := fmt.Sprintf("hostPath volume %s of pod %s/%s", v.Name, pod.Namespace, pod.Name)
				hostPaths[v.HostPath.Path] = storage{name: name, path: v.HostPath.Path}
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(hostPaths)) {
		found = append(found, hostPaths[path])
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
		if _, err := os.Stat(s.path); s.path != "" && err != nil {
			warn(fmt.Sprintf("the data of %s was not in the backup; put it at %s before you start the cluster",
				s.name, s.path))
		}
	}
}
