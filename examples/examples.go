// Package examples embeds the manifests that `evenkeel demo` runs, so that it works from any directory.
package examples

import _ "embed" // for go:embed

// DemoPath is where Demo lies in the source tree.
const DemoPath = "examples/demo/v1.yaml"

// Demo is a workload that loses requests in every rollout.
//
//go:embed demo/v1.yaml
var Demo []byte
