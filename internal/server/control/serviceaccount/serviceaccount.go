// Package serviceaccount gives every namespace its default ServiceAccount and
// the ConfigMap that holds the cluster's certificate authority.
package serviceaccount

import (
	"context"
	"errors"
	"log/slog"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const defaultAccount = "default"

// Run keeps both objects in place until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger, rootCA []byte) {
	queue := loop.New(log, func(namespace string) error {
		if workload.Closing(reg, namespace) {
			return nil
		}
		return errors.Join(ensureRootCA(reg, namespace, string(rootCA)), ensureAccount(reg, namespace))
	})
	defer reg.Namespaces.OnChange(loop.BothSides(func(namespace *corev1.Namespace) { queue.Add(namespace.Name) }))()
	defer reg.ServiceAccounts.OnChange(func(old, now *corev1.ServiceAccount) {
		if now == nil && old.Name == defaultAccount {
			queue.Add(old.Namespace)
		}
	})()
	defer reg.ConfigMaps.OnChange(func(old, _ *corev1.ConfigMap) {
		if old != nil && old.Name == kube.RootCAConfigMap {
			queue.Add(old.Namespace)
		}
	})()
	queue.Run(ctx)
}

func ensureAccount(reg *registry.Registry, namespace string) error {
	if _, ok := reg.ServiceAccounts.Get(namespace, defaultAccount); ok {
		return nil
	}
	_, err := reg.ServiceAccounts.Create(&corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: defaultAccount},
	})
	return err
}

func ensureRootCA(reg *registry.Registry, namespace, rootCA string) error {
	data := map[string]string{corev1.ServiceAccountRootCAKey: rootCA}
	var err error
	switch existing, ok := reg.ConfigMaps.Get(namespace, kube.RootCAConfigMap); {
	case !ok:
		_, err = reg.ConfigMaps.Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: kube.RootCAConfigMap}, Data: data,
		})
	case !maps.Equal(existing.Data, data):
		_, err = workload.Update(reg.ConfigMaps, existing, func(configMap *corev1.ConfigMap) { configMap.Data = data })
	}
	return err
}
