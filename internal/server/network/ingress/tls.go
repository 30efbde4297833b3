package ingress

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/util/cert"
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

// addCertificates lists each TLS host, with a nil certificate if its Secret is of no use.
func (c *compiler) addCertificates(ingress *networkingv1.Ingress) {
	for _, entry := range ingress.Spec.TLS {
		certificate := c.load(ingress, entry.SecretName)
		hosts := entry.Hosts
		if len(hosts) == 0 {
			hosts = hostsOf(ingress)
		}
		for _, name := range hosts {
			if c.certificates[name] == nil {
				c.certificates[name] = certificate
			}
			if certificate != nil && !covers(certificate.Leaf, name) {
				c.report(ingress, "CertificateMismatch",
					"the certificate in Secret %q is not valid for %s, so clients will refuse it",
					entry.SecretName, name)
			}
		}
	}
}

func hostsOf(ingress *networkingv1.Ingress) (hosts []string) {
	for _, rule := range ingress.Spec.Rules {
		hosts = append(hosts, rule.Host)
	}
	if len(hosts) == 0 {
		return []string{""}
	}
	return hosts
}

func covers(leaf *x509.Certificate, name string) bool {
	return name == "" || leaf == nil || leaf.VerifyHostname(name) == nil
}

func (c *compiler) load(ingress *networkingv1.Ingress, name string) *tls.Certificate {
	if name == "" {
		return nil
	}
	secret, found := c.cluster.Secret(ingress.Namespace, name)
	if !found {
		c.report(ingress, "CertificateUnusable",
			"Secret %q does not exist; a self-signed certificate is served until it does", name)
		return nil
	}
	certificate := c.previous.parsed[secret]
	if certificate == nil {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err != nil {
			// The error is left out because it can quote the Secret.
			c.report(ingress, "CertificateUnusable",
				"Secret %q does not hold a PEM certificate in %s and its key in %s; a self-signed certificate is served",
				name, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
			return nil
		}
		certificate = &pair
	}
	c.parsed[secret] = certificate
	return certificate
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
