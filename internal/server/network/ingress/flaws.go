package ingress

import (
	"bytes"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"time"
)

// fewestRSABits is what OpenSSL's clients ask for by default.
const fewestRSABits = 2048

// inspect finds what keeps clients from using the pair for any host at any time. pemChain is the text of tls.crt.
func (p *keyPair) inspect(pemChain []byte) (flaw string) {
	// A block that is damaged as PEM was skipped in silence.
	begun := bytes.Count(pemChain, []byte("BEGIN CERTIFICATE-"))
	ended := bytes.Count(pemChain, []byte("END CERTIFICATE-"))
	if max(begun, ended) > len(p.Certificate.Certificate) {
		return "holds a damaged PEM block in tls.crt"
	}
	for i, der := range p.Certificate.Certificate[1:] {
		other, err := x509.ParseCertificate(der)
		if err != nil {
			return fmt.Sprintf("holds a damaged certificate, number %d in tls.crt", i+2)
		}
		if bytes.Equal(other.RawSubject, p.Leaf.RawIssuer) {
			p.issuers = append(p.issuers, other)
		}
	}
	if flaw := flawOfLeaf(p.Leaf); flaw != "" {
		return flaw
	}
	if err := shakeHands(p.Certificate); err != nil {
		return "holds a certificate with which no TLS handshake succeeds"
	}
	return ""
}

func flawOfLeaf(leaf *x509.Certificate) string {
	listsPurposes := len(leaf.ExtKeyUsage)+len(leaf.UnknownExtKeyUsage) > 0
	forServers := slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth) ||
		slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny)
	const handshakeUsages = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	rsaKey, isRSA := leaf.PublicKey.(*rsa.PublicKey)
	weakSignature := slices.Contains([]x509.SignatureAlgorithm{x509.MD5WithRSA, x509.SHA1WithRSA, x509.ECDSAWithSHA1},
		leaf.SignatureAlgorithm)
	selfIssued := bytes.Equal(leaf.RawSubject, leaf.RawIssuer) // nobody checks the signature of such a one
	switch {
	case listsPurposes && !forServers:
		return "holds a certificate whose extended key usage lacks serverAuth"
	case leaf.KeyUsage != 0 && leaf.KeyUsage&handshakeUsages == 0:
		return "holds a certificate whose key usage lacks digitalSignature"
	case isRSA && rsaKey.N.BitLen() < fewestRSABits:
		return fmt.Sprintf("holds an RSA key of %d bits, where clients ask for %d", rsaKey.N.BitLen(), fewestRSABits)
	case weakSignature && !selfIssued:
		return "holds a certificate with the broken signature " + leaf.SignatureAlgorithm.String()
	case len(leaf.UnhandledCriticalExtensions) > 0:
		return "holds a certificate with a critical extension that clients do not know"
	}
	return ""
}

// shakeHands tries the certificate on a client in memory.
func shakeHands(certificate tls.Certificate) error {
	near, far := net.Pipe()
	defer near.Close()
	// A pipe has no buffer, so two sides that both write would wait for ever.
	_ = near.SetDeadline(time.Now().Add(10 * time.Second))
	go func() {
		defer far.Close()
		config := &tls.Config{Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true}
		_ = tls.Server(far, config).Handshake() // the client fails too
	}()
	return tls.Client(near, &tls.Config{InsecureSkipVerify: true}).Handshake() //nolint:gosec // trust is not in question
}

// issuerHasExpired reports whether the chain has the leaf's issuer, and only in expired certificates.
func (p *keyPair) issuerHasExpired(now time.Time) bool {
	lasts := func(issuer *x509.Certificate) bool { return now.Before(issuer.NotAfter) }
	return len(p.issuers) > 0 && !slices.ContainsFunc(p.issuers, lasts)
}
