package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func (c *checker) containers(podAt *field.Path, pod *corev1.PodSpec) {
	if len(pod.Containers) == 0 {
		c.required(podAt.Child("containers"), "")
	}
	names, hostPorts := map[string]bool{}, map[string]bool{}
	for i := range pod.Containers {
		container, at := &pod.Containers[i], podAt.Child("containers").Index(i)
		c.container(at, container, pod)
		unique(c, at.Child("name"), names, container.Name)
		c.hooksAndProbes(at, container, pod)
		c.hostPorts(at, container, hostPorts)
	}
	for i := range pod.InitContainers {
		container, at := &pod.InitContainers[i], podAt.Child("initContainers").Index(i)
		c.container(at, container, pod)
		if container.Name != "" {
			unique(c, at.Child("name"), names, container.Name)
		}
		c.hostPorts(at, container, map[string]bool{})
		if kube.IsSidecar(container) {
			c.hooksAndProbes(at, container, pod)
			continue
		}
		for _, part := range []choice{
			{"lifecycle", container.Lifecycle != nil}, {"livenessProbe", container.LivenessProbe != nil},
			{"readinessProbe", container.ReadinessProbe != nil}, {"startupProbe", container.StartupProbe != nil},
		} {
			if part.set { // VALID-5
				c.forbidden(at.Child(part.name), "may not be set for init containers without restartPolicy=Always")
			}
		}
	}
}

func (c *checker) container(at *field.Path, container *corev1.Container, pod *corev1.PodSpec) {
	c.mustMatch(at.Child("name"), container.Name, dnsLabel)
	c.present(at.Child("image"), container.Image)
	mustBeOneOf(c, at.Child("terminationMessagePolicy"), container.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	c.containerPorts(at.Child("ports"), container.Ports)
	c.env(at.Child("env"), container.Env)
	c.envFrom(at.Child("envFrom"), container.EnvFrom)
	c.mounts(at.Child("volumeMounts"), container, pod.Volumes)
	mustBeOneOf(c, at.Child("imagePullPolicy"), container.ImagePullPolicy,
		corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	c.resources(at.Child("resources"), &container.Resources)
	for i, policy := range container.ResizePolicy {
		mustBeOneOf(c, at.Child("resizePolicy"), policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		mustBeOneOf(c, at.Child("resizePolicy"), policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if slices.ContainsFunc(container.ResizePolicy[:i], func(earlier corev1.ContainerResizePolicy) bool {
			return earlier.ResourceName == policy.ResourceName
		}) {
			c.add(field.Duplicate(at.Child("resizePolicy").Index(i), policy.ResourceName))
		}
	}
	c.containerSecurity(at.Child("securityContext"), container.SecurityContext, pod)
}

func (c *checker) protocol(at *field.Path, protocol corev1.Protocol) {
	mustBeOneOf(c, at, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

func (c *checker) containerPorts(listAt *field.Path, ports []corev1.ContainerPort) {
	names := map[string]bool{}
	for i, port := range ports {
		at := listAt.Index(i)
		if port.Name != "" {
			reasons := validation.IsValidPortName(port.Name)
			c.invalid(at.Child("name"), port.Name, reasons...)
			if len(reasons) == 0 {
				unique(c, at.Child("name"), names, port.Name)
			}
		}
		if port.ContainerPort == 0 {
			c.required(at.Child("containerPort"), "")
		} else {
			c.port(at.Child("containerPort"), port.ContainerPort)
		}
		if port.HostPort != 0 {
			c.port(at.Child("hostPort"), port.HostPort)
		}
		c.protocol(at.Child("protocol"), port.Protocol)
	}
}

func (c *checker) hostPorts(at *field.Path, container *corev1.Container, taken map[string]bool) {
	for i, port := range container.Ports {
		if port.HostPort != 0 {
			unique(c, at.Child("ports").Index(i).Child("hostPort"), taken,
				fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
		}
	}
}

func (c *checker) hooksAndProbes(at *field.Path, container *corev1.Container, pod *corev1.PodSpec) {
	if hooks := container.Lifecycle; hooks != nil {
		grace := ptr.Deref(pod.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		c.hook(at.Child("lifecycle", "postStart"), hooks.PostStart, grace)
		c.hook(at.Child("lifecycle", "preStop"), hooks.PreStop, grace)
	}
	c.restartingProbe(at.Child("livenessProbe"), container.LivenessProbe)
	if probe := container.ReadinessProbe; probe != nil {
		c.probe(at.Child("readinessProbe"), probe)
		if grace := probe.TerminationGracePeriodSeconds; grace != nil {
			c.invalid(at.Child("readinessProbe", "terminationGracePeriodSeconds"), *grace,
				"must not be set for readinessProbes")
		}
	}
	c.restartingProbe(at.Child("startupProbe"), container.StartupProbe)
}

func (c *checker) restartingProbe(at *field.Path, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	c.probe(at, probe)
	if probe.SuccessThreshold != 1 {
		c.invalid(at.Child("successThreshold"), probe.SuccessThreshold, "must be 1")
	}
}

// probe follows VALID-2 and VALID-3.
func (c *checker) probe(at *field.Path, probe *corev1.Probe) {
	if c.handler(at, probe.Exec, probe.HTTPGet, probe.TCPSocket, choice{"grpc", probe.GRPC != nil}) {
		c.port(at.Child("grpc", "port"), probe.GRPC.Port)
	}
	nonNegative(c, at.Child("initialDelaySeconds"), probe.InitialDelaySeconds)
	nonNegative(c, at.Child("timeoutSeconds"), probe.TimeoutSeconds)
	nonNegative(c, at.Child("periodSeconds"), probe.PeriodSeconds)
	nonNegative(c, at.Child("successThreshold"), probe.SuccessThreshold)
	nonNegative(c, at.Child("failureThreshold"), probe.FailureThreshold)
	if grace := probe.TerminationGracePeriodSeconds; grace != nil && *grace <= 0 {
		c.invalid(at.Child("terminationGracePeriodSeconds"), *grace, "must be greater than 0")
	}
}

func (c *checker) hook(at *field.Path, hook *corev1.LifecycleHandler, grace int64) {
	if hook == nil || !c.handler(at, hook.Exec, hook.HTTPGet, hook.TCPSocket, choice{"sleep", hook.Sleep != nil}) {
		return
	}
	if seconds := hook.Sleep.Seconds; seconds < 0 || seconds > grace { // VALID-5
		c.invalid(at.Child("sleep"), seconds,
			fmt.Sprintf("must be non-negative and less than terminationGracePeriodSeconds (%d)", grace))
	}
}

// handler checks the actions that probes and hooks share, and reports whether the other one is in use.
func (c *checker) handler(
	at *field.Path, exec *corev1.ExecAction, get *corev1.HTTPGetAction, tcp *corev1.TCPSocketAction, other choice,
) bool {
	switch c.chosen(at, "may not specify more than 1 handler type", choice{"exec", exec != nil},
		choice{"httpGet", get != nil}, choice{"tcpSocket", tcp != nil}, other) {
	case "":
		c.required(at, "must specify a handler type")
	case "exec":
		if len(exec.Command) == 0 {
			c.required(at.Child("exec", "command"), "")
		}
	case "httpGet":
		c.portOrName(at.Child("httpGet", "port"), get.Port)
		oneOf(c, at.Child("httpGet", "scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range get.HTTPHeaders {
			c.match(at.Child("httpGet", "httpHeaders"), header.Name, validation.IsHTTPHeaderName)
		}
	case "tcpSocket":
		c.portOrName(at.Child("tcpSocket", "port"), tcp.Port)
	default:
		return true
	}
	return false
}

func (c *checker) mounts(listAt *field.Path, container *corev1.Container, volumes []corev1.Volume) {
	paths := map[string]bool{}
	for i, mount := range container.VolumeMounts {
		at := listAt.Index(i)
		c.present(at.Child("name"), mount.Name)
		if !slices.ContainsFunc(volumes, func(volume corev1.Volume) bool {
			return volume.Name == mount.Name && isUsable(&volume)
		}) {
			c.add(field.NotFound(at.Child("name"), mount.Name))
		}
		c.present(at.Child("mountPath"), mount.MountPath)
		if paths[mount.MountPath] {
			c.invalid(at.Child("mountPath"), mount.MountPath, "must be unique")
		}
		paths[mount.MountPath] = true
		c.descendingPath(listAt.Child("subPath"), mount.SubPath)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			c.invalid(at.Child("subPathExpr"), mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		c.descendingPath(listAt.Child("subPathExpr"), mount.SubPathExpr)
		oneOfIfSet(c, listAt.Child("mountPropagation"), mount.MountPropagation,
			corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
		privileged := container.SecurityContext != nil && ptr.Deref(container.SecurityContext.Privileged, false)
		if ptr.Deref(mount.MountPropagation, "") == corev1.MountPropagationBidirectional && !privileged {
			c.forbidden(listAt.Child("mountPropagation"),
				"Bidirectional mount propagation is available only to privileged containers")
		}
		oneOfIfSet(c, listAt.Child("recursiveReadOnly"), mount.RecursiveReadOnly,
			corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
		if ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled) != corev1.RecursiveReadOnlyDisabled &&
			!mount.ReadOnly {
			c.forbidden(listAt.Child("recursiveReadOnly"), "may only be specified when readOnly is true")
		}
	}
}

func (c *checker) resources(at *field.Path, resources *corev1.ResourceRequirements) {
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		c.containerResource(at.Child("limits").Key(string(name)), name, resources.Limits)
	}
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		c.containerResource(at.Child("requests").Key(string(name)), name, resources.Requests)
		request := resources.Requests[name]
		limit, limited := resources.Limits[name]
		exact := isExtendedResource(name) || isHugePages(name)
		switch {
		case exact && !limited:
			c.required(at.Child("limits"), "Limit must be set for non overcommitable resources")
		case exact && request.Cmp(limit) != 0:
			c.invalid(at.Child("requests"), request.String(),
				fmt.Sprintf("must be equal to %s limit of %s", name, limit.String()))
		case limited && request.Cmp(limit) > 0:
			c.invalid(at.Child("requests"), request.String(),
				fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String()))
		}
	}
	named := slices.Concat(slices.Collect(maps.Keys(resources.Limits)), slices.Collect(maps.Keys(resources.Requests)))
	if slices.ContainsFunc(named, isHugePages) && !slices.Contains(named, corev1.ResourceCPU) &&
		!slices.Contains(named, corev1.ResourceMemory) {
		c.forbidden(at, "HugePages require cpu or memory")
	}
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func isExtendedResource(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func (c *checker) containerResource(at *field.Path, name corev1.ResourceName, list corev1.ResourceList) {
	c.match(at, string(name), labelKey)
	standard := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	if !strings.Contains(string(name), "/") && !slices.Contains(standard, name) && !isHugePages(name) {
		if name != corev1.ResourceStorage && len(labelKey(string(name))) == 0 {
			c.invalid(at, name, "must be a standard resource type or fully qualified")
		}
		c.invalid(at, name, "must be a standard resource for containers")
	}
	c.quantity(at, name, list)
}

func (c *checker) quantity(at *field.Path, name corev1.ResourceName, list corev1.ResourceList) {
	amount := list[name]
	if amount.Sign() < 0 {
		c.invalid(at, amount.String(), mustNotBeNegative)
	}
	if isExtendedResource(name) && amount.MilliValue()%1000 != 0 {
		c.invalid(at, amount, "must be an integer")
	}
}

func (c *checker) podResources(at *field.Path, pod *corev1.PodSpec) {
	if pod.Resources == nil {
		return
	}
	c.resources(at.Child("resources"), pod.Resources)
	for i, container := range pod.Containers {
		for _, name := range slices.Sorted(maps.Keys(container.Resources.Limits)) {
			limit := container.Resources.Limits[name]
			if whole, limited := pod.Resources.Limits[name]; limited && limit.Cmp(whole) > 0 {
				c.invalid(at.Child("resources", "containers").Index(i).Key(string(name)).Child("limits"),
					limit.String(), "must be less than or equal to pod limits of "+whole.String())
			}
		}
	}
}
