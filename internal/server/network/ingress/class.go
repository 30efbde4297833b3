package ingress

import (
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
)

// ControllerName is the controller of an IngressClass that asks for the built-in Ingress.
const ControllerName = "evenkeel/ingress"

// publicClasses are the names under which well-known controllers serve the public. They need no IngressClass.
// Any other name, such as nginx-internal or tailscale, may stand for a private network.
var publicClasses = []string{
	"", "evenkeel", "default", "public", "external",
	"nginx", "ingress-nginx", "nginx-ingress", "nginx-public", "nginx-external", "traefik", "haproxy", "kong",
	"contour", "apisix", "istio", "cilium", "caddy", "skipper", "ambassador", "higress", "openshift-default",
	"alb", "gce", "azure-application-gateway", "azure/application-gateway", "webapprouting.kubernetes.azure.com",
}

func className(ingress *networkingv1.Ingress) string {
	if ingress.Spec.IngressClassName != nil {
		return *ingress.Spec.IngressClassName
	}
	if name, ok := ingress.Annotations[kube.IngressClassAnnotation]; ok {
		return name
	}
	return ingress.Annotations["projectcontour.io/ingress.class"]
}

// Serves reports whether the Ingress's class is the built-in controller's.
func (c Cluster) Serves(ingress *networkingv1.Ingress) bool {
	if c.ServeEverything {
		return true
	}
	name := className(ingress)
	if class, defined := c.Class("", name); defined {
		return class.Spec.Controller == ControllerName
	}
	return slices.Contains(publicClasses, name)
}

// ClassProblems says why nobody serves an Ingress. One whose class names another controller is left to that.
func (c Cluster) ClassProblems(ingress *networkingv1.Ingress) []Problem {
	name := className(ingress)
	if _, defined := c.Class("", name); defined || c.Serves(ingress) {
		return nil
	}
	message := fmt.Sprintf("IngressClass %q does not exist and may mean a private network, so this Ingress is not "+
		"served; to serve it on the public ports, apply {apiVersion: networking.k8s.io/v1, kind: IngressClass, "+
		"metadata: {name: %q}, spec: {controller: %s}}", name, name, ControllerName)
	return []Problem{{Ingress: ingress, Reason: support.ClassNotServed, Message: message}}
}
