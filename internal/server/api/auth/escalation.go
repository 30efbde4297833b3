package auth

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// CheckEscalation refuses a role or a binding that would grant what the user
// does not hold, unless they may escalate or bind. old is nil for a new object.
// Objects of other kinds pass.
func (a *RBAC) CheckEscalation(user User, object, old kube.Object) error {
	if IsAdmin(user) {
		return nil
	}
	switch object := object.(type) {
	case *rbacv1.Role:
		if old, ok := old.(*rbacv1.Role); ok && equality.Semantic.DeepEqual(object.Rules, old.Rules) {
			return nil
		}
		return a.checkRole(user, "roles", object, object.Rules)
	case *rbacv1.ClusterRole:
		old, _ := old.(*rbacv1.ClusterRole)
		// Labels count, since they feed a role's rules into the roles that aggregate it.
		if old != nil && equality.Semantic.DeepEqual(object.Rules, old.Rules) &&
			equality.Semantic.DeepEqual(object.AggregationRule, old.AggregationRule) &&
			equality.Semantic.DeepEqual(object.Labels, old.Labels) {
			return nil
		}
		wasAggregated := old != nil && old.AggregationRule != nil
		if object.AggregationRule != nil || wasAggregated {
			return a.checkRole(user, "clusterroles", object, everything) // a selector can gather any rule
		}
		return a.checkRole(user, "clusterroles", object, object.Rules)
	case *rbacv1.RoleBinding:
		if old, ok := old.(*rbacv1.RoleBinding); ok &&
			slices.Equal(object.Subjects, old.Subjects) && object.RoleRef == old.RoleRef {
			return nil
		}
		return a.checkBinding(user, "rolebindings", object, object.RoleRef)
	case *rbacv1.ClusterRoleBinding:
		if old, ok := old.(*rbacv1.ClusterRoleBinding); ok &&
			slices.Equal(object.Subjects, old.Subjects) && object.RoleRef == old.RoleRef {
			return nil
		}
		return a.checkBinding(user, "clusterrolebindings", object, object.RoleRef)
	}
	return nil
}

func (a *RBAC) checkRole(user User, resource string, role kube.Object, rules []rbacv1.PolicyRule) error {
	if a.Allows(user,
		Action{
			Verb:      "escalate",
			Group:     rbacv1.GroupName,
			Resource:  resource,
			Namespace: role.GetNamespace(),
			Name:      role.GetName(),
		}) {
		return nil
	}
	return a.checkHeld(user, resource, role, rules)
}

func (a *RBAC) checkBinding(user User, resource string, binding kube.Object, role rbacv1.RoleRef) error {
	roles := strings.ToLower(role.Kind) + "s"
	if a.Allows(user,
		Action{
			Verb: "bind", Group: rbacv1.GroupName, Resource: roles, Namespace: binding.GetNamespace(), Name: role.Name,
		}) {
		return nil
	}
	rules, found := a.roleRules(role, binding.GetNamespace())
	if !found {
		return apierrors.NewNotFound(rbacv1.Resource(roles), role.Name)
	}
	return a.checkHeld(user, resource, binding, rules)
}

func (a *RBAC) checkHeld(user User, resource string, object kube.Object, rules []rbacv1.PolicyRule) error {
	held, missing := validation.Covers(slices.Collect(a.Rules(user, object.GetNamespace())), rules)
	if held {
		return nil
	}
	var lines []string
	for _, rule := range missing {
		if len(rule.NonResourceURLs) > 0 {
			lines = append(lines, fmt.Sprintf("{NonResourceURLs:%q, Verbs:%q}", rule.NonResourceURLs, rule.Verbs))
		} else {
			lines = append(lines,
				fmt.Sprintf("{APIGroups:%q, Resources:%q, Verbs:%q}", rule.APIGroups, rule.Resources, rule.Verbs))
		}
	}
	slices.Sort(lines)
	return apierrors.NewForbidden(rbacv1.Resource(resource), object.GetName(),
		fmt.Errorf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:\n%s",
			user.Username, user.Groups, strings.Join(slices.Compact(lines), "\n")))
}
