// Package version says which evenkeel this is and which Kubernetes API it serves.
package version

import "runtime/debug"

// Release is set by the linker in release builds. Otherwise it is what Go
// recorded: the version given to `go install`, or the checkout's tag or commit.
var Release string

func init() {
	if Release == "" {
		info, _ := debug.ReadBuildInfo()
		Release = recorded(info)
	}
}

func recorded(info *debug.BuildInfo) string {
	if info == nil || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "dev"
	}
	return info.Main.Version
}

// The Kubernetes release whose API types are served.
const (
	KubernetesMajor = "1"
	KubernetesMinor = "37"
	Kubernetes      = "v1.37.2+evenkeel"
)
