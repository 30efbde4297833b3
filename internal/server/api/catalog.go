package api

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/api/openapi"
)

type object = kube.Object

// resource is a kind in one served version.
type resource struct {
	*kube.Kind
	// stored is the kind that the registry knows, and nil for one that is computed, such as a review.
	stored *kube.Kind
	// view converts from and to stored, if that is another Go type.
	view *view
	// defined is a custom resource's part of its definition.
	defined  *apiextensionsv1.CustomResourceDefinitionVersion
	listKind string
	// versions are all the resources that show the same objects, this one included.
	versions []*resource
	// endpoints holds the subresources by name, and the resource itself under "".
	endpoints map[string]*endpoint
}

// endpoint is a resource or one of its subresources.
type endpoint struct {
	// body is the kind that is read and written there.
	body  *kube.Kind
	verbs map[string]handler
	// owners keeps managedFields, where objects can be changed.
	owners func() (*managedfields.FieldManager, error)
}

// catalog is all that is served. It is replaced when a definition changes.
type catalog struct {
	made      time.Time
	kinds     []*kube.Kind
	resources []*resource
	byPath    map[schema.GroupVersionResource]*resource
	// documents holds a func() ([]byte, error) for each OpenAPI document that has been asked for.
	documents sync.Map
}

func (s *Server) catalog() *catalog {
	kinds := s.registry.Kinds()
	if current := s.current.Load(); current != nil && &current.kinds[0] == &kinds[0] {
		return current
	}
	c := &catalog{
		made:      time.Now(),
		kinds:     kinds,
		resources: slices.Concat(s.builtIn(), s.customResources(kinds[len(kube.Kinds()):])),
		byPath:    map[schema.GroupVersionResource]*resource{},
	}
	for _, r := range slices.Backward(c.resources) { // so that no definition can hide a built-in resource
		c.byPath[r.GroupVersion().WithResource(r.Plural)] = r
	}
	s.current.Store(c)
	return c
}

func builtInResources() []*resource {
	var resources []*resource
	for _, kind := range kube.Kinds() {
		versions := []*resource{{Kind: kind, stored: kind}}
		for _, view := range viewsOf(kind) {
			versions = append(versions, &resource{Kind: view.kind(kind), stored: kind, view: view})
		}
		resources = append(resources, completed(versions)...)
	}
	return slices.Concat(resources, reviewResources(), usageResources())
}

// customResources leaves out a definition that has none of the kinds, as one of a built-in kind does.
func (s *Server) customResources(kinds []*kube.Kind) []*resource {
	var resources []*resource
	for _, definition := range s.registry.CustomResourceDefinitions.List("") {
		var versions []*resource
		for i, version := range definition.Spec.Versions {
			at := slices.IndexFunc(kinds, func(kind *kube.Kind) bool {
				return kind.Plural == definition.Spec.Names.Plural &&
					kind.Group == definition.Spec.Group && kind.Version == version.Name
			})
			if at >= 0 {
				versions = append(versions, &resource{
					Kind:     kinds[at],
					stored:   kinds[at],
					defined:  &definition.Spec.Versions[i],
					listKind: definition.Spec.Names.ListKind,
				})
			}
		}
		resources = append(resources, completed(versions)...)
	}
	return resources
}

// completed gives each version of a stored kind its endpoints.
func completed(versions []*resource) []*resource {
	structure := sync.OnceValues(func() (managedfields.TypeConverter, error) {
		var kinds []openapi.Kind
		for _, r := range versions {
			kinds = append(kinds, r.schema())
		}
		converter, err := openapi.TypeConverter(kinds...)
		if err != nil && versions[0].defined != nil {
			// A schema that does not say how its lists merge must not make its objects unwritable.
			return managedfields.NewDeducedTypeConverter(), nil
		}
		return converter, err
	})
	for _, r := range versions {
		r.versions = versions
		whole := &endpoint{body: r.Kind, owners: r.owners("", structure), verbs: map[string]handler{
			"get": (*Server).get, "list": (*Server).list, "watch": longRunning((*Server).watch),
			"create": (*Server).create, "update": (*Server).update, "patch": (*Server).patch,
			"delete": (*Server).delete, "deletecollection": (*Server).deleteCollection,
		}}
		r.endpoints = map[string]*endpoint{"": whole}
		editable := map[string]handler{"get": (*Server).get, "update": (*Server).update, "patch": (*Server).patch}
		if r.HasStatus {
			r.endpoints["status"] = &endpoint{body: r.Kind, owners: r.owners("status", structure), verbs: editable}
		}
		if r.HasScale || r.customScale() != nil {
			r.endpoints["scale"] = &endpoint{body: scaleKind, owners: scaleOwners, verbs: editable}
		}
		switch r.Resource().String() {
		case "namespaces":
			delete(whole.verbs, "deletecollection")
			r.endpoints["finalize"] = &endpoint{
				body:   r.Kind,
				owners: r.owners("finalize", structure),
				verbs:  map[string]handler{"update": (*Server).update},
			}
		case "pods":
			addPodEndpoints(r.endpoints)
		case "services":
			r.endpoints["trace"] = traceEndpoint
		case "serviceaccounts":
			r.endpoints["token"] = &endpoint{body: tokenRequestKind, verbs: answering((*Server).issueToken)}
		}
	}
	return versions
}

// computed is a resource that is not stored.
func computed(kind *kube.Kind, verbs map[string]handler) *resource {
	return &resource{Kind: kind, endpoints: map[string]*endpoint{"": {body: kind, verbs: verbs}}}
}

// kindOf describes a Go type that the registry does not store.
func kindOf[T any, P interface {
	*T
	object
}](version schema.GroupVersion, plural string, namespaced bool) *kube.Kind {
	gvk := version.WithKind(reflect.TypeFor[T]().Name())
	return &kube.Kind{GroupVersionKind: gvk, Plural: plural, Namespaced: namespaced, New: func() object {
		empty := P(new(T))
		empty.GetObjectKind().SetGroupVersionKind(gvk)
		return empty
	}}
}

func (r *resource) schema() openapi.Kind {
	kind := openapi.Kind{GroupVersionKind: r.GroupVersionKind}
	switch {
	case r.defined == nil:
		kind.Type = reflect.TypeOf(r.New()).Elem()
	case r.defined.Schema != nil:
		kind.Schema = r.defined.Schema.OpenAPIV3Schema
	}
	return kind
}

func (r *resource) listType() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: r.GroupVersion().String(), Kind: cmp.Or(r.listKind, r.Kind.Kind+"List")}
}

// prefix is the path of the resource's group and version.
func (r *resource) prefix() string {
	if r.Group == "" {
		return "/api/" + r.Version
	}
	return "/apis/" + r.Group + "/" + r.Version
}

// resolve finds the resource and the endpoint that a call names, and the handler of its verb.
func (cat *catalog) resolve(c *call) (handler, error) {
	r := cat.byPath[schema.GroupVersionResource{Group: c.action.Group, Version: c.version, Resource: c.action.Resource}]
	if r == nil || c.overlong || r.endpoints[c.action.Subresource] == nil {
		return nil, errNoSuchPath
	}
	acrossNamespaces := r.Namespaced && c.namespace == ""
	strayNamespace, strayName := !r.Namespaced && c.namespace != "", acrossNamespaces && c.name != ""
	if strayNamespace || strayName {
		return nil, errNoSuchPath
	}
	c.resource, c.endpoint = r, r.endpoints[c.action.Subresource]
	verb := c.action.Verb
	needsNamespace := acrossNamespaces && verb != "list" && verb != "watch"
	needsName := c.name == "" && slices.Contains([]string{"update", "patch"}, verb)
	createsAtName := c.name != "" && verb == "create" && c.action.Subresource == ""
	if c.endpoint.verbs[verb] == nil || needsNamespace || needsName || createsAtName {
		return nil, errNoSuchVerb
	}
	if r.defined != nil && r.defined.Deprecated {
		c.warn(*cmp.Or(r.defined.DeprecationWarning, new(r.GroupVersion().String()+" "+r.Kind.Kind+" is deprecated")))
	}
	return c.endpoint.verbs[verb], nil
}
