package defaults

import (
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresources "k8s.io/component-helpers/resource"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// defaultPod adds what pods get and templates do not (VALID-6).
func defaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	defaultPodSpec(spec)
	orPointTo(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if *spec.TerminationGracePeriodSeconds < 0 {
		*spec.TerminationGracePeriodSeconds = 1
	}
	for container := range kube.Containers(spec) {
		fillResources(&container.Resources.Requests, container.Resources.Limits)
		if spec.HostNetwork {
			for i := range container.Ports {
				orDefault(&container.Ports[i].HostPort, container.Ports[i].ContainerPort)
			}
		}
	}
	if whole := spec.Resources; whole != nil && len(whole.Limits) > 0 {
		ofContainers := podresources.AggregateContainerRequests(pod, podresources.PodResourcesOptions{})
		for name := range ofContainers {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
				delete(ofContainers, name)
			}
		}
		fillResources(&whole.Requests, ofContainers)
		fillResources(&whole.Requests, whole.Limits)
	}
}

func defaultPodSpec(spec *corev1.PodSpec) {
	dropGatedPodFields(spec)
	orDefault(&spec.DNSPolicy, corev1.DNSClusterFirst)
	orDefault(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	orDefault(&spec.SchedulerName, corev1.DefaultSchedulerName)
	orPointTo(&spec.SecurityContext, corev1.PodSecurityContext{})
	orPointTo(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	alias := &spec.DeprecatedServiceAccount // old manifests set it, and the API mirrors it
	orDefault(&spec.ServiceAccountName, *alias)
	*alias = spec.ServiceAccountName
	for container := range kube.Containers(spec) {
		defaultContainer(container)
	}
	for i := range spec.EphemeralContainers {
		defaultContainer((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
	roundToMilli(spec.Overhead)
	if spec.Resources != nil {
		roundToMilli(spec.Resources.Limits, spec.Resources.Requests)
	}
}

// dropGatedPodFields clears the fields whose feature gates are off in Kubernetes 1.34.
func dropGatedPodFields(spec *corev1.PodSpec) {
	spec.HostnameOverride = nil
	for i := range spec.Containers {
		spec.Containers[i].RestartPolicy = nil
	}
	for i := range spec.InitContainers {
		if container := &spec.InitContainers[i]; !kube.IsSidecar(container) {
			container.RestartPolicy = nil
		}
	}
	for container := range kube.Containers(spec) {
		container.RestartPolicyRules = nil
		if hooks := container.Lifecycle; hooks != nil && hooks.StopSignal != nil {
			hooks.StopSignal = nil
			if *hooks == (corev1.Lifecycle{}) {
				container.Lifecycle = nil
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil {
				variable.ValueFrom.FileKeyRef = nil
			}
		}
	}
	for _, volume := range spec.Volumes {
		if volume.Projected != nil {
			for i := range volume.Projected.Sources {
				volume.Projected.Sources[i].ClusterTrustBundle = nil
				volume.Projected.Sources[i].PodCertificate = nil
			}
		}
	}
}

func defaultContainer(container *corev1.Container) {
	if container.ImagePullPolicy == "" {
		container.ImagePullPolicy = corev1.PullIfNotPresent
		if MeansLatest(container.Image) {
			container.ImagePullPolicy = corev1.PullAlways
		}
	}
	orDefault(&container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	orDefault(&container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range container.Ports {
		orDefault(&container.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			defaultFieldRef(variable.ValueFrom.FieldRef)
		}
	}
	roundToMilli(container.Resources.Limits, container.Resources.Requests)
	defaultProbe(container.StartupProbe)
	defaultProbe(container.ReadinessProbe)
	defaultProbe(container.LivenessProbe)
	if hooks := container.Lifecycle; hooks != nil {
		for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
			if hook != nil {
				defaultHTTPGet(hook.HTTPGet)
			}
		}
	}
}

// MeansLatest reports whether image has the tag latest, or neither tag nor digest (IMAGE-1).
func MeansLatest(image string) bool {
	if strings.Contains(image[strings.LastIndexByte(image, '/')+1:], ":") && !strings.Contains(image, ":latest") {
		return false // the usual case, decided without the parser's regular expressions
	}
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return false
	}
	tagged, ok := reference.TagNameOnly(named).(reference.Tagged)
	return ok && tagged.Tag() == "latest"
}

// defaultProbe follows PROBE-1.
func defaultProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	orDefault(&probe.TimeoutSeconds, 1)
	orDefault(&probe.PeriodSeconds, 10)
	orDefault(&probe.SuccessThreshold, 1)
	orDefault(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		orPointTo(&probe.GRPC.Service, "")
	}
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		orDefault(&get.Path, "/")
		orDefault(&get.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		orDefault(&ref.APIVersion, "v1")
	}
}

// fillResources copies the entries of from that list lacks.
func fillResources(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, quantity := range from {
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		if _, present := (*list)[name]; !present {
			(*list)[name] = quantity.DeepCopy()
		}
	}
}

func roundToMilli(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}
