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

func (j job) start(ctx context.Context) lifecycle.Event {
	failed := lifecycle.StartFailed{Container: j.Container}
	fail := func(reason string, err error) lifecycle.Event {
		failed.Reason, failed.Message = reason, err.Error()
		return failed
	}
	kind := j.node.kindOf(j.pod, j.Image)
	img, err := j.image(kind)
	if err != nil {
		return fail(lifecycle.CreateError, err)
	}
	spec, err := j.containerSpec(kind, img)
	if err != nil {
		return fail(lifecycle.ConfigError, err)
	}
	if len(spec.Argv) == 0 {
		return fail(lifecycle.CreateError, noCommand(kind, j.Image))
	}
	if err := j.files.CreateTerminationLog(spec.ID.Name, j.Attempt); err != nil {
		return fail(lifecycle.CreateError, err)
	}

	instance := lifecycle.Instance{
		ID:         string(kind) + "://" + spec.ID.String(),
		Image:      j.Image,
		ImageID:    img.RepoDigest,
		StopSignal: stopSignal(img),
	}
	container, err := j.node.runtime.Start(ctx, spec)
	if _, ran := errors.AsType[*runtime.StartError](err); ran {
		failed.Instance = instance
		j.removeOldInstance(ctx)
		return fail(lifecycle.RunContainerError, err)
	} else if err != nil {
		return fail(lifecycle.CreateError, err)
	}
	if limit := j.currentFaults().MilliCPU; limit > 0 {
		if err := j.node.runtime.Throttle(ctx, spec.ID, limit); err != nil {
			container.Warnings = append(container.Warnings, "The container could not be throttled: "+err.Error())
		} else {
			j.record(timeline.Record{
				Kind: timeline.FaultSet, Container: spec.ID.Name, Attempt: j.Attempt, Reason: "throttle",
			})
		}
	}
	for _, warning := range slices.Concat(container.Warnings, unenforced(j.pod, j.spec())) {
		j.event(j.Container, corev1.EventTypeWarning, "NotEnforced", warning)
	}
	j.removeOldInstance(ctx)
	instance.StartedAt = container.StartedAt
	return lifecycle.Started{Container: j.Container, Instance: instance}
}

// removeOldInstance keeps one instance before this one, for `kubectl logs --previous`.
func (j job) removeOldInstance(ctx context.Context) {
	if old := j.Attempt - 2; old >= 0 {
		j.complain(ctx, "remove an old container", j.node.runtime.Remove(ctx, j.containerID(j.spec().Name, old)))
		_ = os.Remove(j.files.TerminationLog(j.spec().Name, old))
	}
}

// image returns the container's image or, for a process, what stands in for one.
func (j job) image(kind runtime.Kind) (image.Image, error) {
	if kind == runtime.OCI {
		img, present, err := j.node.config.Images.Get(j.Image)
		if err == nil && !present {
			err = fmt.Errorf("image %q was removed before the container could start", j.Image)
		}
		return img, err
	}
	var img image.Image
	if program, listed := j.node.localProgram(j.Image); program != "" {
		img.Entrypoint = []string{program}
	} else if name, err := image.ParseName(j.Image); listed && err == nil {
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

func (j job) containerSpec(kind runtime.Kind, img image.Image) (runtime.ContainerSpec, error) {
	container, pod := j.spec(), j.node.surroundings(j.pod, j.ip)
	spec := runtime.ContainerSpec{
		ID: j.id(), Kind: kind, Layers: img.Layers, WorkingDir: cmp.Or(container.WorkingDir, img.WorkingDir),
		Stdin: container.Stdin, StdinOnce: container.StdinOnce, TTY: container.TTY,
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
	spec.Env, spec.Argv = vars.Over(img.Env), env.CommandLine(container, vars, img.Entrypoint, img.Cmd)
	if kind == runtime.Process && len(img.Entrypoint) > 0 && standsIn(img.Entrypoint[0], spec.Argv[0]) {
		spec.Argv[0] = img.Entrypoint[0]
	}
	if spec.Security, err = security(j.pod, container, kind, img.User); err != nil {
		return spec, err
	}
	if spec.Mounts, err = j.files.Mounts(pod, container, vars); err != nil {
		return spec, err
	}
	for _, own := range []runtime.Mount{
		{Source: j.files.Path(hostsFile), Destination: "/etc/" + hostsFile, ReadOnly: spec.Security.ReadOnlyRoot},
		{Source: j.files.Path(resolverFile), Destination: "/etc/" + resolverFile, ReadOnly: spec.Security.ReadOnlyRoot},
		{
			Source:      j.files.TerminationLog(container.Name, j.Attempt),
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
