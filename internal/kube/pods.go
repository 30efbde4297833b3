package kube

import (
	"iter"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// PodTemplate returns the template inside a workload and its field path, or
// nil for an object that has none, such as a Pod.
func PodTemplate(obj Object) (*corev1.PodTemplateSpec, *field.Path) {
	var template *corev1.PodTemplateSpec
	switch o := obj.(type) {
	case *appsv1.Deployment:
		template = &o.Spec.Template
	case *appsv1.ReplicaSet:
		template = &o.Spec.Template
	case *appsv1.StatefulSet:
		template = &o.Spec.Template
	case *appsv1.DaemonSet:
		template = &o.Spec.Template
	case *batchv1.Job:
		template = &o.Spec.Template
	case *corev1.ReplicationController:
		template = o.Spec.Template
	case *batchv1.CronJob:
		return &o.Spec.JobTemplate.Spec.Template, field.NewPath("spec", "jobTemplate", "spec", "template")
	case *corev1.PodTemplate:
		return &o.Template, field.NewPath("template")
	}
	if template == nil {
		return nil, nil
	}
	return template, field.NewPath("spec", "template")
}

// PodSpec returns the pod spec of a Pod or of a workload's template and its
// field path, or nil.
func PodSpec(obj Object) (*corev1.PodSpec, *field.Path) {
	if pod, ok := obj.(*corev1.Pod); ok {
		return &pod.Spec, field.NewPath("spec")
	}
	if template, path := PodTemplate(obj); template != nil {
		return &template.Spec, path.Child("spec")
	}
	return nil, nil
}

// Containers yields the init containers, then the app containers.
func Containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// IsSidecar reports whether an init container keeps running beside the app (INIT-2).
func IsSidecar(initContainer *corev1.Container) bool {
	return initContainer.RestartPolicy != nil && *initContainer.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// ContainersAt is Containers with each one's field path below that of spec.
func ContainersAt(spec *corev1.PodSpec, path *field.Path) iter.Seq2[*corev1.Container, *field.Path] {
	return func(yield func(*corev1.Container, *field.Path) bool) {
		for i := range spec.InitContainers {
			if !yield(&spec.InitContainers[i], path.Child("initContainers").Index(i)) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(&spec.Containers[i], path.Child("containers").Index(i)) {
				return
			}
		}
	}
}
