package validate

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *checker) policyRules(rules []rbacv1.PolicyRule, namespaced bool) {
	for i, rule := range rules {
		at := field.NewPath("rules").Index(i)
		if len(rule.Verbs) == 0 {
			c.required(at.Child("verbs"), "verbs must contain at least one value")
		}
		if len(rule.NonResourceURLs) > 0 {
			if namespaced {
				c.invalid(at.Child("nonResourceURLs"), rule.NonResourceURLs,
					"namespaced rules cannot apply to non-resource URLs")
			}
			if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
				c.invalid(at.Child("nonResourceURLs"), rule.NonResourceURLs,
					"rules cannot apply to both regular resources and non-resource URLs")
			}
			continue
		}
		if len(rule.APIGroups) == 0 {
			c.required(at.Child("apiGroups"), "resource rules must supply at least one api group")
		}
		if len(rule.Resources) == 0 {
			c.required(at.Child("resources"), "resource rules must supply at least one resource")
		}
	}
}

func (c *checker) clusterRole(role *rbacv1.ClusterRole) {
	c.policyRules(role.Rules, false)
	if role.AggregationRule == nil {
		return
	}
	at, selectors := field.NewPath("aggregationRule", "clusterRoleSelectors"), role.AggregationRule.ClusterRoleSelectors
	if len(selectors) == 0 {
		c.required(at, "at least one clusterRoleSelector required if aggregationRule is non-nil")
	}
	for i := range selectors {
		c.selector(at.Index(i), &selectors[i])
	}
}

func (c *checker) roleBinding(binding, old *rbacv1.RoleBinding) {
	c.roleRef(binding.RoleRef, old != nil && old.RoleRef != binding.RoleRef, "Role", "ClusterRole")
	c.subjects(binding.Subjects, true)
}

func (c *checker) clusterRoleBinding(binding, old *rbacv1.ClusterRoleBinding) {
	c.roleRef(binding.RoleRef, old != nil && old.RoleRef != binding.RoleRef, "ClusterRole")
	c.subjects(binding.Subjects, false)
}

func (c *checker) roleRef(role rbacv1.RoleRef, changed bool, kinds ...string) {
	at := field.NewPath("roleRef")
	oneOf(c, at.Child("apiGroup"), role.APIGroup, rbacv1.GroupName)
	oneOf(c, at.Child("kind"), role.Kind, kinds...)
	c.mustMatch(at.Child("name"), role.Name, pathSegment)
	if changed {
		c.invalid(at, role, "cannot change roleRef")
	}
}

func (c *checker) subjects(subjects []rbacv1.Subject, namespaced bool) {
	for i, subject := range subjects {
		at := field.NewPath("subjects").Index(i)
		c.present(at.Child("name"), subject.Name)
		oneOf(c, at.Child("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			c.matchIfSet(at.Child("name"), subject.Name, dnsSubdomain)
			oneOf(c, at.Child("apiGroup"), subject.APIGroup, "")
			if !namespaced {
				c.present(at.Child("namespace"), subject.Namespace)
			}
		case rbacv1.UserKind, rbacv1.GroupKind:
			oneOf(c, at.Child("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		}
	}
}
