package drill

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

const orWithoutLoad = "or drill it without load (--no-load, or `load: false` in the settings)"

// hasOwnWork reports whether the settings give the workload requests or jobs, so that the user counts on a verdict.
func (o Options) hasOwnWork() bool { return o.OwnLoad || o.Jobs != nil }

// checkTestable refuses a workload whose drill would leave out the traffic that the files or the settings give it.
func (all inventory) checkTestable(w *workload.Workload, options Options) error {
	if options.hasOwnWork() && all.hasNoReplicas(w) {
		return fmt.Errorf("%s has requests or jobs in the settings, and no replicas to take them; "+
			"give it replicas for the drill, or a `skip`", w.Ref)
	}
	e, err := all.endpointOf(w, options)
	// The files that come before --to may have the very fault that the release mends.
	if err != nil || options.NoLoad || options.Release != nil {
		return nil // an error is reported when the way to the workload is chosen
	}
	if e != nil {
		return all.checkWayIn(w, e, options)
	}
	isWorker := options.Jobs != nil || all.storeOf(w) != ""
	if stray := all.strayServiceOf(w); stray != nil && !isWorker {
		return fmt.Errorf(
			"service/%s selects %s, which no pod has, so no request can reach %s; correct the selector, %s",
			stray.Object.GetName(), labels.Set(stray.Spec.Selector), w.Ref, orWithoutLoad)
	}
	for _, port := range all.portsOf(w, true) {
		if port.service.Spec.ClusterIP == corev1.ClusterIPNone && port.entersFromOutside() {
			return fmt.Errorf("users reach %s through service/%s, which is headless and cannot take drill's load; "+
				"add a Service with an address, %s", w.Ref, port.service.Name, orWithoutLoad)
		}
	}
	return all.checkRequestsArrive(w, options)
}

func (all inventory) hasNoReplicas(w *workload.Workload) bool {
	return w.Replicas == 0 && w.Kind != workload.DaemonSet && all.nodeOf(w).Autoscaler == nil
}

// checkRequestsArrive refuses to drill without load a workload that has requests in the settings.
func (all inventory) checkRequestsArrive(w *workload.Workload, options Options) error {
	if !options.OwnLoad || options.NoLoad || all.takesLoad(w, options) {
		return nil
	}
	return fmt.Errorf("the requests in the settings cannot be sent. %s. Give them a way in, or take them out",
		all.whyNoLoad(w, options))
}

// checkWayIn refuses a port that leads to no container, and an Ingress that would be passed over for its wrong port.
func (all inventory) checkWayIn(w *workload.Workload, e *endpoint, options Options) error {
	if _, number := servedBy(&w.Template.Spec, e.port.TargetPort); number == 0 {
		return fmt.Errorf("port %d of service/%s has the targetPort %q, and %s has no port of that name",
			e.port.Port, e.service.Name, e.port.TargetPort.StrVal, w.Ref)
	}
	pathIsChosen := len(options.Behind) > 0 || options.OwnProxy != ""
	isRouted := slices.ContainsFunc(all.portsOf(w, true), func(e endpoint) bool { return e.entersFromOutside() })
	if pathIsChosen || isRouted || len(e.node.Routes) == 0 {
		return nil
	}
	route := e.node.Routes[0]
	return fmt.Errorf("ingress/%s leads to port %s of service/%s, which has no such port; "+
		"correct it, or name the traffic path with --behind", route.Ingress.Name, route.PortText(), e.service.Name)
}

// strayServiceOf finds a Service that selects no pod, and that has the workload's name or one of its ports.
func (all inventory) strayServiceOf(w *workload.Workload) *graph.Service {
	for _, s := range all.services {
		isStray := s.SelectsNothing() && s.SharesNamespace(all.nodeOf(w).Node)
		takesRequests := s.Spec.ClusterIP != corev1.ClusterIPNone || facesUsers(s)
		if !isStray || !takesRequests {
			continue
		}
		for _, port := range s.Spec.Ports {
			isMeant := s.Object.GetName() == w.Name || listensBehind(w, port)
			if isMeant && port.Protocol == corev1.ProtocolTCP && !role.IsForMetrics(s.Object.GetName(), port) {
				return s
			}
		}
	}
	return nil
}

// listensBehind reports whether a container declares the target of a Service's port, or is probed there.
func listensBehind(w *workload.Workload, port corev1.ServicePort) bool {
	for c := range kube.Containers(&w.Template.Spec) {
		if slices.ContainsFunc(c.Ports, func(to corev1.ContainerPort) bool { return graph.LeadsTo(port, to) }) {
			return true
		}
		for _, probe := range []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe} {
			if probe != nil && probedPort(probe) == port.TargetPort {
				return true
			}
		}
	}
	return false
}

func probedPort(probe *corev1.Probe) intstr.IntOrString {
	switch {
	case probe.HTTPGet != nil:
		return probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		return probe.TCPSocket.Port
	case probe.GRPC != nil:
		return intstr.FromInt32(probe.GRPC.Port)
	default:
		return intstr.IntOrString{}
	}
}

// unloadedPorts names the workload's other ports that take requests, or returns "". Each may stop in its own way.
func (all inventory) unloadedPorts(w *workload.Workload, loaded *endpoint) string {
	_, number := servedBy(&w.Template.Spec, loaded.port.TargetPort)
	seen := map[int32]bool{number: true}
	var names []string
	for _, e := range pick.If(all.portsOf(w, false), func(e endpoint) bool { return e.takesLoad(Options{}) }) {
		if _, number := servedBy(&w.Template.Spec, e.port.TargetPort); !seen[number] {
			seen[number] = true
			names = append(names, fmt.Sprintf("service/%s port %d", e.service.Name, e.port.Port))
		}
	}
	return strings.Join(names, ", ")
}

func (d *Drill) noteUnloadedPorts(all inventory) {
	if ports := all.unloadedPorts(d.target, d.endpoint); ports != "" {
		d.hasUnloadedPorts = true
		d.note("No load went to %s, which may stop in another way. Drill each with --service and --port.", ports)
	}
}
