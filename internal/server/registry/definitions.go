package registry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

type definition = apiextensionsv1.CustomResourceDefinition

// followDefinitions keeps the kind table current, so that a custom kind is
// served by the time its definition's creation returns.
func (r *Registry) followDefinitions() {
	r.rebuildKinds()
	replayed := false
	r.CustomResourceDefinitions.OnChange(func(_, _ *definition) {
		if replayed {
			r.rebuildKinds()
		}
	})
	replayed = true
}

func (r *Registry) rebuildKinds() {
	table := &kindTable{byVersion: map[schema.GroupVersionResource]*kube.Kind{}, byResource: map[string]*kube.Kind{}}
	for _, kind := range kube.Kinds() {
		table.add(kind, true, true)
	}
	for _, crd := range r.CustomResourceDefinitions.List("") {
		if restatesBuiltIn(crd) {
			continue
		}
		for _, version := range crd.Spec.Versions {
			table.add(customKind(crd, version), version.Served, version.Storage)
		}
	}
	r.kinds.Store(table)
}

func customKind(crd *definition, version apiextensionsv1.CustomResourceDefinitionVersion) *kube.Kind {
	names := crd.Spec.Names
	gvk := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: names.Kind}
	return &kube.Kind{
		GroupVersionKind: gvk,
		Plural:           names.Plural,
		Singular:         cmp.Or(names.Singular, strings.ToLower(names.Kind)),
		ShortNames:       names.ShortNames,
		Categories:       names.Categories,
		Namespaced:       crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		HasStatus:        version.Subresources != nil && version.Subresources.Status != nil,
		New: func() Object {
			object := &unstructured.Unstructured{}
			object.SetGroupVersionKind(gvk)
			return object
		},
	}
}

// definedVersion returns the part of a definition that describes a custom kind, or nil.
func (r *Registry) definedVersion(kind *kube.Kind) *apiextensionsv1.CustomResourceDefinitionVersion {
	if crd, ok := r.CustomResourceDefinitions.Get("", resourceOf(kind)); ok && !restatesBuiltIn(crd) {
		for i, version := range crd.Spec.Versions {
			if version.Name == kind.Version {
				return &crd.Spec.Versions[i]
			}
		}
	}
	return nil
}

// inVersion shows a custom resource in the version asked for. Versions differ only in name.
func inVersion(kind *kube.Kind, object Object) Object {
	custom, ok := object.(*unstructured.Unstructured)
	if !ok || custom.GroupVersionKind() == kind.GroupVersionKind {
		return object
	}
	custom = &unstructured.Unstructured{Object: maps.Clone(custom.Object)}
	custom.SetGroupVersionKind(kind.GroupVersionKind)
	return custom
}

// establish accepts a definition at once, unless its names are taken.
func (r *Registry) establish(crd *definition) error {
	for _, kind := range r.Kinds() {
		taken := kind.Group == crd.Spec.Group && kind.Kind == crd.Spec.Names.Kind
		if resourceOf(kind) == crd.Name { // an earlier version of this definition, or a built-in kind
			taken = builtInByResource[crd.Name] != nil && !restatesBuiltIn(crd)
		}
		if taken {
			return apierrors.NewConflict(r.CustomResourceDefinitions.Kind().Resource(), crd.Name,
				fmt.Errorf("its names are in use by %s", resourceOf(kind)))
		}
	}
	crd.Status.AcceptedNames = crd.Spec.Names
	for _, version := range crd.Spec.Versions {
		if version.Storage && !slices.Contains(crd.Status.StoredVersions, version.Name) {
			crd.Status.StoredVersions = append(crd.Status.StoredVersions, version.Name)
		}
	}
	if len(crd.Status.Conditions) == 0 {
		apihelpers.SetCRDCondition(crd, apiextensionsv1.CustomResourceDefinitionCondition{
			Type: apiextensionsv1.NamesAccepted, Status: apiextensionsv1.ConditionTrue,
			Reason: "NoConflicts", Message: "no conflicts found",
		})
		apihelpers.SetCRDCondition(crd, apiextensionsv1.CustomResourceDefinitionCondition{
			Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue,
			Reason: "InitialNamesAccepted", Message: "the initial names have been accepted",
		})
	}
	return nil
}

// requireDefinition refuses a custom resource whose definition was deleted during the request.
func (r *Registry) requireDefinition(tx *store.Tx, kind *kube.Kind) error {
	if _, ok := r.CustomResourceDefinitions.getFrom(tx, "", resourceOf(kind)); !ok {
		return apierrors.NewForbidden(kind.Resource(), "", errors.New("its CustomResourceDefinition was deleted"))
	}
	return nil
}

// removeInstances deletes a definition's objects in the write that deletes it.
func removeInstances(tx *store.Tx, crd *definition) {
	if restatesBuiltIn(crd) {
		return
	}
	for _, object := range tx.List(crd.Name, "") {
		tx.Delete(store.Key{Resource: crd.Name, Namespace: object.GetNamespace(), Name: object.GetName()},
			clone(object))
	}
}
