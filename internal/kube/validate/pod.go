package validate

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func (c *checker) pod(pod, old *corev1.Pod) {
	spec := &pod.Spec
	c.podAnnotations(metadataPath.Child("annotations"), pod.Annotations)
	c.podSpec(specPath, spec)
	for container, at := range kube.ContainersAt(spec, specPath) {
		if container.Image != strings.TrimSpace(container.Image) {
			c.invalid(at.Child("image"), container.Image, "must not have leading or trailing whitespace")
		}
	}
	if spec.HostNetwork {
		c.hostNetworkPorts(specPath, spec)
	}
	if old != nil {
		c.podUpdate(spec, &old.Spec)
		return
	}
	if len(spec.EphemeralContainers) > 0 {
		c.forbidden(specPath.Child("ephemeralContainers"),
			"cannot be set on create; use the ephemeralcontainers updates instead")
	}
	if spec.NodeName != "" && len(spec.SchedulingGates) > 0 {
		c.forbidden(specPath.Child("nodeName"), "cannot be set until all schedulingGates have been cleared")
	}
}

func (c *checker) podTemplate(at *field.Path, template *corev1.PodTemplateSpec) {
	c.labels(at.Child("labels"), template.Labels)
	c.add(apivalidation.ValidateAnnotations(template.Annotations, at.Child("annotations"))...)
	c.podAnnotations(at.Child("annotations"), template.Annotations)
	c.podSpec(at.Child("spec"), &template.Spec)
	if template.Spec.HostNetwork {
		c.hostNetworkPorts(at.Child("spec"), &template.Spec)
	}
	if len(template.Spec.EphemeralContainers) > 0 {
		c.forbidden(at.Child("spec", "ephemeralContainers"), "ephemeral containers not allowed in pod template")
	}
}

func (c *checker) podAnnotations(at *field.Path, annotations map[string]string) {
	if cost, ok := annotations[corev1.PodDeletionCost]; ok {
		if number, err := strconv.ParseInt(cost, 10, 32); err != nil || strconv.FormatInt(number, 10) != cost {
			c.invalid(at.Key(corev1.PodDeletionCost), cost, "must be a 32bit integer")
		}
	}
}

func (c *checker) podSpec(at *field.Path, spec *corev1.PodSpec) {
	c.volumes(at.Child("volumes"), spec.Volumes)
	c.containers(at, spec)
	c.podResources(at, spec)
	mustBeOneOf(c, at.Child("restartPolicy"), spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	mustBeOneOf(c, at.Child("dnsPolicy"), spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet,
		corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	c.labels(at.Child("nodeSelector"), spec.NodeSelector)
	c.podSecurity(at.Child("securityContext"), spec)
	c.scheduling(at, spec)
	c.dnsConfig(at.Child("dnsConfig"), spec.DNSConfig, spec.DNSPolicy)
	for i, gate := range spec.ReadinessGates {
		c.match(at.Child("readinessGates").Index(i).Child("conditionType"), string(gate.ConditionType), labelKey)
	}
	if spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false) {
		c.invalid(at.Child("securityContext", "shareProcessNamespace"), true,
			"ShareProcessNamespace and HostPID cannot both be enabled")
	}
	if !ptr.Deref(spec.HostUsers, true) {
		for _, shared := range []choice{
			{"hostNetwork", spec.HostNetwork}, {"HostPID", spec.HostPID}, {"HostIPC", spec.HostIPC},
		} {
			if shared.set {
				c.forbidden(at.Child(shared.name), "when `hostUsers` is false")
			}
		}
	}
	c.matchIfSet(at.Child("serviceAccountName"), spec.ServiceAccountName, dnsSubdomain)
	c.matchIfSet(at.Child("nodeName"), spec.NodeName, dnsSubdomain)
	if deadline := spec.ActiveDeadlineSeconds; deadline != nil && outside(*deadline, 1, math.MaxInt32) {
		c.invalid(at.Child("activeDeadlineSeconds"), *deadline, validation.InclusiveRangeError(1, math.MaxInt32))
	}
	c.matchIfSet(at.Child("hostname"), spec.Hostname, dnsLabel)
	c.matchIfSet(at.Child("subdomain"), spec.Subdomain, dnsLabel)
	for i, alias := range spec.HostAliases {
		c.ip(at.Child("hostAliases").Index(i).Child("ip"), alias.IP)
		for j, name := range alias.Hostnames {
			c.match(at.Child("hostAliases").Index(i).Child("hostnames").Index(j), name, dnsSubdomain)
		}
	}
	c.matchIfSet(at.Child("priorityClassName"), spec.PriorityClassName, dnsSubdomain)
	if spec.RuntimeClassName != nil {
		c.match(at.Child("runtimeClassName"), *spec.RuntimeClassName, dnsSubdomain)
	}
	oneOfIfSet(c, at.Child("preemptionPolicy"), spec.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	if spec.OS != nil {
		oneOf(c, at.Child("os"), spec.OS.Name, corev1.Linux, corev1.Windows)
	}
}

func (c *checker) hostNetworkPorts(at *field.Path, spec *corev1.PodSpec) {
	for i, container := range spec.Containers {
		for j, port := range container.Ports {
			if port.HostPort != 0 && port.HostPort != port.ContainerPort {
				c.invalid(at.Child("containers").Index(i).Child("ports").Index(j).Child("hostPort"), port.HostPort,
					"must match `containerPort` when `hostNetwork` is true")
			}
		}
	}
}

func (c *checker) dnsConfig(at *field.Path, config *corev1.PodDNSConfig, policy corev1.DNSPolicy) {
	if policy == corev1.DNSNone && config == nil {
		c.required(at, "must provide `dnsConfig` when `dnsPolicy` is None")
	} else if policy == corev1.DNSNone && len(config.Nameservers) == 0 {
		c.required(at.Child("nameservers"), "must provide at least one DNS nameserver when `dnsPolicy` is None")
		return
	}
	if config == nil {
		return
	}
	if len(config.Nameservers) > 3 {
		c.invalid(at.Child("nameservers"), config.Nameservers, "must not have more than 3 nameservers")
	}
	for i, server := range config.Nameservers {
		c.ip(at.Child("nameservers").Index(i), server)
	}
	if len(config.Searches) > 32 {
		c.invalid(at.Child("searches"), config.Searches, "must not have more than 32 search paths")
	}
	if len(strings.Join(config.Searches, " ")) > 2048 {
		c.invalid(at.Child("searches"), config.Searches,
			"must not have more than 2048 characters (including spaces) in the search list")
	}
	for i, domain := range config.Searches {
		if domain != "." {
			c.match(at.Child("searches").Index(i), strings.TrimSuffix(domain, "."),
				validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for i, option := range config.Options {
		if option.Name == "" {
			c.required(at.Child("options").Index(i), "must not be empty")
		}
	}
}

const sysctlFormat = `([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?`

var sysctlName = regexp.MustCompile("^" + sysctlFormat + "$")

func (c *checker) podSecurity(at *field.Path, spec *corev1.PodSpec) {
	security := spec.SecurityContext
	if security == nil {
		return
	}
	c.unixID(at.Child("fsGroup"), security.FSGroup)
	c.unixID(at.Child("runAsUser"), security.RunAsUser)
	c.unixID(at.Child("runAsGroup"), security.RunAsGroup)
	for i := range security.SupplementalGroups {
		c.unixID(at.Child("supplementalGroups").Index(i), &security.SupplementalGroups[i])
	}
	seen := map[string]bool{}
	for i, sysctl := range security.Sysctls {
		nameAt := at.Child("sysctls").Index(i).Child("name")
		if !c.present(nameAt, sysctl.Name) {
			continue
		}
		if len(sysctl.Name) > 253 || !sysctlName.MatchString(sysctl.Name) {
			c.invalid(nameAt, sysctl.Name, "must have at most 253 characters and match regex "+sysctlFormat)
		} else {
			unique(c, nameAt, seen, sysctl.Name)
		}
		if spec.HostNetwork && strings.HasPrefix(sysctl.Name, "net.") {
			c.invalid(nameAt, sysctl.Name, "may not be specified when 'hostNetwork' is true")
		}
	}
	oneOfIfSet(c, at.Child("fsGroupChangePolicy"), security.FSGroupChangePolicy,
		corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	oneOfIfSet(c, at.Child("supplementalGroupsPolicy"), security.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	c.profiles(at, security.SeccompProfile, security.AppArmorProfile)
}

func (c *checker) containerSecurity(at *field.Path, security *corev1.SecurityContext, pod *corev1.PodSpec) {
	if security == nil {
		return
	}
	c.unixID(at.Child("runAsUser"), security.RunAsUser)
	c.unixID(at.Child("runAsGroup"), security.RunAsGroup)
	oneOfIfSet(c, at.Child("procMount"), security.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if ptr.Deref(security.ProcMount, "") == corev1.UnmaskedProcMount && ptr.Deref(pod.HostUsers, true) {
		c.invalid(at.Child("procMount"), *security.ProcMount, "`hostUsers` must be false to use `Unmasked`")
	}
	c.profiles(at, security.SeccompProfile, security.AppArmorProfile)
	if ptr.Deref(security.AllowPrivilegeEscalation, true) {
		return
	}
	if ptr.Deref(security.Privileged, false) {
		c.invalid(at, security, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
	}
	if security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN") {
		c.invalid(at, security, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
	}
}

func (c *checker) unixID(at *field.Path, id *int64) {
	if id != nil {
		c.invalid(at, *id, validation.IsValidUserID(*id)...)
	}
}

func (c *checker) profiles(at *field.Path, seccomp *corev1.SeccompProfile, appArmor *corev1.AppArmorProfile) {
	if seccomp != nil {
		c.profile(at.Child("seccompProfile"), "seccomp", string(seccomp.Type), seccomp.LocalhostProfile)
		if seccomp.Type == corev1.SeccompProfileTypeLocalhost && seccomp.LocalhostProfile != nil {
			c.descendingPath(at.Child("seccompProfile", "localhostProfile"), *seccomp.LocalhostProfile)
		}
	}
	if appArmor != nil {
		c.profile(at.Child("appArmorProfile"), "AppArmor", string(appArmor.Type), appArmor.LocalhostProfile)
	}
}

func (c *checker) profile(at *field.Path, system, kind string, localProfile *string) {
	if kind == "" {
		c.required(at.Child("type"),
			fmt.Sprintf("type is required when %sProfile is set", strings.ToLower(system[:1])+system[1:]))
	} else {
		oneOf(c, at.Child("type"), kind, "Localhost", "RuntimeDefault", "Unconfined")
	}
	checked := system == "seccomp" || kind == "RuntimeDefault" || kind == "Unconfined"
	if kind == "Localhost" && localProfile == nil {
		c.required(at.Child("localhostProfile"), fmt.Sprintf("must be set when %s type is Localhost", system))
	} else if kind != "Localhost" && localProfile != nil && checked {
		c.invalid(at.Child("localhostProfile"), *localProfile,
			fmt.Sprintf("can only be set when %s type is Localhost", system))
	}
}
