// Package preflight finds out, before a drill changes a real cluster, what would stop it or work against it.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Need is one permission, and what it is for.
type Need struct {
	authorizationv1.ResourceAttributes
	For string
}

// Needs gives a Need for each verb. The resource is written as for kubectl: pods/exec, or deployments.apps.
// With no name, it is needed for every object of the namespace.
func Needs(purpose, namespace, resource, name string, verbs ...string) (needs []Need) {
	resource, subresource, _ := strings.Cut(resource, "/")
	resource, group, _ := strings.Cut(resource, ".")
	for _, verb := range verbs {
		needs = append(needs, Need{authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource, Name: name,
		}, purpose})
	}
	return needs
}

func (n Need) String() string {
	resource := n.Resource
	if n.Group != "" {
		resource += "." + n.Group
	}
	if n.Subresource != "" {
		resource += "/" + n.Subresource
	}
	return strings.TrimSpace(n.Verb+" "+resource+" "+n.Name) + " in namespace " + n.Namespace + ", for " + n.For
}

// CheckAccess returns an error that names every permission that is missing.
func CheckAccess(ctx context.Context, client kubernetes.Interface, all []Need) error {
	var needs []Need
	for _, need := range all {
		if !slices.ContainsFunc(needs, func(n Need) bool { return n.ResourceAttributes == need.ResourceAttributes }) {
			needs = append(needs, need)
		}
	}
	allowed, failures := make([]bool, len(needs)), make([]error, len(needs))
	var asking sync.WaitGroup
	for i, need := range needs {
		asking.Go(func() { allowed[i], failures[i] = may(ctx, client, need) })
	}
	asking.Wait()
	var missing strings.Builder
	for i, need := range needs {
		if failures[i] != nil {
			return fmt.Errorf("ask whether you may %s: %w", need, failures[i])
		}
		if !allowed[i] {
			missing.WriteString("\n  " + need.String())
		}
	}
	if missing.Len() > 0 {
		return errors.New("nothing was changed, since you lack permissions that this drill needs:" + missing.String())
	}
	return nil
}

func may(ctx context.Context, client kubernetes.Interface, need Need) (bool, error) {
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &need.ResourceAttributes},
		}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
