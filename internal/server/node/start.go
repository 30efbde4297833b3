package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

func (t taskRun) start(ctx context.Context) lifecycle.Event {
	failed := lifecycle.StartFailed{Container: t.Container}
	fail := func(reason string, err error) lifecycle.Event {
		failed.Reason, failed.Message = reason, err.Error()
		return failed
	}
	kind := t.node.kindOf(t.pod, t.Image)
	img, err := t.image(kind)
	if err != nil {
		return fail(lifecycle.CreateError, err)
	}
	spec, err := t.containerSpec(kind, img)
	if err != nil {
		return fail(lifecycle.ConfigError, err)
	}
	if len(spec.Argv) == 0 {
		return fail(lifecycle.CreateError, noCommand(kind, t.Image))
	}
	if spec.ExitFile, err = t.prepareRecords(); err != nil {
		return fail(lifecycle.CreateError, err)
	}

	if warning := img.ArchitectureWarning(); warning != "" {
		t.event(t.Container, corev1.EventTypeWarning, "WrongArchitecture", warning)
	}

	instance := lifecycle.Instance{
		ID:         instanceID(kind, spec.ID),
		Image:      t.Image,
		ImageID:    img.RepoDigest,
		StopSignal: stopSignal(img),
	}
	container, err := t.node.runtime.Start(ctx, spec)
	if _, ran := errors.AsType[*runtime.StartError](err); ran {
		failed.Instance = instance
		t.removeOldInstance(ctx)
		return fail(lifecycle.RunContainerError, err)
	} else if err != nil {
		return fail(lifecycle.CreateError, err)
	}
	if limit := t.currentFaults().MilliCPU; limit > 0 {
		if err := t.node.runtime.Throttle(ctx, spec.ID, limit); err != nil {
			container.Warnings = append(container.Warnings, "The container could not be throttled: "+err.Error())
		} else {
			t.record(timeline.Record{
				Kind: timeline.FaultSet, Container: spec.ID.Name, Attempt: t.Attempt, Reason: "throttle",
			})
		}
	}
	for _, warning := range slices.Concat(container.Warnings, unenforced(t.pod, t.spec())) {
		t.event(t.Container, corev1.EventTypeWarning, "NotEnforced", warning)
	}
	t.removeOldInstance(ctx)
	instance.StartedAt = container.StartedAt
	return lifecycle.Started{Container: t.Container, Instance: instance}
}

// instanceID is a container's containerID in the pod's status.
func instanceID(kind runtime.Kind, id runtime.ContainerID) string {
	return string(kind) + "://" + id.String()
}

// removeOldInstance keeps one instance before this one, for `kubectl logs --previous`.
func (t taskRun) removeOldInstance(ctx context.Context) {
	if old := t.Attempt - 2; old >= 0 {
		t.logFailure(ctx, "remove an old container", t.node.runtime.Remove(ctx, t.containerID(t.spec().Name, old)))
		_ = os.Remove(t.files.TerminationLog(t.spec().Name, old))
		_ = os.Remove(t.files.ExitFile(t.spec().Name, old))
	}
}

// image returns the container's image or, for a process, what stands in for one.
func (t taskRun) image(kind runtime.Kind) (image.Image, error) {
	if kind == runtime.OCI {
		img, present, err := t.node.config.Images.Get(t.Image)
		if err == nil && !present {
			err = fmt.Errorf("image %q was removed before the container could start", t.Image)
		}
		return img, err
	}
	var img image.Image
	if program, listed := t.node.localProgram(t.Image); program != "" {
		img.Entrypoint = []string{program}
	} else if name, err := image.ParseName(t.Image); listed && err == nil {
		img.Cmd = []string{path.Base(name.Path)}
	}
	return img, nil
}

func noCommand(kind runtime.Kind, ref string) error {
	if kind == runtime.Process {
		return fmt.Errorf("no command specified: the process runtime does not read images, so set command, "+
			"or start the cluster with --local %s=PROGRAM", ref)
	}
	return fmt.Errorf("no command specified: image %q has no entrypoint, so set command", ref)
}

// stopSignal is the name of the image's stop signal, if it has one.
func stopSignal(img image.Image) string {
	if number, err := img.Signal(); err == nil && img.StopSignal != "" {
		return cmp.Or(unix.SignalName(number), img.StopSignal)
	}
	return img.StopSignal
}

func (t taskRun) containerSpec(kind runtime.Kind, img image.Image) (runtime.ContainerSpec, error) {
	container, pod := t.spec(), t.node.podWithSources(t.pod, t.ip)
	spec := runtime.ContainerSpec{
		ID: t.id(), Kind: kind, Layers: img.Layers, WorkingDir: cmp.Or(container.WorkingDir, img.WorkingDir),
		ImageVolumes: img.Volumes, Stdin: container.Stdin, StdinOnce: container.StdinOnce, TTY: container.TTY,
		Resources: runtime.Resources{
			MilliCPULimit:   container.Resources.Limits.Cpu().MilliValue(),
			MilliCPURequest: container.Resources.Requests.Cpu().MilliValue(),
			MemoryLimit:     container.Resources.Limits.Memory().Value(),
		},
	}
	vars, err := pod.Resolve(container)
	if err != nil {
		return spec, err
	}
	spec.Env = vars.Over(img.Env)
	if spec.Argv, err = env.CommandLine(container, vars, img.Entrypoint, img.Cmd); err != nil {
		return spec, err
	}
	if kind == runtime.Process && len(img.Entrypoint) > 0 && standsIn(img.Entrypoint[0], spec.Argv[0]) {
		spec.Argv[0] = img.Entrypoint[0]
	}
	if spec.Security, err = security(t.pod, container, kind, img.User); err != nil {
		return spec, err
	}
	if spec.Mounts, err = t.files.Mounts(pod, container, vars); err != nil {
		return spec, err
	}
	for _, own := range []runtime.Mount{
		{Source: t.files.Path(hostsFile), Destination: "/etc/" + hostsFile, ReadOnly: spec.Security.ReadOnlyRoot},
		{Source: t.files.Path(resolverFile), Destination: "/etc/" + resolverFile, ReadOnly: spec.Security.ReadOnlyRoot},
		{
			Source:      t.files.TerminationLog(container.Name, t.Attempt),
			Destination: path.Join("/", container.TerminationMessagePath),
		},
	} {
		if own.Destination != "/" &&
			!slices.ContainsFunc(spec.Mounts, func(m runtime.Mount) bool { return m.Destination == own.Destination }) {
			spec.Mounts = append(spec.Mounts, own)
		}
	}
	return spec, nil
}

// standsIn reports whether a command means the image's own program, for which the user named a
// local one: it has the same name, or is a path that exists only in the image.
func standsIn(program, command string) bool {
	if path.Base(program) == path.Base(command) {
		return true
	}
	_, err := os.Stat(command)
	return path.Base(command) != command && err != nil
}
