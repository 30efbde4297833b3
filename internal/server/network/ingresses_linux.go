package network

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/access"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
)

// report is a warning that an Ingress has had.
type report struct {
	uid     types.UID
	message string
}

// maxPublishedProblems keeps the annotation small.
const maxPublishedProblems = 20

// unusedTransports lets rules compile that only a carrier will follow.
var unusedTransports = access.NewTransports(nil)

func (n *Network) ingressCluster() ingress.Cluster {
	reg := n.config.Registry
	return ingress.Cluster{
		Class: reg.IngressClasses.Get, Service: reg.Services.Get, Secret: reg.Secrets.Get, Routes: n.table,
		ConfigMap: reg.ConfigMaps.Get, AuthTransports: unusedTransports, ServeEverything: n.config.ServeEveryIngress,
	}
}

// Warnings says what is wrong with an Ingress's class or a Secret's certificate, for the client that writes it.
func (n *Network) Warnings(object kube.Object) (warnings []string) {
	switch object := object.(type) {
	case *networkingv1.Ingress:
		cluster := n.ingressCluster()
		problems := cluster.ClassProblems(object)
		if cluster.Serves(object) {
			problems = append(problems, cluster.ServiceProblems(object)...)
		}
		for _, problem := range problems {
			warnings = append(warnings, problem.Message)
		}
	case *gatewayv1.Gateway:
		warnings = n.gatewayWarnings(object)
	case *corev1.Secret:
		warnings = ingress.SecretWarnings(object, n.config.Registry.Ingresses.List(object.Namespace))
	}
	return append(warnings, n.certManagerWarnings(object)...)
}

// noteForAccessRules takes a Secret or a ConfigMap that has changed.
func (n *Network) noteForAccessRules(object kube.Object) {
	needs := func(candidate *networkingv1.Ingress) bool { return ingress.Needs(candidate, object) }
	if slices.ContainsFunc(n.config.Registry.Ingresses.List(object.GetNamespace()), needs) {
		n.queue.Add(theIngress)
	}
}

// compiledIngresses is what one pass has made of the Ingress objects.
type compiledIngresses struct {
	served, others []*networkingv1.Ingress
	problems       []ingress.Problem
}

// compileIngresses fails only if the last good certificates cannot be saved.
func (n *Network) compileIngresses(door frontDoor) (all compiledIngresses, err error) {
	reg, cluster := n.config.Registry, n.ingressCluster()
	cluster.Class = getInto(door, feed.IngressClasses, reg.IngressClasses)
	cluster.Secret = getInto(door, feed.Secrets, reg.Secrets)
	cluster.ConfigMap = getInto(door, feed.ConfigMaps, reg.ConfigMaps)
	for _, object := range reg.Ingresses.List("") {
		if cluster.Serves(object) {
			all.served = append(all.served, object)
			door[feed.KeyOf(feed.Ingresses, object)] = object
		} else {
			all.others = append(all.others, object)
		}
		if len(object.Spec.TLS) > 0 {
			n.queue.AddAfter(theIngress, carrier.CertificateCheck)
		}
	}
	all.problems, err = n.ingress.Update(all.served, cluster)
	for _, object := range all.others {
		all.problems = append(all.problems, cluster.ClassProblems(object)...)
	}
	return all, err
}

func (n *Network) serveIngresses(ctx context.Context, all compiledIngresses, plan *gateway.Plan) error {
	served, others, problems := all.served, all.others, all.problems
	n.warnOnce(served, problems)

	var wants []wanted
	// An Ingress of an unknown class always has a problem. It gets 404, which says more than a refusal.
	hasIngresses := len(served) > 0 || len(problems) > 0
	if hasIngresses || n.hasPinnedPorts() || n.hasChallenges() || needsSharedPorts(plan) {
		wants = n.wantedByIngress()
	}
	remapped, listenErr := n.ensure(ctx, theIngress, wants)
	err := listenErr
	for _, object := range served {
		n.announce(object, remapped, listenErr)
		err = errors.Join(err, n.publishIngress(object, n.exposedBy(theIngress)))
	}
	for _, object := range others {
		if _, wasServed := object.Annotations[hostaddr.Annotation]; wasServed {
			err = errors.Join(err, n.publishIngress(object, nil))
		}
	}
	for _, object := range slices.Concat(served, others) {
		err = errors.Join(err, n.publishProblems(object, problems))
	}
	return err
}

// publishProblems writes those problems that `status` and `why` show into the Ingress's annotation.
func (n *Network) publishProblems(object *networkingv1.Ingress, problems []ingress.Problem) error {
	var own []support.Problem
	for _, problem := range problems {
		if problem.Ingress == object && slices.Contains(support.ProblemReasons, problem.Reason) {
			own = append(own, support.Problem{Reason: problem.Reason, Message: problem.Message})
		}
	}
	own = own[:min(len(own), maxPublishedProblems)]
	if slices.Equal(own, support.ProblemsOf(object)) {
		return nil
	}
	_, err := n.config.Registry.Ingresses.UpdateStatus(object.Namespace, object.Name,
		func(latest *networkingv1.Ingress) error { return support.SetProblems(latest, own) })
	return ignoreNotFound(err)
}

func (n *Network) wantedByIngress() []wanted {
	at := func(via Via, addr netip.Addr, port int32) wanted {
		return wanted{
			purpose: newPurpose(via, corev1.ProtocolTCP, port, addr, port),
			spec:    feed.Listener{Role: feed.ForIngress, Port: port, Secure: port == ingress.HTTPSPort},
		}
	}
	return []wanted{
		at("", addressing.Gateway, ingress.HTTPSPort), at("", addressing.Gateway, ingress.HTTPPort),
		at(ViaIngress, n.config.Bind, ingress.HTTPSPort), at(ViaIngress, n.config.Bind, ingress.HTTPPort),
	}
}

// warnOnce gives an event for each problem when it appears.
func (n *Network) warnOnce(served []*networkingv1.Ingress, problems []ingress.Problem) {
	for _, object := range served {
		for _, warning := range support.Warnings(object) {
			problems = append(problems, ingress.Problem{Ingress: object, Reason: "Ignored", Message: warning})
		}
	}
	current := map[report]bool{}
	for _, problem := range problems {
		r := report{problem.Ingress.UID, problem.Message}
		if !n.reported[r] && !current[r] {
			n.events.Event(problem.Ingress, corev1.EventTypeWarning, problem.Reason, problem.Message)
		}
		current[r] = true
	}
	n.reported = current
}

func (n *Network) publishIngress(object *networkingv1.Ingress, published []Exposure) error {
	publish := func(latest *networkingv1.Ingress) error {
		annotate(&latest.ObjectMeta, published)
		latest.Status.LoadBalancer.Ingress = nil
		if len(published) > 0 {
			entry := networkingv1.IngressLoadBalancerIngress{IP: published[0].Address.Addr().String()}
			for _, e := range published {
				port := networkingv1.IngressPortStatus{Port: int32(e.Address.Port()), Protocol: e.Protocol}
				entry.Ports = append(entry.Ports, port)
			}
			latest.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{entry}
		}
		return nil
	}
	_, err := n.config.Registry.Ingresses.UpdateStatus(object.Namespace, object.Name, publish)
	return ignoreNotFound(err)
}
