// Package version says which evenkeel this is and which Kubernetes API it serves.
package version

// Release is set by the linker in release builds.
var Release = "dev"

// The Kubernetes release whose API types are served.
const (
	KubernetesMajor = "1"
	KubernetesMinor = "37"
	Kubernetes      = "v1.37.2+evenkeel"
)
