package validate

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

// definition checks what serving a custom kind depends on. The schemas themselves are not examined.
func (c *checker) definition(definition, old *apiextensionsv1.CustomResourceDefinition) {
	spec := &definition.Spec
	if definition.Name != spec.Names.Plural+"."+spec.Group {
		c.invalid(metadataPath.Child("name"), definition.Name, `must be spec.names.plural+"."+spec.group`)
	}
	c.mustMatch(specPath.Child("group"), spec.Group, dnsSubdomain)
	if spec.Group != "" && !strings.Contains(spec.Group, ".") {
		c.invalid(specPath.Child("group"), spec.Group, "should be a domain with at least one dot")
	}
	if group := "." + spec.Group; strings.HasSuffix(group, ".k8s.io") || strings.HasSuffix(group, ".kubernetes.io") {
		if key := apiextensionsv1.KubeAPIApprovedAnnotation; definition.Annotations[key] == "" {
			c.required(metadataPath.Child("annotations").Key(key),
				`protected groups must have approval annotation "`+key+`", see https://github.com/kubernetes/enhancements/pull/1111`)
		}
	}
	mustBeOneOf(c, specPath.Child("scope"), spec.Scope, apiextensionsv1.ClusterScoped, apiextensionsv1.NamespaceScoped)
	c.definitionVersions(specPath.Child("versions"), spec.Versions)
	at, names := specPath.Child("names"), spec.Names
	c.mustMatch(at.Child("plural"), names.Plural, validation.IsDNS1035Label)
	c.mustMatch(at.Child("singular"), names.Singular, validation.IsDNS1035Label)
	c.mustMatch(at.Child("kind"), strings.ToLower(names.Kind), validation.IsDNS1035Label)
	c.mustMatch(at.Child("listKind"), strings.ToLower(names.ListKind), validation.IsDNS1035Label)
	for i, name := range names.ShortNames {
		c.match(at.Child("shortNames").Index(i), name, validation.IsDNS1035Label)
	}
	if old != nil {
		c.immutable(specPath.Child("scope"), spec.Scope, old.Spec.Scope)
		c.immutable(at.Child("kind"), names.Kind, old.Spec.Names.Kind)
	}
}

func (c *checker) definitionVersions(listAt *field.Path, versions []apiextensionsv1.CustomResourceDefinitionVersion) {
	names, stored := map[string]bool{}, 0
	for i, version := range versions {
		at := listAt.Index(i)
		c.match(at.Child("name"), version.Name, validation.IsDNS1035Label)
		names[version.Name] = true
		stored += countTrue(version.Storage)
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			c.required(at.Child("schema", "openAPIV3Schema"), "")
		}
		for j, column := range version.AdditionalPrinterColumns {
			at := at.Child("additionalPrinterColumns").Index(j)
			c.present(at.Child("name"), column.Name)
			mustBeOneOf(c, at.Child("type"), column.Type, "boolean", "date", "integer", "number", "string")
			if c.present(at.Child("JSONPath"), column.JSONPath) && column.JSONPath[0] != '.' {
				c.invalid(at.Child("JSONPath"), column.JSONPath, "must be a simple json path starting with .")
			}
		}
	}
	if len(names) != len(versions) {
		c.invalid(listAt, field.OmitValueType{}, "must contain unique version names")
	}
	if stored != 1 {
		c.invalid(listAt, field.OmitValueType{}, "must have exactly one version marked as storage version")
	}
}

func (c *checker) apiService(service *apiregistrationv1.APIService) {
	spec := &service.Spec
	if want := spec.Version + "." + spec.Group; service.Name != want {
		c.invalid(metadataPath.Child("name"), service.Name, "must be `spec.version+\".\"+spec.group`: \""+want+`"`)
	}
	c.matchIfSet(specPath.Child("group"), spec.Group, dnsSubdomain)
	c.match(specPath.Child("version"), spec.Version, validation.IsDNS1035Label)
	if spec.GroupPriorityMinimum <= 0 || spec.GroupPriorityMinimum > 20000 {
		c.invalid(specPath.Child("groupPriorityMinimum"), spec.GroupPriorityMinimum,
			"must be positive and less than 20000")
	}
	if spec.VersionPriority <= 0 || spec.VersionPriority > 1000 {
		c.invalid(specPath.Child("versionPriority"), spec.VersionPriority, "must be positive and less than 1000")
	}
	if spec.Service != nil {
		c.present(specPath.Child("service", "namespace"), spec.Service.Namespace)
		c.present(specPath.Child("service", "name"), spec.Service.Name)
	}
}

func (c *checker) validatingWebhooks(config *admissionv1.ValidatingWebhookConfiguration) {
	names := map[string]bool{}
	for i, hook := range config.Webhooks {
		c.webhook(field.NewPath("webhooks").Index(i), hook, names)
	}
}

func (c *checker) mutatingWebhooks(config *admissionv1.MutatingWebhookConfiguration) {
	names := map[string]bool{}
	for i, hook := range config.Webhooks {
		c.webhook(field.NewPath("webhooks").Index(i), admissionv1.ValidatingWebhook{
			Name:           hook.Name,
			ClientConfig:   hook.ClientConfig,
			FailurePolicy:  hook.FailurePolicy,
			SideEffects:    hook.SideEffects,
			TimeoutSeconds: hook.TimeoutSeconds, AdmissionReviewVersions: hook.AdmissionReviewVersions,
		}, names)
	}
}

func (c *checker) webhook(at *field.Path, hook admissionv1.ValidatingWebhook, names map[string]bool) {
	c.add(validation.IsFullyQualifiedName(at.Child("name"), hook.Name)...)
	unique(c, at.Child("name"), names, hook.Name)
	oneOfIfSet(c, at.Child("failurePolicy"), hook.FailurePolicy, admissionv1.Fail, admissionv1.Ignore)
	if hook.SideEffects == nil {
		c.required(at.Child("sideEffects"), "must specify one of None, NoneOnDryRun")
	}
	oneOfIfSet(c, at.Child("sideEffects"), hook.SideEffects,
		admissionv1.SideEffectClassNone, admissionv1.SideEffectClassNoneOnDryRun)
	if seconds := hook.TimeoutSeconds; seconds != nil && outside(*seconds, 1, 30) {
		c.invalid(at.Child("timeoutSeconds"), *seconds, "the timeout value must be between 1 and 30 seconds")
	}
	if (hook.ClientConfig.URL == nil) == (hook.ClientConfig.Service == nil) {
		c.required(at.Child("clientConfig"), "exactly one of url or service is required")
	}
	if len(hook.AdmissionReviewVersions) == 0 {
		c.required(at.Child("admissionReviewVersions"), "must specify one of v1, v1beta1")
	}
}
