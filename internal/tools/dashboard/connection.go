package dashboard

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

const (
	connectTimeout = 2 * time.Minute
	checkTimeout   = 5 * time.Second
	// The Gateway API is read and not watched, since its kinds and their versions can come and go.
	gatewaysLast = 3 * time.Second
)

// connection is one unbroken set of watches. The first failure of any of them ends it.
type connection struct {
	client    kubernetes.Interface
	why       *why.Cluster
	namespace string

	ended   <-chan struct{}
	end     context.CancelCauseFunc
	cause   func() error
	running sync.WaitGroup

	// These two do not change once connect has returned.
	lists     []func() []kube.Object
	forbidden []string

	mu           sync.Mutex
	gateways     graph.GatewayObjects
	gatewaysRead time.Time
}

// connect returns once it has seen what is there. It also connects pods, for as long as the connection lasts.
func connect(ctx context.Context, config *rest.Config, namespace string, pods *follow.Follower) (*connection, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	explainer, err := why.Connect(config)
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	c := &connection{
		client: client, why: explainer, namespace: namespace,
		ended: ctx.Done(), end: end, cause: func() error { return context.Cause(ctx) },
	}
	patience := time.AfterFunc(connectTimeout, func() { end(context.DeadlineExceeded) })
	defer patience.Stop()
	err = pods.Connect(ctx, client, end)
	if err == nil {
		err = c.watchAll(ctx, pods.Recorded())
	}
	if err != nil {
		end(err)
		c.running.Wait()
		return nil, c.cause()
	}
	return c, nil
}

func (c *connection) watchAll(ctx context.Context, onEvenkeel bool) error {
	var group errgroup.Group
	watch := func(api rest.Interface, resource string, kind kube.Object, adjust ...func(*follow.Source)) {
		from := follow.Source{API: api, Resource: resource, Namespace: c.namespace, OnBreak: c.end}
		for _, change := range adjust {
			change(&from)
		}
		group.Go(func() error { return c.watch(ctx, from, kind) })
	}
	core, apps := c.client.CoreV1().RESTClient(), c.client.AppsV1().RESTClient()
	networking := c.client.NetworkingV1().RESTClient()
	watch(apps, "deployments", &appsv1.Deployment{})
	watch(apps, "statefulsets", &appsv1.StatefulSet{})
	watch(apps, "daemonsets", &appsv1.DaemonSet{})
	watch(c.client.BatchV1().RESTClient(), "jobs", &batchv1.Job{})
	watch(core, "services", &corev1.Service{})
	watch(c.client.DiscoveryV1().RESTClient(), "endpointslices", &discoveryv1.EndpointSlice{})
	watch(c.client.PolicyV1().RESTClient(), "poddisruptionbudgets", &policyv1.PodDisruptionBudget{})
	watch(networking, "ingresses", &networkingv1.Ingress{})
	watch(networking, "networkpolicies", &networkingv1.NetworkPolicy{})
	if onEvenkeel { // these tell of canaries, rollbacks and certificates, which only evenkeel has
		watch(apps, "replicasets", &appsv1.ReplicaSet{})
		watch(core, "events", &corev1.Event{}, func(from *follow.Source) {
			from.Filter.FieldSelector = "involvedObject.kind!=Pod"
		})
		watch(core, certificateStatuses, &corev1.ConfigMap{}, func(from *follow.Source) {
			from.Namespace, from.Filter.FieldSelector = acme.Namespace, "metadata.name="+acme.StatusConfigMap
		})
	}
	return group.Wait()
}

// certificateStatuses is the resource that tells how automatic certificates stand. Events stand in for it.
const certificateStatuses = "configmaps"

// watch leaves out a resource that is forbidden, and the page says so.
func (c *connection) watch(ctx context.Context, from follow.Source, kind kube.Object) error {
	list, err := follow.Watch(ctx, &c.running, from, kind, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case apierrors.IsForbidden(err):
		c.forbidden = append(c.forbidden, from.Resource)
	case err != nil:
		return err
	default:
		c.lists = append(c.lists, list)
	}
	return nil
}

// check also asks the cluster, since a watch just goes quiet when the network or the server hangs.
func (c *connection) check(ctx context.Context) error {
	if err := c.cause(); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err := c.client.CoreV1().RESTClient().Get().AbsPath("/version").Do(limited).Error()
	if ctx.Err() != nil { // the browser has left, which says nothing of the cluster
		return ctx.Err()
	}
	if err != nil {
		c.end(err)
	}
	return c.cause()
}

func (c *connection) gatewayAPI(ctx context.Context) (graph.GatewayObjects, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.gatewaysRead) < gatewaysLast {
		return c.gateways, nil
	}
	read, err := graph.ListGatewayAPI(ctx, c.client, c.namespace, false)
	if err != nil {
		return graph.GatewayObjects{}, err
	}
	c.gateways, c.gatewaysRead = read, time.Now()
	return read, nil
}
