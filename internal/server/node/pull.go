package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// firstProgress is when a long pull first says how far it is. The gaps then double,
// since a pod may emit only so many events (EVENT-3).
const firstProgress = 5 * time.Second

// kindOf says how a container of the pod with that image is run.
func (n *Node) kindOf(pod *corev1.Pod, ref string) runtime.Kind {
	if _, local := n.localProgram(ref); local {
		return runtime.Process
	}
	class := runtime.Kind(ptr.Deref(pod.Spec.RuntimeClassName, ""))
	if class == runtime.Process || class == runtime.OCI {
		return class
	}
	return n.config.DefaultRuntime
}

// localProgram looks an image up in Config.Local. An entry for its tag beats one for all tags.
func (n *Node) localProgram(ref string) (program string, found bool) {
	if program, found := n.config.Local[ref]; found || len(n.config.Local) == 0 {
		return program, found
	}
	name, err := image.ParseName(ref)
	if err != nil {
		return "", false
	}
	for key, candidate := range n.config.Local {
		listed, err := image.ParseName(key)
		if err != nil || listed.Repository() != name.Repository() {
			continue
		}
		if anyTag := !strings.ContainsAny(key[strings.LastIndex(key, "/")+1:], ":@"); anyTag {
			program, found = candidate, true
		} else if listed.String() == name.String() {
			return candidate, true
		}
	}
	return program, found
}

func (n *Node) preloaded(name image.Name) bool {
	return slices.ContainsFunc(n.config.PreloadedImages, func(ref string) bool {
		listed, err := image.ParseName(ref)
		return err == nil && listed.String() == name.String()
	})
}

// pull follows the pull policy (IMAGE-1 to 3).
func (t taskRun) pull(ctx context.Context) lifecycle.Event {
	pulled := func(format string, args ...any) lifecycle.Event {
		t.event(t.Container, corev1.EventTypeNormal, "Pulled", fmt.Sprintf(format, args...))
		return lifecycle.Pulled{Container: t.Container, Image: t.Image}
	}
	failed := func(reason, format string, args ...any) lifecycle.Event {
		return lifecycle.PullFailed{
			Container: t.Container, Image: t.Image, Reason: reason, Message: fmt.Sprintf(format, args...),
		}
	}
	if t.node.kindOf(t.pod, t.Image) == runtime.Process {
		return pulled("Container image %q is not needed: the process runtime runs a program of the host", t.Image)
	}
	name, err := image.ParseName(t.Image)
	if err != nil {
		return failed(lifecycle.InvalidImageName, "Failed to apply default image tag %q: %v", t.Image, err)
	}
	images, policy := t.node.config.Images, t.spec().ImagePullPolicy
	if policy != corev1.PullAlways || t.node.preloaded(name) {
		switch _, present, err := images.Get(t.Image); {
		case err != nil:
			return failed(lifecycle.ImageInspectError, "Failed to inspect image %q: %v", t.Image, err)
		case present:
			return pulled("Container image %q already present on machine", t.Image)
		case policy == corev1.PullNever:
			return failed(lifecycle.ErrImageNeverPull,
				"Container image %q is not present with pull policy of Never", t.Image)
		}
	}
	if t.LocalOnly {
		return failed(lifecycle.ImagePullBackOff, "")
	}

	t.event(t.Container, corev1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", t.Image))
	began, nextProgress := time.Now(), firstProgress
	got, err := images.Pull(ctx, t.Image, t.pullCredentials(), func(p image.Progress) {
		if elapsed := time.Since(began); elapsed >= nextProgress {
			nextProgress = 2 * elapsed
			t.event(t.Container, corev1.EventTypeNormal, "Pulling",
				fmt.Sprintf("Pulling image %q: %.1f of %.1f MB", t.Image, float64(p.Done)/1e6, float64(p.Total)/1e6))
		}
	})
	if err != nil {
		return failed(lifecycle.ErrImagePull, "%v", err)
	}
	took := time.Since(began).Round(time.Millisecond)
	return pulled("Successfully pulled image %q in %v (%v including waiting). Image size: %d bytes.",
		t.Image, took, took, got.Size)
}

func (t taskRun) pullCredentials() []image.Credential {
	var credentials []image.Credential
	var unusable []string
	for _, ref := range t.pod.Spec.ImagePullSecrets {
		secret, found := t.node.registry.Secrets.Get(t.pod.Namespace, ref.Name)
		if !found {
			unusable = append(unusable, ref.Name)
			continue
		}
		more, err := image.CredentialsFromSecret(secret)
		if err != nil {
			unusable = append(unusable, fmt.Sprintf("%s: %v", ref.Name, err))
		}
		credentials = append(credentials, more...)
	}
	if len(unusable) > 0 {
		t.event(lifecycle.WholePod, corev1.EventTypeWarning, "FailedToRetrieveImagePullSecret",
			fmt.Sprintf("Unable to retrieve some image pull secrets (%s); attempting to pull the image may not succeed.", strings.Join(unusable, ", ")))
	}
	return credentials
}
