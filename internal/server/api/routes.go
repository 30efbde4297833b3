package api

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// routeLimit keeps a stuck proxy from holding up writes.
const routeLimit = 3 * time.Second

var routedResources = []string{"pods", "services", "endpointslices", "namespaces", "networkpolicies"}

// awaitRoutes holds back the answer to a write until the proxy goes by it.
func (c *call) awaitRoutes() {
	traffic := c.server.config.Traffic
	if traffic == nil || c.request.Method == http.MethodGet || !slices.Contains(routedResources, c.action.Resource) {
		return
	}
	ctx, cancel := context.WithTimeout(c.request.Context(), routeLimit)
	defer cancel()
	traffic.Sync(ctx)
}
