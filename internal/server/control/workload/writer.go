package workload

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// PodWriter creates and deletes an owner's pods, and records an event for each.
type PodWriter struct {
	Registry *registry.Registry
	Events   registry.Recorder
}

// Create creates the pods. The first goes alone, so that a template that is
// refused costs one attempt and one event.
func (w PodWriter) Create(owner kube.Object, pods []*corev1.Pod) error {
	if len(pods) == 0 || Closing(w.Registry, owner.GetNamespace()) {
		return nil
	}
	create := func(pod *corev1.Pod) error {
		created, err := w.Registry.Pods.Create(pod)
		if err != nil {
			w.Events.Event(owner, corev1.EventTypeWarning, "FailedCreate", "Error creating: "+err.Error())
			return err
		}
		w.Events.Event(owner, corev1.EventTypeNormal, "SuccessfulCreate", "Created pod: "+created.Name)
		return nil
	}
	if err := create(pods[0]); err != nil {
		return err
	}
	return loop.Each(pods[1:], create)
}

// Delete deletes the pods gracefully.
func (w PodWriter) Delete(owner kube.Object, pods []*corev1.Pod) error {
	return loop.Each(pods, func(pod *corev1.Pod) error {
		if err := Delete(w.Registry.Pods, pod); err != nil {
			w.Events.Event(owner, corev1.EventTypeWarning, "FailedDelete", "Error deleting: "+err.Error())
			return err
		}
		w.Events.Event(owner, corev1.EventTypeNormal, "SuccessfulDelete", "Deleted pod: "+pod.Name)
		return nil
	})
}

// MaxBurst bounds the pods that one pass creates, so that a huge replica count
// neither fills memory nor hides a later correction.
const MaxBurst = 500
