package certificates

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mholt/acmez/v3"
	protocol "github.com/mholt/acmez/v3/acme"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
)

const (
	orderLimit   = 3 * time.Minute
	requestLimit = 30 * time.Second
	maxAnswer    = 1 << 20
)

// client speaks to the authority, about one order at a time.
type client struct {
	config    Config
	transport *http.Transport
	acmez     acmez.Client
}

func newClient(config Config) *client {
	c := &client{config: config, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: config.DialAuthority, IdleConnTimeout: requestLimit,
	}}
	if config.RootCAs != "" {
		c.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		c.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(config.RootCAs))
	}
	c.acmez = acmez.Client{
		Client: &protocol.Client{
			Directory: config.Directory, UserAgent: "evenkeel",
			HTTPClient: &http.Client{Transport: c, Timeout: requestLimit},
		},
		ChallengeSolvers: map[string]acmez.Solver{protocol.ChallengeTypeHTTP01: newSolver(config)},
	}
	return c
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// RoundTrip bounds the authority's answers.
func (c *client) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := c.transport.RoundTrip(r)
	if err == nil {
		answer.Body = http.MaxBytesReader(nil, answer.Body, maxAnswer)
	}
	return answer, err
}

func (c *client) issue(ctx context.Context, hosts []string) (*issued, error) {
	ctx, cancel := context.WithTimeout(ctx, orderLimit)
	defer cancel()
	accountKey, err := c.accountKey()
	if err != nil {
		return nil, err
	}
	// For a key that it knows, the authority gives the account that it has.
	account, err := c.acmez.NewAccount(ctx, protocol.Account{
		Contact: []string{"mailto:" + c.config.Email}, TermsOfServiceAgreed: true, PrivateKey: accountKey,
	})
	if err != nil {
		return nil, explain(err)
	}
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	chains, err := c.acmez.ObtainCertificateForSANs(ctx, account, key, hosts)
	if err != nil {
		return nil, explain(err)
	}
	if len(chains) == 0 {
		return nil, errors.New("the authority sent no certificate")
	}
	return &issued{chain: chains[0].ChainPEM, key: keyPEM}, nil
}

func newKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := keyutil.MarshalPrivateKeyToPEM(key)
	return key, encoded, err
}

// accountKey is kept in a Secret, so a backup has it.
func (c *client) accountKey() (crypto.Signer, error) {
	secrets := c.config.Registry.Secrets
	if secret, exists := secrets.Get(acme.Namespace, acme.AccountSecret); exists {
		parsed, _ := keyutil.ParsePrivateKeyPEM(secret.Data[corev1.TLSPrivateKeyKey]) // nil if it is no key
		if key, isKey := parsed.(crypto.Signer); isKey {
			return key, nil
		}
		return nil, fmt.Errorf("the Secret %s/%s holds no key in tls.key; delete it to start a new account",
			acme.Namespace, acme.AccountSecret)
	}
	key, encoded, err := newKey()
	if err != nil {
		return nil, err
	}
	_, err = secrets.Create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: acme.Namespace, Name: acme.AccountSecret},
		Data:       map[string][]byte{corev1.TLSPrivateKeyKey: encoded},
	})
	return key, err
}

// explain puts the usual failures in the user's terms.
func explain(err error) error {
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return errors.New("this machine does not trust the authority's own certificate; name its CA with --acme-ca")
	}
	problem, isProblem := errors.AsType[protocol.Problem](err)
	if !isProblem {
		return err
	}
	reasons := []string{problem.Detail}
	for _, part := range problem.Subproblems {
		reasons = append(reasons, part.Detail)
	}
	said := strings.Join(reasons, "; ")
	if authorization, failedChallenge := problem.Resource.(protocol.Authorization); failedChallenge {
		return fmt.Errorf("the authority could not validate %s, whose port 80 must lead to the Ingress "+
			"(check its DNS record, --bind and --http-port): %s", authorization.IdentifierValue(), said)
	}
	return fmt.Errorf("the authority refused: %s", said)
}
