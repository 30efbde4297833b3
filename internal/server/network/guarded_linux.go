package network

import (
	"errors"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// This file marks the Gateways and routes that another controller's policy guards. The mark is what closes them.

// notePolicy takes a change of any object.
func (n *Network) notePolicy(_ *kube.Kind, old, current kube.Object) {
	_, wasDefinition := old.(*apiextensionsv1.CustomResourceDefinition) // whose objects go with it, unannounced
	if wasDefinition || support.PolicyOf(old) != nil || support.PolicyOf(current) != nil {
		n.queue.Add(theIngress)
	}
}

func (n *Network) foreignPolicies() (policies []*support.Policy) {
	if n.config.ServeEveryIngress {
		return nil
	}
	reg := n.config.Registry
	seen := map[schema.GroupKind]bool{}
	for _, kind := range reg.Kinds() {
		if kube.KindFor(kind.GroupKind()) != nil || seen[kind.GroupKind()] {
			continue
		}
		seen[kind.GroupKind()] = true
		page, _ := reg.List(kind, "", metav1.ListOptions{}) // only options can be at fault
		for _, object := range page.Items {
			if policy := support.PolicyOf(object); policy != nil {
				policies = append(policies, policy)
			}
		}
	}
	return policies
}

// markedObjects lists objects with the marks that they should have, so that closing one waits for no write.
type markedObjects[T kube.Object] struct {
	registry.Objects[T]
	policies []*support.Policy
}

func marked[T kube.Object](objects registry.Objects[T], policies []*support.Policy) registry.Objects[T] {
	return markedObjects[T]{objects, policies}
}

func (m markedObjects[T]) List(namespace string) (objects []T) {
	for _, object := range m.Objects.List(namespace) {
		if !isMarked(object, m.policies) {
			object = object.DeepCopyObject().(T)
			mark(object, m.policies)
		}
		objects = append(objects, object)
	}
	return objects
}

// isMarked reports whether an object's mark, or its lack of one, is right.
func isMarked(object kube.Object, policies []*support.Policy) bool {
	return object.GetAnnotations()[support.GuardsAnnotation] == support.EncodeGuards(object, policies)
}

func mark(object kube.Object, policies []*support.Policy) {
	guards := support.EncodeGuards(object, policies)
	annotations := labels.Merge(object.GetAnnotations(), labels.Set{support.GuardsAnnotation: guards})
	if guards == "" {
		delete(annotations, support.GuardsAnnotation)
	}
	object.SetAnnotations(annotations)
}

// publishMarks stores the marks, for people to read.
func (n *Network) publishMarks() error {
	reg, policies := n.config.Registry, n.foreignPolicies()
	return errors.Join(
		storeMarks(reg.Gateways, policies), storeMarks(reg.HTTPRoutes, policies), storeMarks(reg.GRPCRoutes, policies))
}

func storeMarks[T kube.Object](objects registry.Objects[T], policies []*support.Policy) (err error) {
	for _, object := range objects.List("") {
		if isMarked(object, policies) {
			continue
		}
		_, writeErr := objects.UpdateStatus(object.GetNamespace(), object.GetName(), func(latest T) error {
			mark(latest, policies)
			return nil
		})
		err = errors.Join(err, ignoreNotFound(writeErr))
	}
	return err
}

// GuardWarnings is for the client that writes another controller's policy, or a Gateway or a route that one guards.
func (n *Network) GuardWarnings(object kube.Object) (warnings []string) {
	switch object.(type) {
	case *gatewayv1.Gateway, *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute:
		for _, policy := range n.foreignPolicies() {
			warnings = append(warnings, closedBy(policy, []kube.Object{object})...)
		}
		return warnings
	}
	policy, reg := support.PolicyOf(object), n.config.Registry
	if policy == nil || n.config.ServeEveryIngress {
		return nil
	}
	warnings = append(warnings, closedBy(policy, reg.Gateways.List(""))...)
	warnings = append(warnings, closedBy(policy, reg.HTTPRoutes.List(""))...)
	warnings = append(warnings, closedBy(policy, reg.GRPCRoutes.List(""))...)
	if len(warnings) == 0 {
		return []string{"evenkeel does not enforce this policy, and will close any Gateway or route that it guards"}
	}
	return warnings
}

func closedBy[T kube.Object](policy *support.Policy, objects []T) (warnings []string) {
	for _, object := range objects {
		if len(policy.Guards(object)) > 0 && !support.IgnoresAccessRules(object) {
			kind := object.GetObjectKind().GroupVersionKind().Kind
			warnings = append(warnings, policy.Warning(fmt.Sprintf("what it guards of %s %s", kind, object.GetName())))
		}
	}
	return warnings
}
