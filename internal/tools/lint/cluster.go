package lint

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

var kindsRead = []schema.GroupKind{
	{Kind: "Pod"}, {Kind: "Service"}, {Kind: "ReplicationController"},
	{Group: "apps", Kind: "Deployment"},
	{Group: "apps", Kind: "ReplicaSet"},
	{Group: "apps", Kind: "StatefulSet"},
	{Group: "apps", Kind: "DaemonSet"},
	{Group: "batch", Kind: "Job"}, {Group: "batch", Kind: "CronJob"},
	{Group: "policy", Kind: "PodDisruptionBudget"},
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"},
	{Group: "networking.k8s.io", Kind: "Ingress"},
}

// Fetch lists what the rules look at in a namespace, or in all if it is empty.
func Fetch(ctx context.Context, client dynamic.Interface, namespace string) ([]kube.Object, error) {
	var objects []kube.Object
	for _, name := range kindsRead {
		kind := kube.KindFor(name)
		resource := client.Resource(kind.GroupVersion().WithResource(kind.Plural)).Namespace(namespace)
		list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, options)
		}).List(ctx, metav1.ListOptions{})
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				object := kind.New()
				objects = append(objects, object)
				return runtime.DefaultUnstructuredConverter.FromUnstructured(
					item.(runtime.Unstructured).UnstructuredContent(), object)
			})
		}
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", kind.Plural, err)
		}
	}
	return objects, nil
}
