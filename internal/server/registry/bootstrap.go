package registry

import (
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
)

const (
	// LocalProvisioner makes the volumes of the built-in StorageClasses.
	LocalProvisioner = "evenkeel/local"
	// LocalPathProvisioner is k3s's, for which LocalProvisioner stands in.
	LocalPathProvisioner = "rancher.io/local-path"
)

// bootstrap creates the objects that every cluster has, unless they exist.
func (r *Registry) bootstrap() error {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	err := r.ensure(
		&corev1.Namespace{ObjectMeta: named(metav1.NamespaceDefault)},
		&corev1.Namespace{ObjectMeta: named(metav1.NamespaceSystem)},
		&corev1.Namespace{ObjectMeta: named(metav1.NamespacePublic)},
		&corev1.Namespace{ObjectMeta: named(corev1.NamespaceNodeLease)},
		&nodev1.RuntimeClass{ObjectMeta: named("oci"), Handler: "oci"},
		&nodev1.RuntimeClass{ObjectMeta: named("process"), Handler: "process"},
		&gatewayv1.GatewayClass{
			ObjectMeta: named(kube.DefaultGatewayClass),
			Spec:       gatewayv1.GatewayClassSpec{ControllerName: kube.GatewayController},
		},
		&schedulingv1.PriorityClass{ObjectMeta: named("system-cluster-critical"), Value: 2000000000},
		&schedulingv1.PriorityClass{ObjectMeta: named("system-node-critical"), Value: 2000001000},
		&storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{
				Name: "local", Annotations: map[string]string{defaultStorageClass: "true"},
			},
			Provisioner:       LocalProvisioner,
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		},
		&storagev1.StorageClass{
			ObjectMeta:        named("local-path"), // k3s's default, which many manifests name
			Provisioner:       LocalProvisioner,
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		},
	)
	if err != nil {
		return err
	}
	return r.ensure(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: "kubernetes",
			Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"},
		},
		Spec: corev1.ServiceSpec{
			ClusterIP: addressing.API.String(),
			Ports:     []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(443)}},
		},
	})
}

// ensure creates the missing objects at once, so that they share syncs.
func (r *Registry) ensure(objects ...Object) error {
	var creations errgroup.Group
	for _, object := range objects {
		kind := builtInKindOf(object)
		if _, exists := r.store.Get(keyOf(kind, object.GetNamespace(), object.GetName())); !exists {
			creations.Go(func() error {
				_, err := r.Create(kind, object, WriteOptions{})
				return err
			})
		}
	}
	return creations.Wait()
}
