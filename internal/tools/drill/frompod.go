package drill

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/loadpod"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

// startsLoadPod spares a real cluster the pod if no scenario can run there.
func (d *Drill) startsLoadPod() bool {
	canRun := func(s *scenario.Scenario) bool { return d.cluster.Disposable || s.Unsupported(d.setup()) == "" }
	return d.fromPod && slices.ContainsFunc(d.options.Scenarios, canRun)
}

func (d *Drill) loadPodOptions() loadpod.Options {
	options := loadpod.Options{
		Target: d.target, Image: d.options.LoadImage, Binary: d.options.LoadBinary, Patch: d.options.LoadPatch,
		Wait: d.options.Wait, Step: d.options.Progress.Step,
	}
	// An evenkeel cluster's policies are opened instead.
	if !d.cluster.Records && d.options.URL == nil && d.options.Via != ViaIngress {
		options.Port = d.endpoint.containerPort(&d.target.Template.Spec)
	}
	return options
}

func (e *endpoint) containerPort(spec *corev1.PodSpec) *corev1.ContainerPort {
	_, number := servedBy(spec, e.port.TargetPort)
	for container := range kube.Containers(spec) {
		for _, port := range container.Ports {
			if port.ContainerPort == number {
				return &port
			}
		}
	}
	return &corev1.ContainerPort{ContainerPort: number}
}

// meshProxies are the sidecars that accept every connection to their pod.
var meshProxies = []string{"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane"}

// distrustMeshedPorts stops drill from watching the pods' ports where it would only see a sidecar's.
func (d *Drill) distrustMeshedPorts(pods []*corev1.Pod) {
	if !d.nearPods || d.cluster.Records {
		return
	}
	for _, pod := range pods {
		for container := range kube.Containers(&pod.Spec) {
			if slices.Contains(meshProxies, container.Name) {
				d.nearPods = false
				d.note("Behind %s every port looks open, so drill did not see when the pods stopped listening.",
					container.Name)
				return
			}
		}
	}
}
