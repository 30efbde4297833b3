package kube

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// DefaultEndpointLag is how long proxies are taken to go on using a deleted pod. One real node takes over 1 s.
const DefaultEndpointLag = 2 * time.Second

// IngressClassAnnotation is the older way to name an Ingress's class.
const IngressClassAnnotation = "kubernetes.io/ingress.class"

// ReachableFromOutside reports whether a Service has an address outside the cluster.
func ReachableFromOutside(spec *corev1.ServiceSpec) bool {
	hasExternalIP := spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
	return spec.Type == corev1.ServiceTypeLoadBalancer || spec.Type == corev1.ServiceTypeNodePort || hasExternalIP
}
