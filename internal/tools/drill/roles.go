package drill

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

func (e *endpoint) names() []string { return role.PortNames(e.port) }

func (e *endpoint) isNamedHTTP() bool {
	return slices.ContainsFunc(e.names(), func(name string) bool { return kube.GuessProtocol(name) != "" })
}

// storeBehind names the store that serves a port, or returns "".
func (e *endpoint) storeBehind(spec *corev1.PodSpec) string {
	_, number := servedBy(spec, e.port.TargetPort)
	return role.StoreBehind(spec, e.container, e.port, number, e.entersFromOutside())
}

func (e *endpoint) isForMetrics() bool {
	return !e.entersFromOutside() && role.IsForMetrics(e.service.Name, e.port)
}

// describesLoad reports whether the user has said what to send, or where.
func (o Options) describesLoad() bool {
	request := o.Plan.Path != "" || o.Plan.Protocol != "" || len(o.Plan.Requests) > 0 || o.OwnLoad
	details := o.Plan.Method != "" || len(o.Plan.Header)+len(o.Plan.Body) > 0
	place := o.Service != "" || o.Port != "" || o.Target.Kind == workload.Service || o.URL != nil
	return request || details || place || o.Via == ViaIngress
}

// takesLoad is false for a store and for metrics, unless the options ask for a load that suits them.
func (e *endpoint) takesLoad(options Options) bool {
	switch {
	case e.store == "":
		return !e.isForMetrics() || options.describesLoad()
	case options.Plan.Protocol == load.TCP, options.URL != nil:
		return true
	case options.Plan.Protocol != "" && options.Port != "":
		return true // the signs were misread
	default:
		return e.isNamedHTTP() && !e.isForMetrics() && options.describesLoad()
	}
}

// storeOf names the store that a workload is, or returns "". An application with a cache beside it is none.
func (all inventory) storeOf(w *workload.Workload) string {
	ports := all.portsOf(w, true)
	if slices.ContainsFunc(ports, func(e endpoint) bool { return e.takesLoad(Options{}) }) {
		return ""
	}
	for _, e := range ports {
		if e.store != "" {
			return e.store
		}
	}
	return role.StoreRunBy(&w.Template.Spec.Containers[0])
}

// whyNoLoad words the note on a workload that is drilled without load.
func (all inventory) whyNoLoad(w *workload.Workload, options Options) string {
	found := all.storeOf(w)
	switch {
	case options.NoLoad:
		return "No load was asked for " + w.String()
	case len(all.portsOf(w, false)) == 0:
		return "No Service with an address leads to " + w.String()
	case found != "":
		return w.String() + " is a store (" + found + "), which takes load only with --protocol"
	default:
		return w.String() + " serves only metrics, which take load only with --port"
	}
}
