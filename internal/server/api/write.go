package api

import (
	"net/http"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/api/custom"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// createdByUpdate are the resources that a PUT creates if they are absent.
var createdByUpdate = sets.New("endpoints", "events", "limitranges", "services", "leases.coordination.k8s.io",
	"roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io",
	"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io")

// write is a create, an update or a patch under way.
type write struct {
	*call
	format  format
	options registry.WriteOptions
	owners  *managedfields.FieldManager
	manager string
	// applying is set for server-side apply, whose result already says who owns what.
	applying bool
}

// change makes the object that the client wants out of the current one, which
// it must not alter. Both are of the kind that the endpoint serves.
type change func(current object) (object, error)

func (s *Server) beginWrite(c *call) (w *write, err error) {
	w = &write{call: c, manager: c.query.Get("fieldManager")}
	w.options.FromClient = true
	if w.options.DryRun, err = c.dryRun(); err != nil {
		return nil, err
	}
	if c.endpoint.body != scaleKind {
		w.options.Subresource = registry.Subresource(c.action.Subresource)
	}
	if w.manager == "" {
		w.manager = managerFromAgent(c.request.UserAgent())
	}
	if w.format, err = c.negotiate(); err != nil {
		return nil, err
	}
	w.owners, err = c.endpoint.owners()
	return w, err
}

// dryRun checks the options that all writes share.
func (c *call) dryRun() (bool, error) {
	options := metav1.CreateOptions{
		DryRun:          c.query["dryRun"],
		FieldManager:    c.query.Get("fieldManager"),
		FieldValidation: c.query.Get("fieldValidation"),
	}
	name := strings.ToUpper(c.action.Verb[:1]) + c.action.Verb[1:] + "Options"
	return len(options.DryRun) > 0, invalidOptions(name, metavalidation.ValidateCreateOptions(&options))
}

func managerFromAgent(agent string) string {
	program, _, _ := strings.Cut(agent, "/")
	program = strings.ToValidUTF8(program[:min(len(program), metavalidation.FieldManagerMaxLength)], "")
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, program)
}

func (s *Server) create(c *call) error {
	w, err := s.beginWrite(c)
	if err != nil {
		return err
	}
	sent, err := c.readObject()
	if err != nil {
		return err
	}
	return w.create(sent)
}

func (s *Server) update(c *call) error {
	w, err := s.beginWrite(c)
	if err != nil {
		return err
	}
	sent, err := c.readObject()
	if err != nil {
		return err
	}
	if _, isCustom := sent.(*unstructured.Unstructured); isCustom && sent.GetResourceVersion() == "" {
		fault := field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update")
		return apierrors.NewInvalid(c.resource.GroupKind(), c.name, field.ErrorList{fault})
	}
	replace := func(object) (object, error) { return sent.DeepCopyObject().(object), nil }
	if createdByUpdate.Has(c.resource.stored.Resource().String()) && sent.GetUID() == "" {
		return w.changeOrCreate(replace)
	}
	return w.change(replace)
}

func (w *write) create(sent object) error {
	stored, warnings, err := w.admit(sent, nil)
	if err != nil {
		return err
	}
	if stored, err = w.server.registry.Create(w.resource.stored, stored, w.options); err != nil {
		return err
	}
	w.warnAbout(stored, warnings)
	return w.send(http.StatusCreated, w.server.present(w.call, stored, w.format), w.format)
}

func (w *write) change(edit change) error {
	if w.endpoint.body == scaleKind {
		return w.changeScale(edit)
	}
	var warnings []string
	var before object
	stored, err := w.server.registry.Update(w.resource.stored, w.namespace, w.name, func(old object) (object, error) {
		next, err := edit(w.resource.fromStored(old))
		if err != nil {
			return nil, err
		}
		before = old
		next, warnings, err = w.admit(next, old)
		return next, err
	}, w.options)
	if err != nil {
		return err
	}
	w.warnAboutChange(before, stored, warnings)
	return w.send(http.StatusOK, w.server.present(w.call, stored, w.format), w.format)
}

// changeOrCreate changes the object or, if it is absent, creates what edit makes of an empty one.
func (w *write) changeOrCreate(edit change) error {
	for {
		found := false
		err := w.change(func(current object) (object, error) {
			found = true
			return edit(current)
		})
		if found || !apierrors.IsNotFound(err) || w.action.Subresource != "" {
			return err
		}
		creation := w.action
		creation.Verb = "create"
		if !w.resource.Namespaced {
			creation.Namespace = "" // a binding inside a namespace cannot allow its creation
		}
		if err := w.server.rbac.Authorize(w.user, creation); err != nil {
			return err
		}
		fresh, editErr := edit(w.resource.New())
		if editErr != nil {
			return editErr
		}
		if fresh.GetUID() != "" {
			return err // the client means an object that has gone
		}
		fresh.SetResourceVersion("")
		if err := w.create(fresh); !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
}

// admit turns what the client wants into the object for the registry, with its
// owners recorded. old is the stored object, or nil. The warnings are found
// first, because defaulting drops some of the fields that they are about.
func (w *write) admit(next, old object) (stored object, warnings []string, err error) {
	if err := w.place(next); err != nil {
		return nil, nil, err
	}
	if w.action.Subresource == "" {
		warnings = support.Warnings(w.resource.toStored(next))
	}
	if loose, isCustom := next.(*unstructured.Unstructured); isCustom {
		if err := w.admitCustom(loose, old); err != nil {
			return nil, nil, err
		}
	}
	if !w.applying {
		defaults.Apply(next) // or else leaving a default out would count as removing it
		current := w.resource.New()
		if old != nil {
			current = w.resource.fromStored(old)
		}
		next = w.owners.UpdateNoErrors(current, next, w.manager).(object)
	}
	stored = w.resource.toStored(next)
	return stored, warnings, w.server.rbac.CheckEscalation(w.user, stored, old)
}

func (w *write) admitCustom(next *unstructured.Unstructured, old object) error {
	schema := w.resource.schema().Schema
	if err := custom.Default(next, schema); err != nil {
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	// Only the part that will be stored is checked.
	checked := next
	switch {
	case w.action.Subresource == "status":
		checked = custom.WithStatusOf(old.(*unstructured.Unstructured), next)
	case w.resource.HasStatus && old == nil:
		checked = custom.WithStatusOf(next, &unstructured.Unstructured{})
	case w.resource.HasStatus:
		checked = custom.WithStatusOf(next, old.(*unstructured.Unstructured))
	}
	before, _ := old.(*unstructured.Unstructured)
	if faults := custom.Validate(checked, before, schema); len(faults) > 0 {
		return apierrors.NewInvalid(w.resource.GroupKind(),
			next.GetName(), faults[:min(len(faults), registry.MaxFaults)])
	}
	return nil
}
