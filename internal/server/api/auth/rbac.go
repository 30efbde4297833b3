package auth

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-project/evenkeel/internal/server/pki"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Action is what a request asks to do: a verb on either a resource or, if Resource is empty, a Path.
type Action struct {
	Verb                         string
	Group, Resource, Subresource string
	Namespace, Name              string
	Path                         string
}

// FullResource is the resource with its subresource, as rules name it.
func (a Action) FullResource() string {
	if a.Subresource == "" {
		return a.Resource
	}
	return a.Resource + "/" + a.Subresource
}

// RBAC decides by the roles and bindings in the registry, as they are at that moment.
type RBAC struct {
	registry *registry.Registry
}

// NewRBAC reads roles and bindings from reg.
func NewRBAC(reg *registry.Registry) *RBAC { return &RBAC{registry: reg} }

// IsAdmin reports whether the user may do anything, whatever the roles say.
func IsAdmin(user User) bool { return slices.Contains(user.Groups, pki.AdminGroup) }

// Allows reports whether the user may take the action.
func (a *RBAC) Allows(user User, action Action) bool {
	if IsAdmin(user) {
		return true
	}
	for rule := range a.Rules(user, action.Namespace) {
		if ruleAllows(rule, action) {
			return true
		}
	}
	return false
}

// Authorize is Allows, with a refusal in Kubernetes' words.
func (a *RBAC) Authorize(user User, action Action) error {
	if a.Allows(user, action) {
		return nil
	}
	return Forbidden(user, action)
}

// Forbidden is the refusal of an action.
func Forbidden(user User, action Action) error {
	if action.Resource == "" {
		return apierrors.NewForbidden(schema.GroupResource{},
			"", fmt.Errorf("User %q cannot %s path %q", user.Username, action.Verb, action.Path))
	}
	scope := "at the cluster scope"
	if action.Namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", action.Namespace)
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: action.Group, Resource: action.Resource}, action.Name,
		fmt.Errorf("User %q cannot %s resource %q in API group %q %s",
			user.Username, action.Verb, action.FullResource(), action.Group, scope))
}

// Rules yields every rule that applies to the user in a namespace, or cluster-wide if that is empty.
func (a *RBAC) Rules(user User, namespace string) iter.Seq[rbacv1.PolicyRule] {
	return func(yield func(rbacv1.PolicyRule) bool) {
		grant := func(subjects []rbacv1.Subject, role rbacv1.RoleRef, namespace string) bool {
			if !slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool { return isSubject(user, s, namespace) }) {
				return true
			}
			rules, _ := a.roleRules(role, namespace)
			return !slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return !yield(rule) })
		}
		for _, binding := range a.registry.ClusterRoleBindings.List("") {
			if !grant(binding.Subjects, binding.RoleRef, "") {
				return
			}
		}
		if namespace == "" {
			return
		}
		for _, binding := range a.registry.RoleBindings.List(namespace) {
			if !grant(binding.Subjects, binding.RoleRef, namespace) {
				return
			}
		}
	}
}

func (a *RBAC) roleRules(ref rbacv1.RoleRef, namespace string) ([]rbacv1.PolicyRule, bool) {
	if ref.Kind == "Role" {
		if role, found := a.registry.Roles.Get(namespace, ref.Name); found {
			return role.Rules, true
		}
	} else if role, found := a.registry.ClusterRoles.Get("", ref.Name); found {
		return role.Rules, true
	}
	return nil, false
}

func isSubject(user User, subject rbacv1.Subject, bindingNamespace string) bool {
	switch subject.Kind {
	case rbacv1.UserKind:
		return user.Username == subject.Name
	case rbacv1.GroupKind:
		return slices.Contains(user.Groups, subject.Name)
	case rbacv1.ServiceAccountKind:
		namespace := cmp.Or(subject.Namespace, bindingNamespace)
		return namespace != "" && user.Username == accountUser(namespace, subject.Name)
	}
	return false
}

func ruleAllows(rule rbacv1.PolicyRule, action Action) bool {
	if !listed(rule.Verbs, action.Verb) {
		return false
	}
	if action.Resource == "" {
		return slices.ContainsFunc(rule.NonResourceURLs, func(pattern string) bool {
			prefix, wild := strings.CutSuffix(pattern, "*")
			underPrefix := wild && strings.HasPrefix(action.Path, prefix)
			return pattern == action.Path || underPrefix
		})
	}
	bySubresource := action.Subresource != "" && slices.Contains(rule.Resources, "*/"+action.Subresource)
	resourceMatches := listed(rule.Resources, action.FullResource()) || bySubresource
	nameMatches := len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, action.Name)
	return listed(rule.APIGroups, action.Group) && resourceMatches && nameMatches
}

func listed(list []string, item string) bool {
	return slices.Contains(list, "*") || slices.Contains(list, item)
}
