package validate

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Status checks a write to the status subresource.
func Status(obj, old kube.Object) field.ErrorList {
	c := &checker{}
	c.add(apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, metadataPath)...)
	switch o := obj.(type) {
	case *corev1.Pod:
		c.podStatus(&o.Status)
	case *appsv1.Deployment:
		s := &o.Status
		c.replicaCounts(s.Replicas, s.ReadyReplicas, s.AvailableReplicas, s.UpdatedReplicas)
		c.counts(count{"unavailableReplicas", s.UnavailableReplicas})
	case *appsv1.ReplicaSet:
		c.replicaCounts(o.Status.Replicas, o.Status.ReadyReplicas, o.Status.AvailableReplicas, 0)
	case *appsv1.StatefulSet:
		s := &o.Status
		c.replicaCounts(s.Replicas, s.ReadyReplicas, s.AvailableReplicas, s.UpdatedReplicas)
		c.counts(count{"currentReplicas", s.CurrentReplicas})
	case *appsv1.DaemonSet:
		s := &o.Status
		c.counts(count{"currentNumberScheduled", s.CurrentNumberScheduled}, count{
			"desiredNumberScheduled", s.DesiredNumberScheduled,
		},
			count{"numberReady", s.NumberReady}, count{"numberAvailable", s.NumberAvailable}, count{
				"numberUnavailable", s.NumberUnavailable,
			})
	case *batchv1.Job:
		c.counts(count{"active", o.Status.Active},
			count{"succeeded", o.Status.Succeeded}, count{"failed", o.Status.Failed})
	case *policyv1.PodDisruptionBudget:
		s := &o.Status
		c.counts(count{"disruptionsAllowed", s.DisruptionsAllowed}, count{"currentHealthy", s.CurrentHealthy},
			count{"desiredHealthy", s.DesiredHealthy}, count{"expectedPods", s.ExpectedPods})
	case *autoscalingv2.HorizontalPodAutoscaler:
		c.counts(count{"currentReplicas", o.Status.CurrentReplicas}, count{"desiredReplicas", o.Status.DesiredReplicas})
	case *corev1.Service:
		c.loadBalancerStatus(o)
	}
	return c.errs
}

type count struct {
	name  string
	value int32
}

func (c *checker) counts(counts ...count) {
	for _, n := range counts {
		nonNegative(c, statusPath.Child(n.name), n.value)
	}
}

func (c *checker) replicaCounts(all, ready, available, updated int32) {
	c.counts(count{"replicas", all})
	for _, part := range []count{
		{"updatedReplicas", updated}, {"readyReplicas", ready}, {"availableReplicas", available},
	} {
		c.counts(part)
		if part.value > max(all, 0) {
			c.invalid(statusPath.Child(part.name), part.value, "cannot be greater than status.replicas")
		}
	}
	if available > ready {
		c.invalid(statusPath.Child("availableReplicas"), available, "cannot be greater than readyReplicas")
	}
}

func (c *checker) podStatus(status *corev1.PodStatus) {
	for i, condition := range status.Conditions {
		c.match(statusPath.Child("conditions").Index(i).Child("Type"), string(condition.Type), labelKey)
	}
	for i, address := range status.PodIPs {
		c.ip(statusPath.Child("podIPs").Index(i), address.IP)
	}
	c.matchIfSet(statusPath.Child("nominatedNodeName"), status.NominatedNodeName, dnsSubdomain)
}

func (c *checker) loadBalancerStatus(service *corev1.Service) {
	at := statusPath.Child("loadBalancer", "ingress")
	entries := service.Status.LoadBalancer.Ingress
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer && len(entries) > 0 {
		c.forbidden(at, "may only be used when `spec.type` is 'LoadBalancer'")
		return
	}
	for i, entry := range entries {
		if entry.IP != "" {
			c.ip(at.Index(i).Child("ip"), entry.IP)
		}
		c.matchIfSet(at.Index(i).Child("hostname"), entry.Hostname, dnsSubdomain)
	}
}
