package lint

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

// nature is what sets a workload apart from a stateless service, for which the general remedies are meant.
type nature struct {
	// store names the database, cache or broker that it is.
	store string
	// singleton names the sign that its one pod is meant to run alone.
	singleton string
	// leads is set for a controller of which one pod works while the others wait.
	leads bool
}

// keepsOwnState matches servers whose replicas disagree unless they are given a database to share.
var keepsOwnState = regexp.MustCompile(`^(grafana|dex|prometheus|jenkins|gitea|n8n|vaultwarden)([:@]|$)`)

func (l *linter) natureOf(w *graph.Workload) (n nature) {
	all := ordinaryContainersOf(w)
	if len(all) == 0 {
		return n
	}
	// The first container that serves speaks for the pod: an application with a cache beside it is no store.
	main := all[max(0, slices.IndexFunc(all, func(c *container) bool { return c.service() != nil }))]
	n.store = main.store()
	// An ingress controller also elects a leader, and all its pods serve.
	n.leads = role.ElectsLeader(main.Container) && !slices.ContainsFunc(w.Services, isExposed)
	if replicas, hasScale := w.MinReplicas(); !hasScale || mostReplicas(w) > 1 || replicas == 0 {
		return n
	}
	unshared := *w.Pod
	unshared.Volumes = l.unsharedVolumes(w)
	n.singleton = role.NoOverlap(w.Object, &unshared, 1)
	if n.singleton == "" && w.Kind() == "StatefulSet" {
		n.singleton = "a StatefulSet of one"
	}
	if n.singleton == "" && keepsOwnState.MatchString(path.Base(main.Image)) {
		n.singleton = "an image that keeps its state in the pod by default"
	}
	return n
}

// cannotMultiply reports whether a higher replica count alone could do harm.
func (n nature) cannotMultiply() bool { return n.store != "" || n.singleton != "" }

// moreReplicas is the advice for a workload that has one pod.
func (n nature) moreReplicas() string {
	switch {
	case n.store != "":
		return fmt.Sprintf("accept the gap and have its clients retry, or set up %s's own replication or a managed "+
			"service; a higher replica count alone would split its data", n.store)
	case n.singleton != "":
		return fmt.Sprintf("accept the gap and have its clients retry; with %s it seems meant to run alone, "+
			"so add a replica only if the application allows it", n.singleton)
	case n.leads:
		return "nothing, if its work can wait; it seems to elect a leader, so with that on a second pod is a standby"
	}
	return generalRemedy
}

// store names the store that a container runs, or returns "".
func (c *container) store() string {
	for _, s := range c.of.Services {
		for _, port := range c.portsOf(s) {
			routed := s.RouteTo(port) != nil || hasHTTPRoute(s, port)
			number := c.port(port.TargetPort).ContainerPort
			if found := role.StoreBehind(c.of.Pod, c.Name, port, number, routed); found != "" {
				return found
			}
		}
	}
	// A private image may hide what the container's name tells. Here a wrong guess only makes the advice cautious.
	return cmp.Or(role.StoreRunBy(c.Container), role.StoreNamed(c.Name))
}

// portsOf lists the ports of a Service that lead to the container, or all if the container is only taken to serve it.
func (c *container) portsOf(s *graph.Service) []corev1.ServicePort {
	declared := slices.DeleteFunc(slices.Clone(s.Spec.Ports), func(from corev1.ServicePort) bool {
		return !slices.ContainsFunc(c.Ports, func(to corev1.ContainerPort) bool { return graph.LeadsTo(from, to) })
	})
	if len(declared) == 0 && c.serves(s) {
		return s.Spec.Ports
	}
	return declared
}

// servesOnlyMetrics reports whether all that a gap in the container's service can cost is a scrape.
func (c *container) servesOnlyMetrics() bool {
	return !slices.ContainsFunc(c.of.Services, func(s *graph.Service) bool {
		return slices.ContainsFunc(c.portsOf(s), func(port corev1.ServicePort) bool {
			return isExposed(s) || !role.IsForMetrics(s.Object.GetName(), port)
		})
	})
}

// whyHandoverIsMoot says why a smooth handover of the container's traffic would save no request, or returns "".
func (l *linter) whyHandoverIsMoot(c *container) string {
	rollout := rolloutOf(c.of)
	alone := rollout != nil && mostReplicas(c.of) == 1
	switch {
	case c.servesOnlyMetrics():
		return "it serves only metrics"
	case c.of.Kind() == "Pod" && isOnlyBackend(c.of) && metav1.GetControllerOfNoCopy(c.of.Object) == nil:
		return "nothing replaces a bare pod, so no other could take the traffic"
	case alone && rollout.MostPods == 1:
		return "its only pod stops before the next starts, so no other could take the traffic"
	case alone && l.natureOf(c.of).store != "":
		return "it is a store with one pod, whose clients must reconnect in any case"
	}
	return ""
}

func isOnlyBackend(w *graph.Workload) bool {
	return !slices.ContainsFunc(w.Services, func(s *graph.Service) bool { return len(s.Selected) > 1 })
}

func isExposed(s *graph.Service) bool {
	outside := s.Spec.Type == corev1.ServiceTypeLoadBalancer || s.Spec.Type == corev1.ServiceTypeNodePort
	return outside || len(s.Routes)+len(s.CustomRoutes)+len(s.GatewayRules) > 0
}

func mostReplicas(w *graph.Workload) int {
	if w.Autoscaler != nil {
		return int(w.Autoscaler.Spec.MaxReplicas)
	}
	replicas, _ := w.MinReplicas()
	return replicas
}

var jvmSetting = regexp.MustCompile(`^(JAVA|JVM|JDK|SPRING|CATALINA)_|^(\S*/)?java$|\.jar$|^/actuator/`)

// startsSlowly reports whether the container seems to be a JVM, or a store that has data to recover.
func (c *container) startsSlowly() bool {
	signs := slices.Concat(c.Command, c.Args)
	for _, variable := range c.Env {
		signs = append(signs, variable.Name)
	}
	for _, p := range c.probes() {
		if p.HTTPGet != nil {
			signs = append(signs, p.HTTPGet.Path)
		}
	}
	set, isSet := c.of.Object.(*appsv1.StatefulSet)
	hasTemplates := isSet && len(set.Spec.VolumeClaimTemplates) > 0
	hasData := hasTemplates || mountsClaim(c.of)
	recovers := hasData && c.store() != ""
	return recovers || slices.ContainsFunc(signs, jvmSetting.MatchString)
}

// listensAtOnce reports whether the container is a cache that opens its port before it loads any data.
func (c *container) listensAtOnce() bool {
	return slices.Contains([]string{"Redis", "Valkey", "Memcached"}, role.StoreRunBy(c.Container))
}

func mattersLittle(reason string) string {
	if reason == "" {
		return ""
	}
	return "; this matters little here, since " + reason
}
