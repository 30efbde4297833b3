package ingress

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
)

// lastGood keeps, for each Secret and host, the latest certificate that clients could accept. It has a copy on disk,
// or a restart would bring a faulty renewal into use. Only Update touches it.
type lastGood struct {
	dir   string // empty keeps nothing on disk
	pairs map[string]*keyPair
	saved map[string]*keyPair
	// readOnly leaves the writing of dir to another.
	readOnly bool
}

// keyPair is a certificate with its key, parsed and as PEM.
type keyPair struct {
	tls.Certificate
	pem []byte
	// flaw is empty unless clients refuse the pair, whatever the host and the time.
	flaw string
	// issuers are the certificates in the chain that bear the name of the leaf's issuer.
	issuers []*x509.Certificate
}

func parseKeyPair(certificate, key []byte) *keyPair {
	parsed, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil // the error can quote the Secret, so nobody is shown it
	}
	pair := &keyPair{Certificate: parsed, pem: fmt.Appendf(nil, "%s\n%s", certificate, key)}
	pair.flaw = pair.inspect(certificate)
	return pair
}

// lastGoodName goes by the UID, so deleting a Secret takes its key out of use for good.
func lastGoodName(secret *corev1.Secret, host string) string {
	return fmt.Sprintf("%x.pem", sha256.Sum256([]byte(string(secret.UID)+"/"+host)))
}

// get returns nil if there is none.
func (l *lastGood) get(name string) *keyPair {
	if pair := l.pairs[name]; pair != nil || l.dir == "" {
		return pair
	}
	both, _ := os.ReadFile(filepath.Join(l.dir, name)) // a missing file parses as none
	pair := parseKeyPair(both, both)
	if pair != nil {
		pair.pem = both
	}
	return pair
}

// replace keeps pairs and forgets all others.
func (l *lastGood) replace(pairs map[string]*keyPair) error {
	l.pairs = pairs
	if l.dir == "" || l.readOnly {
		return nil
	}
	entries, err := os.ReadDir(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, entry := range entries {
		if pairs[entry.Name()] == nil {
			err = errors.Join(err, os.Remove(filepath.Join(l.dir, entry.Name())))
		}
	}
	saved := map[string]*keyPair{}
	for name, pair := range pairs {
		if l.saved[name] != pair {
			if saveErr := l.save(name, pair); saveErr != nil {
				err = errors.Join(err, saveErr)
				continue
			}
		}
		saved[name] = pair
	}
	l.saved = saved
	return err
}

// save leaves either the old file or the new one, whatever happens.
func (l *lastGood) save(name string, pair *keyPair) error {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(l.dir, "draft")
	if err != nil {
		return err
	}
	_, err = draft.Write(pair.pem)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err // the next replace removes the draft
	}
	return os.Rename(draft.Name(), filepath.Join(l.dir, name))
}
