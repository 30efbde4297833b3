package api

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

func (s *Server) get(c *call) error {
	f, err := c.negotiate()
	if err != nil {
		return err
	}
	found, err := s.registry.Get(c.resource.stored, c.namespace, c.name)
	if err == nil && c.endpoint.body == scaleKind {
		found, err = s.scaleOf(c.resource, found)
	}
	if err != nil {
		return err
	}
	return c.send(http.StatusOK, s.present(c, found, f), f)
}

func (s *Server) list(c *call) error {
	f, err := c.negotiate()
	if err != nil {
		return err
	}
	page, err := s.selected(c)
	if err != nil {
		return err
	}
	return s.sendList(c, page, f)
}

func (s *Server) selected(c *call) (registry.Page, error) {
	options, err := c.listOptions()
	if err != nil {
		return registry.Page{}, err
	}
	return s.registry.List(c.resource.stored, c.namespace, options)
}

func (c *call) listOptions() (metav1.ListOptions, error) {
	var options metav1.ListOptions
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&c.query, &options, nil); err != nil {
		return options, apierrors.NewBadRequest(err.Error())
	}
	options.Watch = c.action.Verb == "watch"
	var parsed internalversion.ListOptions
	if err := internalversion.Convert_v1_ListOptions_To_internalversion_ListOptions(&options,
		&parsed, nil); err != nil {
		return options, apierrors.NewBadRequest(err.Error())
	}
	if err := invalidOptions("ListOptions", listvalidation.ValidateListOptions(&parsed, true)); err != nil {
		return options, err
	}
	if c.name != "" { // only the old form of watch has a name in its path
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", c.name).String()
	} else if view := c.resource.view; view != nil && view.storedField != nil {
		renamed, err := parsed.FieldSelector.Transform(func(name, value string) (string, string, error) {
			return view.storedField(name), value, nil
		})
		if err != nil {
			return options, err
		}
		options.FieldSelector = renamed.String()
	}
	return options, nil
}

func invalidOptions(kind string, faults field.ErrorList) error {
	if len(faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", faults)
}

// present puts a stored object into the version and the shape that the client asked for.
func (s *Server) present(c *call, stored object, f format) runtime.Object {
	switch f.as {
	case asTable:
		version := metav1.ListMeta{ResourceVersion: stored.GetResourceVersion()}
		return s.table(c, registry.Page{ListMeta: version, Items: []object{stored}}, f)
	case asMetadata, asMetadataList:
		return metadataOf(stored, f)
	}
	return c.resource.fromStored(stored)
}

// table gives the columns of `kubectl get` (API-5).
func (s *Server) table(c *call, page registry.Page, f format) *metav1.Table {
	table := s.registry.Table(c.resource.stored, page.Items)
	table.TypeMeta, table.ListMeta = metav1.TypeMeta{APIVersion: f.asVersion, Kind: asTable}, page.ListMeta
	if table.Rows == nil {
		table.Rows = []metav1.TableRow{}
	}
	for i, item := range page.Items {
		switch metav1.IncludeObjectPolicy(c.query.Get("includeObject")) {
		case metav1.IncludeNone:
		case metav1.IncludeObject:
			table.Rows[i].Object.Object = c.resource.fromStored(item)
		default:
			table.Rows[i].Object.Object = metadataOf(item, f)
		}
	}
	return table
}

func metadataOf(o object, f format) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: f.asVersion, Kind: asMetadata},
		ObjectMeta: meta.AsPartialObjectMetadata(o).ObjectMeta,
	}
}
