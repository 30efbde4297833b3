package validate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *checker) namespace(namespace *corev1.Namespace) {
	for _, finalizer := range namespace.Spec.Finalizers {
		c.match(specPath.Child("finalizers"), string(finalizer), labelKey)
		c.qualifiedFinalizer(specPath.Child("finalizers"), string(finalizer))
	}
}

func (c *checker) node(node, old *corev1.Node) {
	for i, taint := range node.Spec.Taints {
		at := metadataPath.Child("taints").Index(i)
		c.match(at.Child("key"), taint.Key, labelKey)
		c.match(at.Child("value"), taint.Value, content.IsLabelValue)
		c.taintEffect(at.Child("effect"), taint.Effect)
		if slices.ContainsFunc(node.Spec.Taints[:i], func(earlier corev1.Taint) bool {
			return earlier.MatchTaint(&taint)
		}) {
			repeat := field.Duplicate(at, taint)
			repeat.Detail = "taints must be unique by key and effect pair"
			c.add(repeat)
		}
	}
	if old != nil && old.Spec.ProviderID != "" && old.Spec.ProviderID != node.Spec.ProviderID {
		c.forbidden(specPath.Child("providerID"), `node updates may not change providerID except from "" to valid`)
	}
}

func (c *checker) event(event *corev1.Event) {
	about := event.InvolvedObject.Namespace
	matches := about == event.Namespace || cmp.Or(about, corev1.NamespaceDefault) == event.Namespace
	if event.EventTime.IsZero() && !matches {
		c.invalid(field.NewPath("involvedObject", "namespace"), about, "does not match event.namespace")
	}
}

func (c *checker) limitRange(limits *corev1.LimitRange) {
	seen := map[corev1.LimitType]bool{}
	for i, item := range limits.Spec.Limits {
		at := specPath.Child("limits").Index(i)
		if !strings.Contains(string(item.Type), "/") &&
			!slices.Contains([]corev1.LimitType{"Pod", "Container", "PersistentVolumeClaim"}, item.Type) {
			c.invalid(at.Child("type"), item.Type, "must be a standard limit type or fully qualified")
		}
		unique(c, at.Child("type"), seen, item.Type)
		for _, name := range slices.Sorted(maps.Keys(item.Min)) {
			least := item.Min[name]
			if most, ok := item.Max[name]; ok && least.Cmp(most) > 0 {
				c.invalid(at.Child("min").Key(string(name)), least,
					fmt.Sprintf("min value %s is greater than max value %s", least.String(), most.String()))
			}
		}
	}
}

func (c *checker) quota(quota *corev1.ResourceQuota) {
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		at := specPath.Child("hard").Key(string(name))
		c.match(at, string(name), labelKey)
		c.quantity(at, name, quota.Spec.Hard)
	}
}

func (c *checker) lease(spec *coordinationv1.LeaseSpec) {
	if seconds := spec.LeaseDurationSeconds; seconds != nil && *seconds <= 0 {
		c.invalid(specPath.Child("leaseDurationSeconds"), *seconds, "must be greater than 0")
	}
	nonNegativeIfSet(c, specPath.Child("leaseTransitions"), spec.LeaseTransitions)
}

func (c *checker) priorityClass(class, old *schedulingv1.PriorityClass) {
	switch {
	case class.Name == "system-cluster-critical" || class.Name == "system-node-critical":
	case strings.HasPrefix(class.Name, "system-"):
		c.forbidden(metadataPath.Child("name"),
			fmt.Sprintf("priority class names with 'system-' prefix are reserved for system use only. error: "+
				"%s is not a known system priority class", class.Name))
	case class.Value > 1_000_000_000:
		c.forbidden(field.NewPath("value"), "maximum allowed value of a user defined priority is 1000000000")
	}
	oneOfIfSet(c, field.NewPath("preemptionPolicy"), class.PreemptionPolicy,
		corev1.PreemptLowerPriority, corev1.PreemptNever)
	if old != nil {
		if class.Value != old.Value {
			c.forbidden(field.NewPath("value"), "may not be changed in an update.")
		}
		c.immutable(field.NewPath("preemptionPolicy"), class.PreemptionPolicy, old.PreemptionPolicy)
	}
}

func (c *checker) runtimeClass(class, old *nodev1.RuntimeClass) {
	c.match(field.NewPath("handler"), class.Handler, dnsLabel)
	if class.Scheduling != nil {
		c.labels(field.NewPath("scheduling", "nodeSelector"), class.Scheduling.NodeSelector)
		c.tolerations(field.NewPath("scheduling", "tolerations"), class.Scheduling.Tolerations)
	}
	if old != nil {
		c.immutable(field.NewPath("handler"), class.Handler, old.Handler)
	}
}
