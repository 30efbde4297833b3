package api

import (
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/evenkeel-project/evenkeel/internal/server/api/auth"
	"github.com/evenkeel-project/evenkeel/internal/version"
)

// servePath answers the paths that name no resource.
func (s *Server) servePath(c *call) error {
	if extra := s.extraHandler(c.action.Path); extra != nil {
		if !auth.IsAdmin(c.user) {
			return auth.Forbidden(c.user, c.action)
		}
		// An administrator's transfer, such as a backup, may take as long as it needs.
		if err := http.NewResponseController(c.writer).SetWriteDeadline(time.Time{}); err != nil {
			return err
		}
		extra.ServeHTTP(c.writer, c.request)
		return nil
	}
	if c.request.Method != http.MethodGet && c.request.Method != http.MethodHead {
		return errNoSuchVerb
	}
	path := strings.TrimSuffix(c.action.Path, "/")
	switch {
	case path == "":
		return c.sendJSON(http.StatusOK, metav1.RootPaths{
			Paths: []string{
				"/api", "/apis", "/healthz", "/livez", "/metrics", "/openapi/v2", "/openapi/v3", "/readyz", "/version",
			},
		})
	case path == "/healthz", path == "/livez", path == "/readyz":
		// The store is loaded before the API listens, so a server that answers is ready.
		c.sendBytes(http.StatusOK, "text/plain; charset=utf-8", []byte("ok"))
		return nil
	case path == "/version":
		return c.sendJSON(http.StatusOK, kubeversion.Info{
			Major: version.KubernetesMajor, Minor: version.KubernetesMinor, GitVersion: version.Kubernetes,
			GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
		})
	case path == "/metrics" && s.config.Metrics != nil:
		promhttp.HandlerFor(s.config.Metrics, promhttp.HandlerOpts{}).ServeHTTP(c.writer, c.request)
		return nil
	case strings.HasPrefix(path, "/openapi/"):
		return s.serveOpenAPI(c, path)
	}
	return s.catalog().discover(c, path)
}

func (s *Server) extraHandler(path string) http.Handler {
	if exact := s.config.Extra[path]; exact != nil {
		return exact
	}
	for prefix, handler := range s.config.Extra {
		if strings.HasSuffix(prefix, "/") && strings.HasPrefix(path, prefix) {
			return handler
		}
	}
	return nil
}
