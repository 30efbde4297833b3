package image

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	ggcrname "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	connectTimeout = 30 * time.Second
	silenceTimeout = 2 * time.Minute
)

// endpoint is one place that may serve a repository.
type endpoint struct {
	host, path string
	plainHTTP  bool
	mirror     bool
}

// endpoints lists the registry's mirrors and then the registry.
func (c config) endpoints(name Name) []endpoint {
	registry := c.Registries[name.Registry]
	var places []endpoint
	for _, mirror := range registry.Mirrors {
		if u, err := url.Parse(mirror); err == nil {
			prefix := strings.Trim(u.Path, "/")
			places = append(places, endpoint{
				u.Host, path.Join(prefix, name.Path), u.Scheme == "http" || isLoopback(u.Host), true,
			})
		}
	}
	return append(places, endpoint{name.Registry, name.Path, registry.PlainHTTP || isLoopback(name.Registry), false})
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, _ := netip.ParseAddr(host) // a name gives the zero address
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || addr.IsLoopback()
}

// repository is a source backed by a registry.
type repository struct {
	name   ggcrname.Repository
	puller *remote.Puller
}

var errUnchanged = errors.New("the name still leads to the stored image")

// connect finds a login that can read the name's manifest, and returns that manifest.
// It returns errUnchanged if the manifest has the digest stored.
func (s *Store) connect(
	ctx context.Context, client http.RoundTripper, place endpoint, name Name, credentials []Credential, stored string,
) (*repository, []byte, error) {
	var options []ggcrname.Option
	if place.plainHTTP {
		options = append(options, ggcrname.Insecure)
	}
	registry, err := ggcrname.NewRegistry(place.host, options...)
	if err != nil {
		return nil, nil, err
	}
	repo := &repository{name: registry.Repo(place.path)}
	var ref ggcrname.Reference = repo.name.Tag(name.Tag)
	if name.Digest != "" {
		ref = repo.name.Digest(name.Digest)
	}

	var logins []remote.Option
	for _, c := range credentialsFor(credentials, place.host, place.path) {
		logins = append(logins, remote.WithAuth(authn.FromConfig(c.Auth)))
	}
	// A broken Docker configuration or an expired login must not keep a public image away.
	docker, dockerErr := s.userLogin(ctx, repo.name)
	if dockerErr == nil && docker != authn.Anonymous {
		logins = append(logins, remote.WithAuth(docker))
	}
	var refusal error
	for _, login := range append(logins, remote.WithAuth(authn.Anonymous)) {
		repo.puller, err = remote.NewPuller(login, remote.WithTransport(client), remote.WithUserAgent("evenkeel"),
			remote.WithRetryBackoff(remote.Backoff{Duration: 200 * time.Millisecond, Factor: 3, Steps: 3}))
		if err != nil {
			return nil, nil, err
		}
		if stored != "" {
			// Docker Hub counts a GET of a manifest as a pull, and a HEAD not. If this fails, the GET says why.
			if current, err := repo.puller.Head(ctx, ref); err == nil && current.Digest.String() == stored {
				return nil, nil, errUnchanged
			}
		}
		found, err := repo.puller.Get(ctx, ref)
		if err == nil {
			return repo, found.Manifest, nil
		}
		answer, ok := errors.AsType[*transport.Error](err)
		switch {
		case !ok:
			return nil, nil, err
		case answer.StatusCode == http.StatusNotFound:
			refusal = fmt.Errorf("not found: %w", err) // some registries hide what a login may not read
		case answer.StatusCode != http.StatusUnauthorized && answer.StatusCode != http.StatusForbidden:
			return nil, nil, err
		case refusal == nil:
			refusal = denied(place.host, len(logins), dockerErr, err)
		}
	}
	return nil, nil, refusal
}

func denied(host string, logins int, dockerErr, err error) error {
	advice := fmt.Sprintf("add imagePullSecrets to the pod, or run `docker login %s`", host)
	if logins > 0 {
		advice = "it refused every login for it, from imagePullSecrets and from Docker's configuration"
	}
	if dockerErr != nil {
		advice += fmt.Sprintf("; Docker's credentials could not be read: %v", dockerErr)
	}
	return fmt.Errorf("pull access denied, repository does not exist or may require authorization (%s): %w",
		advice, err)
}

func (r *repository) manifest(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	found, err := r.puller.Get(ctx, r.name.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(found.Manifest)), nil
}

func (r *repository) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.name.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// registryTransport speaks plain HTTP only where that is allowed. Left to itself,
// the registry client would send passwords in the clear to any private address.
type registryTransport struct {
	*http.Transport
	place  endpoint
	config config
}

func (t registryTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == "http" && !t.place.plainHTTP && !t.config.Registries[r.URL.Host].PlainHTTP {
		return nil, fmt.Errorf("plain HTTP to %s is not allowed; set plainHTTP for it in %s", r.URL.Host, t.config.file)
	}
	response, err := t.Transport.RoundTrip(r)
	if errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, new(tls.RecordHeaderError)) {
		if !t.place.plainHTTP {
			err = fmt.Errorf("%w; if the registry has no TLS, set plainHTTP for it in %s", err, t.config.file)
		}
	} else if errors.As(err, new(x509.UnknownAuthorityError)) {
		err = fmt.Errorf("%w; set caFile for the registry in %s", err, t.config.file)
	}
	if err == nil && r.Method == http.MethodGet && response.StatusCode == http.StatusOK && !response.Uncompressed {
		response.Body = &resumable{ReadCloser: response.Body, transport: t.Transport, request: r}
	}
	return response, err
}

func (s *Store) newTransport(c config, place endpoint) (registryTransport, error) {
	dial := s.options.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	t := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: parallelDownloads,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return idleTimeoutConn{conn}, nil
		},
	}
	roots, err := c.authorities(place.host)
	if err != nil {
		return registryTransport{}, err
	}
	t.TLSClientConfig = &tls.Config{RootCAs: roots}
	return registryTransport{t, place, c}, nil
}

// idleTimeoutConn fails a download that has stalled, however long a healthy one may take.
type idleTimeoutConn struct{ net.Conn }

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
