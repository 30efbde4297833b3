//go:build release

package loadpod

import "embed"

// bundled holds the agents that packaging/prepare has built.
//
//go:embed agents/*.gz
var bundled embed.FS
