package validate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *checker) scheduling(at *field.Path, spec *corev1.PodSpec) {
	if affinity := spec.Affinity; affinity != nil {
		c.nodeAffinity(at.Child("affinity", "nodeAffinity"), affinity.NodeAffinity)
		if near := affinity.PodAffinity; near != nil {
			c.podAffinity(at.Child("affinity", "podAffinity"), near.RequiredDuringSchedulingIgnoredDuringExecution,
				near.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if apart := affinity.PodAntiAffinity; apart != nil {
			c.podAffinity(at.Child("affinity", "podAntiAffinity"), apart.RequiredDuringSchedulingIgnoredDuringExecution,
				apart.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	gates := map[string]bool{}
	for i, gate := range spec.SchedulingGates {
		c.match(at.Child("schedulingGates").Index(i), gate.Name, labelKey)
		unique(c, at.Child("schedulingGates").Index(i), gates, gate.Name)
	}
	c.topologySpread(at.Child("topologySpreadConstraints"), spec.TopologySpreadConstraints)
	c.tolerations(at.Child("tolerations"), spec.Tolerations)
}

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func (c *checker) weight(at *field.Path, weight int32) {
	if weight < 1 || weight > 100 {
		c.invalid(at.Child("weight"), weight, "must be in the range 1-100")
	}
}

func (c *checker) nodeAffinity(at *field.Path, affinity *corev1.NodeAffinity) {
	if affinity == nil {
		return
	}
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		c.nodeSelector(at.Child(requiredTerms), required)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		c.weight(at.Child(preferredTerms).Index(i), term.Weight)
		c.nodeSelectorTerm(at.Child(preferredTerms).Index(i).Child("preference"), term.Preference)
	}
}

func (c *checker) nodeSelector(at *field.Path, selector *corev1.NodeSelector) {
	if len(selector.NodeSelectorTerms) == 0 {
		c.required(at.Child("nodeSelectorTerms"), "must have at least one node selector term")
	}
	for i, term := range selector.NodeSelectorTerms {
		termAt := at.Child("nodeSelectorTerms").Index(i)
		c.nodeSelectorTerm(termAt, term)
		for j, expression := range term.MatchExpressions {
			for k, value := range expression.Values {
				c.match(termAt.Child("matchExpressions").Index(j).Child("values").Index(k), value, content.IsLabelValue)
			}
		}
	}
}

func (c *checker) nodeSelectorTerm(termAt *field.Path, term corev1.NodeSelectorTerm) {
	for i, expression := range term.MatchExpressions {
		at := termAt.Child("matchExpressions").Index(i)
		switch values := len(expression.Values); expression.Operator {
		case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
			if values == 0 {
				c.required(at.Child("values"), "must be specified when `operator` is 'In' or 'NotIn'")
			}
		case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
			if values > 0 {
				c.forbidden(at.Child("values"), "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
			}
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
			if values != 1 {
				c.required(at.Child("values"), "must be specified single value when `operator` is 'Lt' or 'Gt'")
			}
		default:
			c.invalid(at.Child("operator"), expression.Operator, "not a valid selector operator")
		}
		c.match(at.Child("key"), expression.Key, labelKey)
	}
	for i, expression := range term.MatchFields {
		at := termAt.Child("matchFields").Index(i)
		if expression.Operator != corev1.NodeSelectorOpIn && expression.Operator != corev1.NodeSelectorOpNotIn {
			c.invalid(at.Child("operator"), expression.Operator, "not a valid selector operator")
		} else if len(expression.Values) != 1 {
			c.required(at.Child("values"),
				"must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
		}
		if expression.Key != "metadata.name" {
			c.invalid(at.Child("key"), expression.Key, "not a valid field selector key")
			continue
		}
		for j, name := range expression.Values {
			c.match(at.Child("values").Index(j), name, dnsSubdomain)
		}
	}
}

func (c *checker) podAffinity(
	at *field.Path, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm,
) {
	for i, term := range required {
		c.podAffinityTerm(at.Child(requiredTerms).Index(i), term)
	}
	for i, term := range preferred {
		c.weight(at.Child(preferredTerms).Index(i), term.Weight)
		c.podAffinityTerm(at.Child(preferredTerms).Index(i).Child("podAffinityTerm"), term.PodAffinityTerm)
	}
}

func (c *checker) podAffinityTerm(at *field.Path, term corev1.PodAffinityTerm) {
	c.selector(at.Child("labelSelector"), term.LabelSelector)
	c.selector(at.Child("namespaceSelector"), term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		c.match(at.Child("namespace"), namespace, dnsLabel)
	}
	c.labelKeys(at.Child("matchLabelKeys"), term.MatchLabelKeys, term.LabelSelector != nil)
	c.labelKeys(at.Child("mismatchLabelKeys"), term.MismatchLabelKeys, term.LabelSelector != nil)
	if term.TopologyKey == "" {
		c.required(at.Child("topologyKey"), "can not be empty")
	}
	c.match(at.Child("topologyKey"), term.TopologyKey, labelKey)
}

func (c *checker) labelKeys(at *field.Path, keys []string, hasSelector bool) {
	if len(keys) > 0 && !hasSelector {
		c.forbidden(at, "must not be specified when labelSelector is not set")
	}
	for i, key := range keys {
		c.match(at.Index(i), key, labelKey)
	}
}

func (c *checker) topologySpread(listAt *field.Path, constraints []corev1.TopologySpreadConstraint) {
	for i, constraint := range constraints {
		at := listAt.Index(i)
		if constraint.MaxSkew <= 0 {
			c.invalid(at.Child("maxSkew"), constraint.MaxSkew, "must be greater than zero")
		}
		if constraint.TopologyKey == "" {
			c.required(at.Child("topologyKey"), "can not be empty")
		}
		oneOf(c, at.Child("whenUnsatisfiable"), constraint.WhenUnsatisfiable,
			corev1.DoNotSchedule, corev1.ScheduleAnyway)
		for _, later := range constraints[i+1:] {
			if later.TopologyKey == constraint.TopologyKey && later.WhenUnsatisfiable == constraint.WhenUnsatisfiable {
				c.add(field.Duplicate(at.Child("{topologyKey, whenUnsatisfiable}"),
					fmt.Sprintf("{%v, %v}", constraint.TopologyKey, constraint.WhenUnsatisfiable)))
				break
			}
		}
		if domains := constraint.MinDomains; domains != nil {
			if *domains <= 0 {
				c.invalid(at.Child("minDomains"), *domains, "must be greater than zero")
			}
			if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
				c.invalid(at.Child("minDomains"),
					*domains, "can only use minDomains if whenUnsatisfiable=DoNotSchedule, not "+
						string(constraint.WhenUnsatisfiable))
			}
		}
		oneOfIfSet(c, at.Child("nodeAffinityPolicy"), constraint.NodeAffinityPolicy,
			corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		oneOfIfSet(c, at.Child("nodeTaintsPolicy"), constraint.NodeTaintsPolicy,
			corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		c.labelKeys(at.Child("matchLabelKeys"), constraint.MatchLabelKeys, constraint.LabelSelector != nil)
		c.selector(at.Child("labelSelector"), constraint.LabelSelector)
	}
}

func (c *checker) tolerations(listAt *field.Path, tolerations []corev1.Toleration) {
	for i, toleration := range tolerations {
		at := listAt.Index(i)
		c.matchIfSet(at.Child("key"), toleration.Key, labelKey)
		if toleration.Key == "" && toleration.Operator != corev1.TolerationOpExists {
			c.invalid(at.Child("operator"), toleration.Operator,
				"operator must be Exists when `key` is empty, which means \"match all values and all keys\"")
		}
		if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
			c.invalid(at.Child("effect"), toleration.Effect,
				"effect must be 'NoExecute' when `tolerationSeconds` is set")
		}
		switch toleration.Operator {
		case corev1.TolerationOpEqual, "":
			c.match(at.Child("operator"), toleration.Value, content.IsLabelValue)
		case corev1.TolerationOpExists:
			if toleration.Value != "" {
				c.invalid(at.Child("operator"), toleration.Value, "value must be empty when `operator` is 'Exists'")
			}
		default:
			oneOf(c, at.Child("operator"), toleration.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		}
		if toleration.Effect != "" {
			c.taintEffect(at.Child("effect"), toleration.Effect)
		}
	}
}

func (c *checker) taintEffect(at *field.Path, effect corev1.TaintEffect) {
	mustBeOneOf(c, at, effect, corev1.TaintEffectNoSchedule,
		corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}
