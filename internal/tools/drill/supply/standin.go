// Package supply gives a throwaway cluster what the manifests expect to find there and do not hold themselves.
package supply

import "github.com/evenkeel-project/evenkeel/internal/manifest"

// StandIn takes the place of something that runs outside the cluster in production, such as a managed database.
type StandIn struct {
	// Files are started, and are ready, before anything else is applied.
	Files *manifest.Set
	// Service is the one in Files that answers to Hosts. It may be empty if Files hold only one.
	Service string
	// Hosts are the production host names.
	Hosts []string
}
