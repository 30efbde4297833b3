// Package dashboard serves one read-only page that shows a cluster's workloads live.
//
// It speaks only the Kubernetes API and may import no package of the server.
package dashboard

import (
	"context"
	"crypto/rand"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

// Options say what to show.
type Options struct {
	Config       *rest.Config
	ClusterName  string
	Namespace    string // empty means all
	RepeatProbes bool   // see why.Question
}

// Dashboard follows a cluster, and is the page's http.Handler.
type Dashboard struct {
	options Options
	token   string
	client  kubernetes.Interface
	why     *why.Cluster
	pods    *follow.Follower
	running sync.WaitGroup
	stop    context.CancelFunc
	// unread names the resources that the user may not list.
	unread []string

	deployments  func() []*appsv1.Deployment
	statefulSets func() []*appsv1.StatefulSet
	daemonSets   func() []*appsv1.DaemonSet
	jobs         func() []*batchv1.Job
	services     func() []*corev1.Service
	slices       func() []*discoveryv1.EndpointSlice
	budgets      func() []*policyv1.PodDisruptionBudget
}

// Open starts to follow the cluster, and returns once it has seen what is there. The caller must Close it.
func Open(ctx context.Context, options Options) (*Dashboard, error) {
	d := &Dashboard{options: options, token: rand.Text()}
	config := rest.CopyConfig(options.Config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	var err error
	if d.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if d.why, err = why.Connect(config); err != nil {
		return nil, err
	}
	if d.pods, err = follow.Follow(ctx, d.client, options.Namespace, labels.Everything()); err != nil {
		return nil, err
	}
	ctx, d.stop = context.WithCancel(ctx)
	apps := d.client.AppsV1().RESTClient()
	d.deployments = watch(ctx, d, apps, "deployments", &appsv1.Deployment{}, &err)
	d.statefulSets = watch(ctx, d, apps, "statefulsets", &appsv1.StatefulSet{}, &err)
	d.daemonSets = watch(ctx, d, apps, "daemonsets", &appsv1.DaemonSet{}, &err)
	d.jobs = watch(ctx, d, d.client.BatchV1().RESTClient(), "jobs", &batchv1.Job{}, &err)
	d.services = watch(ctx, d, d.client.CoreV1().RESTClient(), "services", &corev1.Service{}, &err)
	d.slices = watch(ctx, d, d.client.DiscoveryV1().RESTClient(), "endpointslices", &discoveryv1.EndpointSlice{}, &err)
	d.budgets = watch(ctx, d, d.client.PolicyV1().RESTClient(),
		"poddisruptionbudgets", &policyv1.PodDisruptionBudget{}, &err)
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// watch keeps a failure in *failed. A resource that is forbidden is left out, and the page says so.
func watch[T runtime.Object](
	ctx context.Context, d *Dashboard, api rest.Interface, resource string, kind T, failed *error,
) func() []T {
	current, err := follow.Watch(ctx, &d.running,
		follow.Source{API: api, Resource: resource, Namespace: d.options.Namespace}, kind, nil)
	switch {
	case err == nil:
		return current
	case apierrors.IsForbidden(err):
		d.unread = append(d.unread, resource)
	default:
		*failed = err
	}
	return func() []T { return nil }
}

// Token is what every request must carry, as ?token= or as a bearer token.
func (d *Dashboard) Token() string { return d.token }

// Close stops following the cluster.
func (d *Dashboard) Close() {
	d.stop()
	d.running.Wait()
	d.pods.Close()
}
