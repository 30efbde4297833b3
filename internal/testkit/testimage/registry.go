package testimage

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Registry serves images over plain HTTP on loopback until the test ends.
type Registry struct {
	// Host is the start of its images' names, such as 127.0.0.1:40123.
	Host string

	storage http.Handler

	mu        sync.Mutex
	intercept Interceptor
	requests  []string
}

// Interceptor may answer a request itself, or pass it on to the registry.
type Interceptor func(w http.ResponseWriter, r *http.Request, registry http.Handler)

// NewRegistry starts an empty registry.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{storage: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	server := httptest.NewServer(r)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.Host = server.Listener.Addr().String()
	return r
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, request.URL.Path)
	intercept := r.intercept
	r.mu.Unlock()
	if intercept == nil {
		r.storage.ServeHTTP(w, request)
		return
	}
	intercept(w, request, r.storage)
}

// Push stores an image or an index as "repository:tag", and returns its full name and its digest.
// It is neither intercepted nor counted.
func (r *Registry) Push(t testing.TB, repositoryAndTag string, image remote.Taggable) (ref, digest string) {
	t.Helper()
	ref = r.Host + "/" + repositoryAndTag
	tag, err := name.NewTag(ref)
	check(t, err)
	check(t, remote.Push(tag, image, remote.WithTransport(inProcess{r.storage})))
	hash, err := partial.Digest(image)
	check(t, err)
	return ref, hash.String()
}

// Requests counts the requests so far whose path contains part.
func (r *Registry) Requests(part string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, path := range r.requests {
		if strings.Contains(path, part) {
			count++
		}
	}
	return count
}

// Intercept replaces the interceptor. Nil makes the registry behave again.
func (r *Registry) Intercept(intercept Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

// RequireLogin refuses every request without this user and password.
func RequireLogin(user, password string) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if u, p, _ := r.BasicAuth(); u != user || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`,
				http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, r)
	}
}

// CorruptBlob changes one byte of the blob with this digest.
func CorruptBlob(digest string) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if !strings.HasSuffix(r.URL.Path, digest) {
			registry.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		blob := answer.Body.Bytes()
		blob[len(blob)/2]++
		_, _ = w.Write(blob) // a client that has left needs no answer
	}
}

type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		r = r.Clone(r.Context())
		r.Body = http.NoBody
	}
	answer := httptest.NewRecorder()
	p.handler.ServeHTTP(answer, r)
	response := answer.Result()
	response.Request = r
	return response, nil
}
