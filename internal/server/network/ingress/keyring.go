package ingress

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Keyring reads the certificates of Gateways as the Ingress reads its own: it finds the same faults, and keeps each
// Secret's last good certificate. It is for one goroutine.
type Keyring struct {
	lastGood lastGood
	// good and parsed are of the round in progress.
	good             map[string]*keyPair
	parsed, previous map[*corev1.Secret]*keyPair
}

// NewKeyring keeps the last good certificates in dir, if that is set.
func NewKeyring(dir string) *Keyring {
	return &Keyring{lastGood: lastGood{dir: dir}, good: map[string]*keyPair{}, parsed: map[*corev1.Secret]*keyPair{}}
}

// SaveNothing makes it only read its directory, which another Keyring keeps.
func (k *Keyring) SaveNothing() { k.lastGood.readOnly = true }

// Certificate gives what to serve from a Secret, or nil. The error's words follow the Secret's name.
func (k *Keyring) Certificate(secret *corev1.Secret) (*tls.Certificate, error) {
	current, name := cmp.Or(k.parsed[secret], k.previous[secret]), lastGoodName(secret, "")
	if current == nil {
		current = keyPairOf(secret)
	}
	k.parsed[secret] = current
	_, fault := faultOf(current, "", time.Now())
	if fault == "" {
		k.good[name] = current
		return &current.Certificate, nil
	}
	if earlier := k.lastGood.get(name); earlier != nil {
		k.good[name] = earlier
		return &earlier.Certificate, fmt.Errorf("%s; the last good certificate, which is valid until %s, is served",
			fault, earlier.Leaf.NotAfter.UTC().Format(time.RFC3339))
	}
	return nil, errors.New(fault)
}

// EndRound saves what has been asked for since the last round, and forgets the rest.
func (k *Keyring) EndRound() error {
	err := k.lastGood.replace(k.good)
	k.previous, k.good, k.parsed = k.parsed, map[string]*keyPair{}, map[*corev1.Secret]*keyPair{}
	return err
}
