package auth

import (
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/pki"
)

const (
	readVerbs  = "get list watch"
	writeVerbs = "create delete deletecollection patch update"

	aggregateTo = "rbac.authorization.k8s.io/aggregate-to-"
	// A default role that has this annotation set to "false" keeps its user's edits.
	autoUpdate = rbacv1.AutoUpdateAnnotationKey
)

func allow(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources),
	}
}

func allowPaths(verbs, paths string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), NonResourceURLs: strings.Fields(paths)}
}

var everything = []rbacv1.PolicyRule{allow("*", "*", "*"), allowPaths("*", "*")}

func defaultMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        name,
		Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
		Annotations: map[string]string{autoUpdate: "true"},
	}
}

func role(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: defaultMeta(name), Rules: rules}
}

// aggregate is a role that gathers the rules of the roles labelled for it.
func aggregate(name string) *rbacv1.ClusterRole {
	r := role(name)
	r.AggregationRule = &rbacv1.AggregationRule{
		ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateTo + name: "true"}}},
	}
	return r
}

func feeding(target string, r *rbacv1.ClusterRole) *rbacv1.ClusterRole {
	r.Labels[aggregateTo+target] = "true"
	return r
}

func defaultRoles() []*rbacv1.ClusterRole {
	return []*rbacv1.ClusterRole{
		role("cluster-admin", everything...),
		aggregate("admin"),
		feeding("admin", aggregate("edit")),
		feeding("edit", aggregate("view")),
		feeding("admin", role("system:aggregate-to-admin",
			allow("create", "authorization.k8s.io", "localsubjectaccessreviews"),
			allow(readVerbs+" "+writeVerbs, rbacv1.GroupName, "rolebindings roles"),
			allow(writeVerbs, gatewayv1.GroupName, "gateways referencegrants"),
		)),
		feeding("edit", role("system:aggregate-to-edit",
			allow(readVerbs, "", "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"),
			allow("impersonate", "", "serviceaccounts"),
			allow("create", "", "pods/eviction serviceaccounts/token"),
			allow("update", "", "pods/faults"),
			allow("get", "", "services/trace"),
			allow(writeVerbs,
				"", "configmaps events persistentvolumeclaims pods pods/attach pods/exec pods/portforward pods/proxy "+
					"replicationcontrollers replicationcontrollers/scale secrets serviceaccounts services services/proxy"),
			allow(writeVerbs, "apps",
				"daemonsets deployments deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale"),
			allow(writeVerbs, "autoscaling", "horizontalpodautoscalers"),
			allow(writeVerbs, "batch", "cronjobs jobs"),
			allow(writeVerbs, "events.k8s.io", "events"),
			allow(writeVerbs, gatewayv1.GroupName, "grpcroutes httproutes"),
			allow(writeVerbs, "networking.k8s.io", "ingresses networkpolicies"),
			allow(writeVerbs, "policy", "poddisruptionbudgets"),
			allow(readVerbs+" "+writeVerbs, "coordination.k8s.io", "leases"),
		)),
		feeding("view", role("system:aggregate-to-view",
			allow(readVerbs, "", "bindings configmaps endpoints events limitranges namespaces namespaces/status "+
				"persistentvolumeclaims persistentvolumeclaims/status pods pods/log pods/status pods/timeline "+
				"replicationcontrollers replicationcontrollers/scale replicationcontrollers/status "+
				"resourcequotas resourcequotas/status serviceaccounts services services/status"),
			allow(readVerbs, "apps",
				"controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status "+
					"replicasets replicasets/scale replicasets/status statefulsets statefulsets/scale statefulsets/status"),
			allow(readVerbs, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
			allow(readVerbs, "batch", "cronjobs cronjobs/status jobs jobs/status"),
			allow(readVerbs, "discovery.k8s.io", "endpointslices"),
			allow(readVerbs, "events.k8s.io", "events"),
			allow(readVerbs, gatewayv1.GroupName,
				"gateways gateways/status grpcroutes grpcroutes/status httproutes httproutes/status referencegrants"),
			allow(readVerbs, "metrics.k8s.io", "nodes pods"),
			allow(readVerbs, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
			allow(readVerbs, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
		)),
		role("system:discovery",
			allowPaths("get",
				"/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/")),
		role("system:basic-user",
			allow("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
			allow("create", "authentication.k8s.io", "selfsubjectreviews"),
		),
		role("system:auth-delegator",
			allow("create", "authentication.k8s.io", "tokenreviews"),
			allow("create", "authorization.k8s.io", "subjectaccessreviews"),
		),
		role("system:monitoring", allowPaths("get", "/healthz /livez /metrics /readyz")),
	}
}

// defaultBindings gives the group that each of these roles is bound to.
var defaultBindings = map[string]string{
	"cluster-admin":     pki.AdminGroup,
	"system:discovery":  authenticatedGroup,
	"system:basic-user": authenticatedGroup,
	"system:monitoring": "system:monitoring",
}

// EnsureDefaults creates the default roles and bindings that are missing, and
// brings the roles' rules up to date. The writes go together, so they share a commit.
func (a *RBAC) EnsureDefaults() error {
	var writes errgroup.Group
	roles := defaultRoles()
	for _, want := range roles {
		if want.AggregationRule != nil {
			want.Rules = gatherRules(want, roles)
		}
	}
	for _, want := range roles {
		writes.Go(func() error { return a.ensureRole(want) })
	}
	for name, group := range defaultBindings {
		if _, found := a.registry.ClusterRoleBindings.Get("", name); found {
			continue
		}
		writes.Go(func() error {
			_, err := a.registry.ClusterRoleBindings.Create(&rbacv1.ClusterRoleBinding{
				ObjectMeta: defaultMeta(name),
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
				Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}},
			})
			return err
		})
	}
	return writes.Wait()
}

func (a *RBAC) ensureRole(want *rbacv1.ClusterRole) error {
	have, found := a.registry.ClusterRoles.Get("", want.Name)
	if !found {
		_, err := a.registry.ClusterRoles.Create(want)
		return err
	}
	if have.Annotations[autoUpdate] == "false" || have.AggregationRule != nil {
		return nil
	}
	return a.setRules(have, addRules(slices.Clone(have.Rules), want.Rules))
}

func (a *RBAC) setRules(role *rbacv1.ClusterRole, rules []rbacv1.PolicyRule) error {
	if equality.Semantic.DeepEqual(role.Rules, rules) {
		return nil
	}
	_, err := a.registry.ClusterRoles.Update("", role.Name, func(latest *rbacv1.ClusterRole) error {
		if latest.ResourceVersion == role.ResourceVersion { // or else that change brings another pass
			latest.Rules = rules
		}
		return nil
	})
	return err
}

func addRules(to, more []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	for _, rule := range more {
		if !slices.ContainsFunc(to, func(r rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(r, rule) }) {
			to = append(to, rule)
		}
	}
	return to
}
