// Package auth says who is calling and what they may do: client certificates,
// ServiceAccount tokens, impersonation and RBAC.
package auth

import (
	"crypto/ecdsa"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Issuer names this API in tokens. It is also the audience that the API accepts.
const Issuer = "https://kubernetes.default.svc." + addressing.Domain

// A token outlasts the deletion time of what it is bound to by this much, even if a finalizer holds that object.
const deletionLeeway = time.Minute

// Tokens issues and checks ServiceAccount tokens. A token holds only while its
// account exists, and the object that it is bound to, if there is one.
type Tokens struct {
	registry *registry.Registry
	key      *ecdsa.PrivateKey
}

// NewTokens signs with key.
func NewTokens(reg *registry.Registry, key *ecdsa.PrivateKey) *Tokens {
	return &Tokens{registry: reg, key: key}
}

type claims struct {
	jwt.RegisteredClaims
	Binding binding `json:"kubernetes.io"`
}

type binding struct {
	Namespace string     `json:"namespace"`
	Account   reference  `json:"serviceaccount"`
	Pod       *reference `json:"pod,omitempty"`
	Secret    *reference `json:"secret,omitempty"`
	Node      *reference `json:"node,omitempty"`
}

type reference struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// PodToken issues a token for the pod's account that dies with the pod.
func (t *Tokens) PodToken(pod *corev1.Pod, audiences []string, lifetime time.Duration) (string, error) {
	bound := &authenticationv1.BoundObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID}
	return t.Issue(pod.Namespace, pod.Spec.ServiceAccountName, bound, audiences, time.Now().Add(lifetime))
}

// Issue makes a token for an account. bound may be nil, and no audience means the API itself.
func (t *Tokens) Issue(
	namespace, name string, bound *authenticationv1.BoundObjectReference, audiences []string, expiry time.Time,
) (string, error) {
	account, found := t.registry.ServiceAccounts.Get(namespace, name)
	if !found {
		return "", apierrors.NewNotFound(corev1.Resource("serviceaccounts"), name)
	}
	to := binding{Namespace: namespace, Account: reference{name, account.UID}}
	if bound != nil {
		if err := t.bind(&to, bound); err != nil {
			return "", err
		}
	}
	audiences = slices.DeleteFunc(slices.Clone(audiences), func(a string) bool { return a == "" })
	if len(audiences) == 0 {
		audiences = []string{Issuer}
	}
	now := jwt.NewNumericDate(time.Now())
	return jwt.NewWithClaims(jwt.SigningMethodES256, claims{
		RegisteredClaims: jwt.RegisteredClaims{
			ID:        string(uuid.NewUUID()),
			Issuer:    Issuer,
			Subject:   accountUser(namespace, name),
			Audience:  audiences,
			IssuedAt:  now,
			NotBefore: now,
			ExpiresAt: jwt.NewNumericDate(expiry),
		},
		Binding: to,
	}).SignedString(t.key)
}

func (t *Tokens) bind(to *binding, bound *authenticationv1.BoundObjectReference) error {
	ref := &reference{Name: bound.Name}
	var resource string
	switch bound.Kind {
	case "Pod":
		to.Pod, resource = ref, "pods"
	case "Secret":
		to.Secret, resource = ref, "secrets"
	case "Node":
		to.Node, resource = ref, "nodes"
	default:
		return apierrors.NewBadRequest(
			fmt.Sprintf("cannot bind token to object of kind %q: it must be a Pod, a Secret or a Node", bound.Kind))
	}
	_, object := t.boundObject(*to)
	if object == nil {
		return apierrors.NewNotFound(corev1.Resource(resource), bound.Name)
	}
	if pod, ok := object.(*corev1.Pod); ok && pod.Spec.ServiceAccountName != to.Account.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token for serviceaccount %q to pod running with "+
			"different serviceaccount name.", to.Account.Name))
	}
	ref.UID = object.GetUID()
	if bound.UID != "" && bound.UID != ref.UID {
		return apierrors.NewConflict(corev1.Resource(resource), bound.Name,
			fmt.Errorf("the UID in the bound object reference (%s) does not match the UID in record (%s)",
				bound.UID, ref.UID))
	}
	return nil
}

// boundObject returns what the token is bound to, if anything, and the object that now has that name, if any.
func (t *Tokens) boundObject(to binding) (*reference, metav1.Object) {
	switch {
	case to.Pod != nil:
		return to.Pod, ifFound(t.registry.Pods.Get(to.Namespace, to.Pod.Name))
	case to.Secret != nil:
		return to.Secret, ifFound(t.registry.Secrets.Get(to.Namespace, to.Secret.Name))
	case to.Node != nil:
		return to.Node, ifFound(t.registry.Nodes.Get("", to.Node.Name))
	}
	return nil, nil
}

func ifFound[T metav1.Object](object T, found bool) metav1.Object {
	if !found {
		return nil
	}
	return object
}

func (r reference) holds(object metav1.Object) bool {
	if object == nil || object.GetUID() != r.UID {
		return false
	}
	deleted := object.GetDeletionTimestamp()
	return deleted == nil || time.Since(deleted.Time) < deletionLeeway
}

// Verify returns the token's user, and those of the audiences that the token
// is meant for. No audience means the API itself.
func (t *Tokens) Verify(token string, audiences []string) (User, []string, error) {
	if len(audiences) == 0 {
		audiences = []string{Issuer}
	}
	var c claims
	_, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return &t.key.PublicKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodES256.Alg()}), jwt.WithIssuer(Issuer),
		jwt.WithAudience(audiences...), jwt.WithExpirationRequired())
	if err != nil {
		return User{}, nil, err
	}
	to := c.Binding
	if !to.Account.holds(ifFound(t.registry.ServiceAccounts.Get(to.Namespace, to.Account.Name))) {
		return User{}, nil, errors.New("the token's ServiceAccount has been deleted")
	}
	if ref, object := t.boundObject(to); ref != nil && !ref.holds(object) {
		return User{}, nil, fmt.Errorf("the token is bound to %q, which has been deleted", ref.Name)
	}
	user := User{
		Username: accountUser(to.Namespace, to.Account.Name),
		UID:      string(to.Account.UID),
		Groups:   append(accountGroups(to.Namespace), authenticatedGroup),
		Extra:    map[string]authenticationv1.ExtraValue{"authentication.kubernetes.io/credential-id": {"JTI=" + c.ID}},
	}
	if to.Pod != nil {
		user.Extra["authentication.kubernetes.io/pod-name"] = []string{to.Pod.Name}
		user.Extra["authentication.kubernetes.io/pod-uid"] = []string{string(to.Pod.UID)}
	}
	return user, slices.DeleteFunc(c.Audience, func(a string) bool { return !slices.Contains(audiences, a) }), nil
}
