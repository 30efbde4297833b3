package ingress

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// newSecret holds a certificate that is valid for two hours from start.
func newSecret(serial int64, host string, start time.Duration) *corev1.Secret {
	key := ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	return secretWith(key, serial, host, start, func(*x509.Certificate) {})
}

func secretWith(
	key crypto.Signer, serial int64, host string, start time.Duration, change func(*x509.Certificate),
) *corev1.Secret {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(serial), DNSNames: []string{host},
		NotBefore: time.Now().Add(start), NotAfter: time.Now().Add(start + 2*time.Hour),
	}
	change(template)
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "first"}, Data: map[string][]byte{
		corev1.TLSCertKey: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{
			Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key)),
		}),
	}}
}

func TestAFaultyRenewalLeavesTheLastGoodCertificate(t *testing.T) {
	wrongKey := newSecret(2, "shop.test", -time.Hour)
	wrongKey.Data[corev1.TLSPrivateKeyKey] = newSecret(2, "shop.test", -time.Hour).Data[corev1.TLSPrivateKeyKey]
	renewal := func(key crypto.Signer, change func(*x509.Certificate)) *corev1.Secret {
		return secretWith(key, 2, "shop.test", -time.Hour, change)
	}
	chained := func(block string) *corev1.Secret {
		secret := newSecret(2, "shop.test", -time.Hour)
		secret.Data[corev1.TLSCertKey] = append(secret.Data[corev1.TLSCertKey], block...)
		return secret
	}
	expired := string(newSecret(9, "issuer.test", -3*time.Hour).Data[corev1.TLSCertKey])
	soundKey, unchanged := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), func(*x509.Certificate) {}
	objects := []*networkingv1.Ingress{{Spec: networkingv1.IngressSpec{
		TLS: []networkingv1.IngressTLS{{Hosts: []string{"shop.test"}, SecretName: "shop"}},
	}}}
	for fault, faulty := range map[string]*corev1.Secret{
		"does not hold":    wrongKey,
		"expired":          newSecret(2, "shop.test", -3*time.Hour),
		"not valid before": newSecret(2, "shop.test", time.Hour),
		"not valid for":    newSecret(2, "other.test", -time.Hour),

		"damaged PEM block":    chained(expired[:len(expired)/2]),
		"damaged certificate":  chained(strings.Join(slices.Delete(strings.Split(expired, "\n"), 2, 3), "\n")),
		"issuer's certificate": chained(expired),
		"1024 bits":            renewal(must(rsa.GenerateKey(rand.Reader, 1024)), unchanged),
		"no TLS handshake":     renewal(must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)), unchanged),
		"digitalSignature":     renewal(soundKey, func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageCertSign }),
		"serverAuth": renewal(soundKey, func(c *x509.Certificate) {
			c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
		}),
	} {
		dir := t.TempDir()
		ingress := New(nil, dir)
		update := func(secret *corev1.Secret) (serial int64, problems []Problem) {
			find := func(_, _ string) (*corev1.Secret, bool) { return secret, secret != nil }
			problems = must(ingress.Update(objects, Cluster{Secret: find}))
			served := must(ingress.TLSConfig().GetCertificate(&tls.ClientHelloInfo{ServerName: "shop.test"}))
			return served.Leaf.SerialNumber.Int64(), problems
		}
		update(newSecret(1, "shop.test", -time.Hour))
		for _, when := range []string{"at once", "after a restart", "after another"} {
			serial, problems := update(faulty)
			if serial != 1 || len(problems) != 1 || !strings.Contains(problems[0].Message, fault) {
				t.Errorf("%s, %s: certificate %d is served, with %v", fault, when, serial, problems)
			}
			ingress = New(nil, dir)
		}
		if warnings := SecretWarnings(faulty, objects); len(warnings) != 1 || !strings.Contains(warnings[0], fault) {
			t.Errorf("%s: the write gets %q", fault, warnings)
		}
		if serial, problems := update(newSecret(3, "shop.test", -time.Hour)); serial != 3 || len(problems) > 0 {
			t.Errorf("%s: once it is mended, certificate %d is served, with %v", fault, serial, problems)
		}
		if serial, _ := update(nil); serial == 3 || len(must(os.ReadDir(dir))) > 0 {
			t.Errorf("%s: a deleted Secret's key is still served or kept", fault)
		}
	}
}
