package trafficpath

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// IsPassedBy reports whether an answer with this status passes the check.
func (c HealthCheck) IsPassedBy(status int) bool {
	for span := range strings.SplitSeq(cmp.Or(c.Accepts, "100-399"), ",") {
		from, to, _ := strings.Cut(span, "-")
		// checkStatuses lets only numbers through.
		lowest, _ := strconv.Atoi(from)
		highest, _ := strconv.Atoi(cmp.Or(to, from))
		if lowest <= status && status <= highest {
			return true
		}
	}
	return false
}

// NeedsCheckToPass is false for a path that works on while every pod fails its health check.
func (p Path) NeedsCheckToPass() bool { return p.Gate.On || !p.HealthCheck.FailsOpen }

var statusList = regexp.MustCompile(`^\d{3}(-\d{3})?(,\d{3}(-\d{3})?)*$`)

// checkStatuses reads the statuses that pass a health check.
func (s settings) checkStatuses(key string) {
	switch list := strings.ReplaceAll(s.text(key), " ", ""); {
	case statusList.MatchString(list):
		s.p.HealthCheck.Accepts = list
	case s.has(key):
		s.unreadable(key)
	}
}

// checkPort makes a check that has a port of its own only connect, since the served port need not have its page.
func (s settings) checkPort(key string) {
	if s.has(key) && s.text(key) != "traffic-port" {
		s.p.HealthCheck.Path = ""
		s.unmodelled(key)
	}
}

// isServed reports whether the Service leads to a probe's port.
func (b *builder) isServed(port intstr.IntOrString) bool {
	if b.service == nil {
		return true
	}
	probed := corev1.ContainerPort{ContainerPort: port.IntVal, Protocol: corev1.ProtocolTCP}
	for _, c := range b.workload.Pod.Containers {
		for _, declared := range c.Ports {
			if port == intstr.FromString(declared.Name) || port == intstr.FromInt32(declared.ContainerPort) {
				probed = declared
			}
		}
	}
	return slices.ContainsFunc(b.service.Spec.Ports, func(from corev1.ServicePort) bool {
		return graph.LeadsTo(from, probed)
	})
}
