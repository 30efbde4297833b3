// Package endpoints publishes the pods behind each Service, as EndpointSlices
// and as Endpoints, and mirrors hand-written Endpoints into slices.
package endpoints

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Clients tell these writers apart by the names that Kubernetes gives them.
const (
	sliceManager     = "endpointslice-controller.k8s.io"
	mirrorManager    = "endpointslicemirroring-controller.k8s.io"
	endpointsManager = "endpoint-controller"

	endpointsManagerLabel = "endpoints.kubernetes.io/managed-by"
)

type controller struct {
	reg       *registry.Registry
	queue     *loop.Queue[loop.Key]
	selectors loop.Selectors
}

// Run publishes endpoints until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{reg: reg}
	c.queue = loop.New(log, c.sync)
	defer reg.Services.OnChange(func(old, now *corev1.Service) {
		key := loop.KeyOf(cmp.Or(now, old))
		c.selectors.Set(key, selectorOf(now))
		c.queue.Add(key)
	})()
	defer reg.Pods.OnChange(c.podChanged)()
	defer reg.Endpoints.OnChange(loop.Self[*corev1.Endpoints](c.queue))()
	defer reg.EndpointSlices.OnChange(loop.BothSides(func(slice *discoveryv1.EndpointSlice) {
		if owner := metav1.GetControllerOfNoCopy(slice); owner != nil {
			c.queue.Add(loop.Key{Namespace: slice.Namespace, Name: owner.Name})
		}
	}))()
	c.queue.Run(ctx)
}

// selectorOf returns nil for a Service that selects no pods.
func selectorOf(service *corev1.Service) labels.Selector {
	if service == nil || len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	return labels.SelectorFromValidatedSet(service.Spec.Selector)
}

func (c *controller) podChanged(old, now *corev1.Pod) {
	if old != nil && now != nil && listed(old) == listed(now) && old.Status.PodIP == now.Status.PodIP &&
		kube.IsReady(old) == kube.IsReady(now) && workload.Active(old) == workload.Active(now) &&
		maps.Equal(old.Labels, now.Labels) {
		return
	}
	loop.BothSides(func(pod *corev1.Pod) {
		if listed(pod) {
			c.selectors.Matching(pod, c.queue.Add)
		}
	})(old, now)
}

func (c *controller) sync(key loop.Key) error {
	legacy, _ := c.reg.Endpoints.Get(key.Namespace, key.Name)
	service, _ := c.reg.Services.Get(key.Namespace, key.Name)
	selector := selectorOf(service)
	if selector == nil {
		return c.syncUnselected(service, legacy)
	}
	if service.DeletionTimestamp != nil {
		return nil // the garbage collector may be waiting for its slices to go
	}
	found := podGroups(service, c.reg.Pods.Select(key.Namespace, selector), func(name string) string {
		if node, ok := c.reg.Nodes.Get("", name); ok {
			return node.Labels[corev1.LabelTopologyZone]
		}
		return ""
	})
	err := loop.Each([]func() error{
		func() error { return c.writeSlices(service, service, sliceManager, found) },
		func() error { return c.writeEndpoints(service, legacy, subsets(service, found)) },
	}, func(write func() error) error { return write() })
	if err != nil || legacy == nil {
		return err
	}
	return c.deleteSlices(legacy, mirrorManager)
}

// syncUnselected handles a Service that is absent or has no selector. Either argument may be nil.
func (c *controller) syncUnselected(service *corev1.Service, legacy *corev1.Endpoints) error {
	var err error
	switch {
	case legacy == nil:
	case service == nil && legacy.Labels[endpointsManagerLabel] == endpointsManager:
		err = workload.Delete(c.reg.Endpoints, legacy)
	case service == nil || service.Spec.Type == corev1.ServiceTypeExternalName ||
		legacy.Labels[discoveryv1.LabelSkipMirror] == "true":
		err = c.deleteSlices(legacy, mirrorManager)
	case legacy.DeletionTimestamp == nil:
		err = c.writeSlices(legacy, service, mirrorManager, mirroredGroups(legacy.Subsets))
	}
	if service == nil {
		return err
	}
	return errors.Join(err, c.deleteSlices(service, sliceManager))
}

func (c *controller) slicesOf(owner kube.Object, manager string) []*discoveryv1.EndpointSlice {
	return workload.Filter(workload.Controlled(c.reg.EndpointSlices, owner),
		func(slice *discoveryv1.EndpointSlice) bool {
			return slice.Labels[discoveryv1.LabelManagedBy] == manager && slice.DeletionTimestamp == nil
		})
}

func (c *controller) deleteSlices(owner kube.Object, manager string) error {
	return loop.Each(c.slicesOf(owner, manager), c.deleteSlice)
}

func (c *controller) deleteSlice(slice *discoveryv1.EndpointSlice) error {
	return workload.Delete(c.reg.EndpointSlices, slice)
}

func inheritedLabels(from kube.Object, service *corev1.Service, own map[string]string) map[string]string {
	all := labels.Merge(from.GetLabels(), own)
	delete(all, corev1.IsHeadlessService)
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		all[corev1.IsHeadlessService] = ""
	}
	return all
}

func (c *controller) writeSlices(owner kube.Object, service *corev1.Service, manager string, found groups) error {
	sliceLabels := inheritedLabels(owner, service, map[string]string{
		discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: manager,
	})
	wanted, spare := arrange(found, c.slicesOf(owner, manager), manager == sliceManager)
	err := loop.Each(wanted, func(want *content) error {
		fill := func(slice *discoveryv1.EndpointSlice) {
			slice.Labels, slice.Ports, slice.Endpoints = maps.Clone(sliceLabels), want.ports, want.endpoints
		}
		var err error
		switch slice := want.existing; {
		case slice == nil && !workload.Closing(c.reg, service.Namespace):
			slice = &discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{
					Namespace:       service.Namespace,
					GenerateName:    service.Name + "-",
					OwnerReferences: workload.ControlledBy(owner),
				},
				AddressType: want.addressType,
			}
			fill(slice)
			_, err = c.reg.EndpointSlices.Create(slice)
		case slice != nil &&
			!(maps.Equal(slice.Labels, sliceLabels) && same(slice.Ports, want.ports) &&
				same(slice.Endpoints, want.endpoints)):
			_, err = workload.Update(c.reg.EndpointSlices, slice, fill)
		}
		return err
	})
	if err != nil {
		return err
	}
	return loop.Each(spare, c.deleteSlice)
}

func (c *controller) writeEndpoints(
	service *corev1.Service, existing *corev1.Endpoints, wanted []corev1.EndpointSubset,
) error {
	wantedLabels := inheritedLabels(service, service, map[string]string{endpointsManagerLabel: endpointsManager})
	var err error
	switch {
	case existing == nil && !workload.Closing(c.reg, service.Namespace):
		_, err = c.reg.Endpoints.Create(&corev1.Endpoints{
			ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, Labels: wantedLabels},
			Subsets:    wanted,
		})
	case existing != nil && !(maps.Equal(existing.Labels, wantedLabels) && same(existing.Subsets, wanted)):
		_, err = workload.Update(c.reg.Endpoints, existing, func(e *corev1.Endpoints) {
			e.Labels, e.Subsets = maps.Clone(wantedLabels), wanted
		})
	}
	return err
}

func same[T any](a, b []T) bool { return len(a)+len(b) == 0 || reflect.DeepEqual(a, b) }
