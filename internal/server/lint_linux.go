package server

import (
	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/deployment"
)

// Linter returns the errors that an object has by itself or together with its neighbours.
type Linter func(object kube.Object, neighbours func() []kube.Object) []string

// lintErrors gives the API its warnings about an object that was just written.
func (s *server) lintErrors(object kube.Object) []string {
	errors := s.lint(object, func() (neighbours []kube.Object) {
		r, namespace := s.registry, object.GetNamespace()
		neighbours = appendObjects(neighbours, r.Services.List(namespace))
		neighbours = appendObjects(neighbours, r.PodDisruptionBudgets.List(namespace))
		neighbours = appendObjects(neighbours, r.Autoscalers.List(namespace))
		neighbours = appendObjects(neighbours, r.Deployments.List(namespace))
		neighbours = appendObjects(neighbours, r.ReplicaSets.List(namespace))
		neighbours = appendObjects(neighbours, r.StatefulSets.List(namespace))
		neighbours = appendObjects(neighbours, r.DaemonSets.List(namespace))
		return appendObjects(neighbours, r.Pods.List(namespace)) // a bare pod counts toward a budget
	})
	errors = append(errors, deployment.Warnings(object)...)
	errors = append(errors, s.network.PolicyWarnings(object)...)
	errors = append(errors, s.network.GuardWarnings(object)...)
	return append(errors, s.network.Warnings(object)...)
}

func appendObjects[T kube.Object](objects []kube.Object, more []T) []kube.Object {
	for _, object := range more {
		objects = append(objects, object)
	}
	return objects
}
