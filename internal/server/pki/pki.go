// Package pki keeps a cluster's keys: its certificate authority, the API's
// serving certificate, the administrator's client certificate and the key that
// signs ServiceAccount tokens.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
)

// The identity in the administrator's certificate.
const (
	AdminUser  = "evenkeel-admin"
	AdminGroup = "system:masters"
)

const (
	fileName      = "keys.pem"
	formatVersion = "1"
	// Nothing renews the authority, so it must outlast any cluster.
	lifetime = 100 * 365 * 24 * time.Hour
	// Certificates start in the past so that a client with a slow clock accepts them.
	clockSkew = time.Hour
)

// Keys is everything that a cluster signs or proves its identity with.
type Keys struct {
	// CA is the authority's certificate, in PEM.
	CA []byte
	// Roots holds the authority's certificate alone.
	Roots *x509.CertPool
	// Serving is the API's certificate.
	Serving tls.Certificate
	// Admin may do anything.
	Admin Credential
	// TokenKey signs ServiceAccount tokens.
	TokenKey *ecdsa.PrivateKey

	authority    *x509.Certificate
	authorityKey *ecdsa.PrivateKey
}

// Credential proves a client's identity, with either a certificate and its key (PEM) or a token.
type Credential struct {
	Certificate, Key []byte
	Token            string
}

// Load reads the keys in dir, making them first if there are none. Only the
// authority and the token key are stored. The certificates are issued afresh,
// so the serving one always covers extraSANs (host names or addresses), and
// those issued earlier stay valid.
func Load(dir string, extraSANs []string) (*Keys, error) {
	path := filepath.Join(dir, fileName)
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		stored, err = generate()
		if err = errors.Join(err, os.MkdirAll(dir, 0o700)); err == nil {
			err = files.Replace(path, stored, dir)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("load the cluster's keys: %w", err)
	}
	keys, err := parse(stored)
	if err != nil {
		return nil,
			fmt.Errorf("%s: %w; restore it from a backup, or remove it to get new keys, "+
				"which voids every kubeconfig and token", path, err)
	}
	if keys.Admin, err = keys.IssueClient(AdminUser, AdminGroup); err != nil {
		return nil, err
	}
	serving, err := keys.issue(servingTemplate(extraSANs))
	if err == nil {
		keys.Serving, err = tls.X509KeyPair(serving.Certificate, serving.Key)
	}
	if err != nil {
		return nil, fmt.Errorf("issue the API's certificate for %q: %w", extraSANs, err)
	}
	return keys, nil
}

// IssueClient makes a client certificate for a user in the given groups.
func (k *Keys) IssueClient(user string, groups ...string) (Credential, error) {
	return k.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func servingTemplate(extraSANs []string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "evenkeel-api"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	names := []string{
		"localhost", "127.0.0.1", "::1", addressing.API.String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + addressing.Domain,
	}
	for _, name := range append(names, extraSANs...) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return template
}

func (k *Keys) issue(template *x509.Certificate) (Credential, error) {
	key, keyDER, err := newKey()
	if err != nil {
		return Credential{}, err
	}
	template.NotBefore, template.NotAfter = k.authority.NotBefore, k.authority.NotAfter
	template.KeyUsage = x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, k.authority, key.Public(), k.authorityKey)
	if err != nil {
		return Credential{}, err
	}
	return Credential{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, der, err
}

// The blocks of the key file, in order.
const (
	authorityBlock    = "EVENKEEL AUTHORITY"
	authorityKeyBlock = "EVENKEEL AUTHORITY KEY"
	tokenKeyBlock     = "EVENKEEL TOKEN KEY"
)

func generate() ([]byte, error) {
	key, keyDER, err := newKey()
	if err != nil {
		return nil, err
	}
	_, tokenKeyDER, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "evenkeel-ca"},
		NotBefore:             time.Now().Add(-clockSkew),
		NotAfter:              time.Now().Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	file := pem.EncodeToMemory(&pem.Block{
		Type: authorityBlock, Headers: map[string]string{"Format": formatVersion}, Bytes: der,
	})
	file = append(file, pem.EncodeToMemory(&pem.Block{Type: authorityKeyBlock, Bytes: keyDER})...)
	return append(file, pem.EncodeToMemory(&pem.Block{Type: tokenKeyBlock, Bytes: tokenKeyDER})...), nil
}

func parse(file []byte) (*Keys, error) {
	var blocks [3]*pem.Block
	for i, want := range []string{authorityBlock, authorityKeyBlock, tokenKeyBlock} {
		blocks[i], file = pem.Decode(file)
		if blocks[i] == nil || blocks[i].Type != want {
			return nil, fmt.Errorf("the block %s is missing", want)
		}
	}
	if format := blocks[0].Headers["Format"]; format != formatVersion {
		return nil, fmt.Errorf("it has format %q, and this evenkeel reads format %s", format, formatVersion)
	}
	authority, authorityErr := x509.ParseCertificate(blocks[0].Bytes)
	authorityKey, keyErr := x509.ParseECPrivateKey(blocks[1].Bytes)
	tokenKey, tokenErr := x509.ParseECPrivateKey(blocks[2].Bytes)
	if err := errors.Join(authorityErr, keyErr, tokenErr); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority)
	return &Keys{
		CA:           pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw}),
		Roots:        roots,
		TokenKey:     tokenKey,
		authority:    authority,
		authorityKey: authorityKey,
	}, nil
}
