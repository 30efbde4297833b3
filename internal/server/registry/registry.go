// Package registry is the one write path: defaults, admission, validation,
// deletion and eviction. The API, the controllers and the node all go through
// it, and see their own writes. It knows nothing of HTTP.
//
// Objects that it returns are shared: copy one before changing it.
package registry

import (
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// Object is a Kubernetes object.
type Object = kube.Object

// Registry holds a cluster's objects.
type Registry struct {
	Autoscalers               Objects[*autoscalingv2.HorizontalPodAutoscaler]
	ClusterRoleBindings       Objects[*rbacv1.ClusterRoleBinding]
	ClusterRoles              Objects[*rbacv1.ClusterRole]
	ConfigMaps                Objects[*corev1.ConfigMap]
	ControllerRevisions       Objects[*appsv1.ControllerRevision]
	CronJobs                  Objects[*batchv1.CronJob]
	CustomResourceDefinitions Objects[*apiextensionsv1.CustomResourceDefinition]
	DaemonSets                Objects[*appsv1.DaemonSet]
	Deployments               Objects[*appsv1.Deployment]
	EndpointSlices            Objects[*discoveryv1.EndpointSlice]
	Endpoints                 Objects[*corev1.Endpoints]
	Events                    Objects[*corev1.Event]
	GRPCRoutes                Objects[*gatewayv1.GRPCRoute]
	GatewayClasses            Objects[*gatewayv1.GatewayClass]
	Gateways                  Objects[*gatewayv1.Gateway]
	HTTPRoutes                Objects[*gatewayv1.HTTPRoute]
	IngressClasses            Objects[*networkingv1.IngressClass]
	Ingresses                 Objects[*networkingv1.Ingress]
	Jobs                      Objects[*batchv1.Job]
	Leases                    Objects[*coordinationv1.Lease]
	Namespaces                Objects[*corev1.Namespace]
	NetworkPolicies           Objects[*networkingv1.NetworkPolicy]
	Nodes                     Objects[*corev1.Node]
	PersistentVolumeClaims    Objects[*corev1.PersistentVolumeClaim]
	PersistentVolumes         Objects[*corev1.PersistentVolume]
	PodDisruptionBudgets      Objects[*policyv1.PodDisruptionBudget]
	Pods                      Objects[*corev1.Pod]
	PriorityClasses           Objects[*schedulingv1.PriorityClass]
	ReferenceGrants           Objects[*gatewayv1.ReferenceGrant]
	ReplicaSets               Objects[*appsv1.ReplicaSet]
	RoleBindings              Objects[*rbacv1.RoleBinding]
	Roles                     Objects[*rbacv1.Role]
	RuntimeClasses            Objects[*nodev1.RuntimeClass]
	Secrets                   Objects[*corev1.Secret]
	ServiceAccounts           Objects[*corev1.ServiceAccount]
	Services                  Objects[*corev1.Service]
	StatefulSets              Objects[*appsv1.StatefulSet]
	StorageClasses            Objects[*storagev1.StorageClass]

	store  *store.Store
	kinds  atomic.Pointer[kindTable]
	events *eventWriter
}

// Open loads the registry stored at path, or starts one there.
func Open(path string, logger *slog.Logger) (*Registry, error) {
	objects, err := store.Open(path, storeSchema{})
	if err != nil {
		return nil, err
	}
	r := newRegistry(objects, logger)
	if err := r.bootstrap(); err != nil {
		objects.Close()
		return nil, fmt.Errorf("create the built-in objects: %w", err)
	}
	return r, nil
}

// InMemory returns a registry that holds the built-in objects and has no file.
func InMemory() *Registry {
	r := newRegistry(store.InMemory(storeSchema{}), slog.New(slog.DiscardHandler))
	if err := r.bootstrap(); err != nil {
		panic(err) // only a disk can fail it
	}
	return r
}

func newRegistry(objects *store.Store, logger *slog.Logger) *Registry {
	r := &Registry{store: objects}
	bind(r, &r.Autoscalers)
	bind(r, &r.ClusterRoleBindings)
	bind(r, &r.ClusterRoles)
	bind(r, &r.ConfigMaps)
	bind(r, &r.ControllerRevisions)
	bind(r, &r.CronJobs)
	bind(r, &r.CustomResourceDefinitions)
	bind(r, &r.DaemonSets)
	bind(r, &r.Deployments)
	bind(r, &r.EndpointSlices)
	bind(r, &r.Endpoints)
	bind(r, &r.Events)
	bind(r, &r.GRPCRoutes)
	bind(r, &r.GatewayClasses)
	bind(r, &r.Gateways)
	bind(r, &r.HTTPRoutes)
	bind(r, &r.IngressClasses)
	bind(r, &r.Ingresses)
	bind(r, &r.Jobs)
	bind(r, &r.Leases)
	bind(r, &r.Namespaces)
	bind(r, &r.NetworkPolicies)
	bind(r, &r.Nodes)
	bind(r, &r.PersistentVolumeClaims)
	bind(r, &r.PersistentVolumes)
	bind(r, &r.PodDisruptionBudgets)
	bind(r, &r.Pods)
	bind(r, &r.PriorityClasses)
	bind(r, &r.ReferenceGrants)
	bind(r, &r.ReplicaSets)
	bind(r, &r.RoleBindings)
	bind(r, &r.Roles)
	bind(r, &r.RuntimeClasses)
	bind(r, &r.Secrets)
	bind(r, &r.ServiceAccounts)
	bind(r, &r.Services)
	bind(r, &r.StatefulSets)
	bind(r, &r.StorageClasses)
	r.events = newEventWriter(r.Events, logger)
	r.followDefinitions()
	return r
}

// Close writes the events that are waiting and closes the store.
func (r *Registry) Close() error {
	r.events.close()
	return r.store.Close()
}

// Backup writes a consistent copy of the store's file.
func (r *Registry) Backup(w io.Writer) error { return r.store.Backup(w) }
