package scenario

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

// serviceChange says how the release keeps the load's Service from some version's pods, or returns nil.
func (s *scenarioRun) serviceChange() *diagnose.ServiceChange {
	before, after := s.serviceIn(s.Files), s.serviceIn(s.Release)
	if before == nil {
		return nil
	}
	if after == nil {
		after = before
	}
	selector, name := labels.Set(after.Spec.Selector), "Service "+before.Name
	selects := func(template *corev1.PodTemplateSpec) bool {
		return len(selector) > 0 && selector.AsSelector().Matches(labels.Set(template.Labels))
	}
	edited := !labels.Equals(before.Spec.Selector, selector)
	missesNew := !selects(s.NewVersion.Template)
	change := &diagnose.ServiceChange{Edited: edited, MissesNewPods: missesNew}
	reselected := fmt.Sprintf("changed the selector of %s from {%s} to {%s}, which",
		name, labels.Set(before.Spec.Selector), selector)
	switch {
	case edited && missesNew:
		change.What = reselected + " does not match the new pods"
	case edited && !selects(s.Target.Template):
		change.What = reselected + " does not match the old pods"
	case missesNew && len(selector) > 0:
		change.What = fmt.Sprintf("changed the pods' labels, so that the selector {%s} of %s does not match them",
			selector, name)
	default:
		change = &diagnose.ServiceChange{Edited: true, What: portChange(before, after)}
	}
	if change.What == "" {
		return nil
	}
	return change
}

func portChange(before, after *corev1.Service) string {
	for _, old := range before.Spec.Ports {
		at := slices.IndexFunc(after.Spec.Ports, func(port corev1.ServicePort) bool {
			return port.Port == old.Port && port.Protocol == old.Protocol
		})
		if at < 0 {
			return fmt.Sprintf("removed port %d from Service %s", old.Port, before.Name)
		}
		if target := after.Spec.Ports[at].TargetPort; target != old.TargetPort {
			return fmt.Sprintf("changed the targetPort of port %d in Service %s from %s to %s, for old and new pods",
				old.Port, before.Name, old.TargetPort.String(), target.String())
		}
	}
	return ""
}

// serviceIn returns the load's Service as some files have it, or nil.
func (s *scenarioRun) serviceIn(files *manifest.Set) *corev1.Service {
	for i := range files.Documents {
		document := &files.Documents[i]
		if document.Object.GetName() != s.Service || document.Namespace() != s.Target.Namespace {
			continue
		}
		if service, ok := document.Defaulted().(*corev1.Service); ok {
			return service
		}
	}
	return nil
}
