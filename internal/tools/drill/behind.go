package drill

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/balancer"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/routes"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// way is the Service port that the load takes, and the paths that lead to it.
type way struct {
	endpoint *endpoint
	// paths are to be drilled. There are none without load, or with safe traffic.
	paths []trafficpath.Path
	// every has all the paths that drill knows, as the manifests set them.
	every []trafficpath.Path
}

// wayTo chooses the paths. Unless the options settle it, it prefers a port that the manifests show a proxy for.
func (all inventory) wayTo(target *workload.Workload, options Options) (way, error) {
	choices, err := all.endpointsOf(target, options)
	if err != nil || len(choices) == 0 {
		return way{}, err
	}
	first, err := all.wayThrough(&choices[0], target, options)
	if err != nil || len(options.Behind) > 0 || first.showsProxy() {
		return first, err
	}
	for i := range choices[1:] {
		if choice := &choices[i+1]; !choice.isForMetrics() {
			other, err := all.wayThrough(choice, target, options)
			if err != nil || other.showsProxy() {
				return other, err
			}
		}
	}
	return first, nil
}

func (w way) showsProxy() bool { return len(w.paths) > 0 && w.paths[0].Name != trafficpath.KubeProxy }

func (all inventory) wayThrough(e *endpoint, target *workload.Workload, options Options) (way, error) {
	w := way{endpoint: e}
	if options.SafeTraffic {
		return w, nil
	}
	// Only the routes to this port say how it is reached.
	service := *e.node
	service.Routes = pick.If(service.Routes, func(route graph.Route) bool { return route.LeadsTo(e.port) })
	choose := func(names []string, assumed trafficpath.Overrides) ([]trafficpath.Path, error) {
		return trafficpath.Choose(all.graph, all.nodeOf(target), &service, names, assumed)
	}
	var err error
	if w.every, err = choose([]string{trafficpath.All}, nil); err != nil {
		return w, err
	}
	assumed, why := options.Assume, options.OwnProxy
	if options.EndpointLag != nil {
		assumed = assumed.WithDropLag(*options.EndpointLag)
	}
	if why == "" {
		w.paths, err = choose(options.Behind, assumed)
		if err != nil || options.Via != ViaIngress || len(options.Behind) > 0 || entersByIngress(w.paths[0]) {
			return w, err
		}
		why = "--via ingress was given, and drill has no model of that Ingress's controller"
	}
	w.paths, err = choose([]string{trafficpath.KubeProxy}, assumed)
	if err != nil {
		return w, err
	}
	w.paths[0].Why = why
	if len(options.Assume) == 0 {
		w.paths[0].Sidecar, w.paths[0].Notes = trafficpath.Sidecar{}, nil
	}
	return w, nil
}

func entersByIngress(path trafficpath.Path) bool {
	if path.Entry == nil {
		return false
	}
	kind, _, _ := strings.Cut(path.Entry.Object, "/")
	return slices.Contains([]string{"Ingress", "HTTPRoute", "GRPCRoute"}, kind)
}

// needsModel is false for plain kube-proxy, which the cluster's own proxy plays.
func needsModel(path trafficpath.Path, options Options) bool {
	if path.Name == trafficpath.KubeProxy {
		return len(options.Assume) > 0 || path.Sidecar.Classic
	}
	return path.Name != ""
}

// mayShorten leaves a drill behind the cluster's own proxy as it is, unless slower paths call for a long sleep.
func (d *Drill) mayShorten() bool { return d.model != nil || len(d.options.Behind) > 1 }

// startModel starts to play a path, before the pods exist: those with its readiness gate cannot get ready without it.
func startModel(
	ctx context.Context, cluster Cluster, path trafficpath.Path, e *endpoint, options Options,
) (*scenario.Model, error) {
	client, err := cluster.client()
	if err != nil {
		return nil, err
	}
	proxy, err := balancer.Start(path, cluster.Dial, balancer.OptionsFor(planBehind(path, e, options.Plan)))
	if err != nil {
		return nil, err
	}
	keeper, err := routes.Start(ctx, routes.Config{
		Path: path, Client: client, Service: e.service, Address: e.podAddress,
		SetBackends: proxy.SetBackends, Admits: proxy.Admits,
	})
	if err != nil {
		proxy.Close()
		return nil, err
	}
	return &scenario.Model{Balancer: proxy, Routes: keeper}, nil
}

// planBehind is the load as a pod gets it from the path, by the way in that the manifests show.
func planBehind(path trafficpath.Path, e *endpoint, plan load.Plan) load.Plan {
	protocol, secure := protocolOf(e.port)
	plan.Protocol, plan.TLS, plan.VerifyTLS = cmp.Or(plan.Protocol, protocol), secure, false
	plan.Host = e.service.Name
	if e.port.Port != 80 {
		plan.Host += ":" + strconv.Itoa(int(e.port.Port))
	}
	entry := entryOf(path, e)
	plan.Host = cmp.Or(strings.Replace(entry.Host, "*", "drill", 1), plan.Host)
	// A pattern is no path to ask for, and gRPC's path names a method.
	prefix := strings.TrimSuffix(entry.Path, "*")
	isLiteral := strings.HasPrefix(prefix, "/") && !strings.ContainsAny(prefix, `*()[]{}|^$+?\`)
	if plan.Path == "" && prefix != "/" && isLiteral && plan.Protocol != load.GRPC {
		plan.Path = prefix
	}
	return plan
}

// entryOf falls back on any Ingress, so that every path that --behind names is asked for the same thing.
func entryOf(path trafficpath.Path, e *endpoint) trafficpath.Entry {
	switch {
	case path.Entry != nil:
		return *path.Entry
	case e.route != nil:
		return trafficpath.Entry{Host: e.route.Host, Path: e.route.Path}
	default:
		return trafficpath.Entry{}
	}
}

// aimAtModel sends the load to the model, which listens on this machine. Pods are still dialled in the cluster.
func (d *Drill) aimAtModel() {
	proxy := d.model.Balancer
	d.plan, d.nearPods = proxy.Aim(planBehind(d.path, d.endpoint, d.plan)), true
	d.destination = "service/" + d.endpoint.service.Name + " port " + strconv.Itoa(int(d.endpoint.port.Port))
	if entry := d.path.Entry; entry != nil && !strings.HasPrefix(entry.Object, "Service/") {
		kind, name, _ := strings.Cut(entry.Object, "/")
		d.destination = strings.ToLower(kind) + "/" + name
	}
	d.source = &load.Local{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == proxy.Address() {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return d.cluster.Dial(ctx, network, address)
	}}
}

// estimatePath finds the path of a real cluster, where nothing is modelled. It informs the lag and the advice.
func (d *Drill) estimatePath(all inventory) error {
	options := d.options
	atClusterIP := strings.HasPrefix(d.plan.Address, d.endpoint.service.Spec.ClusterIP+":")
	if atClusterIP && len(options.Behind) == 0 {
		options.OwnProxy = "the load goes to the Service's cluster IP"
	}
	w, err := all.wayThrough(d.endpoint, d.target, options)
	if err != nil || len(w.paths) == 0 {
		return err
	}
	atService := options.URL == nil && options.Via != ViaIngress
	if atService && len(options.Behind) == 0 && entersByIngress(w.paths[0]) && options.OwnProxy == "" {
		options.OwnProxy = "the load goes to the Service, and not through its Ingress"
		w, err = all.wayThrough(d.endpoint, d.target, options)
		if err != nil {
			return err
		}
	}
	for _, kind := range all.forbidden {
		w.paths[0].Notes = append(w.paths[0].Notes, "drill may not read this cluster's "+kind+" objects")
	}
	d.path, d.every, d.cluster.Lag = w.paths[0], w.every, w.paths[0].DropLag
	return nil
}

// isWarm reports whether a new pod answers the load's requests, and the path's own check if failing it matters.
func (d *Drill) isWarm(ctx context.Context, pod *corev1.Pod) bool {
	if len(d.askPod(ctx, pod).Losses) > 0 {
		return false
	}
	return !d.failsCheck(ctx, pod, d.path)
}

// failsCheck reports whether a pod gives a bad status to a path's own check, where the path needs it to pass.
func (d *Drill) failsCheck(ctx context.Context, pod *corev1.Pod, path trafficpath.Path) bool {
	check := path.HealthCheck
	if check.Path == "" || !path.NeedsCheckToPass() || d.plan.Protocol != load.HTTP1 {
		return false
	}
	plan := load.Plan{Protocol: load.HTTP1, Host: d.plan.Host, Path: check.Path, Timeout: d.plan.Timeout}
	for status := range d.askPodFor(ctx, pod, plan).Paths[0].Statuses {
		if !check.IsPassedBy(status) {
			return true
		}
	}
	return false
}

// withGate does to the target what the vendor's webhook does to its pods. It also takes out the vendors' gates
// that the manifests name, since only the drilled path's can be opened.
func withGate(files *manifest.Set, target workload.Ref, path trafficpath.Path) (*manifest.Set, error) {
	if files == nil {
		return nil, nil
	}
	gated := *files
	gated.Documents = slices.Clone(files.Documents)
	for i := range gated.Documents {
		document := &gated.Documents[i]
		if !target.Names(document.Object) {
			continue
		}
		spec, _ := kube.PodSpec(document.Object)
		gates := pick.If(spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
			return !isVendorsGate(gate.ConditionType)
		})
		if path.Gate.On {
			gates = append(gates, corev1.PodReadinessGate{ConditionType: corev1.PodConditionType(path.Gate.Condition)})
		}
		if slices.Equal(gates, spec.ReadinessGates) {
			continue
		}
		if err := setGates(document, gates); err != nil {
			return nil, err
		}
	}
	return &gated, nil
}

func setGates(document *manifest.Document, gates []corev1.PodReadinessGate) error {
	var items []string
	for _, gate := range gates {
		items = append(items, "{conditionType: "+strconv.Quote(string(gate.ConditionType))+"}")
	}
	return fix.Patch(document, "spec: {template: {spec: {readinessGates: ["+strings.Join(items, ", ")+"]}}}")
}

func isVendorsGate(condition corev1.PodConditionType) bool {
	// Each of AWS's controllers has a domain of its own after this prefix.
	if strings.HasPrefix(string(condition), "target-health.") {
		return true
	}
	return slices.ContainsFunc(trafficpath.Names(), func(name string) bool {
		path, _ := trafficpath.Named(name)
		return path.Gate.Condition != "" && strings.HasPrefix(string(condition), path.Gate.Condition)
	})
}

func (d *Drill) describePath() []report.Behind {
	if d.path.Name == "" {
		return nil
	}
	return []report.Behind{{
		Name: d.path.Name, Why: d.path.Why, Modelled: d.model != nil, Checked: d.path.Checked,
		Figures: d.path.Figures(), Notes: d.path.Notes,
	}}
}
