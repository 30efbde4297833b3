package api

import (
	"net/http"
	"strings"
	"sync"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/evenkeel-project/evenkeel/internal/server/api/openapi"
)

var (
	scaleKind   = kindOf[autoscalingv1.Scale](autoscalingv1.SchemeGroupVersion, "", true)
	scaleOwners = sync.OnceValues(func() (*managedfields.FieldManager, error) {
		r := &resource{Kind: scaleKind}
		r.versions = []*resource{r}
		return r.owners("scale", func() (managedfields.TypeConverter, error) {
			return openapi.TypeConverter(r.schema())
		})()
	})
)

func (r *resource) customScale() *apiextensionsv1.CustomResourceSubresourceScale {
	if r.defined == nil || r.defined.Subresources == nil {
		return nil
	}
	return r.defined.Subresources.Scale
}

func splitPath(dotted string) []string { return strings.Split(strings.TrimPrefix(dotted, "."), ".") }

func (r *resource) replicasPath() []string {
	if paths := r.customScale(); paths != nil {
		return splitPath(paths.SpecReplicasPath)
	}
	return []string{"spec", "replicas"}
}

func (s *Server) scaleOf(r *resource, workload object) (*autoscalingv1.Scale, error) {
	paths := r.customScale()
	if paths == nil {
		return s.registry.Scale(r.stored, workload.GetNamespace(), workload.GetName())
	}
	scale := scaleKind.New().(*autoscalingv1.Scale)
	scale.ObjectMeta = metav1.ObjectMeta{
		Namespace: workload.GetNamespace(), Name: workload.GetName(), UID: workload.GetUID(),
		ResourceVersion: workload.GetResourceVersion(), CreationTimestamp: workload.GetCreationTimestamp(),
	}
	// A field that is absent, or of another type, reads as zero.
	content := workload.(*unstructured.Unstructured).Object
	wanted, _, _ := unstructured.NestedInt64(content, r.replicasPath()...)
	running, _, _ := unstructured.NestedInt64(content, splitPath(paths.StatusReplicasPath)...)
	scale.Spec.Replicas, scale.Status.Replicas = int32(wanted), int32(running)
	if paths.LabelSelectorPath != nil {
		scale.Status.Selector, _, _ = unstructured.NestedString(content, splitPath(*paths.LabelSelectorPath)...)
	}
	return scale, nil
}

func (w *write) changeScale(edit change) (err error) {
	reg, kind := w.server.registry, w.resource.stored
	var result *autoscalingv1.Scale
	if w.resource.defined != nil {
		result, err = w.changeCustomScale(edit)
	} else {
		result, err = reg.UpdateScale(kind, w.namespace, w.name, func(scale *autoscalingv1.Scale) error {
			// If this workload is newer than the scale, the write is overtaken and runs again.
			workload, err := reg.Get(kind, w.namespace, w.name)
			if err != nil {
				return err
			}
			return w.editScale(scale, workload, edit)
		}, w.options)
	}
	if err != nil {
		return err
	}
	return w.send(http.StatusOK, w.server.present(w.call, result, w.format), w.format)
}

func (w *write) changeCustomScale(edit change) (*autoscalingv1.Scale, error) {
	updated, err := w.server.registry.Update(w.resource.stored, w.namespace, w.name, func(old object) (object, error) {
		scale, err := w.server.scaleOf(w.resource, old)
		if err == nil {
			err = w.editScale(scale, old, edit)
		}
		if err != nil {
			return nil, err
		}
		faults := apivalidation.ValidateNonnegativeField(int64(scale.Spec.Replicas), field.NewPath("spec", "replicas"))
		if len(faults) > 0 {
			return nil, apierrors.NewInvalid(scaleKind.GroupKind(), w.name, faults)
		}
		next := old.(*unstructured.Unstructured).DeepCopy()
		next.SetUID(scale.UID)
		next.SetResourceVersion(scale.ResourceVersion)
		next.SetManagedFields(scale.ManagedFields)
		if err := unstructured.SetNestedField(next.Object,
			int64(scale.Spec.Replicas), w.resource.replicasPath()...); err != nil {
			return nil, orBadRequest(err)
		}
		return next, w.admitCustom(next, old)
	}, w.options)
	if err != nil {
		return nil, err
	}
	return w.server.scaleOf(w.resource, updated)
}

// editScale changes scale in place, and leaves in it the managedFields that
// the workload should have: whoever scales comes to own the replica count.
func (w *write) editScale(scale *autoscalingv1.Scale, workload object, edit change) (err error) {
	paths := managedfields.ResourcePathMappings{}
	for _, version := range w.resource.versions {
		var path fieldpath.Path
		for _, name := range version.replicasPath() {
			path = append(path, fieldpath.PathElement{FieldName: &name})
		}
		paths[version.GroupVersion().String()] = path
	}
	owners := managedfields.NewScaleHandler(workload.GetManagedFields(), w.resource.GroupVersion(), paths)
	if scale.ManagedFields, err = owners.ToSubresource(); err != nil {
		return err
	}
	next, err := edit(scale)
	if err == nil {
		err = w.place(next)
	}
	if err != nil {
		return err
	}
	if !w.applying {
		next = w.owners.UpdateNoErrors(scale, next, w.manager).(object)
	}
	*scale = *next.(*autoscalingv1.Scale)
	scale.ManagedFields, err = owners.ToParent(scale.ManagedFields)
	return err
}
