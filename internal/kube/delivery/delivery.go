// Package delivery holds the terms that the proxy shares with the load agent, which links nothing of Kubernetes.
package delivery

// RequestIDHeader names an HTTP request.
const RequestIDHeader = "X-Request-Id"

// Failure says why the proxy could not deliver a connection or a request. Package timeline has its values.
type Failure string
