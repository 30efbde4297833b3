package validate

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// checker collects an object's faults.
// Paths and messages are Kubernetes' own, oddities included, since clients see them.
type checker struct{ errs field.ErrorList }

// maxFaults bounds the memory that the faults of one object take.
const maxFaults = 1000

func (c *checker) add(errs ...*field.Error) {
	c.errs = append(c.errs, errs[:min(len(errs), maxFaults-len(c.errs))]...)
}

func (c *checker) required(at *field.Path, detail string)  { c.add(field.Required(at, detail)) }
func (c *checker) forbidden(at *field.Path, detail string) { c.add(field.Forbidden(at, detail)) }

// invalid records one fault for each reason, so none if there is none.
func (c *checker) invalid(at *field.Path, value any, reasons ...string) {
	for _, reason := range reasons {
		c.add(field.Invalid(at, value, reason))
	}
}

func outside[T int32 | int64](value, low, high T) bool { return value < low || value > high }

// present requires a value and reports whether there is one.
func (c *checker) present(at *field.Path, value string) bool {
	if value == "" {
		c.required(at, "")
	}
	return value != ""
}

// format is a check of a string that returns what is wrong with it.
type format func(string) []string

var (
	dnsLabel     format = validation.IsDNS1123Label
	dnsSubdomain format = validation.IsDNS1123Subdomain
	labelKey     format = content.IsLabelKey
	pathSegment  format = content.IsPathSegmentName
)

func (c *checker) match(at *field.Path, value string, check format) {
	c.invalid(at, value, check(value)...)
}

func (c *checker) matchIfSet(at *field.Path, value string, check format) {
	if value != "" {
		c.match(at, value, check)
	}
}

func (c *checker) mustMatch(at *field.Path, value string, check format) {
	if c.present(at, value) {
		c.match(at, value, check)
	}
}

func (c *checker) immutable(at *field.Path, value, old any) {
	c.add(apivalidation.ValidateImmutableField(value, old, at)...)
}

func (c *checker) labels(at *field.Path, labels map[string]string) {
	c.add(metavalidation.ValidateLabels(labels, at)...)
}

func (c *checker) selector(at *field.Path, selector *metav1.LabelSelector) {
	c.add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at)...)
}

func (c *checker) ip(at *field.Path, address string) {
	c.add(validation.IsValidIPForLegacyField(at, address, false, nil)...)
}

func (c *checker) port(at *field.Path, number int32) {
	c.invalid(at, number, validation.IsValidPortNum(int(number))...)
}

// portOrName follows VALID-4.
func (c *checker) portOrName(at *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.String {
		c.match(at, port.StrVal, validation.IsValidPortName)
	} else {
		c.port(at, port.IntVal)
	}
}

// countOrPercent checks a number of pods.
func (c *checker) countOrPercent(at *field.Path, amount intstr.IntOrString) {
	if amount.Type == intstr.String {
		c.invalid(at, amount, validation.IsValidPercent(amount.StrVal)...)
	} else {
		nonNegative(c, at, amount.IntVal)
	}
}

func (c *checker) atMostAll(at *field.Path, amount intstr.IntOrString) {
	if amount.Type == intstr.String && magnitude(amount) > 100 {
		c.invalid(at, amount, "must not be greater than 100%")
	}
}

// magnitude is the number in a count or a percentage, or 0 if it is malformed.
func magnitude(amount intstr.IntOrString) int {
	if amount.Type == intstr.String && len(validation.IsValidPercent(amount.StrVal)) == 0 {
		percent, _ := strconv.Atoi(strings.TrimSuffix(amount.StrVal, "%"))
		return percent
	}
	return amount.IntValue()
}

const mustNotBeNegative = "must be greater than or equal to 0"

func nonNegative[T int32 | int64](c *checker, at *field.Path, value T) {
	if value < 0 {
		c.invalid(at, int64(value), mustNotBeNegative)
	}
}

func nonNegativeIfSet[T int32 | int64](c *checker, at *field.Path, value *T) {
	if value != nil {
		nonNegative(c, at, *value)
	}
}

func oneOf[T ~string](c *checker, at *field.Path, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		c.add(field.NotSupported(at, value, allowed))
	}
}

func oneOfIfSet[T ~string](c *checker, at *field.Path, value *T, allowed ...T) {
	if value != nil {
		oneOf(c, at, *value, allowed...)
	}
}

func mustBeOneOf[T ~string](c *checker, at *field.Path, value T, allowed ...T) {
	if c.present(at, string(value)) {
		oneOf(c, at, value, allowed...)
	}
}

// unique records value in seen, and a fault if it was there.
func unique[T comparable](c *checker, at *field.Path, seen map[T]bool, value T) {
	if seen[value] {
		c.add(field.Duplicate(at, value))
	}
	seen[value] = true
}

// choice is one of several fields that exclude each other.
type choice struct {
	name string
	set  bool
}

// chosen returns the first choice that is set, or "", and forbids the rest.
func (c *checker) chosen(at *field.Path, detail string, choices ...choice) string {
	first := ""
	for _, option := range choices {
		if option.set && first == "" {
			first = option.name
		} else if option.set {
			c.forbidden(at.Child(option.name), detail)
		}
	}
	return first
}

func countTrue(conditions ...bool) int {
	n := 0
	for _, condition := range conditions {
		if condition {
			n++
		}
	}
	return n
}
