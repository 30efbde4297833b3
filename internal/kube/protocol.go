package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Protocol is what a pod speaks on a port. It is empty if that is not known.
type Protocol string

// The protocols. WS and WSS are WebSocket, and H2C is HTTP/2 without TLS.
const (
	HTTP  Protocol = "http"
	HTTPS Protocol = "https"
	H2C   Protocol = "h2c"
	GRPC  Protocol = "grpc"
	WS    Protocol = "ws"
	WSS   Protocol = "wss"
)

// GuessProtocol reads a port's name or appProtocol as meshes do, so that grpc-api means gRPC.
func GuessProtocol(name string) Protocol {
	word, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(name), "kubernetes.io/"), "-")
	switch {
	case slices.Contains([]Protocol{HTTPS, H2C, GRPC, WS, WSS}, Protocol(word)):
		return Protocol(word)
	case word == "http2":
		return H2C
	case word == "websocket":
		return WS
	case strings.HasPrefix(word, "http") || name == "web":
		return HTTP
	}
	return ""
}

// DeclaredProtocol accepts only the standard values of appProtocol. A proxy must not act on a guess.
func DeclaredProtocol(port corev1.ServicePort) Protocol {
	switch name := strings.ToLower(ptr.Deref(port.AppProtocol, "")); name {
	case "http", "https", "grpc", "kubernetes.io/h2c", "kubernetes.io/ws", "kubernetes.io/wss":
		return GuessProtocol(name)
	}
	return ""
}
