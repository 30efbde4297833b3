package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/validate"
)

// Namespace is where the object goes when applied: "default" unless it names
// another, and "" for a built-in kind that has none.
func (d *Document) Namespace() string {
	if kind := kube.KindFor(d.Object.GetObjectKind().GroupVersionKind().GroupKind()); kind != nil && !kind.Namespaced {
		return ""
	}
	return cmp.Or(d.Object.GetNamespace(), corev1.NamespaceDefault)
}

// Defaulted returns a copy of Typed with its namespace and defaults filled in.
func (d *Document) Defaulted() kube.Object {
	obj := d.Typed().DeepCopyObject().(kube.Object)
	obj.SetNamespace(d.Namespace())
	defaults.Apply(obj)
	return obj
}

func (d *Document) problem(fieldPath, message string) Problem {
	return Problem{
		File:     d.File,
		Line:     d.LineOf(fieldPath),
		Document: d.Index,
		Object:   d.Name(),
		Field:    fieldPath,
		Message:  message,
	}
}

// Validate lists what the API server would refuse in the document.
func (d *Document) Validate() Problems {
	obj := d.Defaulted()
	if obj.GetName() == "" && obj.GetGenerateName() != "" {
		obj.SetName(fmt.Sprintf("%.58sxxxxx", obj.GetGenerateName()))
	}
	var problems Problems
	for _, fault := range validate.Object(obj, nil) {
		problems = append(problems, d.problem(fault.Field, explainFault(fault)))
	}
	return problems
}

// explainFault adds the way out where Kubernetes' message has none.
func explainFault(fault *field.Error) string {
	message := fault.ErrorBody()
	if fault.Detail != "" {
		return message
	}
	switch fault.Type {
	case field.ErrorTypeRequired:
		return message + "; add this field"
	case field.ErrorTypeDuplicate:
		return message + "; each entry needs one of its own"
	case field.ErrorTypeNotFound:
		return message + "; declare one of that name, or correct the name"
	}
	return message
}

// Validate reports, as Problems, everything that the API server would refuse in the set.
func (s *Set) Validate() error {
	var problems Problems
	for i := range s.Documents {
		problems = append(problems, s.Documents[i].Validate()...)
	}
	return problems.inFileOrder().orNil()
}

func (problems Problems) inFileOrder() Problems {
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return slices.Compact(problems)
}

// addValidation completes a refusal with the faults that Validate would find
// next, so that a user sees all at once. Faults that merely follow from a
// value that could not be read are left out.
func (r *reader) addValidation() {
	unread := slices.Clone(r.problems)
	for _, doc := range r.set.Documents {
		r.problems = append(r.problems, doc.Validate()...)
	}
	for _, doc := range r.damaged {
		for _, fault := range doc.Validate() {
			if !slices.ContainsFunc(unread, func(cause Problem) bool { return mayFollowFrom(fault, cause) }) {
				r.problems = append(r.problems, fault)
			}
		}
	}
	r.problems = r.problems.inFileOrder()
}

func mayFollowFrom(fault, cause Problem) bool {
	if fault.File != cause.File || fault.Document != cause.Document {
		return false
	}
	parent := cause.Field[:max(0, strings.LastIndexAny(cause.Field, ".["))]
	missing := strings.HasPrefix(fault.Message, field.ErrorTypeRequired.String()) ||
		strings.HasPrefix(fault.Message, field.ErrorTypeNotFound.String())
	return missing || fault.Field == parent || strings.HasPrefix(fault.Field, cause.Field) ||
		strings.Contains(fault.Message, "selector")
}
