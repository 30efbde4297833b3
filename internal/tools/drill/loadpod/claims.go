package loadpod

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
)

// claims are the selectors in a namespace that would send traffic to a pod or adopt it.
type claims struct {
	all []claim
	// unread names the resources that the user may not list.
	unread []string
}

type claim struct {
	by       string
	selector labels.Selector
}

func readClaims(ctx context.Context, client kubernetes.Interface, namespace string) (c claims, _ error) {
	core, apps := client.CoreV1(), client.AppsV1()
	for _, source := range []struct {
		kind string
		list func(context.Context) (runtime.Object, error)
	}{
		{"service", lister(core.Services(namespace).List)},
		{"deployment", lister(apps.Deployments(namespace).List)},
		{"statefulset", lister(apps.StatefulSets(namespace).List)},
		{"daemonset", lister(apps.DaemonSets(namespace).List)},
		{"replicaset", lister(apps.ReplicaSets(namespace).List)},
		{"replicationcontroller", lister(core.ReplicationControllers(namespace).List)},
		{"job", lister(client.BatchV1().Jobs(namespace).List)},
	} {
		list, err := source.list(ctx)
		if apierrors.IsForbidden(err) {
			c.unread = append(c.unread, source.kind+"s")
			continue
		}
		if apierrors.IsNotFound(err) { // the cluster has no such kind
			continue
		}
		if err == nil {
			err = meta.EachListItem(list, func(object runtime.Object) error { return c.add(source.kind, object) })
		}
		if err != nil {
			return c, fmt.Errorf("list the %ss: %w", source.kind, err)
		}
	}
	return c, nil
}

func lister[List runtime.Object](
	list func(context.Context, metav1.ListOptions) (List, error),
) func(context.Context) (runtime.Object, error) {
	return func(ctx context.Context) (runtime.Object, error) { return list(ctx, metav1.ListOptions{}) }
}

func (c *claims) add(kind string, object runtime.Object) error {
	var written *metav1.LabelSelector
	switch o := object.(type) {
	case *corev1.Service:
		written = &metav1.LabelSelector{MatchLabels: o.Spec.Selector}
	case *corev1.ReplicationController:
		written = &metav1.LabelSelector{MatchLabels: o.Spec.Selector}
	case *appsv1.Deployment:
		written = o.Spec.Selector
	case *appsv1.StatefulSet:
		written = o.Spec.Selector
	case *appsv1.DaemonSet:
		written = o.Spec.Selector
	case *appsv1.ReplicaSet:
		written = o.Spec.Selector
	case *batchv1.Job:
		written = o.Spec.Selector
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err == nil && !selector.Empty() { // a Service with no selector takes no pods
		c.all = append(c.all, claim{kind + "/" + object.(metav1.Object).GetName(), selector})
	}
	return err
}

// on names something that would take a pod with these labels, or returns "".
func (c claims) on(set labels.Set) string {
	for _, claim := range c.all {
		if claim.selector.Matches(set) {
			return claim.by
		}
	}
	return ""
}
