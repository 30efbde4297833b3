// Package apply sends the objects of a user's files to a cluster, as
// `kubectl apply` would, through the Kubernetes API alone.
package apply

import (
	"context"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// Options say where progress goes. Any of them may be nil.
type Options struct {
	// Warn gets each warning: a skipped object, a field not honoured, a missing Secret.
	Warn func(message string)
	// Applied gets each object with "created", "configured" or "unchanged".
	Applied func(document *manifest.Document, outcome string)
	// Waiting says what a hook is waiting for.
	Waiting func(message string)
	// Explain is asked about a hook that fails, in place of pointing the user to its log.
	Explain Explainer
}

// Explainer says how a Job or a Pod is doing, as a clause that begins with a semicolon, or returns "".
type Explainer func(ctx context.Context, kind, namespace, name string) string

// Set applies the documents in order. It checks them all first, here and by
// dry run on the server, so that a faulty set changes nothing.
func Set(ctx context.Context, config *rest.Config, set *manifest.Set, options Options) error {
	if err := set.Validate(); err != nil {
		return err
	}
	options.fill()
	client, err := newClient(config)
	if err != nil {
		return err
	}
	for _, warning := range set.Warnings {
		options.Warn(warning)
	}
	targets, err := client.resolve(ctx, set, options.Warn)
	if err != nil {
		return err
	}
	if err := client.dryRun(ctx, set, targets); err != nil {
		return err
	}
	for _, reference := range set.MissingReferences() {
		if !client.has(ctx, reference) {
			options.Warn(reference.String())
		}
	}
	var spent []target
	for i, target := range targets {
		if err := client.applyInTurn(ctx, target, options); err != nil {
			return fmt.Errorf("%s: %w", target.Where(), err)
		}
		if target.Hook != nil && target.Hook.DeleteOnSuccess {
			spent = append(spent, target)
		}
		// As in Helm, a hook outlives the others of its phase, which may use it.
		if i == len(targets)-1 || !samePhase(target.Hook, targets[i+1].Hook) {
			if err := client.removeAll(ctx, spent); err != nil {
				return err
			}
			spent = nil
		}
	}
	return nil
}

func (o *Options) fill() {
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	if o.Waiting == nil {
		o.Waiting = func(string) {}
	}
	if o.Applied == nil {
		o.Applied = func(*manifest.Document, string) {}
	}
}

// dryRun reports what only the server can refuse, such as a port in use or a change to an immutable field.
func (c *client) dryRun(ctx context.Context, set *manifest.Set, targets []target) error {
	var problems manifest.Problems
	for _, target := range targets {
		if target.Hook != nil {
			continue
		}
		_, _, err := c.apply(ctx, target, true)
		if err == nil || mayPassInOrder(err, set, target) {
			continue
		}
		if apierrors.ReasonForError(err) == "" {
			return err
		}
		message := err.Error()
		if apierrors.IsNotFound(err) {
			message += "; add the Namespace to the files, or create it first"
		}
		problems = append(problems, manifest.Problem{
			File: target.File, Line: target.Line, Document: target.Index, Message: message,
		})
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// mayPassInOrder picks the refusals that may mean only that an earlier object of the set is not applied yet.
func mayPassInOrder(err error, set *manifest.Set, t target) bool {
	// Kubernetes marks a refusal by Pod Security only in its message.
	if apierrors.IsNotFound(err) || strings.Contains(err.Error(), "violates PodSecurity") {
		return provided(set, t)
	}
	return apierrors.IsForbidden(err)
}

// provided reports whether the set itself holds the target's namespace or definition.
func provided(set *manifest.Set, t target) bool {
	for _, document := range set.Documents {
		if document.Object.GetObjectKind().GroupVersionKind().Kind == "Namespace" &&
			document.Object.GetName() == t.namespace {
			return true
		}
	}
	return definitionIn(set, t.kind.GroupKind()) != nil
}

func definitionIn(set *manifest.Set, kind schema.GroupKind) *apiextensionsv1.CustomResourceDefinition {
	for _, document := range set.Documents {
		crd, ok := document.Object.(*apiextensionsv1.CustomResourceDefinition)
		if ok && crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind {
			return crd
		}
	}
	return nil
}

func (c *client) applyInTurn(ctx context.Context, t target, options Options) error {
	if t.Hook != nil && t.Hook.DeleteBefore {
		if err := c.remove(ctx, t); err != nil {
			return err
		}
	}
	outcome, warnings, err := c.apply(ctx, t, false)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		options.Warn(t.Where() + ": " + warning)
	}
	options.Applied(t.Document, outcome)
	if t.Hook == nil {
		return nil
	}
	return c.finishHook(ctx, t, options)
}
