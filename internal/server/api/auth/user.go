package auth

import (
	"crypto/x509"
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// User is who a request comes from.
type User = authenticationv1.UserInfo

const (
	authenticatedGroup = "system:authenticated"
	accountsGroup      = "system:serviceaccounts"
	accountPrefix      = "system:serviceaccount:"
)

func accountUser(namespace, name string) string { return accountPrefix + namespace + ":" + name }

func accountGroups(namespace string) []string {
	return []string{accountsGroup, accountsGroup + ":" + namespace}
}

// CertificateUser reads the user from a client's certificate, if one of roots signed it.
func CertificateUser(certificate *x509.Certificate, roots *x509.CertPool) (User, bool) {
	_, err := certificate.Verify(x509.VerifyOptions{
		Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil || certificate.Subject.CommonName == "" {
		return User{}, false
	}
	return User{
		Username: certificate.Subject.CommonName,
		Groups:   append(slices.Clone(certificate.Subject.Organization), authenticatedGroup),
	}, true
}

// Impersonate returns the user that the headers ask to act as (kubectl's --as),
// or the caller when they ask for none.
func (a *RBAC) Impersonate(caller User, header http.Header) (User, error) {
	user := User{
		Username: header.Get(authenticationv1.ImpersonateUserHeader),
		UID:      header.Get(authenticationv1.ImpersonateUIDHeader),
		Groups:   slices.Clone(header.Values(authenticationv1.ImpersonateGroupHeader)),
	}
	var needs []Action
	for _, group := range user.Groups {
		needs = append(needs, Action{Resource: "groups", Name: group})
	}
	if user.UID != "" {
		needs = append(needs, Action{Group: authenticationv1.GroupName, Resource: "uids", Name: user.UID})
	}
	for name, values := range header {
		key, isExtra := strings.CutPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix)
		if !isExtra {
			continue
		}
		key = strings.ToLower(key)
		if unescaped, err := url.PathUnescape(key); err == nil {
			key = unescaped
		}
		if user.Extra == nil {
			user.Extra = map[string]authenticationv1.ExtraValue{}
		}
		user.Extra[key] = values
		for _, value := range values {
			needs = append(needs, Action{
				Group: authenticationv1.GroupName, Resource: "userextras", Subresource: key, Name: value,
			})
		}
	}
	if user.Username == "" {
		if len(needs) > 0 {
			return User{}, apierrors.NewBadRequest(
				"impersonating a group, a uid or an extra needs a user to impersonate as well")
		}
		return caller, nil
	}

	identity := Action{Resource: "users", Name: user.Username}
	if account, ok := strings.CutPrefix(user.Username, accountPrefix); ok {
		if namespace, name, ok := strings.Cut(account, ":"); ok {
			identity = Action{Resource: "serviceaccounts", Namespace: namespace, Name: name}
			if len(user.Groups) == 0 {
				user.Groups = accountGroups(namespace)
			}
		}
	}
	for _, need := range append([]Action{identity}, needs...) {
		need.Verb = "impersonate"
		if err := a.Authorize(caller, need); err != nil {
			return User{}, err
		}
	}
	switch {
	case user.Username == "system:anonymous":
		user.Groups = append(user.Groups, "system:unauthenticated")
	case !slices.Contains(user.Groups, authenticatedGroup):
		user.Groups = append(user.Groups, authenticatedGroup)
	}
	return user, nil
}
