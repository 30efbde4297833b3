package registry

import (
	"cmp"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// newFilter returns the test that a list or a watch applies to each object.
func newFilter(kind *kube.Kind, namespace string, options metav1.ListOptions) (func(Object) bool, error) {
	byLabel, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(options.FieldSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, requirement := range byField.Requirements() {
		if !selectableFields(kind.New()).Has(requirement.Field) {
			return nil, apierrors.NewBadRequest("field label not supported: " + requirement.Field)
		}
	}
	return func(object Object) bool {
		inNamespace := namespace == "" || object.GetNamespace() == namespace
		if !inNamespace || !byLabel.Matches(labels.Set(object.GetLabels())) {
			return false
		}
		return byField.Empty() || byField.Matches(selectableFields(object))
	}, nil
}

func selectableFields(object Object) fields.Set {
	set := kindFields(object)
	set["metadata.name"], set["metadata.namespace"] = object.GetName(), object.GetNamespace()
	return set
}

func kindFields(object Object) fields.Set {
	switch o := object.(type) {
	case *corev1.Pod:
		return fields.Set{
			"spec.nodeName":            o.Spec.NodeName,
			"spec.restartPolicy":       string(o.Spec.RestartPolicy),
			"spec.schedulerName":       o.Spec.SchedulerName,
			"spec.serviceAccountName":  o.Spec.ServiceAccountName,
			"spec.hostNetwork":         strconv.FormatBool(o.Spec.HostNetwork),
			"status.phase":             string(o.Status.Phase),
			"status.podIP":             o.Status.PodIP,
			"status.nominatedNodeName": o.Status.NominatedNodeName,
		}
	case *corev1.Event:
		about := o.InvolvedObject
		return fields.Set{
			"involvedObject.kind":            about.Kind,
			"involvedObject.namespace":       about.Namespace,
			"involvedObject.name":            about.Name,
			"involvedObject.uid":             string(about.UID),
			"involvedObject.apiVersion":      about.APIVersion,
			"involvedObject.resourceVersion": about.ResourceVersion,
			"involvedObject.fieldPath":       about.FieldPath,
			"reason":                         o.Reason,
			"reportingComponent":             o.ReportingController,
			"source":                         cmp.Or(o.Source.Component, o.ReportingController),
			"type":                           o.Type,
		}
	case *corev1.Secret:
		return fields.Set{"type": string(o.Type)}
	case *corev1.Service:
		return fields.Set{"spec.clusterIP": o.Spec.ClusterIP, "spec.type": string(o.Spec.Type)}
	case *corev1.Namespace:
		return fields.Set{"status.phase": string(o.Status.Phase)}
	case *corev1.Node:
		return fields.Set{"spec.unschedulable": strconv.FormatBool(o.Spec.Unschedulable)}
	case *appsv1.ReplicaSet:
		return fields.Set{"status.replicas": strconv.Itoa(int(o.Status.Replicas))}
	case *batchv1.Job:
		return fields.Set{"status.successful": strconv.Itoa(int(o.Status.Succeeded))}
	}
	return fields.Set{}
}
