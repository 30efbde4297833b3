package auth

import (
	"context"
	"errors"
	"log/slog"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const secretTokenLifetime = 10 * 365 * 24 * time.Hour

// FillSecrets gives each Secret of type kubernetes.io/service-account-token its
// token, once the account exists, until ctx ends. Deleting the Secret revokes the token.
func (t *Tokens) FillSecrets(ctx context.Context, ca []byte, logger *slog.Logger) {
	changed := newWakeup()
	defer t.registry.ServiceAccounts.OnChange(func(_, _ *corev1.ServiceAccount) { changed.wake() })()
	defer t.registry.Secrets.OnChange(func(_, secret *corev1.Secret) {
		if awaitsToken(secret) {
			changed.wake()
		}
	})()
	changed.run(ctx, logger, "cannot give a Secret its token", func() (failures error) {
		for _, secret := range t.registry.Secrets.List("") {
			if !awaitsToken(secret) {
				continue
			}
			_, err := t.registry.Secrets.Update(secret.Namespace, secret.Name, func(latest *corev1.Secret) error {
				return t.fill(latest, ca)
			})
			if !apierrors.IsNotFound(err) {
				failures = errors.Join(failures, err)
			}
		}
		return failures
	})
}

func awaitsToken(secret *corev1.Secret) bool {
	return secret != nil && secret.Type == corev1.SecretTypeServiceAccountToken &&
		len(secret.Data[corev1.ServiceAccountTokenKey]) == 0
}

func (t *Tokens) fill(secret *corev1.Secret, ca []byte) error {
	account, found := t.registry.ServiceAccounts.Get(secret.Namespace, secret.Annotations[corev1.ServiceAccountNameKey])
	if !found || !awaitsToken(secret) {
		return nil
	}
	bound := &authenticationv1.BoundObjectReference{Kind: "Secret", Name: secret.Name, UID: secret.UID}
	token, err := t.Issue(secret.Namespace, account.Name, bound, nil, time.Now().Add(secretTokenLifetime))
	if err != nil {
		return err
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Annotations[corev1.ServiceAccountUIDKey] = string(account.UID)
	secret.Data[corev1.ServiceAccountTokenKey] = []byte(token)
	secret.Data[corev1.ServiceAccountRootCAKey] = ca
	secret.Data[corev1.ServiceAccountNamespaceKey] = []byte(secret.Namespace)
	return nil
}
