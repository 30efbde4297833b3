package manifest

import (
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate checks a defaulted object as Kubernetes 1.34 does, and returns
// every fault (VALID-1). old is the stored object, or nil on create.
func Validate(obj, old Object) field.ErrorList {
	path := field.NewPath("metadata")
	errs := apivalidation.ValidateObjectMetaAccessor(obj, obj.GetNamespace() != "", func(name string, _ bool) []string { return content.IsPathSegmentName(name) }, path)
	if old != nil {
		errs = append(errs, ValidateStatus(obj, old)...)
	}
	return errs
}

// ValidateStatus checks a write to the status subresource.
func ValidateStatus(obj, old Object) field.ErrorList {
	return apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, field.NewPath("metadata"))
}
