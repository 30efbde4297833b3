package trafficpath

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

const (
	istioInject   = "sidecar.istio.io/inject"
	istioConfig   = "proxy.istio.io/config"
	linkerdInject = "linkerd.io/inject"
)

// proxyContainers are what each mesh calls its sidecar.
var proxyContainers = map[string]string{Istio: "istio-proxy", Linkerd: "linkerd-proxy"}

func hasContainer(containers []corev1.Container, name string) bool {
	return slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == name })
}

// mesh returns the mesh that gives the workload's pods a sidecar, or "", and the sign of it.
func (s *site) mesh() (mesh, why string) {
	w := s.workload
	for _, mesh := range []string{Istio, Linkerd} {
		if hasContainer(slices.Concat(w.Pod.Containers, w.Pod.InitContainers), proxyContainers[mesh]) {
			return mesh, fmt.Sprintf("%s has the container %s", w.Name(), proxyContainers[mesh])
		}
	}
	if w.Pod.HostNetwork { // neither mesh injects such a pod
		return "", ""
	}
	if why := s.istioSign(); why != "" {
		return Istio, why
	}
	owner, inject := w.Name(), w.Annotations[linkerdInject]
	if namespace := s.namespace(); inject == "" && namespace != nil {
		owner, inject = namespace.Name(), namespace.Object.GetAnnotations()[linkerdInject]
	}
	if inject == "enabled" || inject == "ingress" {
		return Linkerd, fmt.Sprintf("%s has the annotation %s: %s", owner, linkerdInject, inject)
	}
	if key := annotationWith(w.Annotations, "config.linkerd.io/"); key != "" && inject == "" && s.namespace() == nil {
		return Linkerd, fmt.Sprintf("%s has the annotation %s", w.Name(), key)
	}
	return "", ""
}

func (s *site) istioSign() string {
	w, namespace := s.workload, s.namespace()
	var labels map[string]string
	if namespace != nil {
		labels = namespace.Object.GetLabels()
	}
	inject, labelled := w.Labels[istioInject]
	if !labelled {
		inject = w.Annotations[istioInject]
	}
	switch {
	case inject == "false" || labels["istio-injection"] == "disabled":
		return ""
	case inject == "true":
		return fmt.Sprintf("%s has %s: true", w.Name(), istioInject)
	case w.Labels["istio.io/rev"] != "":
		return w.Name() + " has the label istio.io/rev"
	case labels["istio-injection"] == "enabled":
		return namespace.Name() + " has the label istio-injection: enabled"
	case labels["istio.io/rev"] != "":
		return namespace.Name() + " has the label istio.io/rev"
	case namespace != nil: // it is there, and does not ask for sidecars
		return ""
	}
	tuning := maps.Clone(w.Annotations)
	delete(tuning, "sidecar.istio.io/rewriteAppHTTPProbers") // manifests that may or may not be meshed carry it
	for _, prefix := range []string{"sidecar.istio.io/", istioConfig} {
		if key := annotationWith(tuning, prefix); key != "" {
			return fmt.Sprintf("%s has the annotation %s", w.Name(), key)
		}
	}
	if rule := s.destinationRule(); rule != nil {
		return fmt.Sprintf("%s applies to %s", rule.Name(), s.service.Name())
	}
	if routes, _ := s.virtualService(); routes != nil {
		return fmt.Sprintf("%s leads to %s", routes.Name(), s.service.Name())
	}
	return ""
}

// isHost reports whether a host in one of Istio's objects is the Service.
func (s *site) isHost(from *graph.Node, host string) bool {
	name, rest, _ := strings.Cut(host, ".")
	namespace, _, _ := strings.Cut(rest, ".")
	inCluster := rest == namespace || strings.HasPrefix(rest, namespace+".svc")
	return s.service != nil && inCluster && from.Refers(namespace, name, s.service.Node)
}

func (s *site) destinationRule() *graph.Node {
	for _, n := range s.find(graph.IstioGroup, "DestinationRule") {
		var rule struct{ Spec struct{ Host string } }
		if n.Decode(&rule) == nil && s.isHost(n, rule.Spec.Host) {
			return n
		}
	}
	return nil
}

// virtualService returns the first that leads to the Service, and the index of that route.
func (s *site) virtualService() (*graph.Node, int) {
	for _, n := range s.find(graph.IstioGroup, "VirtualService") {
		var routes struct {
			Spec struct {
				HTTP []struct {
					Route []struct{ Destination struct{ Host string } }
				}
			}
		}
		_ = n.Decode(&routes) // what could be read is enough to match
		for i, rule := range routes.Spec.HTTP {
			for _, to := range rule.Route {
				if s.isHost(n, to.Destination.Host) {
					return n, i
				}
			}
		}
	}
	return nil, 0
}

func (b *builder) setUpIstio() {
	p := b.p
	routes, i := b.virtualService()
	route := b.spec(routes).under(fmt.Sprintf("http.%d", i))
	route.duration("timeout", &p.AnswerTimeout)
	route.unmodelled("fault", "retries.perTryTimeout")
	p.Retry.Refused = true
	if route.has("retries") {
		applyEnvoyRetry(route.under("retries"), retryKeys{times: "attempts", on: "retryOn"}, 0,
			[]string{"connect-failure"})
	}
	policy := b.spec(b.destinationRule())
	policy.duration("trafficPolicy.connectionPool.http.idleTimeout", &p.PoolIdle)
	policy.duration("trafficPolicy.connectionPool.tcp.connectTimeout", &p.ConnectTimeout)
	policy.unmodelled("trafficPolicy.outlierDetection", "trafficPolicy.loadBalancer",
		"trafficPolicy.portLevelSettings", "trafficPolicy.connectionPool.http.maxRequestsPerConnection")
	if mesh, _ := b.mesh(); mesh == "" && !b.hop.assumed { // Istio's gateway, before pods that are not in the mesh
		p.Sidecar, p.Retry.Unsent = Sidecar{}, false
		return
	}
	answerInPodsPlace(p, istio())
}

func (b *builder) setUpLinkerd() {
	p, s := b.p, b.serviceAnnotations("")
	s.duration("timeout.linkerd.io/request", &p.AnswerTimeout)
	s.unmodelled("balancer.linkerd.io/failure-accrual", "retry.linkerd.io/grpc", "retry.linkerd.io/timeout")
	if s.has("retry.linkerd.io/http") {
		applyEnvoyRetry(s, retryKeys{times: "retry.linkerd.io/limit", on: "retry.linkerd.io/http"}, 1, nil)
	}
	for _, n := range b.find("linkerd.io", "ServiceProfile") {
		if b.isHost(n, n.Object.GetName()) {
			p.note("%s is not modelled", n.Name())
		}
	}
}

// answerInPodsPlace allows for a live sidecar. It answers with a status where the application refuses or
// breaks a connection, so the hop before it repeats the request only if it repeats that status.
func answerInPodsPlace(p *Path, mesh Path) {
	r := &p.Retry
	p.Statuses.Refused, p.Statuses.Broken = mesh.Statuses.Refused, mesh.Statuses.Broken
	r.Refused, r.Broken, r.BrokenReused, r.Unsent = false, nil, nil, mesh.Retry.Unsent
	if slices.Contains(r.Statuses, mesh.Statuses.Refused) {
		r.Refused, r.Broken = true, r.Answered
		if !slices.Contains(r.Answered, http.MethodPost) {
			r.Never = []string{http.MethodPost, http.MethodPatch}
		}
	}
}

// addSidecar puts the pods' sidecar behind whichever hop picks the pod.
func (b *builder) addSidecar() {
	p := b.p
	name, why := b.mesh()
	if name != "" && p.Sidecar.Mesh == "" {
		mesh, _ := Named(name)
		p.Sidecar, p.Checked = mesh.Sidecar, false
		p.note("%s, so requests pass a sidecar of %s", why, name)
		if p.SpeaksHTTP() {
			p.PoolIdle, p.PoolIdleGuessed = mesh.PoolIdle, false // the hop that touches the server sets the race
			answerInPodsPlace(p, mesh)
		}
	}
	switch p.Sidecar.Mesh {
	case Istio:
		b.setUpIstioSidecar()
	case Linkerd:
		b.setUpLinkerdSidecar()
	}
}

func (b *builder) podAnnotations() settings {
	return settings{p: b.p, owner: b.workload.Name(), values: b.workload.Annotations}
}

// setSidecarKind goes by the pod's containers, or by the last of the settings that has one of the keys.
func (b *builder) setSidecarKind(all []settings, keys ...string) {
	sidecar, pod := &b.p.Sidecar, b.workload.Pod
	container := proxyContainers[sidecar.Mesh]
	if hasContainer(pod.InitContainers, container) {
		return
	}
	known := hasContainer(pod.Containers, container)
	sidecar.Classic = known
	for _, s := range all {
		for _, key := range keys {
			if s.has(key) {
				known, sidecar.Classic = true, !s.isOn(key)
			}
		}
	}
	if !known {
		b.p.note("the sidecar is taken to be native, as in current releases of %s; "+
			"if it is an ordinary container, give --assume sidecar=classic", sidecar.Mesh)
	}
}

func (b *builder) setUpIstioSidecar() {
	sidecar, pod := &b.p.Sidecar, b.podAnnotations()
	b.setSidecarKind([]settings{pod}, "sidecar.istio.io/nativeSidecar")
	encoded, err := yaml.YAMLToJSON([]byte(pod.text(istioConfig)))
	config := settings{p: b.p, owner: pod.owner, prefix: istioConfig + ".", values: map[string]string{}}
	flatten(istioConfig, encoded, config.values, 0)
	if err != nil || config.values[istioConfig] != "" { // only a scalar has a text of its own
		pod.unreadable(istioConfig)
	}
	config.duration("terminationDrainDuration", &sidecar.Lives)
	sidecar.Serves = sidecar.Lives
	if config.isOn("proxyMetadata.EXIT_ON_ZERO_ACTIVE_CONNECTIONS") {
		// It then ends at the first moment after its least drain at which it has no connection.
		sidecar.Lives = max(sidecar.Lives, b.grace())
	}
}

func (b *builder) setUpLinkerdSidecar() {
	sidecar := &b.p.Sidecar
	all := []settings{b.annotations(b.namespace(), ""), b.podAnnotations()}
	b.setSidecarKind(all, "config.alpha.linkerd.io/proxy-enable-native-sidecar",
		"config.beta.linkerd.io/proxy-enable-native-sidecar")
	drain := linkerdDrain
	for _, s := range all {
		s.duration("config.alpha.linkerd.io/proxy-wait-before-exit-seconds", &sidecar.Serves)
		s.duration("config.linkerd.io/shutdown-grace-period", &drain)
	}
	sidecar.Lives = sidecar.Serves + drain
}

func (s *site) grace() time.Duration { return time.Duration(s.workload.GraceSeconds()) * time.Second }
