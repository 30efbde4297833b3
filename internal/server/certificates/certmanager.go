package certificates

import (
	"cmp"
	"errors"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// DefineCertManagerKinds lets a chart that holds cert-manager's objects be applied. It keeps definitions that exist.
func DefineCertManagerKinds(reg *registry.Registry) (err error) {
	for kind, scope := range map[string]apiextensionsv1.ResourceScope{
		"Certificate": apiextensionsv1.NamespaceScoped, "Issuer": apiextensionsv1.NamespaceScoped,
		"ClusterIssuer": apiextensionsv1.ClusterScoped,
	} {
		singular := strings.ToLower(kind)
		name := singular + "s." + acme.CertManagerGroup
		if _, exists := reg.CustomResourceDefinitions.Get("", name); exists {
			continue
		}
		anything := &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
		_, createErr := reg.CustomResourceDefinitions.Create(&apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: acme.CertManagerGroup, Scope: scope,
				Names: apiextensionsv1.CustomResourceDefinitionNames{
					Kind: kind, Singular: singular, Plural: singular + "s",
				},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: "v1", Served: true, Storage: true,
					Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: anything},
				}},
			},
		})
		err = errors.Join(err, createErr)
	}
	return err
}

// issuerRef is as a Certificate has it.
type issuerRef struct {
	group, kind, name string
}

// privateIssuerOf names an issuer, such as a company's own authority, that a request is meant for and that does not
// speak ACME. A public authority would publish the hosts' names.
func (c *controller) privateIssuerOf(r *request) string {
	var refs []issuerRef
	for _, owner := range r.owners {
		annotations := owner.GetAnnotations()
		refs = append(refs,
			issuerRef{kind: "ClusterIssuer", name: annotations[acme.ClusterIssuerAnnotation]},
			issuerRef{
				group: annotations[acme.IssuerGroupAnnotation], kind: annotations[acme.IssuerKindAnnotation],
				name: annotations[acme.IssuerAnnotation],
			})
	}
	for _, certificate := range c.certManagerObjects("Certificate", r.secret.Namespace) {
		field := func(path ...string) string {
			text, _, _ := unstructured.NestedString(certificate.Object, append([]string{"spec"}, path...)...)
			return text
		}
		if field("secretName") == r.secret.Name {
			refs = append(refs, issuerRef{
				group: field("issuerRef", "group"), kind: field("issuerRef", "kind"), name: field("issuerRef", "name"),
			})
		}
	}
	for _, ref := range refs {
		ref.group, ref.kind = cmp.Or(ref.group, acme.CertManagerGroup), cmp.Or(ref.kind, "Issuer")
		if ref.name != "" && c.isPrivate(ref, r.secret.Namespace) {
			return ref.kind + " " + ref.name
		}
	}
	return ""
}

// isPrivate is false for an issuer that does not exist, since charts seldom bring the one that they name.
func (c *controller) isPrivate(ref issuerRef, namespace string) bool {
	if ref.group != acme.CertManagerGroup {
		return true
	}
	for _, issuer := range c.certManagerObjects(ref.kind, namespace) {
		if issuer.GetName() == ref.name {
			_, speaksACME, _ := unstructured.NestedFieldNoCopy(issuer.Object, "spec", "acme")
			return !speaksACME
		}
	}
	return false
}

func (c *controller) certManagerObjects(kindName, namespace string) (objects []*unstructured.Unstructured) {
	kind := c.Registry.KindFor(schema.GroupKind{Group: acme.CertManagerGroup, Kind: kindName})
	if kind == nil {
		return nil
	}
	if !kind.Namespaced {
		namespace = ""
	}
	page, _ := c.Registry.List(kind, namespace, metav1.ListOptions{}) // only bad options fail
	for _, item := range page.Items {
		objects = append(objects, item.(*unstructured.Unstructured))
	}
	return objects
}
