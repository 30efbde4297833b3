package supply

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/throwaway"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// exemptFromPolicies labels the pods of a stand-in's own copy of its files.
// The NetworkPolicies know what it stands in for by an outside address, which it does not have.
func exemptFromPolicies(files *manifest.Set) error {
	for i := range files.Documents {
		document := &files.Documents[i]
		object := document.Object.DeepCopyObject().(kube.Object)
		pods, at := podMetadata(object)
		if pods == nil {
			continue
		}
		metav1.SetMetaDataLabel(pods, throwaway.BeyondPoliciesLabel, "true")
		var written unstructured.Unstructured
		err := written.UnmarshalJSON(document.JSON)
		if err == nil {
			err = unstructured.SetNestedStringMap(written.Object, pods.Labels, strings.Split(at.String(), ".")...)
		}
		if err == nil {
			document.JSON, err = written.MarshalJSON()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", document.Where(), err)
		}
		document.Object = object
	}
	return nil
}

// podMetadata returns the metadata that an object gives its pods, or nil, and where their labels are written.
func podMetadata(object kube.Object) (*metav1.ObjectMeta, *field.Path) {
	if pod, ok := object.(*corev1.Pod); ok {
		return &pod.ObjectMeta, field.NewPath("metadata", "labels")
	}
	template, path := kube.PodTemplate(object)
	if template == nil {
		return nil, nil
	}
	return &template.ObjectMeta, path.Child("metadata", "labels")
}
