package validate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const onlyOneSource = "may not have more than one field specified at a time"

var (
	envFields = []string{
		"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
	}
	volumeFields = []string{
		"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid",
	}
	resourceFields = []string{
		"limits.cpu", "limits.ephemeral-storage", "limits.memory",
		"requests.cpu", "requests.ephemeral-storage", "requests.memory",
	}
)

func (c *checker) env(listAt *field.Path, variables []corev1.EnvVar) {
	for i, variable := range variables {
		c.mustMatch(listAt.Index(i).Child("name"), variable.Name, validation.IsRelaxedEnvVarName)
		from := variable.ValueFrom
		if from == nil {
			continue
		}
		at := listAt.Index(i).Child("valueFrom")
		if from.FieldRef != nil {
			c.fieldRef(at.Child("fieldRef"), from.FieldRef, envFields)
		}
		if from.ResourceFieldRef != nil {
			c.resourceRef(at.Child("resourceFieldRef"), from.ResourceFieldRef)
		}
		if ref := from.ConfigMapKeyRef; ref != nil {
			c.keyRef(at.Child("configMapKeyRef"), ref.Name, ref.Key)
		}
		if ref := from.SecretKeyRef; ref != nil {
			c.keyRef(at.Child("secretKeyRef"), ref.Name, ref.Key)
		}
		switch sources := countTrue(from.FieldRef != nil, from.ResourceFieldRef != nil,
			from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil); {
		case sources == 0:
			c.invalid(at, "",
				"must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`")
		case variable.Value != "":
			c.invalid(at, "", "may not be specified when `value` is not empty")
		case sources > 1:
			c.invalid(at, "", onlyOneSource)
		}
	}
}

func (c *checker) keyRef(at *field.Path, name, key string) {
	c.match(at.Child("name"), name, dnsSubdomain)
	c.mustMatch(at.Child("key"), key, validation.IsConfigMapKey)
}

func (c *checker) envFrom(listAt *field.Path, sources []corev1.EnvFromSource) {
	sourceName := func(name string) []string { return apivalidation.NameIsDNSSubdomain(name, true) }
	for i, source := range sources {
		at := listAt.Index(i)
		c.matchIfSet(at.Child("prefix"), source.Prefix, validation.IsRelaxedEnvVarName)
		if source.ConfigMapRef != nil {
			c.mustMatch(at.Child("configMapRef", "name"), source.ConfigMapRef.Name, sourceName)
		}
		if source.SecretRef != nil {
			c.mustMatch(at.Child("secretRef", "name"), source.SecretRef.Name, sourceName)
		}
		switch countTrue(source.ConfigMapRef != nil, source.SecretRef != nil) {
		case 0:
			c.invalid(listAt, "", "must specify one of: `configMapRef` or `secretRef`")
		case 2:
			c.invalid(listAt, "", onlyOneSource)
		}
	}
}

func (c *checker) fieldRef(at *field.Path, ref *corev1.ObjectFieldSelector, allowed []string) {
	pathAt := at.Child("fieldPath")
	if !c.present(pathAt, ref.FieldPath) {
		return
	}
	unconvertible := func(why string) { c.invalid(pathAt, ref.FieldPath, "error converting fieldPath: "+why) }
	parent, key, subscripted := strings.Cut(ref.FieldPath, "['")
	key, closed := strings.CutSuffix(key, "']")
	switch {
	case ref.APIVersion != "v1":
		unconvertible("unsupported pod version: " + ref.APIVersion)
	case subscripted && closed && parent == "metadata.annotations":
		c.invalid(at, key, labelKey(strings.ToLower(key))...)
	case subscripted && closed && parent == "metadata.labels":
		c.match(at, key, labelKey)
	case subscripted && closed:
		unconvertible("field label does not support subscript: " + ref.FieldPath)
	case !slices.Contains(slices.Concat(envFields, volumeFields,
		[]string{"spec.restartPolicy", "spec.schedulerName", "status.phase"}), ref.FieldPath):
		unconvertible("field label not supported: " + ref.FieldPath)
	default:
		oneOf(c, pathAt, ref.FieldPath, allowed...)
	}
}

func (c *checker) resourceRef(at *field.Path, ref *corev1.ResourceFieldSelector) {
	_, name, _ := strings.Cut(ref.Resource, ".")
	if !isHugePages(corev1.ResourceName(name)) {
		mustBeOneOf(c, at.Child("resource"), ref.Resource, resourceFields...)
	}
	if ref.Divisor.Cmp(resource.Quantity{}) == 0 {
		return
	}
	byteUnits := []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
	switch divisor := ref.Divisor.String(); {
	case name == "cpu" && divisor != "1m" && divisor != "1":
		c.invalid(at.Child("divisor"), ref.Resource,
			"only divisor's values 1m and 1 are supported with the cpu resource")
	case name != "cpu" && slices.Contains(resourceFields, ref.Resource) && !slices.Contains(byteUnits, divisor):
		c.invalid(at.Child("divisor"), ref.Resource,
			"only divisor's values "+strings.Join(byteUnits, ", ")+" are supported with the "+name+" resource")
	}
}
