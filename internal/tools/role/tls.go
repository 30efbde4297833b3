package role

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

var namesTLS = regexp.MustCompile(`(?i)(^|[^a-z])(m?tls|ssl|certs?)([^a-z]|$)`)

// SignOfTLS is a sentence on what in a container's spec suggests TLS, or "".
func SignOfTLS(c *corev1.Container) string {
	for _, mount := range c.VolumeMounts {
		if namesTLS.MatchString(mount.Name + " " + mount.MountPath) {
			return fmt.Sprintf("It mounts the volume %s at %s, which suggests a certificate.",
				mount.Name, mount.MountPath)
		}
	}
	for _, variable := range c.Env {
		if namesTLS.MatchString(variable.Name) {
			return fmt.Sprintf("It has the variable %s, which suggests TLS.", variable.Name)
		}
	}
	if slices.ContainsFunc(slices.Concat(c.Command, c.Args), namesTLS.MatchString) {
		return "Its command line mentions TLS or a certificate."
	}
	return ""
}
