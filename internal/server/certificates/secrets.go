package certificates

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// digestAnnotation is of the tls.crt that this package wrote. A Secret that holds any other is the user's.
	digestAnnotation = "evenkeel/acme-digest"
	// directoryAnnotation lets a change of authority, as from a staging one, replace the certificate.
	directoryAnnotation = "evenkeel/acme-directory"
)

// issued is a chain and its key, as PEM.
type issued struct {
	chain, key []byte
}

// leaf is nil unless the two belong together.
func (i *issued) leaf() *x509.Certificate {
	pair, err := tls.X509KeyPair(i.chain, i.key)
	if err != nil {
		return nil
	}
	return pair.Leaf
}

// check keeps a certificate that is of no use from replacing one that is.
func (i *issued) check(hosts []string) error {
	if !(holding{leaf: i.leaf()}).serves(hosts, "") {
		return errors.New("the authority's certificate is not for these hosts and this key, or is near its end " +
			"by this machine's clock")
	}
	return nil
}

// holding is what a Secret has in it. It is zero if there is no such Secret.
type holding struct {
	leaf      *x509.Certificate
	directory string
	supplied  bool
}

func (c *controller) held(name types.NamespacedName) holding {
	secret, exists := c.Registry.Secrets.Get(name.Namespace, name.Name)
	if !exists {
		return holding{}
	}
	pair := issued{chain: secret.Data[corev1.TLSCertKey], key: secret.Data[corev1.TLSPrivateKeyKey]}
	return holding{leaf: pair.leaf(), directory: secret.Annotations[directoryAnnotation], supplied: isSupplied(secret)}
}

func isSupplied(secret *corev1.Secret) bool {
	return secret.Annotations[digestAnnotation] != digest(secret.Data[corev1.TLSCertKey])
}

func digest(chain []byte) string { return fmt.Sprintf("%x", sha256.Sum256(chain)) }

// renewAt leaves the last third of a certificate's life for failures.
func (h holding) renewAt() time.Time {
	return h.leaf.NotAfter.Add(-h.leaf.NotAfter.Sub(h.leaf.NotBefore) / 3)
}

func (h holding) serves(hosts []string, directory string) bool {
	if h.leaf == nil || h.directory != directory || !time.Now().Before(h.renewAt()) {
		return false
	}
	return !slices.ContainsFunc(hosts, func(host string) bool { return h.leaf.VerifyHostname(host) != nil })
}

// save looks again at whose the Secret is, since the user may have written it during the order.
func (c *controller) save(name types.NamespacedName, certificate *issued) error {
	fill := func(secret *corev1.Secret) {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, digestAnnotation, digest(certificate.chain))
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, directoryAnnotation, c.Directory)
		secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = certificate.chain, certificate.key
	}
	if _, exists := c.Registry.Secrets.Get(name.Namespace, name.Name); !exists {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
			Type:       corev1.SecretTypeTLS, Data: map[string][]byte{},
		}
		fill(secret)
		_, err := c.Registry.Secrets.Create(secret)
		return err
	}
	_, err := c.Registry.Secrets.Update(name.Namespace, name.Name, func(latest *corev1.Secret) error {
		if isSupplied(latest) || latest.Data == nil {
			return errors.New("somebody else has written it meanwhile")
		}
		fill(latest)
		return nil
	})
	return err
}
