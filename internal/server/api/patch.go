package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/api/openapi"
)

// Without this limit, which the library keeps in a variable, a few "copy" operations fill the memory.
func init() { jsonpatch.AccumulatedCopySizeLimit = maxBodyBytes }

// patch takes the four kinds of patch (API-10).
func (s *Server) patch(c *call) error {
	w, err := s.beginWrite(c)
	if err != nil {
		return err
	}
	body, mediaType, err := c.readBody()
	if err != nil {
		return err
	}
	if accepted := openapi.PatchTypes(c.resource.schema()); !slices.Contains(accepted, mediaType) {
		return unsupportedMediaType(accepted...)
	}
	patchType := types.PatchType(mediaType)
	options := metav1.PatchOptions{FieldManager: c.query.Get("fieldManager")}
	if c.query.Has("force") {
		options.Force = new(isSet(c.query, "force"))
	}
	if err := invalidOptions("PatchOptions", metavalidation.ValidatePatchOptions(&options, patchType)); err != nil {
		return err
	}
	if patchType == types.ApplyYAMLPatchType {
		return w.apply(body)
	}
	return w.change(func(current object) (object, error) {
		original, err := json.Marshal(current)
		if err != nil {
			return nil, err
		}
		patched, err := patchJSON(patchType, original, body, current)
		if err != nil {
			return nil, err
		}
		next, err := c.decodeObject(patched, runtime.ContentTypeJSON)
		if err != nil {
			return nil, apierrors.NewInvalid(c.endpoint.body.GroupKind(), c.name, field.ErrorList{
				field.Invalid(field.NewPath("patch"), field.OmitValueType{}, err.Error()),
			})
		}
		return next, nil
	})
}

// patchJSON reads a strategic patch's merge keys from the type of like.
func patchJSON(patchType types.PatchType, original, patch []byte, like object) ([]byte, error) {
	switch patchType {
	case types.MergePatchType:
		patched, err := jsonpatch.MergePatch(original, patch)
		return patched, orBadRequest(err)
	case types.StrategicMergePatchType:
		patched, err := strategicpatch.StrategicMergePatch(original, patch, like)
		return patched, orBadRequest(err)
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	if len(operations) > maxPatchOperations {
		return nil,
			apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
				"The allowed maximum operations in a JSON patch is %d, got %d", maxPatchOperations, len(operations)))
	}
	patched, err := operations.Apply(original)
	if err != nil {
		return nil, statusError(http.StatusUnprocessableEntity,
			metav1.StatusReasonInvalid, "the JSON patch does not apply: "+err.Error())
	}
	return patched, nil
}

// apply is server-side apply (API-11).
func (w *write) apply(body []byte) error {
	w.applying = true
	applied := new(unstructured.Unstructured)
	repeated, err := decode(body, runtime.ContentTypeYAML, applied)
	if err == nil {
		err = w.judgeStray(repeated)
	}
	if err != nil {
		return apierrors.NewBadRequest("error decoding YAML: " + err.Error())
	}
	if kind := w.endpoint.body.GroupVersionKind; applied.GroupVersionKind() != kind {
		return apierrors.NewBadRequest(
			fmt.Sprintf("the body has kind %q in version %q, and the URL takes %q in version %q",
				applied.GetKind(), applied.GetAPIVersion(), kind.Kind, kind.GroupVersion()))
	}
	if err := checkAppliedQuantities(applied, w.endpoint.body); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if applied.GetName() == "" {
		applied.SetName(w.name)
	}
	return w.changeOrCreate(func(current object) (object, error) {
		merged, err := w.owners.Apply(current, applied.DeepCopy(), w.manager, isSet(w.query, "force"))
		if err != nil {
			return nil, orBadRequest(err)
		}
		// The result may share parts of the stored object, and defaulting is still to come.
		return merged.DeepCopyObject().(object), nil
	})
}

// checkAppliedQuantities looks at the decoded body, in which escapes hide nothing.
func checkAppliedQuantities(applied *unstructured.Unstructured, kind *kube.Kind) error {
	encoded, err := json.Marshal(applied.Object)
	if err != nil {
		return err
	}
	return kube.CheckQuantities(encoded, reflect.TypeOf(kind.New()))
}
