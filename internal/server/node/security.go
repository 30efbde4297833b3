package node

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// nobody runs a host program that must not be root and has no image to name a user.
const nobody int64 = 65534

func securityContexts(
	pod *corev1.Pod, container *corev1.Container,
) (corev1.PodSecurityContext, corev1.SecurityContext) {
	return ptr.Deref(pod.Spec.SecurityContext,
		corev1.PodSecurityContext{}), ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
}

// security lays a container's securityContext over its pod's.
func security(
	pod *corev1.Pod, container *corev1.Container, kind runtime.Kind, imageUser string,
) (runtime.Security, error) {
	shared, own := securityContexts(pod, container)
	s := runtime.Security{
		UID:             cmp.Or(own.RunAsUser, shared.RunAsUser),
		GID:             cmp.Or(own.RunAsGroup, shared.RunAsGroup),
		ImageUser:       imageUser,
		Groups:          slices.Clone(shared.SupplementalGroups),
		StrictGroups:    ptr.Deref(shared.SupplementalGroupsPolicy, "") == corev1.SupplementalGroupsPolicyStrict,
		Privileged:      ptr.Deref(own.Privileged, false),
		ReadOnlyRoot:    ptr.Deref(own.ReadOnlyRootFilesystem, false),
		NoNewPrivileges: !ptr.Deref(own.AllowPrivilegeEscalation, true),
	}
	if shared.FSGroup != nil {
		s.Groups = append(s.Groups, *shared.FSGroup)
	}
	if own.Capabilities != nil {
		s.AddCapabilities = capabilityNames(own.Capabilities.Add)
		s.DropCapabilities = capabilityNames(own.Capabilities.Drop)
	}
	if profile := cmp.Or(own.SeccompProfile, shared.SeccompProfile); profile != nil {
		if profile.Type == corev1.SeccompProfileTypeLocalhost {
			return s, fmt.Errorf("seccompProfile type Localhost cannot be enforced; use RuntimeDefault (container: %s)",
				container.Name)
		}
		s.Seccomp = profile.Type == corev1.SeccompProfileTypeRuntimeDefault && !s.Privileged
	}
	if !ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false) {
		return s, nil
	}
	if s.UID == nil && kind == runtime.Process {
		s.UID = new(nobody)
	}
	if violation := nonRootViolation(s); violation != "" {
		return s, fmt.Errorf("%s (pod: %q, container: %s)", violation, lifecycle.PodLabel(pod), container.Name)
	}
	return s, nil
}

func nonRootViolation(s runtime.Security) string {
	user, _, _ := strings.Cut(s.ImageUser, ":")
	uid, err := strconv.ParseInt(cmp.Or(user, "0"), 10, 64)
	switch {
	case s.UID != nil && *s.UID == 0:
		return "container's runAsUser breaks non-root policy"
	case s.UID != nil:
		return ""
	case err != nil:
		return fmt.Sprintf(
			"container has runAsNonRoot and image has non-numeric user (%s), cannot verify user is non-root", user)
	case uint32(uid) == 0:
		return "container has runAsNonRoot and image will run as root"
	}
	return ""
}

func capabilityNames(capabilities []corev1.Capability) []string {
	var names []string
	for _, capability := range capabilities {
		names = append(names, strings.TrimPrefix(strings.ToUpper(string(capability)), "CAP_"))
	}
	return names
}

// unenforced names the confinements that a container asks for and runs without.
func unenforced(pod *corev1.Pod, container *corev1.Container) []string {
	shared, own := securityContexts(pod, container)
	var warnings []string
	profile := cmp.Or(own.AppArmorProfile, shared.AppArmorProfile)
	if profile != nil && profile.Type != corev1.AppArmorProfileTypeUnconfined {
		warnings = append(warnings, "appArmorProfile is not enforced: evenkeel applies no AppArmor profile")
	}
	if ptr.Deref(cmp.Or(own.SELinuxOptions, shared.SELinuxOptions),
		corev1.SELinuxOptions{}) != (corev1.SELinuxOptions{}) {
		warnings = append(warnings, "seLinuxOptions is not enforced: evenkeel applies no SELinux label")
	}
	if !ptr.Deref(pod.Spec.HostUsers, true) {
		warnings = append(warnings,
			"hostUsers: false is not enforced: pods share the cluster's user namespace; "+
				"run the cluster rootless to keep them from being the host's root")
	}
	return warnings
}
