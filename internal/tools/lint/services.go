package lint

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

func (l *linter) checkService(s *graph.Service) {
	if !graph.HasSelector(s.Spec) {
		return
	}
	if len(s.Selected) == 0 {
		if s.SelectsNothing() && !l.mayBeUnread(s.Node, workloadKinds...) {
			l.add(cause.ServiceSelectsNothing, s.Node, specPath.Child("selector"),
				fmt.Sprintf("%s matches 0 pods here, so every connection is refused unless they are defined elsewhere",
					labels.Set(s.Spec.Selector)),
				l.selectorRemedy(s.Node, s.Spec.Selector))
		}
		return
	}
	var declared []corev1.ContainerPort
	var involved []*graph.Node
	for _, w := range s.Selected {
		involved = append(involved, w.Node)
		for _, c := range containersOf(w) {
			if !c.oneShot { // EP-2
				declared = append(declared, c.Ports...)
			}
		}
	}
	for i, port := range s.Spec.Ports {
		if slices.ContainsFunc(declared, func(to corev1.ContainerPort) bool { return graph.LeadsTo(port, to) }) {
			continue
		}
		at, name := specPath.Child("ports").Index(i).Child("targetPort"), s.Selected[0].Name()
		remedy := "declare the port in the container, or set targetPort to the one that it listens on" +
			describePorts(declared)
		if port.TargetPort.Type == intstr.String {
			l.add(errorOnlyIf(!mayGainContainers(s), cause.ServicePortUnmatched), s.Node, at,
				fmt.Sprintf("%s has no %s port named %q, so port %d has 0 endpoints and refuses every connection",
					name, port.Protocol, port.TargetPort.StrVal, port.Port), remedy, involved...)
		} else if len(declared) > 0 {
			l.add(errorOnlyIf(false, cause.ServicePortUnmatched), s.Node, at,
				fmt.Sprintf("%s declares no port %d; unless it listens there all the same, "+
					"0 connections to port %d succeed", name, port.TargetPort.IntVal, port.Port), remedy, involved...)
		}
	}
}

// mayGainContainers reports whether a webhook is asked to add containers, and so perhaps ports, to the Service's pods.
func mayGainContainers(s *graph.Service) bool {
	return slices.ContainsFunc(s.Selected, func(w *graph.Workload) bool {
		for key := range labels.Merge(w.Labels, w.Annotations) {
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
func (l *linter) selectorRemedy(from *graph.Node, wanted labels.Set) string {
	for _, w := range l.Workloads {
		if !from.SharesNamespace(w.Node) && len(wanted) > 0 &&
			!l.Alternatives && wanted.AsSelectorPreValidated().Matches(w.Labels) {
			return fmt.Sprintf("move it to namespace %s, where %s is", w.Object.GetNamespace(), w.Name())
		}
	}
	named := l.Find(from, func(w *graph.Workload) bool { return w.Object.GetName() == from.Object.GetName() })
	if len(named) > 0 && len(named[0].Labels) > 0 {
		return fmt.Sprintf("select the labels of the pods of %s: %s", named[0].Name(), named[0].Labels)
	}
	return "select the labels of the workload's pod template"
}
