package registry

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// Get returns an object of any kind, or a NotFound error.
func (r *Registry) Get(kind *kube.Kind, namespace, name string) (Object, error) {
	object, ok := r.store.Get(keyOf(kind, namespace, name))
	if !ok {
		return nil, apierrors.NewNotFound(kind.Resource(), name)
	}
	return inVersion(kind, object), nil
}

// Page is one answer to List.
type Page struct {
	metav1.ListMeta
	Items []Object
}

// continuation is what a continue token holds: the revision of the first page, and the last object sent.
type continuation struct {
	Revision  uint64 `json:"rv"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// List honours the options' selectors, resourceVersion, limit and continue.
// The pages of one listing all show the same revision.
func (r *Registry) List(kind *kube.Kind, namespace string, options metav1.ListOptions) (Page, error) {
	matches, err := newFilter(kind, namespace, options)
	if err != nil {
		return Page{}, err
	}
	after, err := r.listStart(options)
	if err != nil {
		return Page{}, err
	}
	objects, revision, err := r.store.Snapshot(resourceOf(kind), namespace, after.Revision)
	if err != nil {
		return Page{}, r.revisionError(err, after.Revision)
	}
	objects = slices.DeleteFunc(objects, func(object store.Object) bool {
		order := cmp.Or(cmp.Compare(object.GetNamespace(), after.Namespace), cmp.Compare(object.GetName(), after.Name))
		return order <= 0 || !matches(object)
	})

	page := Page{ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatUint(revision, 10)}}
	if options.Limit > 0 && int64(len(objects)) > options.Limit {
		last := objects[options.Limit-1]
		token, err := json.Marshal(continuation{revision, last.GetNamespace(), last.GetName()})
		if err != nil {
			return Page{}, err
		}
		page.Continue = base64.RawURLEncoding.EncodeToString(token)
		page.RemainingItemCount = new(int64(len(objects)) - options.Limit)
		objects = objects[:options.Limit]
	}
	page.Items = make([]Object, len(objects))
	for i, object := range objects {
		page.Items[i] = inVersion(kind, object)
	}
	return page, nil
}

func (r *Registry) listStart(options metav1.ListOptions) (continuation, error) {
	var start continuation
	if options.Continue != "" {
		token, err := base64.RawURLEncoding.DecodeString(options.Continue)
		if err != nil || json.Unmarshal(token, &start) != nil || start.Revision == 0 {
			return start, apierrors.NewBadRequest("continue key is not valid")
		}
		return start, nil
	}
	revision, err := r.reachedRevision(options.ResourceVersion)
	if options.ResourceVersionMatch == metav1.ResourceVersionMatchExact {
		start.Revision = revision
	}
	return start, err
}

// reachedRevision parses a resourceVersion and refuses one that is still to come.
func (r *Registry) reachedRevision(resourceVersion string) (uint64, error) {
	if resourceVersion == "" {
		return 0, nil
	}
	revision, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version %q", resourceVersion))
	}
	if revision > r.store.Revision() {
		return 0, r.revisionError(store.ErrFuture, revision)
	}
	return revision, nil
}

func (r *Registry) revisionError(err error, revision uint64) error {
	if errors.Is(err, store.ErrExpired) {
		return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)",
			revision, r.store.Revision()))
	}
	tooLarge := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d",
		revision, r.store.Revision()), 1)
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{
		{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"},
	}
	return tooLarge
}

// PodsOn returns the pods bound to a node, or the unbound ones for "".
func (r *Registry) PodsOn(node string) []*corev1.Pod { return r.Pods.lookup(nodeTerm(node)) }

// Entry is an object with its kind.
type Entry struct {
	Kind   *kube.Kind
	Object Object
}

// ByUID finds an object of any kind.
func (r *Registry) ByUID(uid types.UID) (Entry, bool) {
	if entries := r.entries(uidTerm(uid)); len(entries) > 0 {
		return entries[0], true
	}
	return Entry{}, false
}

// Dependents returns the objects, of any kind, that have an owner reference to uid.
func (r *Registry) Dependents(uid types.UID) []Entry { return r.entries(ownerTerm(uid)) }

func (r *Registry) entries(term string) []Entry {
	var entries []Entry
	for _, entry := range r.store.Lookup(term) {
		if kind := r.storedKind(entry.Key.Resource); kind != nil {
			entries = append(entries, Entry{kind, entry.Object})
		}
	}
	return entries
}

// OnAnyChange is Objects.OnChange for every kind at once.
func (r *Registry) OnAnyChange(handle func(kind *kube.Kind, old, new Object)) (cancel func()) {
	return r.store.Subscribe("", func(change store.Change) {
		if kind := r.storedKind(change.Key.Resource); kind != nil {
			handle(kind, change.Old, change.New)
		}
	})
}
