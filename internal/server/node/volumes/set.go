package volumes

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// The directories under a pod's own.
const (
	diskDirs   = "empty"     // on disk
	memoryDirs = "empty"     // in memory, a tmpfs each
	projected  = "projected" // in memory
)

// maxPathBytes is the longest path that Linux takes.
const maxPathBytes = 4096

// Tokens issues ServiceAccount tokens.
type Tokens interface {
	PodToken(pod *corev1.Pod, audiences []string, lifetime time.Duration) (string, error)
}

// Pod is a pod together with the objects that its volumes refer to.
type Pod struct {
	env.Pod
	Claims  env.Getter[*corev1.PersistentVolumeClaim]
	Volumes env.Getter[*corev1.PersistentVolume]
	Tokens  Tokens
}

// Set is the files of one pod. It is safe for concurrent use.
type Set struct {
	root         *Root
	disk, memory string

	mu     sync.Mutex
	tokens map[string]token // by volume and path
}

// SetUp makes every volume that a container mounts. It may be repeated.
func (s *Set) SetUp(pod Pod) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for volume := range mounted(pod.Pod.Pod) {
		if err := s.setUp(pod, volume); err != nil {
			return mountError(volume, err)
		}
	}
	return nil
}

// Refresh brings projected files up to date. A volume that fails keeps what it has.
func (s *Set) Refresh(pod Pod) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for volume := range mounted(pod.Pod.Pod) {
		if sources, _ := projections(volume); sources != nil {
			errs = append(errs, mountError(volume, s.project(pod, volume)))
		}
	}
	return errors.Join(errs...)
}

func mountError(volume *corev1.Volume, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", volume.Name, err)
}

func mounted(pod *corev1.Pod) iter.Seq[*corev1.Volume] {
	used := map[string]bool{}
	for container := range kube.Containers(&pod.Spec) {
		for _, mount := range container.VolumeMounts {
			used[mount.Name] = true
		}
	}
	return func(yield func(*corev1.Volume) bool) {
		for i := range pod.Spec.Volumes {
			if used[pod.Spec.Volumes[i].Name] && !yield(&pod.Spec.Volumes[i]) {
				return
			}
		}
	}
}

func (s *Set) setUp(pod Pod, volume *corev1.Volume) error {
	dir, _, err := s.source(pod, volume)
	switch {
	case err != nil:
		return err
	case volume.EmptyDir != nil:
		return s.makeEmptyDir(pod.Pod.Pod, volume.EmptyDir, dir)
	case volume.HostPath != nil:
		return checkHostPath(volume.HostPath)
	case claimName(pod.Pod.Pod, volume) != "":
		return prepareClaim(pod, volume)
	}
	return s.project(pod, volume)
}

// source is where a volume's files are, and whether containers may only read them.
func (s *Set) source(pod Pod, volume *corev1.Volume) (path string, readOnly bool, err error) {
	switch sources, _ := projections(volume); {
	case sources != nil:
		return filepath.Join(s.memory, projected, volume.Name), true, nil
	case volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumMemory:
		return filepath.Join(s.memory, memoryDirs, volume.Name), false, nil
	case volume.EmptyDir != nil:
		return filepath.Join(s.disk, diskDirs, volume.Name), false, nil
	case volume.HostPath != nil:
		return volume.HostPath.Path, false, nil
	case claimName(pod.Pod.Pod, volume) != "":
		host, _, err := boundPath(pod, volume)
		return host.Path, volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ReadOnly, err
	}
	return "", false,
		errors.New("evenkeel has no volumes of this type; use emptyDir, configMap, secret, downwardAPI, projected, " +
			"hostPath or persistentVolumeClaim")
}

// Mounts returns a container's mounts. vars are its variables, for subPathExpr.
func (s *Set) Mounts(pod Pod, container *corev1.Container, vars *env.Vars) ([]runtime.Mount, error) {
	var mounts []runtime.Mount
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if i < 0 {
			return nil, fmt.Errorf("cannot find volume %q to mount into container %q", mount.Name, container.Name)
		}
		source, readOnly, err := s.source(pod, &pod.Spec.Volumes[i])
		if err != nil {
			return nil, err
		}
		sub, err := subPath(mount, vars)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, runtime.Mount{
			Source:      source,
			SubPath:     sub,
			Destination: filepath.Join("/", mount.MountPath),
			ReadOnly:    readOnly || mount.ReadOnly,
		})
	}
	return mounts, s.makeMountPoints(mounts)
}

// subPath checks the path as written. The runtime sees to symlinks, at the moment that it mounts.
func subPath(mount corev1.VolumeMount, vars *env.Vars) (string, error) {
	path := mount.SubPath
	if mount.SubPathExpr != "" {
		var missing string
		expanded, fits := env.Expand(mount.SubPathExpr, func(name string) (string, bool) {
			value, _ := vars.Lookup(name)
			if value == "" {
				missing = name
			}
			return value, true
		}, maxPathBytes)
		if missing != "" {
			return "", fmt.Errorf("missing value for %s", missing)
		}
		if !fits {
			return "", fmt.Errorf("the subPathExpr of the mount at %s gives a path of over %d bytes; shorten it",
				mount.MountPath, maxPathBytes)
		}
		path = expanded
	}
	if path != "" && !filepath.IsLocal(path) {
		// The path stays out of the message: it may have come from a Secret.
		return "", fmt.Errorf("the subPath of the mount at %s must be relative and stay inside volume %q",
			mount.MountPath, mount.Name)
	}
	return path, nil
}

// Uses reports whether the pod has a volume made from the named ConfigMap, Secret or PersistentVolumeClaim.
// Names of different kinds are not told apart: a needless refresh changes nothing.
func Uses(pod *corev1.Pod, name string) bool {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		sources, _ := projections(volume)
		isConfigMap := func(p corev1.VolumeProjection) bool { return p.ConfigMap != nil && p.ConfigMap.Name == name }
		isSecret := func(p corev1.VolumeProjection) bool { return p.Secret != nil && p.Secret.Name == name }
		isProjected := slices.ContainsFunc(sources, isConfigMap) || slices.ContainsFunc(sources, isSecret)
		if isProjected || claimName(pod, volume) == name {
			return true
		}
	}
	return false
}
