// Package addressing fixes the addresses of the cluster network. Each cluster
// has a network namespace of its own, so all of them use the same plan.
package addressing

import "net/netip"

// Domain is the cluster's DNS suffix.
const Domain = "cluster.local"

// The range that node ports are taken from.
const (
	FirstNodePort = 30000
	LastNodePort  = 32767
)

var (
	// Pods is the range of pod addresses.
	Pods = netip.MustParsePrefix("10.244.0.0/16")
	// Gateway is the bridge's address: every pod's default route and every node's address.
	Gateway = netip.MustParseAddr("10.244.0.1")
	// Services is the range of cluster IPs.
	Services = netip.MustParsePrefix("10.96.0.0/16")
	// API is the cluster IP of the Service default/kubernetes.
	API = netip.MustParseAddr("10.96.0.1")
	// DNS is the address of the cluster's name server.
	DNS = netip.MustParseAddr("10.96.0.10")
)
