package api

import (
	"cmp"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/server/api/auth"
)

const (
	defaultTokenSeconds = 60 * 60
	minTokenSeconds     = 10 * 60
	maxTokenSeconds     = 1 << 32
)

var tokenRequestKind = kindOf[authenticationv1.TokenRequest](authenticationv1.SchemeGroupVersion, "", true)

func reviewResources() []*resource {
	who, may := authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion
	return []*resource{
		computed(kindOf[authenticationv1.SelfSubjectReview](who, "selfsubjectreviews", false),
			answering((*Server).reviewSelf)),
		computed(kindOf[authenticationv1.TokenReview](who, "tokenreviews", false), answering((*Server).reviewToken)),
		computed(kindOf[authorizationv1.LocalSubjectAccessReview](may, "localsubjectaccessreviews", true),
			answering((*Server).reviewLocalAccess)),
		computed(kindOf[authorizationv1.SelfSubjectAccessReview](may, "selfsubjectaccessreviews", false),
			answering((*Server).reviewOwnAccess)),
		computed(kindOf[authorizationv1.SelfSubjectRulesReview](may, "selfsubjectrulesreviews", false),
			answering((*Server).reviewOwnRules)),
		computed(kindOf[authorizationv1.SubjectAccessReview](may, "subjectaccessreviews", false),
			answering((*Server).reviewAccess)),
	}
}

// answering is the verbs of a question: the client creates it, and gets it back with its status filled in.
func answering[T object](answer func(*Server, *call, T) error) map[string]handler {
	return map[string]handler{"create": func(s *Server, c *call) error {
		f, err := c.negotiate()
		if err != nil {
			return err
		}
		question, err := c.readObject()
		if err != nil {
			return err
		}
		if err := answer(s, c, question.(T)); err != nil {
			return err
		}
		return c.send(http.StatusCreated, s.present(c, question, f), f)
	}}
}

func (s *Server) reviewSelf(c *call, review *authenticationv1.SelfSubjectReview) error {
	review.CreationTimestamp, review.Status.UserInfo = metav1.Now(), c.user
	return nil
}

func (s *Server) reviewToken(_ *call, review *authenticationv1.TokenReview) error {
	user, audiences, err := s.tokens.Verify(review.Spec.Token, review.Spec.Audiences)
	review.Status = authenticationv1.TokenReviewStatus{Authenticated: err == nil, User: user, Audiences: audiences}
	if err != nil {
		review.Status.Error = err.Error()
	}
	return nil
}

func (s *Server) reviewOwnAccess(c *call, review *authorizationv1.SelfSubjectAccessReview) (err error) {
	review.Status, err = s.judge(c, c.user, review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes)
	return err
}

func (s *Server) reviewAccess(c *call, review *authorizationv1.SubjectAccessReview) (err error) {
	spec := review.Spec
	review.Status, err = s.judge(c, auth.User{Username: spec.User, Groups: spec.Groups},
		spec.ResourceAttributes, spec.NonResourceAttributes)
	return err
}

func (s *Server) reviewLocalAccess(c *call, review *authorizationv1.LocalSubjectAccessReview) (err error) {
	spec := review.Spec
	if spec.ResourceAttributes == nil || spec.ResourceAttributes.Namespace != c.namespace {
		return apierrors.NewBadRequest("spec.resourceAttributes.namespace must match namespace: " + c.namespace)
	}
	review.Status, err = s.judge(c, auth.User{Username: spec.User, Groups: spec.Groups},
		spec.ResourceAttributes, spec.NonResourceAttributes)
	return err
}

func (s *Server) judge(
	c *call, user auth.User, on *authorizationv1.ResourceAttributes, at *authorizationv1.NonResourceAttributes,
) (authorizationv1.SubjectAccessReviewStatus, error) {
	var action auth.Action
	switch {
	case on != nil && at == nil:
		action = auth.Action{
			Verb:        on.Verb,
			Group:       on.Group,
			Resource:    on.Resource,
			Subresource: on.Subresource,
			Namespace:   on.Namespace,
			Name:        on.Name,
		}
	case at != nil && on == nil:
		action = auth.Action{Verb: at.Verb, Path: at.Path}
	default:
		return authorizationv1.SubjectAccessReviewStatus{}, apierrors.NewInvalid(c.resource.GroupKind(),
			"", field.ErrorList{
				field.Required(field.NewPath("spec", "resourceAttributes"),
					"exactly one of nonResourceAttributes or resourceAttributes must be specified"),
			})
	}
	return authorizationv1.SubjectAccessReviewStatus{Allowed: s.rbac.Allows(user, action)}, nil
}

func (s *Server) reviewOwnRules(c *call, review *authorizationv1.SelfSubjectRulesReview) error {
	if review.Spec.Namespace == "" {
		return apierrors.NewBadRequest("no namespace on request")
	}
	status := authorizationv1.SubjectRulesReviewStatus{
		ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{},
	}
	for rule := range s.rbac.Rules(c.user, review.Spec.Namespace) {
		if len(rule.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{
				Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs,
			})
		} else {
			status.ResourceRules = append(status.ResourceRules,
				authorizationv1.ResourceRule{
					Verbs:         rule.Verbs,
					APIGroups:     rule.APIGroups,
					Resources:     rule.Resources,
					ResourceNames: rule.ResourceNames,
				})
		}
	}
	review.Status = status
	return nil
}

func (s *Server) issueToken(c *call, request *authenticationv1.TokenRequest) error {
	dryRun, err := c.dryRun()
	if err != nil {
		return err
	}
	spec := &request.Spec
	spec.ExpirationSeconds = cmp.Or(spec.ExpirationSeconds, new(int64(defaultTokenSeconds)))
	if seconds := *spec.ExpirationSeconds; seconds < minTokenSeconds || seconds > maxTokenSeconds {
		return apierrors.NewInvalid(tokenRequestKind.GroupKind(), c.name, field.ErrorList{
			field.Invalid(field.NewPath("spec", "expirationSeconds"), seconds,
				"may not specify a duration less than 10 minutes or larger than 2^32 seconds"),
		})
	}
	if len(spec.Audiences) == 0 {
		spec.Audiences = []string{auth.Issuer}
	}
	expiry := time.Now().Add(time.Duration(*spec.ExpirationSeconds) * time.Second)
	token, err := s.tokens.Issue(c.namespace, c.name, spec.BoundObjectRef, spec.Audiences, expiry)
	if dryRun {
		token = ""
	}
	request.CreationTimestamp = metav1.Now()
	request.Status = authenticationv1.TokenRequestStatus{Token: token, ExpirationTimestamp: metav1.NewTime(expiry)}
	return err
}
