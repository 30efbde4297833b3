package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// inventory is what there is to choose from, in files or in a cluster.
type inventory struct {
	workloads []*workload.Workload
	services  []*graph.Service
	graph     *graph.Graph
	// forbidden are the kinds that would have shown the path, and that a cluster did not let drill read.
	forbidden []string
}

func newInventory(g *graph.Graph, namespace string) inventory {
	all := inventory{services: g.Services, graph: g}
	for _, node := range g.Nodes {
		if w := workload.Of(node.Object); w != nil && cmp.Or(namespace, w.Namespace) == w.Namespace {
			all.workloads = append(all.workloads, w)
		}
	}
	return all
}

func inventoryOf(set *manifest.Set, namespace string) inventory {
	return newInventory(graph.FromFiles(set), namespace)
}

func readInventory(ctx context.Context, client kubernetes.Interface, options Options) (inventory, error) {
	objects, err := graph.List(ctx, client, options.Namespace, append(slices.Clone(workload.Kinds), "Service")...)
	if err != nil {
		return inventory{}, err
	}
	var forbidden []string
	for _, kind := range []string{"Ingress", "IngressClass", "Namespace"} {
		more, err := readPathObjects(ctx, client, options.Namespace, kind)
		needed := kind == "Ingress" && options.Via == ViaIngress
		switch {
		case apierrors.IsForbidden(err) && !needed:
			forbidden = append(forbidden, kind)
		case err != nil:
			return inventory{}, err
		}
		objects = append(objects, more...)
	}
	gatewayAPI, err := graph.ListGatewayAPI(ctx, client, options.Namespace, true)
	if err != nil {
		return inventory{}, err
	}
	objects = append(objects, gatewayAPI.Objects...)
	// RBAC refuses a kind whether or not the cluster has it, so this is worth a note only for load from outside.
	if options.Via == ViaIngress || options.URL != nil {
		forbidden = append(forbidden, gatewayAPI.Forbidden...)
	}
	all := newInventory(graph.FromObjects(objects), options.Namespace)
	all.forbidden = forbidden
	return all, nil
}

// readPathObjects reads a kind that shows the traffic path to a namespace's workloads.
func readPathObjects(ctx context.Context, client kubernetes.Interface, namespace, kind string) ([]kube.Object, error) {
	if kind == "Ingress" {
		return graph.List(ctx, client, namespace, kind)
	}
	if kind != "Namespace" || namespace == "" {
		return graph.List(ctx, client, "", kind)
	}
	// A role within a namespace can allow this, and cannot allow a list.
	object, err := client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read namespace %s: %w", namespace, err)
	}
	object.SetGroupVersionKind(kube.KindNamed(kind).GroupVersionKind)
	return []kube.Object{object}, nil
}

func (all inventory) nodeOf(w *workload.Workload) *graph.Workload {
	return all.graph.Workloads[slices.IndexFunc(all.graph.Workloads, func(node *graph.Workload) bool {
		return node.Object == w.Object
	})]
}

func namesOf(workloads []*workload.Workload) string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.String())
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func (all inventory) find(flag string, ref workload.Ref) (*workload.Workload, error) {
	found := pick.If(all.workloads, func(w *workload.Workload) bool {
		if ref.Namespace != "" && ref.Namespace != w.Namespace {
			return false
		}
		if ref.Kind == workload.Service {
			return slices.ContainsFunc(all.services, func(s *graph.Service) bool {
				return s.Object.GetName() == ref.Name && w.SelectedBy(s)
			})
		}
		return w.Kind == ref.Kind && w.Name == ref.Name
	})
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("%s %s was not found; the workloads are: %s", flag, ref, namesOf(all.workloads))
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("%s %s could mean any of %s; name the workload, and its namespace with --namespace",
			flag, ref, namesOf(found))
	}
}

// choose finds the target and the dependency. It does not guess among several.
func (all inventory) choose(options Options) (target, dependency *workload.Workload, err error) {
	candidates, dependency, err := all.candidates(options)
	if err != nil {
		return nil, nil, err
	}
	if len(candidates) > 1 {
		return nil, nil, fmt.Errorf("there are several workloads; choose one with --target: %s", namesOf(candidates))
	}
	return candidates[0], dependency, nil
}

// candidates lists the workloads that can be the target, which are at least one.
func (all inventory) candidates(options Options) (_ []*workload.Workload, dependency *workload.Workload, err error) {
	if options.Dependency.Name != "" {
		if dependency, err = all.find("--dependency", options.Dependency); err != nil {
			return nil, nil, err
		}
	}
	if options.Target.Name != "" {
		target, err := all.find("--target", options.Target)
		if err == nil && target == dependency {
			err = fmt.Errorf("%s cannot be both the target and the dependency", target.Ref)
		}
		return []*workload.Workload{target}, dependency, err
	}
	candidates := pick.If(all.workloads, func(w *workload.Workload) bool { return w != dependency })
	if len(candidates) == 0 {
		return nil, nil, errors.New("there is no Deployment, StatefulSet or DaemonSet to drill")
	}
	return candidates, dependency, nil
}

// likeliest keeps the workloads that face users most.
func (all inventory) likeliest(candidates []*workload.Workload) []*workload.Workload {
	candidates = narrow(candidates, func(w *workload.Workload) bool {
		return slices.ContainsFunc(all.services, w.SelectedBy)
	})
	candidates = narrow(candidates, func(w *workload.Workload) bool {
		return slices.ContainsFunc(pick.If(all.services, w.SelectedBy), facesUsers)
	})
	return narrow(candidates, func(w *workload.Workload) bool { return w.IsDeployment() && w.Replicas > 1 })
}

// narrow keeps the preferred workloads, if there are any.
func narrow(workloads []*workload.Workload, preferred func(*workload.Workload) bool) []*workload.Workload {
	if narrowed := pick.If(workloads, preferred); len(narrowed) > 0 {
		return narrowed
	}
	return workloads
}

func facesUsers(service *graph.Service) bool {
	return len(service.Routes)+len(service.GatewayRules) > 0 || service.Spec.Type == corev1.ServiceTypeLoadBalancer ||
		service.Spec.Type == corev1.ServiceTypeNodePort
}

// endpoint is the Service port that the load goes through, and what serves it.
type endpoint struct {
	service   *corev1.Service
	port      corev1.ServicePort
	container string
	route     *graph.Route // nil if no Ingress leads to the port
	node      *graph.Service
	store     string // empty unless a store serves the port
}

func (e *endpoint) podAddress(pod *corev1.Pod) string {
	_, port := servedBy(&pod.Spec, e.port.TargetPort)
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port)))
}

// endpointOf returns nil for a workload that takes no load.
func (all inventory) endpointOf(target *workload.Workload, options Options) (*endpoint, error) {
	choices, err := all.endpointsOf(target, options)
	if err != nil || len(choices) == 0 {
		return nil, err
	}
	return &choices[0], nil
}

// portsOf lists the TCP ports of the Services that lead to a workload.
func (all inventory) portsOf(w *workload.Workload, withHeadless bool) (ports []endpoint) {
	for _, node := range pick.If(all.services, w.SelectedBy) {
		service := node.Object.(*corev1.Service)
		for _, port := range service.Spec.Ports {
			noAddress := service.Spec.ClusterIP == corev1.ClusterIPNone && !withHeadless
			if noAddress || port.Protocol != corev1.ProtocolTCP {
				continue
			}
			e := endpoint{service: service, port: port, route: node.RouteTo(port), node: node}
			e.container, _ = servedBy(&w.Template.Spec, port.TargetPort)
			e.store = e.storeBehind(&w.Template.Spec)
			ports = append(ports, e)
		}
	}
	return ports
}

// endpointsOf lists the ports that the options allow, the likeliest first.
func (all inventory) endpointsOf(target *workload.Workload, options Options) ([]endpoint, error) {
	if options.NoLoad {
		return nil, nil
	}
	name := options.Service
	if name == "" && options.Target.Kind == workload.Service {
		name = options.Target.Name
	}
	var offered []string
	var choices []endpoint
	for _, e := range all.portsOf(target, options.URL != nil) {
		number := strconv.Itoa(int(e.port.Port))
		offered = append(offered, e.service.Name+":"+number)
		portFits := slices.Contains([]string{"", e.port.Name, number}, options.Port)
		if portFits && cmp.Or(name, e.service.Name) == e.service.Name {
			choices = append(choices, e)
		}
	}
	if len(choices) == 0 {
		if name != "" || options.Port != "" || options.URL != nil || options.Via == ViaIngress {
			return nil, fmt.Errorf("no such Service port leads to %s; it has: %s",
				target.Ref, cmp.Or(strings.Join(offered, ", "), "none"))
		}
		return nil, nil
	}
	if options.Via == ViaIngress && !slices.ContainsFunc(choices, func(e endpoint) bool { return e.entersFromOutside() }) {
		return nil, all.noWayIn(choices[0].service.Name)
	}
	loadable := pick.If(choices, func(e endpoint) bool { return e.takesLoad(options) })
	if len(loadable) == 0 && options.Port != "" {
		return nil, fmt.Errorf("--port %s of %s is a store's (%s); say what it speaks with --protocol, such as tcp",
			options.Port, target.Ref, choices[0].store)
	}
	sortLikeliestFirst(loadable, options)
	return loadable, nil
}

func sortLikeliestFirst(ports []endpoint, options Options) {
	unlikeliness := func(e endpoint) int {
		switch {
		case options.Via == ViaIngress && !e.entersFromOutside():
			return 4
		case e.isForMetrics():
			return 3
		case e.store != "":
			return 2
		case strings.HasPrefix(e.port.Name, "http") || e.port.Port == 80:
			return 0
		default:
			return 1
		}
	}
	slices.SortStableFunc(ports, func(a, b endpoint) int { return unlikeliness(a) - unlikeliness(b) })
}

// servedBy finds the container behind a Service's targetPort, and the port's number (EP-2).
func servedBy(spec *corev1.PodSpec, target intstr.IntOrString) (container string, port int32) {
	for c := range kube.Containers(spec) {
		for _, p := range c.Ports {
			if target == intstr.FromString(p.Name) || target == intstr.FromInt32(p.ContainerPort) {
				return c.Name, p.ContainerPort
			}
		}
	}
	return spec.Containers[0].Name, target.IntVal
}
