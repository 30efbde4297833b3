package volumes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
)

func (s *Set) makeEmptyDir(pod *corev1.Pod, source *corev1.EmptyDirVolumeSource, dir string) error {
	if err := makeDir(dir, 0o777); err != nil {
		return err
	}
	if source.Medium == corev1.StorageMediumMemory {
		options := "mode=1777"
		if size := memorySize(pod, source); size > 0 {
			options += fmt.Sprintf(",size=%d", size)
		}
		if err := s.root.mountTmpfs(dir, options); err != nil {
			return err
		}
	}
	return giveToFSGroup(pod, dir, 0o660)
}

// memorySize is the smaller of the volume's limit and the pod's, or 0 if neither has one.
func memorySize(pod *corev1.Pod, source *corev1.EmptyDirVolumeSource) int64 {
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	size := limits.Memory().Value()
	for _, container := range pod.Spec.Containers {
		if container.Resources.Limits.Memory().IsZero() {
			size = 0
		}
	}
	if own := source.SizeLimit; own != nil && own.Value() > 0 {
		return min(own.Value(), cmp.Or(size, own.Value()))
	}
	return size
}

func checkHostPath(source *corev1.HostPathVolumeSource) error {
	want, noun := fs.ModeDir, "directory"
	_, err := os.Stat(source.Path)
	absent := errors.Is(err, fs.ErrNotExist)
	switch kind := ptr.Deref(source.Type, corev1.HostPathUnset); kind {
	case corev1.HostPathUnset:
		return makeDir(source.Path, 0o755)
	case corev1.HostPathDirectoryOrCreate:
		if absent {
			return makeDir(source.Path, 0o755)
		}
	case corev1.HostPathFile, corev1.HostPathFileOrCreate:
		if absent && kind == corev1.HostPathFileOrCreate {
			return writeFile(source.Path, nil, 0o644)
		}
		want, noun = 0, "file"
	case corev1.HostPathSocket:
		want, noun = fs.ModeSocket, "socket file"
	case corev1.HostPathCharDev:
		want, noun = fs.ModeDevice|fs.ModeCharDevice, "character device"
	case corev1.HostPathBlockDev:
		want, noun = fs.ModeDevice, "block device"
	}
	if info, err := os.Stat(source.Path); err != nil || info.Mode().Type() != want {
		return fmt.Errorf("hostPath type check failed: %s is not a %s", source.Path, noun)
	}
	return nil
}

func claimName(pod *corev1.Pod, volume *corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name
	}
	return ""
}

// boundPath follows a claim to its place on the host. Only a local volume takes the pod's fsGroup.
func boundPath(pod Pod, volume *corev1.Volume) (path corev1.HostPathVolumeSource, local bool, err error) {
	name := claimName(pod.Pod.Pod, volume)
	claim, found := pod.Claims.Get(pod.Namespace, name)
	if !found {
		return path, false, &env.MissingError{Kind: "persistentvolumeclaim", Name: name}
	}
	bound, found := pod.Volumes.Get("", claim.Spec.VolumeName)
	switch {
	case !found:
		return path, false, fmt.Errorf("persistentvolumeclaim %q is not bound to a volume", name)
	case bound.Spec.Local != nil:
		return corev1.HostPathVolumeSource{Path: bound.Spec.Local.Path, Type: new(corev1.HostPathDirectory)}, true, nil
	case bound.Spec.HostPath != nil:
		return *bound.Spec.HostPath, false, nil
	}
	return path, false,
		fmt.Errorf("persistentvolume %q is neither local nor hostPath, the two types that evenkeel mounts", bound.Name)
}

func prepareClaim(pod Pod, volume *corev1.Volume) error {
	path, local, err := boundPath(pod, volume)
	if err != nil {
		return err
	}
	readOnly := volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ReadOnly
	if err := checkHostPath(&path); err != nil || !local || readOnly {
		return err
	}
	return giveToFSGroup(pod.Pod.Pod, path.Path, 0o660)
}

// giveToFSGroup hands a tree to the pod's fsGroup, if it has one, and adds the access bits.
// Another pod may be changing the tree, so no path is followed out of it.
func giveToFSGroup(pod *corev1.Pod, dir string, access fs.FileMode) error {
	security := pod.Spec.SecurityContext
	if security == nil || security.FSGroup == nil {
		return nil
	}
	group, dirAccess := int(*security.FSGroup), access|0o110|fs.ModeSetgid
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if ptr.Deref(security.FSGroupChangePolicy, "") == corev1.FSGroupChangeOnRootMismatch {
		if info, err := root.Stat("."); err == nil && int(info.Sys().(*syscall.Stat_t).Gid) == group &&
			info.Mode()&dirAccess == dirAccess {
			return nil
		}
	}
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = root.Lstat(path)
		}
		if err == nil {
			err = root.Lchown(path, -1, group)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.Type() == fs.ModeSymlink:
			return err
		case entry.IsDir():
			return root.Chmod(path, info.Mode()|dirAccess)
		}
		return root.Chmod(path, info.Mode()|access)
	})
	if errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("fsGroup %d is not among this user's subordinate ids; `evenkeel doctor` says how to get them",
			group)
	}
	return err
}
