//go:build !release

package loadpod

import "embed"

// bundled is empty in a build from source.
var bundled embed.FS
