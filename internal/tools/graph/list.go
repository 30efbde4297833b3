package graph

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// List reads the objects of some built-in kinds, such as "Service", in a namespace, or in all if it is empty.
func List(ctx context.Context, client kubernetes.Interface, namespace string, kinds ...string) ([]kube.Object, error) {
	var objects []kube.Object
	for _, name := range kinds {
		kind := kube.KindNamed(name)
		root := "/apis"
		if kind.Group == "" {
			root = "/api"
		}
		list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.CoreV1().RESTClient().Get().AbsPath(root, kind.Group, kind.Version).Namespace(namespace).
				Resource(kind.Plural).VersionedParams(&options, scheme.ParameterCodec).Do(ctx).Get()
		}).List(ctx, metav1.ListOptions{})
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				item.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind) // a list's items come without it
				objects = append(objects, item.(kube.Object))
				return nil
			})
		}
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", kind.Plural, err)
		}
	}
	return objects, nil
}
