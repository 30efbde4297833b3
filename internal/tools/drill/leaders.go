package drill

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// leaders returns the workloads that face users most, and those that the load flags are taken to describe.
func (all inventory) leaders(options Options) (leaders, described []*workload.Workload, _ error) {
	candidates, _, err := all.candidates(options)
	if err != nil {
		return nil, nil, err
	}
	named := pick.If(candidates, func(w *workload.Workload) bool {
		_, err := all.endpointsOf(w, Options{Service: options.Service, Port: options.Port, Plan: options.Plan})
		return err == nil
	})
	if len(named) > 0 {
		candidates = named
	}
	serves := func(w *workload.Workload) bool { return all.takesLoad(w, Options{}) }
	leaders = narrow(all.likeliest(candidates), serves)
	if all.takesLoad(leaders[0], options) || !slices.ContainsFunc(candidates, serves) {
		return leaders, leaders, nil
	}
	return leaders, all.likeliest(pick.If(candidates, serves)), nil
}

func (all inventory) takesLoad(w *workload.Workload, options Options) bool {
	e, _ := all.endpointOf(w, options) // an error is reported when the workload's task is made
	return e != nil
}

// speaksNoHTTP reports whether the name of a workload's likeliest port says that it would not understand the load.
func (all inventory) speaksNoHTTP(w *workload.Workload) bool {
	e, _ := all.endpointOf(w, Options{})
	if e == nil || e.isNamedHTTP() || e.entersFromOutside() {
		return false
	}
	others := []string{"smtp", "smtps", "imap", "ssh", "ftp", "sftp", "dns", "dns-tcp", "ldap", "mqtt", "syslog"}
	return slices.ContainsFunc(e.names(), func(name string) bool { return slices.Contains(others, name) })
}

// oneServiceFlags describe the requests of one service, or what it calls.
var oneServiceFlags = []string{
	"path", "method", "header", "body", "protocol", "expect", "max-latency", "service", "port",
	"dependency", "outage", "dependency-delay", "startup-cpu", "no-load",
}

// forOthers takes out what describes another workload, and would fail this one for no fault of its own.
func (o Options) forOthers(all inventory, w *workload.Workload, described []*workload.Workload) (Options, []string) {
	usual, dropped := DefaultOptions().Plan, slices.Clone(oneServiceFlags)
	if o.Plan.Rate > usual.Rate && slices.Contains(o.Flags, "rate") {
		o.Plan.Rate, dropped = usual.Rate, append(dropped, "rate")
	}
	if o.Plan.Timeout < usual.Timeout && slices.Contains(o.Flags, "timeout") {
		o.Plan.Timeout, dropped = usual.Timeout, append(dropped, "timeout")
	}
	if slices.Contains(o.Flags, "max-latency") {
		o.MaxLatency = 0
	}
	o.Plan = load.Plan{Rate: o.Plan.Rate, Timeout: o.Plan.Timeout, VerifyTLS: o.Plan.VerifyTLS}
	o.Service, o.Port, o.Dependency, o.StartupMilliCPU, o.NoLoad = "", "", workload.Ref{}, 0, false
	if !o.All {
		o.Scenarios = slices.DeleteFunc(slices.Clone(o.Scenarios), needsDependency)
	}
	services := pick.If(all.services, w.SelectedBy)
	if !slices.ContainsFunc(services, facesUsers) {
		o.Behind, o.Assume, dropped = nil, nil, append(dropped, "behind", "assume")
	}
	if e, _ := all.endpointOf(w, Options{Via: o.Via}); e == nil && o.Via == ViaIngress {
		o.Via, dropped = ViaService, append(dropped, "via")
	}
	isDropped := func(flag string) bool { return slices.Contains(dropped, flag) }
	unused := pick.If(o.Flags, isDropped)
	o.Flags = slices.DeleteFunc(slices.Clone(o.Flags), isDropped)
	if len(unused) == 0 || !all.takesLoad(w, o) {
		return o, nil
	}
	return o, []string{fmt.Sprintf("Taken to describe %s, and not used for %s: %s.",
		namesOf(described), w.Ref, "--"+strings.Join(unused, ", --"))}
}
