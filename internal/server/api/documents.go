package api

import (
	"net/http"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-project/evenkeel/internal/server/api/openapi"
)

const openAPIV2Protobuf = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"

// serveOpenAPI answers as API-2 says.
func (s *Server) serveOpenAPI(c *call, path string) error {
	cat := s.catalog()
	// Clients keep a document under this hash.
	// A catalog never changes, so its age tells it apart with no document built.
	hash := strconv.FormatInt(cat.made.UnixNano(), 16)
	if path == "/openapi/v3" {
		type link struct {
			URL string `json:"serverRelativeURL"`
		}
		index := map[string]link{}
		for _, r := range cat.resources {
			index[r.prefix()[1:]] = link{"/openapi/v3" + r.prefix() + "?hash=" + hash}
		}
		return c.sendJSON(http.StatusOK, map[string]map[string]link{"paths": index})
	}

	var resources []openapi.Resource
	for _, r := range cat.resources {
		if path == "/openapi/v2" || path == "/openapi/v3"+r.prefix() {
			resources = append(resources, openapi.Resource{
				Kind:       r.schema(),
				Prefix:     r.prefix(),
				Plural:     r.Plural,
				Namespaced: r.Namespaced,
				Verbs:      r.endpoints[""].verbNames(),
			})
		}
	}
	if resources == nil {
		return errNoSuchPath
	}
	contentType, build := runtime.ContentTypeJSON, openapi.V3
	if path == "/openapi/v2" {
		build = openapi.V2
		if strings.Contains(c.request.Header.Get("Accept"), "protobuf") {
			contentType, build = openAPIV2Protobuf, openapi.V2Protobuf
		}
	}
	cached, _ := cat.documents.LoadOrStore(path+" "+contentType,
		sync.OnceValues(func() ([]byte, error) { return build(resources) }))
	document, err := cached.(func() ([]byte, error))()
	if err != nil {
		return err
	}
	if c.query.Get("hash") == hash {
		c.writer.Header().Set("Cache-Control", "private, immutable, max-age=31536000")
	}
	c.sendBytes(http.StatusOK, contentType, document)
	return nil
}
