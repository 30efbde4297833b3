package lint

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func (l *linter) checkService(s *service) {
	if !s.selects() {
		return
	}
	if len(s.selected) == 0 {
		if !usesGeneratedLabel(s.spec.Selector) {
			l.add(serviceSelectsNothing, s.subject, specPath.Child("selector"),
				fmt.Sprintf("%s matches 0 pods here, so every connection is refused unless they are defined elsewhere",
					labels.Set(s.spec.Selector)),
				l.selectorRemedy(s.subject, s.spec.Selector))
		}
		return
	}
	var declared []corev1.ContainerPort
	var involved []*subject
	for _, w := range s.selected {
		involved = append(involved, w.subject)
		for _, c := range w.containers {
			if !c.oneShot { // EP-2
				declared = append(declared, c.Ports...)
			}
		}
	}
	for i, port := range s.spec.Ports {
		if slices.ContainsFunc(declared, func(to corev1.ContainerPort) bool { return routesTo(port, to) }) {
			continue
		}
		at, name := specPath.Child("ports").Index(i).Child("targetPort"), s.selected[0].name()
		remedy := "declare the port in the container, or set targetPort to the one that it listens on" +
			describePorts(declared)
		if port.TargetPort.Type == intstr.String {
			l.add(servicePortUnmatched.errorOnlyIf(!s.mayGainContainers()), s.subject, at,
				fmt.Sprintf("%s has no %s port named %q, so port %d has 0 endpoints and refuses every connection",
					name, port.Protocol, port.TargetPort.StrVal, port.Port), remedy, involved...)
		} else if len(declared) > 0 {
			l.add(servicePortUnmatched.errorOnlyIf(false), s.subject, at,
				fmt.Sprintf("%s declares no port %d; unless it listens there all the same, 0 connections to port %d succeed", name, port.TargetPort.IntVal, port.Port), remedy, involved...)
		}
	}
}

// mayGainContainers reports whether a webhook is asked to add containers, and so perhaps ports, to the Service's pods.
func (s *service) mayGainContainers() bool {
	return slices.ContainsFunc(s.selected, func(w *workload) bool {
		for key := range labels.Merge(w.labels, w.annotations) {
			if strings.Contains(key, "inject") {
				return true
			}
		}
		return false
	})
}

func describePorts(ports []corev1.ContainerPort) string {
	var names []string
	for _, port := range ports {
		names = append(names, strings.TrimSpace(fmt.Sprint(port.Name, " ", port.ContainerPort)))
	}
	if len(names) == 0 {
		return ""
	}
	return " (" + strings.Join(slices.Compact(names), ", ") + ")"
}

// selectorRemedy points at the workload that a selector was most likely meant for.
func (l *linter) selectorRemedy(from *subject, wanted labels.Set) string {
	for _, w := range l.workloads {
		if !from.sharesNamespace(w.subject) && len(wanted) > 0 &&
			!l.alternatives && w.matches(wanted.AsSelectorPreValidated()) {
			return fmt.Sprintf("move it to namespace %s, where %s is", w.object.GetNamespace(), w.name())
		}
	}
	named := l.find(from, func(w *workload) bool { return w.object.GetName() == from.object.GetName() })
	if len(named) > 0 && len(named[0].labels) > 0 {
		return fmt.Sprintf("select the labels of the pods of %s: %s", named[0].name(), named[0].labels)
	}
	return "select the labels of the workload's pod template"
}
