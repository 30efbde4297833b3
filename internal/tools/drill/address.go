package drill

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// ParseURL reads the value of --url. The empty text gives nil.
func ParseURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" ||
		!slices.Contains([]string{"http", "https", "ws", "wss", "tcp"}, address.Scheme) || address.User != nil {
		return nil,
			fmt.Errorf("--url must be like https://shop.example/path, with the scheme http, https, ws, wss or tcp; " +
				"give credentials with --header")
	}
	return address, nil
}

// resolveAddress completes the plan, and decides where the load comes from.
func (d *Drill) resolveAddress(ctx context.Context) error {
	d.plan = d.options.Plan
	d.plan.Connections = max(8, 3*d.target.Replicas)
	d.source = &load.Local{Dial: d.cluster.Dial}
	d.fromPod = d.options.LoadFrom == FromPod
	if err := d.planPastPolicies(ctx); err != nil {
		return err
	}
	protocol, secure := protocolOf(d.endpoint.port)
	switch {
	case d.model != nil:
		d.aimAtModel()
		d.followRouteRewrites()
		d.followRewrites()
	case d.options.URL != nil:
		protocol = d.aimAtURL(protocol)
	case d.options.Via == ViaIngress && d.endpoint.route == nil:
		if err := d.aimAtGateway(ctx); err != nil {
			return err
		}
	case d.options.Via == ViaIngress:
		if err := d.aimAtIngress(); err != nil {
			return err
		}
	default:
		d.plan.TLS, d.plan.VerifyTLS = secure, false
		d.aimAtService(ctx)
		d.plan.Protocol = cmp.Or(d.plan.Protocol, protocol)
		if len(d.options.Behind) > 1 { // the paths share one load
			d.followRewrites()
		}
	}
	d.plan.Protocol = cmp.Or(d.plan.Protocol, protocol)
	return nil
}

// protocolOf reads a port's appProtocol, or else its name, as meshes do.
func protocolOf(port corev1.ServicePort) (_ load.Protocol, secure bool) {
	switch protocol := kube.GuessProtocol(ptr.Deref(port.AppProtocol, port.Name)); protocol {
	case kube.GRPC:
		return load.GRPC, false
	case kube.H2C:
		return load.HTTP2, false
	case kube.WS, kube.WSS:
		return load.WebSocket, protocol == kube.WSS
	default:
		return load.HTTP1, protocol == kube.HTTPS
	}
}

func (d *Drill) aimAtURL(protocol load.Protocol) load.Protocol {
	address, port := d.options.URL, "80"
	d.plan.TLS = address.Scheme == "https" || address.Scheme == "wss"
	if d.plan.TLS {
		port = "443"
	}
	d.plan.Address, d.plan.Host = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port)), address.Host
	if address.RequestURI() != "/" {
		d.plan.Path = cmp.Or(d.plan.Path, address.RequestURI())
	}
	d.destination = address.Scheme + "://" + address.Host
	switch address.Scheme {
	case "ws", "wss":
		return load.WebSocket
	case "tcp":
		return load.TCP
	default:
		return protocol
	}
}

func (d *Drill) aimAtService(ctx context.Context) {
	service, port := d.endpoint.service, strconv.Itoa(int(d.endpoint.port.Port))
	d.destination = "service/" + service.Name + " port " + port
	d.plan.Host = service.Name
	if port != "80" {
		d.plan.Host += ":" + port
	}
	inside := net.JoinHostPort(service.Spec.ClusterIP, port)
	d.plan.Address, d.nearPods = inside, true
	if d.cluster.Local || d.fromPod {
		return
	}
	// Just after a deploy, the proxies may not know the Service yet.
	ways := d.waysIn(ctx, inside, port)
	giveUp := time.Now().Add(3 * time.Second)
	for ; len(ways) > 0 && time.Now().Before(giveUp) && ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		for _, address := range ways {
			// an error is ctx's, which the next call reports
			if reply, _ := d.source.CheckPort(ctx, address, 2*time.Second); reply == load.Accepted {
				d.plan.Address, d.nearPods = address, address == inside
				if !d.nearPods && !d.cluster.Records {
					d.destination = "the load balancer of service/" + service.Name + " at " + address
				}
				return
			}
		}
	}
	d.fromPod = true
}

// waysIn lists the addresses at which the Service may be reachable from this machine.
func (d *Drill) waysIn(ctx context.Context, inside, port string) (addresses []string) {
	service := d.endpoint.service
	if d.cluster.Records {
		// An evenkeel cluster's network is private: from here, its addresses lead to some other host.
		if address := published(service.Annotations, port); address != "" {
			return []string{address}
		}
		return nil
	}
	// From here a private address may lead to a stranger, who must get no credentials.
	confidential := mayHoldCredentials(d.plan)
	if !confidential && d.reachesClusterIPs(ctx) {
		addresses = []string{inside}
	}
	for _, balancer := range service.Status.LoadBalancer.Ingress {
		if confidential && isPrivate(balancer.IP) {
			continue
		}
		addresses = append(addresses, net.JoinHostPort(cmp.Or(balancer.IP, balancer.Hostname), port))
	}
	return addresses
}

// published returns where an evenkeel cluster serves an object's TCP port on this machine.
func published(annotations map[string]string, port string) string {
	for _, entry := range hostaddr.Parse(annotations[hostaddr.Annotation]) {
		if entry.Protocol == corev1.ProtocolTCP && strconv.Itoa(int(entry.Port)) == port {
			return entry.Address.String()
		}
	}
	return ""
}

func (d *Drill) aimAtIngress() error {
	way := d.endpoint.route // endpointOf chose a port that has one
	d.destination = "ingress/" + way.Ingress.Name
	d.plan.Host = strings.Replace(way.Host, "*", "drill", 1)
	settings := nginx.Read(way.Ingress.Annotations)
	if settings.Redirect != nil && !d.cluster.Disposable {
		return fmt.Errorf("%s redirects every request, so none would reach a pod; give another address with --url",
			d.destination)
	}
	if path := requestPathOf(way); d.plan.Path == "" && path != "/" {
		if path == "" && len(d.plan.Requests) == 0 {
			return fmt.Errorf("drill finds no path that matches %s of %s; give one with --path",
				way.Path, d.destination)
		}
		d.plan.Path = path
	}
	port := "80"
	d.plan.TLS = slices.ContainsFunc(way.Ingress.Spec.TLS, func(t networkingv1.IngressTLS) bool {
		return slices.ContainsFunc(t.Hosts, func(host string) bool { return coversHost(host, way.Host) })
	})
	// A redirect to HTTPS would count as an answer.
	d.plan.TLS = d.plan.TLS || settings.ForceSSLRedirect
	if d.plan.TLS {
		port = "443"
	}
	balancers := way.Ingress.Status.LoadBalancer.Ingress
	switch local := published(way.Ingress.Annotations, port); {
	case d.cluster.Local, local != "" && d.fromPod:
		d.plan.Address, d.plan.VerifyTLS, d.nearPods = net.JoinHostPort(addressing.Gateway.String(), port), false, true
	case local != "":
		d.plan.Address = local
	case len(balancers) > 0:
		d.plan.Address = net.JoinHostPort(cmp.Or(balancers[0].IP, balancers[0].Hostname), port)
	default:
		return fmt.Errorf("%s has no address in its status; give one with --url", d.destination)
	}
	return nil
}

// coversHost reports whether a certificate's name, which may be like *.example.com, is valid for a host.
func coversHost(name, host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	return name == host || name == "*."+domain
}

// straightTo aims a plan at one pod.
func (d *Drill) straightTo(pod *corev1.Pod, plan load.Plan) load.Plan {
	plan.Address, plan.VerifyTLS, plan.Connections = d.endpoint.podAddress(pod), false, 1
	_, plan.TLS = protocolOf(d.endpoint.port)
	return plan
}

// askPod sends each of the load's requests to a pod a few times, past the Service and any Ingress.
func (d *Drill) askPod(ctx context.Context, pod *corev1.Pod) load.Tally {
	return d.askPodFor(ctx, pod, d.planForPods())
}

func (d *Drill) askPodFor(ctx context.Context, pod *corev1.Pod, plan load.Plan) load.Tally {
	const each, within = 4, 500 * time.Millisecond
	plan = d.straightTo(pod, plan.Evenly())
	plan.Rate = float64(each*len(plan.Mix())) / within.Seconds()
	generator := load.Start(ctx, plan, d.cluster.Dial)
	time.Sleep(within)
	return generator.Stop()
}

// suggestedPaths lists the paths of the Ingress rules and the probes, unless the user chose a path.
func (d *Drill) suggestedPaths() (paths []string) {
	if d.options.Plan.Path != "" || len(d.options.Plan.Requests) > 0 {
		return nil
	}
	if d.files != nil {
		for _, service := range pick.If(inventoryOf(d.files, "").services, d.target.SelectedBy) {
			for _, route := range service.Routes {
				paths = append(paths, requestPathOf(&route))
			}
			for _, route := range service.CustomRoutes {
				paths = append(paths, route.Path)
			}
		}
	}
	for container := range kube.Containers(&d.target.Template.Spec) {
		for _, probe := range []*corev1.Probe{container.ReadinessProbe, container.LivenessProbe} {
			if container.Name == d.endpoint.container && probe != nil && probe.HTTPGet != nil {
				path, _, _ := strings.Cut(probe.HTTPGet.Path, "?")
				paths = append(paths, path)
			}
		}
	}
	return slices.Compact(pick.If(paths, func(path string) bool { return len(path) > 1 && path != d.plan.Path }))
}

// describeLoad leaves out the query, which may hold a credential.
func (d *Drill) describeLoad() string {
	if d.endpoint == nil {
		return ""
	}
	text := fmt.Sprintf("%g %s requests a second to %s", d.plan.Rate, d.plan.Protocol, d.destination)
	for _, request := range d.plan.EmptyTallies() {
		if request.Path != "" {
			text += ", " + cmp.Or(request.Method, "path") + " " + request.Path
		}
	}
	if d.model != nil {
		text += ", behind " + d.path.Name
	}
	if d.fromPod {
		text += ", from a temporary pod"
	}
	return text
}
