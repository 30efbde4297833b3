package role

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// NamesMetrics reports whether a port's name says that it serves metrics.
func NamesMetrics(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "-"), func(word string) bool {
		return slices.Contains([]string{"metrics", "prometheus", "prom", "exporter"}, word)
	})
}

// IsForMetrics goes by the port's name, and by the Service's only as a suffix: metrics-api serves its users.
func IsForMetrics(service string, port corev1.ServicePort) bool {
	return slices.ContainsFunc(PortNames(port), NamesMetrics) || strings.HasSuffix(service, "-metrics")
}

var (
	leaderElection = regexp.MustCompile(`(?i)leader[-_.]?elect(ion)?([-_.]enabled?)?(=|$)`)
	switchedOff    = regexp.MustCompile(`(?i)=(false|0|no|off)$|disable|^--no-`)
)

// ElectsLeader reports whether a container has a flag or a variable for leader election that is not plainly off.
func ElectsLeader(c *corev1.Container) bool {
	settings := slices.Concat(c.Command, c.Args)
	for _, variable := range c.Env {
		settings = append(settings, variable.Name+"="+variable.Value)
	}
	return slices.ContainsFunc(settings, func(setting string) bool {
		return leaderElection.MatchString(setting) && !switchedOff.MatchString(setting)
	})
}
