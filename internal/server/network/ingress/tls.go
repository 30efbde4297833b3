package ingress

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
)

// selfSigned stands in where no Secret gives a certificate.
var selfSigned = sync.OnceValues(func() (*tls.Certificate, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("ingress.evenkeel.invalid", nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &pair, err
})

// addCertificates lists each TLS host, with a nil certificate if there is none to serve.
func (c *compiler) addCertificates(ingress *networkingv1.Ingress) {
	for _, entry := range ingress.Spec.TLS {
		secret, found := c.cluster.Secret(ingress.Namespace, acme.SecretOf(ingress, entry))
		if !found && entry.SecretName != "" {
			c.report(ingress, support.CertificateUnusable,
				"Secret %q does not exist; a self-signed certificate is served until it does", entry.SecretName)
		}
		for _, name := range HostsOf(ingress, entry) {
			var certificate *tls.Certificate
			if found {
				certificate = c.choose(ingress, secret, name)
			}
			c.certificates[name] = cmp.Or(c.certificates[name], certificate)
		}
	}
}

// choose returns the Secret's certificate, unless it is faulty and an earlier one does better.
func (c *compiler) choose(ingress *networkingv1.Ingress, secret *corev1.Secret, host string) *tls.Certificate {
	current, name := c.parse(secret), lastGoodName(secret, host)
	reason, fault := faultOf(current, host, c.now)
	if fault == "" {
		c.good[name] = current
		return &current.Certificate
	}
	earlier := c.lastGood.get(name)
	if earlier != nil {
		c.good[name] = earlier
	}
	_, earlierFault := faultOf(earlier, host, c.now)
	switch {
	case earlier == nil && current == nil:
		c.report(ingress, reason, "Secret %q %s; a self-signed certificate is served", secret.Name, fault)
		return nil
	case earlierFault == "" || current == nil:
		c.report(ingress, reason, "Secret %q %s; the last good certificate, which is valid until %s, is served",
			secret.Name, fault, earlier.Leaf.NotAfter.UTC().Format(time.RFC3339))
		return &earlier.Certificate
	}
	c.report(ingress, reason, "Secret %q %s, so clients will refuse it", secret.Name, fault)
	return &current.Certificate
}

func (c *compiler) parse(secret *corev1.Secret) *keyPair {
	pair := cmp.Or(c.parsed[secret], c.previous.parsed[secret])
	if pair == nil {
		pair = keyPairOf(secret)
	}
	c.parsed[secret] = pair
	return pair
}

func keyPairOf(secret *corev1.Secret) *keyPair {
	return parseKeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

// faultOf says why a client of host would refuse a Secret's certificate, in words that follow the Secret's name.
// The fault is empty if there is none. Whether the client trusts the issuer cannot be known here.
func faultOf(pair *keyPair, host string, now time.Time) (reason, fault string) {
	switch {
	case pair == nil:
		return support.CertificateUnusable, "does not hold a PEM certificate in tls.crt and its key in tls.key"
	case pair.flaw != "":
		return support.CertificateUnusable, pair.flaw
	case now.After(pair.Leaf.NotAfter):
		return support.CertificateUnusable,
			"holds a certificate that expired at " + pair.Leaf.NotAfter.UTC().Format(time.RFC3339)
	case now.Before(pair.Leaf.NotBefore):
		return support.CertificateUnusable,
			"holds a certificate that is not valid before " + pair.Leaf.NotBefore.UTC().Format(time.RFC3339)
	case pair.issuerHasExpired(now):
		return support.CertificateUnusable, "holds an issuer's certificate that has expired"
	case host != "" && pair.Leaf.VerifyHostname(host) != nil:
		return support.CertificateMismatch, "holds a certificate that is not valid for " + host
	}
	return "", ""
}

// SecretWarnings says what is wrong with a Secret as the certificate of those ingresses that name it.
func SecretWarnings(secret *corev1.Secret, ingresses []*networkingv1.Ingress) (warnings []string) {
	var hosts []string
	for _, ingress := range ingresses {
		for _, entry := range ingress.Spec.TLS {
			if acme.SecretOf(ingress, entry) == secret.Name {
				hosts = append(hosts, HostsOf(ingress, entry)...)
			}
		}
	}
	effect := "; the Ingress keeps the last good certificate of this Secret, if there was one"
	if len(hosts) == 0 {
		if secret.Type != corev1.SecretTypeTLS {
			return nil
		}
		hosts, effect = []string{""}, ""
	}
	pair := keyPairOf(secret)
	for _, host := range hosts {
		if _, fault := faultOf(pair, host, time.Now()); fault != "" {
			warnings = append(warnings, fmt.Sprintf("Secret %q %s%s", secret.Name, fault, effect))
		}
	}
	return slices.Compact(warnings)
}

// HostsOf lists the hosts of an entry under tls. "" stands for any.
func HostsOf(ingress *networkingv1.Ingress, entry networkingv1.IngressTLS) (hosts []string) {
	if len(entry.Hosts) > 0 {
		return entry.Hosts
	}
	for _, rule := range ingress.Spec.Rules {
		hosts = append(hosts, rule.Host)
	}
	if len(hosts) == 0 {
		return []string{""}
	}
	return hosts
}

// TLSConfig always serves the certificates of the latest Update.
func (i *Ingress) TLSConfig() *tls.Config {
	return &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, _ := byHost(i.rules.Load().certificates, strings.ToLower(hello.ServerName))
			if certificate != nil {
				return certificate, nil
			}
			return selfSigned()
		},
	}
}

// byHost returns the entry for the name itself, for a wildcard of its first label, or for any host.
func byHost[T any](entries map[string]T, name string) (entry T, found bool) {
	entry, found = entries[name]
	if dot := strings.IndexByte(name, '.'); !found && dot > 0 {
		entry, found = entries["*"+name[dot:]]
	}
	if !found {
		entry, found = entries[""]
	}
	return entry, found
}
