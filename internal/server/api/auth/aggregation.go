package auth

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Aggregate keeps the rules of each ClusterRole that has an aggregationRule
// equal to those of the roles that it selects, until ctx ends.
func (a *RBAC) Aggregate(ctx context.Context, logger *slog.Logger) {
	changed := newWakeup()
	defer a.registry.ClusterRoles.OnChange(func(_, _ *rbacv1.ClusterRole) { changed.wake() })()
	changed.run(ctx, logger, "cannot aggregate a ClusterRole", func() (failures error) {
		roles := a.registry.ClusterRoles.List("")
		for _, role := range roles {
			if role.AggregationRule == nil {
				continue
			}
			if err := a.setRules(role, gatherRules(role, roles)); !apierrors.IsNotFound(err) {
				failures = errors.Join(failures, err)
			}
		}
		return failures
	})
}

// gatherRules follows selectors down to the roles that state their own rules,
// so a withdrawn rule cannot live on in roles that select each other.
func gatherRules(target *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) []rbacv1.PolicyRule {
	reached := []*rbacv1.ClusterRole{target}
	for i := 0; i < len(reached); i++ {
		if reached[i].AggregationRule == nil {
			continue
		}
		for _, written := range reached[i].AggregationRule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&written)
			if err != nil {
				continue // validation keeps such a role out of the store
			}
			for _, role := range all {
				if selector.Matches(labels.Set(role.Labels)) && !slices.Contains(reached, role) {
					reached = append(reached, role)
				}
			}
		}
	}
	slices.SortFunc(reached, func(a, b *rbacv1.ClusterRole) int { return strings.Compare(a.Name, b.Name) })
	var rules []rbacv1.PolicyRule
	for _, role := range reached {
		if role.AggregationRule == nil {
			rules = addRules(rules, role.Rules)
		}
	}
	return rules
}
