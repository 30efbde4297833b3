package custom

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// Validate checks an object against the schema, CEL rules aside. A fault that
// old already has is let through, so that an object can still be changed and
// deleted after its schema has become stricter. old may be nil.
func Validate(object, old *unstructured.Unstructured, schema *Schema) field.ErrorList {
	if schema == nil {
		return nil
	}
	var converted spec.Schema
	encoded, err := json.Marshal(schema)
	if err == nil {
		err = json.Unmarshal(encoded, &converted)
	}
	if err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}
	faults := faultsOf(object, &converted)
	if old == nil || len(faults) == 0 {
		return faults
	}
	before := faultsOf(old, &converted)
	return slices.DeleteFunc(faults, func(fault *field.Error) bool {
		return slices.ContainsFunc(before, func(known *field.Error) bool { return known.Error() == fault.Error() })
	})
}

func faultsOf(object *unstructured.Unstructured, schema *spec.Schema) field.ErrorList {
	var faults field.ErrorList
	for _, err := range validate.NewSchemaValidator(schema, nil, "", strfmt.Default).Validate(object.Object).Errors {
		fault, located := errors.AsType[*openapierrors.Validation](err)
		if !located {
			faults = append(faults, field.Invalid(nil, field.OmitValueType{}, err.Error()))
			continue
		}
		path := field.NewPath(strings.TrimPrefix(fault.Name, "."))
		if fault.Code() == openapierrors.RequiredFailCode {
			faults = append(faults, field.Required(path, ""))
		} else {
			faults = append(faults, field.Invalid(path, fault.Value, fault.Error()))
		}
	}
	slices.SortFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return faults
}
